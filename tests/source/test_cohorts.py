"""Cohorts with a bad file or with no usable trial, their sessions, and MOABB's trial structure."""

import re
from pathlib import Path

import mne
import numpy as np
import pytest

from bci_models.base import UserError
from bci_offline.inspection import inspect
from bci_stream.decoder.design import Design
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.cohort import cut_epochs
from bci_stream.recordings.datasets import open_dataset

RIEMANN = Design(model="riemann")


def save(name, seed, change=lambda samples_uv: samples_uv, day=None):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    samples_uv = change(np.random.default_rng(seed).normal(0, 20, (3, 2000)))
    raw = mne.io.RawArray(samples_uv * 1e-6, mne.create_info(["C3", "Cz", "C4"], 100, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([2, 6, 10, 14], 0, ["left", "right"] * 2))
    raw.set_meas_date(day and day * 86_400).save(name, verbose="error")


def cut(name, design=RIEMANN, **setup):
    dataset = open_dataset(name, setup=Setup(**setup))
    return cut_epochs(dataset, dataset.subjects(), design)


def test_a_person_whose_only_file_is_bad_is_named_and_the_cohort_goes_on(sim_run, cli, caplog):
    for number in 1, 2, 3:
        save(f"d/P{number}/raw.fif", number)
    Path("d/P1/raw.fif").write_bytes(b"")
    assert cut("d").subjects == ["P2", "P3"]
    assert "P1 is left out" in caplog.text
    assert list(inspect("d")["unreadable"]) == ["P1/raw.fif"]
    status, _, err = cli("bci-offline", "evaluate", sim_run, "--dataset", "d")
    assert (status, err.count("P1 is left out")) == (0, 1)


def test_a_mistake_that_spoils_every_file_is_an_error():
    save("d/P1/raw.fif", 1)
    save("d/P2/raw.fif", 2)
    with pytest.raises(UserError, match="has no channel EX1"):
        cut("d", reference="EX1")


def spike_on_cz(samples_uv):
    samples_uv[1, 300::100] += 5000  # one that never worked would be worked around
    return samples_uv


@pytest.mark.parametrize(
    ("change", "setup", "cause"),
    [
        (lambda samples_uv: np.rint(samples_uv / 0.02235), {}, "4 as artefact.*raw counts"),
        (spike_on_cz, {}, "The fault is on Cz"),
        (np.copy, {"cue_offset_s": 50}, "outside the signal"),
    ],
)
def test_when_every_cue_would_abstain_the_cause_is_named(change, setup, cause):
    save("raw.fif", 0, change)
    with pytest.raises(UserError, match=cause):
        cut("raw.fif", **setup)
    found = inspect("raw.fif", setup=Setup(**setup))
    assert found["usable"] == 0
    assert "no usable trial" in found["advice"][0]


def test_train_evaluate_and_replay_fail_on_raw_counts(cli):
    for number in 1, 2, 3:
        save(f"d/P{number}/raw.fif", number)
        save(f"counts/P{number}/raw.fif", 10 + number, lambda samples_uv: np.rint(samples_uv / 0.02235))
    train = "bci-offline", "train", "--model", "riemann", "--cv", 3, "--dataset"
    assert cli(*train, "d", "--out", "run")[0] == 0
    for command in (
        (*train, "counts"),
        ("bci-offline", "evaluate", "run", "--dataset", "counts"),
        ("bci-replay", "counts/P1", "--decoder", "run"),
    ):
        status, _, err = cli(*command)
        assert (status, "raw counts" in err.splitlines()[-1]) == (2, True)


def test_the_advice_on_raw_counts_works():
    save("raw.fif", 0, lambda samples_uv: np.rint(samples_uv / 0.02235) * 1e6)
    assert inspect("raw.fif", setup=Setup(units="0.02235uV"))["usable"] == 4


def test_inspect_shows_each_electrodes_quality(cli):
    save("me/run1_raw.fif", 1)
    save("me/run2_raw.fif", 2, lambda samples_uv: samples_uv * [[1], [0], [1]])
    out = " ".join(cli("bci-offline", "inspect", "me")[1].split())
    assert re.search(r"C3 13\.\d good Cz \S+ flat in run2_raw.fif C4", out)
    assert "Usable trials: 8 of 8" in out


def test_sessions_come_from_the_path_or_else_from_the_date():
    for seed, (name, day) in enumerate([("P1/day2/a", 9), ("P1/day10/a", 9), ("P2/a", 1), ("P2/b", 1), ("P2/c", 2)]):
        save(f"d/{name}_raw.fif", seed, day=day)
    sessions = [each["session"] for each in inspect("d")["recordings"]]
    assert sessions == ["day2", "day10", "1970-01-02", "1970-01-02", "1970-01-03"]


def test_sessions_and_runs_are_chosen_in_the_named_datasets_too(sim_data):
    recordings = open_dataset("sim", sim_data, Setup(sessions="2", runs="1,3")).recordings("ID01")
    assert [recording.name for recording in recordings] == ["ID01/Session2/Run1", "ID01/Session2/Run3"]
    with pytest.raises(UserError, match="--runs takes 4, 8 and 12"):
        open_dataset("eegmmidb", setup=Setup(runs="6"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("interval", "shift_s", "lead_s", "window_s"),
    [([0, 1.5], 0, 0, (0.5, 1.5)), ([1, 3], 1, 1, (0.5, 2.0)), ([-1, 3], 0, 1, (0.5, 2.5))],
)
def test_moabbs_interval_and_sessions_are_honoured(interval, shift_s, lead_s, window_s, monkeypatch, tmp_path):
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))
    from moabb.datasets.fake import FakeDataset

    theirs = FakeDataset(event_list=("left_hand", "said/up"), n_subjects=1, n_events=20, seed=0)
    theirs.interval = interval
    monkeypatch.setattr("bci_stream.recordings.moabb._open", lambda code, accept: theirs)
    dataset = open_dataset("moabb:FakeDataset", setup=Setup(runs="0"))
    recordings = dataset.recordings("1")
    raw = theirs.get_data([1])[1]["0"]["0"]
    markers_s = mne.find_events(raw, verbose="error")[:, 0] / raw.info["sfreq"]
    assert [cue.time_s for cue in recordings[0].cues][-5:] == pytest.approx(markers_s[-5:] + shift_s)
    assert ([recording.session for recording in recordings], dataset.cue_lead_s) == (["0", "1"], lead_s)
    epochs = cut_epochs(dataset, ["1"], Design(model="riemann", classes=("left", "said_up")))
    assert epochs.card.preprocessing.window_s == window_s
