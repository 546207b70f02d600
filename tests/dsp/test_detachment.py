"""Electrodes and caps that are off the scalp, on real resting EEG."""

from dataclasses import replace

import numpy as np
import pytest

from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import Chunk, Dropped, Reason
from bci_stream.dsp.monitor import GOOD, NOISY, Monitor
from bci_stream.recordings.eegmmidb import Eegmmidb
from bci_stream.recordings.usability import usual_preprocessing, why_none_is_usable
from benchmarks import people

CHANNELS = ("FC5", "FC1", "FC2", "FC6", "C3", "Cz", "C4", "CP5", "CP1", "CP2", "CP6", "Pz")
SPARSE_CHANNELS = ("C3", "Cz", "C4")
CUE_TIMES_S = (12.0, 22.3, 32.6, 42.9, 53.2)


@pytest.fixture(scope="module")
def rest_runs(real_data):
    dataset = Eegmmidb(real_data, runs=(1,))
    runs = [people.in_memory(dataset.recordings(name)[0], ()) for name in ("S001", "S002", "S004")]  # S003 is noisy
    return [replace(run.on(CHANNELS), cues=[(time_s, "right") for time_s in CUE_TIMES_S]) for run in runs]


def detach_channels(run, channels, spans_s, mains_uv=200, mains_hz=50, noise_uv=6, is_noise_shared=False, eeg_gain=0):
    samples_uv = run.samples_uv.copy()
    times_s = np.arange(len(samples_uv)) / run.start.rate_hz
    noise = np.random.default_rng(0).normal(0, noise_uv, (len(times_s), 1 if is_noise_shared else len(channels)))
    fault_uv = noise + mains_uv * np.sin(2 * np.pi * mains_hz * times_s)[:, None]
    for start_s, end_s in spans_s:
        is_detached = (start_s <= times_s) & (times_s < end_s)
        cells = np.ix_(is_detached, [run.start.channels.index(name) for name in channels])
        samples_uv[cells] = eeg_gain * samples_uv[cells] + fault_uv[is_detached]
    return replace(run, samples_uv=samples_uv)


def cut_trials(run, events=None):
    cutter = Cutter(usual_preprocessing(run.start))
    return [trial for event in events or run.events() for trial in cutter.feed(event)]


def get_monitor_states(run):
    monitor = Monitor(run.start)
    monitor.feed(Chunk(run.samples_uv[:1600], np.arange(1600) / run.start.rate_hz))
    return {name: contact.state for name, contact in monitor.contacts().items() if contact.state != GOOD}


@pytest.mark.parametrize(
    ("channels", "fault"),
    [
        (("C3",), {}),
        (("C4",), {"mains_uv": 50, "mains_hz": 60}),
        (("C3",), {"mains_uv": 5000, "mains_hz": 49.8}),
        (("C3",), {"mains_uv": 0}),
        (("FC5", "C3", "CP5"), {}),
        (CHANNELS, {}),
        (CHANNELS, {"mains_uv": 0}),
        (CHANNELS, {"is_noise_shared": True}),
    ],
    ids=["50 Hz", "weak 60 Hz", "strong", "no mains", "neighbours", "cap", "cap without mains", "floating reference"],
)
def test_starter_names_detached_channels_and_gives_no_reward(rest_runs, channels, fault):
    run = detach_channels(rest_runs[0], channels, [(time_s, time_s + 4) for time_s in CUE_TIMES_S], **fault)
    decisions = people.decide("S001", [run])
    assert [(each.reason, bool(each.rewarded)) for each in decisions] == [(Reason.DETACHED, False)] * len(CUE_TIMES_S)
    assert {name for decision in decisions for name in decision.bad_channels} == set(channels)


@pytest.mark.parametrize("channels", [CHANNELS, SPARSE_CHANNELS])
@pytest.mark.parametrize("reference", [(), ("average",)])
def test_cutter_rejects_only_the_trial_with_a_brief_detachment(rest_runs, channels, reference):
    for run in rest_runs:
        run = detach_channels(run.on(channels), ["C3"], [(23.5, 24.5)])
        trials = cut_trials(replace(run, start=replace(run.start, reference=reference)))
        assert [trial.bad_channels for trial in trials] == [(), ("C3",), (), (), ()]


def test_cutter_rejects_until_the_detached_channel_is_dropped(rest_runs):
    long_run = rest_runs[0].then(rest_runs[0]).then(rest_runs[0])
    run = detach_channels(long_run, ["C3"], [(15, 999)])
    assert [trial.reason for trial in cut_trials(run)] == [None] + [Reason.DETACHED] * 14
    *start_and_cues, chunk, _ = run.events()
    events = [*start_and_cues, chunk.part(0, 4800), Dropped(("C3",)), chunk.part(4800, 9600)]
    assert [trial.reason for trial in cut_trials(run, events)] == [None, Reason.DETACHED, None, None, None]


@pytest.mark.parametrize("fault", [{}, {"mains_uv": 0, "noise_uv": 2}], ids=["mains", "amplifier noise"])
def test_channel_detached_from_the_start_is_shown_and_excluded(rest_runs, fault):
    for run in rest_runs:
        run = detach_channels(run, ["C3"], [(0, 25)], **fault)
        assert get_monitor_states(run) == {"C3": Reason.DETACHED}
        assert [(trial.reason, trial.worked_around) for trial in cut_trials(run)] == [
            *[(None, ("C3",))] * 2,
            *[(None, ())] * 3,
        ]


@pytest.mark.parametrize("channels", [CHANNELS, SPARSE_CHANNELS])
@pytest.mark.parametrize("is_noise_shared", [False, True])
def test_cap_on_the_table_is_not_eeg(rest_runs, channels, is_noise_shared):
    run = detach_channels(rest_runs[0].on(channels), channels, [(0, 999)], is_noise_shared=is_noise_shared)
    assert get_monitor_states(run) == dict.fromkeys(channels, Reason.DETACHED)
    assert "Check that the cap is worn" in why_none_is_usable(cut_trials(run), channels)


@pytest.mark.parametrize("channels", [CHANNELS, SPARSE_CHANNELS])
@pytest.mark.parametrize("noise_uv", [1, 5])
def test_cap_on_the_table_without_mains_is_not_eeg(rest_runs, channels, noise_uv):
    run = detach_channels(rest_runs[0].on(channels), channels, [(0, 999)], mains_uv=0, noise_uv=noise_uv)
    assert get_monitor_states(run) == dict.fromkeys(channels, Reason.DETACHED)
    assert "Check that the cap is worn" in why_none_is_usable(cut_trials(run), channels)


@pytest.mark.parametrize("channels", [CHANNELS, SPARSE_CHANNELS])
def test_weak_eeg_is_not_amplifier_noise(rest_runs, channels):
    for run in rest_runs:
        run = run.on(channels)
        run = replace(run, samples_uv=run.samples_uv / 10)
        assert get_monitor_states(run) == {}
        assert [(trial.reason, trial.worked_around) for trial in cut_trials(run)] == [(None, ())] * len(CUE_TIMES_S)


@pytest.mark.parametrize("chunk_count", [1, 40])
@pytest.mark.parametrize(("start_s", "expected_state"), [(0, Reason.DETACHED), (1, NOISY)])
def test_monitor_shows_detached_only_if_trials_exclude_the_channel(rest_runs, start_s, expected_state, chunk_count):
    """C3 has too little history for a lost correlation to count, but it has worked if the fault starts at 1 s."""
    run = detach_channels(rest_runs[0], ["C3"], [(start_s, 999)], mains_uv=0, noise_uv=2)
    trial = cut_trials(run)[0]
    assert ("C3" in trial.bad_channels + trial.worked_around) == (expected_state == Reason.DETACHED)
    monitor = Monitor(run.start)
    for samples_uv in np.split(run.samples_uv[:1600], chunk_count):
        monitor.feed(Chunk(samples_uv, np.zeros(len(samples_uv))))
    assert monitor.contacts()["C3"].state == expected_state


def test_monitor_shows_a_detachment_without_mains_until_it_ends(rest_runs):
    run = detach_channels(rest_runs[0], ["C3"], [(10, 40)], mains_uv=0, noise_uv=12)  # too strong to show by itself
    monitor = Monitor(run.start)
    states = {}
    for index, samples_uv in enumerate(np.split(run.samples_uv[: 45 * 160], 45 * 4), 1):
        monitor.feed(Chunk(samples_uv, np.zeros(len(samples_uv))))
        if index / 4 in (9, 13, 39, 45):
            states[index / 4] = monitor.contacts()["C3"].state
    assert states == {9: GOOD, 13: Reason.DETACHED, 39: Reason.DETACHED, 45: GOOD}


@pytest.mark.parametrize("channels", [("C3",), CHANNELS])
@pytest.mark.parametrize("start_s", [0, 20])
def test_mains_on_top_of_eeg_is_not_rejected(rest_runs, channels, start_s):
    for run in rest_runs:
        run = detach_channels(run, channels, [(start_s, 999)], noise_uv=0, eeg_gain=1)
        assert Reason.DETACHED not in get_monitor_states(run).values()
        assert [(trial.reason, trial.worked_around) for trial in cut_trials(run)] == [(None, ())] * len(CUE_TIMES_S)


def test_detachment_does_not_depend_on_chunk_size(rest_runs):
    run = detach_channels(rest_runs[0], ["C3"], [(0, 5.3), (21, 24.2), (43, 44.6)])
    *start_and_cues, chunk, _ = run.events()
    chunks = [chunk.part(first, first + 37) for first in range(0, len(chunk.stamps_s), 37)]
    for actual, expected in zip(cut_trials(run, [*start_and_cues, *chunks]), cut_trials(run), strict=True):
        assert (actual.reason, actual.bad_channels) == (expected.reason, expected.bad_channels)
        np.testing.assert_array_equal(actual.window, expected.window)
