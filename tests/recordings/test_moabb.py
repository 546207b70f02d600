"""MOABB's own readers, on small files in their datasets' layouts. Nothing is downloaded."""

import sys
from pathlib import Path

import numpy as np
import pytest
import requests
from scipy import io

from bci_models.base import UserError
from bci_stream.decoder.design import Design
from bci_stream.recordings.cohort import cut_epochs
from bci_stream.recordings.datasets import open_dataset

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _isolate_moabb(monkeypatch, tmp_path):
    def refuse_request(*arguments, **options):
        pytest.fail("MOABB tried to download.")

    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))
    monkeypatch.setenv("MNE_DATA", str(tmp_path))
    monkeypatch.setenv("MOABB_DOWNLOAD_PROVIDER", "upstream")
    monkeypatch.setattr(requests.Session, "send", refuse_request)


def make_noise_uv(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 15, shape)


def make_cell(*items):
    cell = np.empty(len(items), object)
    cell[:] = [np.array(item, np.uint8) for item in items]
    return cell


def open_from_file(name, monkeypatch, content):
    io.savemat("subject.mat", content)
    monkeypatch.setattr(f"moabb.datasets.{name}.data_path", lambda *arguments, **options: "subject.mat")
    return open_dataset(f"moabb:{name}")


def cut(dataset, **design):
    return cut_epochs(dataset, ["1"], Design(model="riemann", channels="c", **design))


def test_cho2017_has_breaks_between_trials_and_its_flagged_trials_are_bad(monkeypatch):
    trial_samples = 7 * 512
    offsets_uv = make_noise_uv(68, 5).repeat(trial_samples, axis=1) * 20
    eeg = {
        "srate": 512,
        "imagery_left": make_noise_uv(68, 5 * trial_samples, seed=1) + offsets_uv,
        "imagery_right": make_noise_uv(68, 5 * trial_samples, seed=2) + offsets_uv,
        "imagery_event": np.arange(5 * trial_samples) % trial_samples == 1023,
        "bad_trial_indices": {"bad_trial_idx_voltage": make_cell([2], []), "bad_trial_idx_mi": make_cell([], [1, 5])},
    }
    dataset = open_from_file("Cho2017", monkeypatch, {"eeg": eeg})
    (recording,) = dataset.recordings("1")
    starts = np.arange(10) * trial_samples + np.repeat([0, 500], 5)
    assert np.flatnonzero(recording.skipped).tolist() == sorted([*starts[1:], 5 * trial_samples])
    epochs = cut(dataset)
    assert epochs.left_out == {"marked_bad": 3}
    assert list(epochs.table.onset_s) == pytest.approx((np.delete(starts, [1, 5, 9]) + 1023) / 512)
    with pytest.raises(UserError, match="lost_samples"):
        cut(dataset, window_s=(3.5, 5.5))


def test_zero_padding_between_trials_is_a_break(monkeypatch):
    dataset = open_from_file("Weibo2014", monkeypatch, {"data": make_noise_uv(64, 1600, 6), "label": [1, 2] * 3})
    (recording,) = dataset.recordings("1")
    assert np.flatnonzero(recording.skipped).tolist() == [1700 * n + edge for n in range(6) for edge in (50, 1650)]
    assert len(cut(dataset, window_s=(0, 4)).table) == 6


@pytest.mark.parametrize(
    ("name", "channel_count", "module", "bad_s"),
    [
        ("BNCI2014_001", 25, "bnci_2014", (12, 16)),
        ("BNCI2014_002", 15, "bnci_2014", (13, 18)),
        ("BNCI2014_004", 6, "bnci_2014", (13, 17.5)),
        ("BNCI2015_001", 13, "bnci_2015", (10, 15)),
        ("BNCI2015_004", 30, "bnci_2015", (10, 14)),
    ],
)
def test_bnci_artifact_flags_are_bad_spans(name, channel_count, module, bad_s, monkeypatch):
    def make_run(trials, artifacts):
        return {
            "X": make_noise_uv(7500, channel_count),
            "fs": 250,
            "age": 25,
            "gender": "female",
            "trial": trials,
            "y": [1, 2, 1][: len(trials)],
            "classes": np.array(["left hand", "right hand"], object),
            "artifacts": artifacts,
        }

    runs = [make_run([], []), make_run([1, 2501, 5001], [0, 1, 0]), make_run([251, 2501, 5001], [0, 0, 0])]
    io.savemat("runs.mat", {"data": np.array(runs, object)})
    files = [str(Path("runs.mat").absolute())]
    monkeypatch.setattr(f"moabb.datasets.bnci.{module}.data_path", lambda *arguments, **options: files)
    recordings = open_dataset(f"moabb:{name}").recordings("1")
    spans_s = [[(span.start_s, span.end_s) for span in recording.bad_spans] for recording in recordings]
    assert spans_s[:2] == [[bad_s], []]
    assert spans_s == spans_s[:2] * (len(spans_s) // 2)


def make_wrapped_error(cause):
    error = RuntimeError("download failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (requests.ConnectionError(), "Check the connection"),
        (make_wrapped_error(TimeoutError()), "Check the connection"),
        (requests.HTTPError("404"), "server refused"),
        (OSError(28, "No space left on device"), "free space"),
        (TypeError("unexpected keyword"), r"unexpected keyword.*MOABB \S+ may not work with MNE \d"),
        (AttributeError("set accept=True"), "moabb:Shin2017A:accept"),
    ],
)
def test_error_advice_matches_its_cause(error, advice, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr("moabb.datasets.Shin2017A.get_data", fail)
    with pytest.raises(UserError, match=advice) as raised:
        open_dataset("moabb:Shin2017A").recordings("1")
    assert ("Check the connection" in str(raised.value)) == (advice == "Check the connection")


def test_broken_moabb_is_not_called_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "moabb.datasets.fake", None)
    with pytest.raises(UserError, match=r"can't be imported.*moabb\.datasets\.fake"):
        open_dataset("moabb:FakeDataset")
