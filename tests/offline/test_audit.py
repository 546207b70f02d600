import json
from pathlib import Path

import mne
import pytest

from bci_models.catalog import Recipe
from bci_offline.audit import audit
from bci_offline.training import train
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from tests.offline.cohorts import VERDICTS, write_cohort
from tests.report.sessions import read


@pytest.mark.parametrize(
    ("cause", "model", "n_subjects"), [("erd", "riemann", 4), ("nothing", "riemann", 4), ("gaze", "eegnet", 6)]
)
def test_the_verdict_names_the_planted_cause_and_travels_with_the_decoders(cause, model, n_subjects, tmp_path):
    cohort = write_cohort(tmp_path / "cohort", cause, 0, n_subjects)
    recipe = Recipe(epochs=5, warmup_epochs=1, learning_rate=1e-2, batch_size=16)
    run = train(Design(model=model), str(cohort), cv="2", recipe=recipe)
    result = audit(run)
    assert result["verdict"] == Decoder.load(run / "final").card.verdict == VERDICTS[cause]
    summary = json.loads((run / "summary.json").read_text())
    assert result["accuracy"] == pytest.approx(summary["accuracy"])
    assert (summary["slow_control"] > 0.62) == (cause == "gaze")
    assert (result["controls"]["motor electrodes, 8-30 Hz"] > 0.62) == (cause == "erd")


def test_a_fixed_order_is_reported_but_condemns_nothing(cli, sim_data, tmp_path):
    options = "--dataset", "sim", "--data", sim_data, "--subjects", "1,2,3", "--cv", 3, "--channels", "fc+c"
    status, out, _ = cli("bci-offline", "train", "--model", "riemann", *options, "--out", "r")
    assert status == 0
    assert "below 4 Hz" in out
    assert "With the trials that the dataset rejected" in out
    assert "Verdict: motor" in cli("bci-offline", "audit", "r")[1]
    result = json.loads(Path("r/audit.json").read_text())
    assert result["controls"]["position in the run"] == 1
    assert result["subjects"]["ID01"]["erd_p"] < 0.05 < result["subjects"]["ID02"]["erd_p"]
    page = read(Path("r/report.html"))
    assert f"Without that band, accuracy falls from {result['accuracy']:.2f} to" in page
    assert "With only 8-30 Hz" in page
    assert "Three checks" in page
    assert Path("r/figures/audit.svg").exists()


def test_an_audit_refuses_data_that_has_changed(cli, tmp_path):
    cohort = write_cohort(tmp_path / "cohort", "erd", 0, 2, 12)
    run = train(Design(model="riemann"), str(cohort), cv="2")
    (write_cohort(tmp_path / "other", "erd", 50, 1, 12) / "P0/run_raw.fif").replace(cohort / "P0/run_raw.fif")
    assert "has changed" in cli("bci-offline", "audit", run)[2]


def test_within_a_person_the_controls_learn_from_that_person_alone_and_the_final_decoder_is_not_cleared(tmp_path):
    cohort = write_cohort(tmp_path / "cohort", "erd", 0, 2, 48)
    swapped = mne.io.read_raw_fif(cohort / "P1/run_raw.fif", preload=True, verbose="error")
    swapped.annotations.rename({"left": "right", "right": "left"})
    swapped.save(cohort / "P1/run_raw.fif", overwrite=True, verbose="error")
    run = train(Design(model="riemann"), cohort, cv="within")
    result = audit(run)
    assert result.controls["motor electrodes, 8-30 Hz"] > 0.7
    assert Decoder.load(run / "folds/0").card.verdict == result.verdict != "confounded"
    assert Decoder.load(run / "final").card.verdict is None  # it knows both people, and was never tested
