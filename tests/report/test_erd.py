"""ERD, and when it counts as clear."""

from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest

from bci_offline import compare_erd
from bci_offline.reports.erd import add_erd, erd_of
from bci_stream.dsp.erd import measure_erd
from bci_stream.dsp.events import Chunk, Cue, End, Start
from bci_stream.recordings.datasets import open_dataset
from bci_stream.report.erd_plots import erd_strip
from bci_stream.report.page import Page
from tests.report.sessions import eeg


def clear_cells(erd):
    return set(erd.table[erd.table["clear"]][["label", "rhythm", "electrode"]].itertuples(index=False, name=None))


def idle_erd(files):
    """The ERD of minutes of rest that are cued all the same, every four seconds."""
    events = []
    for file in files:
        raw = mne.io.read_raw_edf(file, include=["C3..", "Cz..", "C4.."], verbose="error")
        cues = [Cue(time_s, time_s, "right") for time_s in range(4, 58, 4)]
        events += [
            Start(file.name, ("C3", "Cz", "C4"), 160, 60),
            *cues,
            Chunk(raw.get_data().T * 1e6, raw.times),
            End(),
        ]
    return measure_erd(events, (0.5, 2.5))


def test_erd_equals_a_planted_value_with_any_baseline():
    times_s = np.arange(250 * 80) / 250
    imagining = (times_s % 8 >= 3) & (times_s % 8 < 7)
    preparing = (times_s % 8 >= 2) & (times_s % 8 < 3)
    mu = 20 * np.sin(2 * np.pi * 10 * times_s)
    beta = 10 * np.sin(2 * np.pi * 22 * times_s)
    c3 = mu * np.sqrt(np.select([imagining, preparing], [0.6, 0.8], 1)) + beta
    c4 = mu + beta * np.where(imagining, 1.25**0.5, 1)
    cues = [Cue(time_s, time_s, "right") for time_s in range(3, 80, 8)]
    events = [Start("", ("C3", "C4"), 250, None), *cues, Chunk(np.column_stack([c3, c4]) + 4200, times_s), End()]
    np.testing.assert_allclose(measure_erd(events, (0, 4), (-1, 0)).percent("right"), [[-25, 0], [0, 25]], atol=2)
    earlier = measure_erd(events, baseline_s=(-2.5, -1.5))
    np.testing.assert_allclose(earlier.percent("right"), [[-40, 0], [0, 25]], atol=2)
    course = np.interp([-2, -0.5, 2], earlier.times_s, earlier.over_time("right")[0][0, :, 0])
    np.testing.assert_allclose(course, [0, -20, -40], atol=2)


def test_only_a_change_beyond_that_of_rest_is_clear_and_coloured():
    erd = measure_erd(eeg(["right", "right", "left", "rest"] * 15, erd=0.6), (0.5, 2.5), (-1, 0))
    assert clear_cells(erd) == {("right", "mu", "C3"), ("right", "beta", "C3")}
    assert (erd.table["low"][0], erd.table["high"][0]) == (pytest.approx(-70, abs=10), pytest.approx(-45, abs=15))
    assert [axes.images[0].get_array().count() for axes in erd_strip(erd.table).axes] == [2, 0, 0]
    # The same fall after every cue is the cue's doing.
    cued = measure_erd(eeg(["right"] * 40, erd=0.6), (0.5, 2.5), (-1, 0))
    assert not clear_cells(replace(cued, labels=np.resize(["right", "rest"], 40)))


def test_a_dead_electrode_has_no_erd_and_spoils_no_other():
    events = eeg(["right"] * 20, erd=0.6)
    events[-2].samples_uv[:, 1] = 0
    erd = measure_erd(events, (0.5, 2.5), (-1, 0))
    assert np.isnan(erd.percent("right")).tolist() == [[False, True, False]] * 2
    assert ("right", "beta", "C3") in clear_cells(erd)
    assert "no signal" in [text.get_text() for text in erd_strip(erd.table).axes[0].texts]


def test_real_people_at_rest_are_seldom_drawn_as_activation(real_data):
    random = np.random.default_rng(0)
    largest = []
    shown = []
    for number in range(1, 6):
        erd = idle_erd(sorted(real_data.glob(f"eegmmidb/S{number:03d}/*R0[12].edf")))
        for _ in range(10):
            session = replace(erd, labels=random.permutation(np.resize(["right", "left"], len(erd.labels))))
            largest.append(session.table["percent"].min())
            shown.append(session.table["clear"].any())
    assert min(largest) < -33
    assert np.mean(shown) <= 0.1


def test_erd_agrees_with_mne_on_a_real_subject(real_data):
    recordings = open_dataset("eegmmidb", real_data).recordings("S007")
    trials = []
    with mne.use_log_level("error"):
        for recording in recordings:
            raw = recording.raw.copy().pick(["C3", "Cz", "C4"]).load_data().filter(1, None)
            events = [(round(cue.onset_s * 160), 0, 1) for cue in recording.cues if cue.label == "right"]
            trials.append(mne.Epochs(raw, np.array(events), tmin=-1, tmax=4, baseline=None))
        epochs = mne.concatenate_epochs(trials)
        welch = {"n_fft": 160, "n_per_seg": 80, "n_overlap": 40, "window": "hann"}

        def power(low, high, start_s, end_s):
            return epochs.compute_psd("welch", low, high - 0.5, start_s, end_s, **welch).get_data().mean(axis=(0, 2))

        expected = [100 * (power(*band, 0, 4) / power(*band, -1, 0) - 1) for band in ((8, 13), (13, 30))]
    np.testing.assert_allclose(erd_of(recordings, (0, 4), (-1, 0)).percent("right"), expected, atol=3)


def test_default_erd_shows_the_fall_of_a_real_subject_and_no_rebound_as_rest(cli, real_data):
    status, out, _ = cli("bci-offline", "erd", "eegmmidb/S007", "--data", real_data, "--out", "e")
    assert (status, "window is 0.5 to 2.5 s and the baseline -3 to -1 s" in out) == (0, True)
    cells = pd.read_csv("e/cells.csv")
    c3 = cells.set_index(["label", "rhythm", "electrode"]).loc["right", "mu", "C3"]
    assert (c3["percent"], c3["clear"], c3["baseline_start_s"]) == (pytest.approx(-37, abs=2), True, -3)
    assert "rest" not in set(cells["label"])  # each of its rest trials starts as imagery ends


def test_paper_study_keeps_and_labels_the_papers_baseline(real_data, tmp_path, monkeypatch):
    page = Page("Study")
    figures = []
    monkeypatch.setattr(page, "figure", lambda heading, figure, caption, name: figures.append((figure, caption)))
    add_erd(page, "ERD", {"S007": (open_dataset("eegmmidb", real_data), "S007")}, "erd")
    ((figure, caption),) = figures
    assert figure.axes[0].texts[0].get_text() == "+25%"
    assert "baseline -1 to 0 s, from the start of imagery. These are the paper's." in caption


@pytest.mark.parametrize(("period_s", "expected_baseline_s"), [(10, (-3, -1)), (7, (-2, -1)), (6, (-1, 0))])
def test_default_baseline_excludes_the_previous_imagery_and_rebound(period_s, expected_baseline_s):
    times_s = np.arange(100 * 12 * period_s) / 100
    power = np.select([times_s % period_s < 4, times_s % period_s < 5], [0.6, 1.8], 1)
    samples_v = 20e-6 * np.sin(2 * np.pi * 10 * times_s) * np.sqrt([power, np.ones_like(power)])
    samples_v += np.random.default_rng(0).normal(0, 1e-6, samples_v.shape)
    raw = mne.io.RawArray(samples_v, mne.create_info(["C3", "C4"], 100, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations(period_s * np.arange(1, 11), 0, "right"))
    comparison = compare_erd(raw)
    assert (comparison.baseline_s, comparison.table["C3"][0]) == (expected_baseline_s, pytest.approx(-40, abs=3))


@pytest.mark.parametrize(("tmin_s", "expected_baseline_s"), [(-1, (-1, 0)), (-2, (-2, -1)), (-4, (-3, -1))])
def test_default_baseline_fits_inside_epochs(tmin_s, expected_baseline_s):
    samples_v = np.random.default_rng(0).normal(0, 10e-6, (6, 2, 1200))
    events = np.column_stack([2000 * np.arange(1, 7), np.zeros(6, int), np.ones(6, int)])
    info = mne.create_info(["C3", "C4"], 100, "eeg")
    comparison = compare_erd(mne.EpochsArray(samples_v, info, events, tmin_s, {"right": 1}, verbose="error"))
    assert (comparison.baseline_s, comparison.table["n_trials"][0]) == (expected_baseline_s, 6)


def test_the_command_gives_the_group_its_figures_and_refuses_a_baseline_inside_imagery(cli, sim_data, tmp_path):
    command = "bci-offline", "erd", "sim/ID01", "sim/ID03", "--data", sim_data, "--window", 0.5, 2.5
    assert "--baseline START END must" in cli(*command, "--baseline", 0, 1)[2]
    status, out, _ = cli(*command, "--baseline", -2, -1, "--out", "e")
    assert (status, "SIMULATED DATA" in out) == (0, True)
    own = compare_erd("sim/ID01", (0.5, 2.5), (-2, -1), data=sim_data).table["C3"][0]
    table = pd.read_csv("e/erd.csv")
    assert table["C3_low"][0] < table["C3"][0] == pytest.approx(own)
    cells = pd.read_csv("e/cells.csv").groupby("subject")["percent"].first()
    assert cells["Group mean"] == pytest.approx((cells["sim/ID01"] + cells["sim/ID03"]) / 2)
    assert {path.stem for path in tmp_path.glob("e/figures/*.svg")} == {"erd", "time_course", "topography"}


def test_a_raw_in_memory_gives_the_same_erd_and_figures_that_a_notebook_shows():
    start, *cues, chunk, _ = events = eeg(["right", "rest"] * 8, erd=0.5)
    info = mne.create_info(start.channels, start.rate_hz, "eeg")
    raw = mne.io.RawArray(chunk.samples_uv.T * 1e-6, info, verbose="error")
    raw.set_annotations(mne.Annotations([cue.onset_s for cue in cues], 0, [cue.label for cue in cues]))
    erd = compare_erd(raw, (0.5, 2.5), (-1, 0))
    assert erd.table["C3"][0] == pytest.approx(measure_erd(events, (0.5, 2.5), (-1, 0)).percent("right")[0, 0], abs=0.5)
    assert erd.time_course()._repr_png_().startswith(b"\x89PNG")
