import json
import shutil

import numpy as np
import pytest

from bci_models.base import UserError
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.datasets import open_dataset
from bci_stream.recordings.uet175_columns import PAPER_ORDER, RECORDER_ORDER, name_columns

NUMBERS = [str(k) for k in range(22)]


def read(run, **options):
    return open_dataset("uet175", run.parents[3], Setup(**options)).recordings("ID01")


def edit(run, part, change):
    (file,) = run.glob(f"Run1_{part}*")
    file.write_text(change(file.read_text()), encoding="utf-8", newline="")


def test_labels_stay_right_after_a_rejected_trial(one_run):
    edit(one_run, "Event", lambda _: "700\n2600\n3900\n")
    cues = read(one_run)[0].cues
    accepted = [(cue.onset_s, cue.label) for cue in cues if cue.accepted]
    assert accepted == [(4, "right"), (20, "right_foot"), (28, "left_foot")]
    assert (len(cues), cues[1].label, cues[1].accepted) == (12, "left", False)


def test_phase_durations_come_from_the_setup_file(one_run):
    edit(one_run, "Session", lambda _: json.dumps({"actions": {"Action.R": {"duration": 1}}}))
    edit(one_run, "Event", lambda _: "")
    assert [cue.onset_s for cue in read(one_run)[0].cues[:2]] == [3, 10]


@pytest.mark.parametrize("order", [RECORDER_ORDER, PAPER_ORDER])
def test_real_eeg_shows_its_column_order(order, real_data):
    dataset = open_dataset("eegmmidb", real_data)
    for subject in dataset.subjects():
        recording = dataset.recordings(subject)[0]
        samples = recording.raw.get_data(list(order)).T * 1e6 + 4200
        assert name_columns(recording.files[0], NUMBERS, samples, 160, None) == list(order)


def test_an_unclear_order_is_asked_for(one_run):
    noise = np.random.default_rng(0).normal(4200, 20, (12288, 22))
    np.savetxt(one_run / "Run1_Raw Signals.csv", noise, "%.2f", ",", header=",".join(NUMBERS), comments="")
    with pytest.raises(UserError, match="--channel-names"):
        read(one_run)
    assert read(one_run, channel_names=",".join(PAPER_ORDER).upper())[0].raw.ch_names == list(PAPER_ORDER)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: text + "," * 21 + "\n",
    ],
)
def test_files_as_people_save_them_read_the_same(save, one_run):
    (clean,) = read(one_run)
    for part in ("Raw", "Action", "Event"):
        edit(one_run, part, save)
    (one_run / "._Run1_Raw Signals.csv").write_bytes(b"\0\5")
    (saved,) = read(one_run)
    assert (saved.cues, saved.raw.ch_names) == (clean.cues, list(RECORDER_ORDER))
    np.testing.assert_array_equal(saved.raw.get_data(), clean.raw.get_data())


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("Raw", lambda text: text[:-40], "line 12289: expected 22 columns"),
        ("Raw", lambda text: text + "oops" + ",1" * 21, "line 12290: 'oops' is not a number"),
        ("Raw", lambda text: text.split("\n", 1)[1], "has no header"),
        ("Raw", lambda text: "", "holds no samples"),
        ("Action", lambda text: text[2:], "label number 1 is 2"),
        ("Action", lambda text: "left\n" + text, "line 1: 'left' is not a whole number"),
        ("Event", lambda text: text + "99999\n", "points past the run's 12 trials"),
        ("Session", lambda text: text[:-1], "line 1: not JSON"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(part, change, message, one_run):
    edit(one_run, part, change)
    with pytest.raises(UserError, match=f"Run1_{part}.*{message}"):
        read(one_run)


def test_runs_are_in_natural_order_and_none_goes_missing(one_run):
    for file in list(one_run.iterdir()):
        shutil.copy(file, one_run / file.name.replace("Run1", "Run10"))
        file.rename(one_run / file.name.replace("Run1", "run9").lower())
    assert [recording.name for recording in read(one_run)] == ["ID01/day one/run9", "ID01/day one/Run10"]
    (one_run / "Run10_Raw Signals.csv").unlink()
    with pytest.raises(UserError, match=r"Run10_Raw Signals\.csv is missing"):
        read(one_run)


def test_simulated_patients_never_stand_in_for_absent_data(sim_data):
    with pytest.raises(UserError, match=r"ask its authors.*sim.*eegmmidb"):
        open_dataset("uet175", sim_data).subjects()


def test_the_simulated_cohort_is_seeded_and_varied(sim_data, sim_run, tmp_path):
    from bci_stream.recordings.sim import write_patient

    write_patient(tmp_path, 3)
    file = "Session2/Run3_Raw Signals.csv"
    assert (tmp_path / file).read_bytes() == (sim_data / "sim/ID03" / file).read_bytes()
    summary = json.loads((sim_run / "summary.json").read_text())
    assert summary["simulated"]
    assert summary["left_out"]["rejected by the dataset"] > 0
    assert 0.6 < summary["accuracy"] < 0.9
    assert summary["subjects"]["ID02"]["accuracy"] < 0.65
