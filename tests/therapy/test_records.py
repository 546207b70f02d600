"""Patients, protocols and sessions without a window."""

from pathlib import Path

import pytest

from bci_stream.decoder.card import Decoder
from bci_stream.therapy.patients import Patient, known_ids, root


@pytest.mark.parametrize("name", ["../../etc", "Nguyễn Thị", "CON", "a/b\\c:*?", "<b>=1+1</b>"])
def test_any_id_stays_text_and_inside_the_patients_folder(name):
    Patient(name).create("left")
    assert Patient(f"  {name.upper()} ").record.id == name
    assert Patient(name).folder.parent == root()
    assert (known_ids(), known_ids(simulated=True)) == ([name], [])


def test_a_typo_makes_no_patient(cli):
    Patient("P01").create("left")
    status, _, err = cli("bci-live", "--patient", "P0l")
    assert (status, known_ids()) == (2, ["P01"])
    assert "Did you mean P01?" in err


@pytest.mark.parametrize(
    ("change", "cause"), [({"verdict": "confounded"}, "confounded"), ({"band_hz": (0.1, 75)}, "audit")]
)
def test_a_decoder_that_may_read_gaze_is_refused_for_a_patient(change, cause, sim_run, sim_data, cli):
    decoder = Decoder.load(sim_run / "final")
    change = change if "verdict" in change else {"preprocessing": decoder.card.preprocessing.model_copy(update=change)}
    Decoder(decoder.card.model_copy(update=change), decoder.tensors).save(Path("gaze"))
    status, _, err = cli("bci-live", "--patient", "P01", "--new-patient", "left", "--decoder", "gaze")
    assert status == 2
    assert cause in err
    replay = "bci-replay", "sim/ID01", "--data", sim_data, "--patient", "P01", "--decoder", "gaze", "--allow-seen"
    assert (cli(*replay)[0], cli(*replay, "--allow-confounded")[0]) == (2, 0)


def test_options_for_a_patient_are_refused_without_one(cli):
    assert cli("bci-live", "--stimulator", "serial:COM3")[::2] == (
        2,
        "error: --stimulator is for a patient's session. Add --patient ID.\n",
    )


def test_a_continuous_replay_prints_its_activations_and_keeps_what_it_learnt(cli, sim_data):
    status, out, _ = cli("bci-replay", "sim/ID06", "--data", sim_data, "--patient", "P9", "--continuous", "--out", "s")
    n_activations = len(Path("s/activations.csv").read_text().splitlines()) - 1
    assert (status, out.count("evidence")) == (0, n_activations)
    assert f"{n_activations} activations." in out
    assert "of 36 cued attempts were found" in out
    assert Path("s/decoders/2/decoder.json").exists()
