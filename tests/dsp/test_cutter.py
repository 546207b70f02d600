import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bci_stream.decoder.design import Design
from bci_stream.dsp.cutter import MAX_WAITING, Cutter
from bci_stream.dsp.events import Chunk, Cue, End, Reason, Start
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.recordings.datasets import open_dataset

RATE = 250
START = Start("test", ("C3", "C4", "Fp1"), RATE, 50.0)
SETTINGS = Preprocessing(channels=("C4", "C3"), band_hz=(0.1, 75), window_s=(0, 4), n_samples=800, rate_hz=RATE)
ONSETS = (2, 8, 14, 20, 26, 32)
HURT = slice(21 * RATE, 22 * RATE)  # inside the fourth trial


def signal():
    return np.random.default_rng(1).normal(4200, 10, (40 * RATE, 3)), np.arange(40 * RATE) / RATE


def cut(samples, stamps, settings=SETTINGS, size=50, onsets=ONSETS):
    chunks = [Chunk(samples[k : k + size], stamps[k : k + size]) for k in range(0, len(stamps), size)]
    cutter = Cutter(settings)
    events = [START, *(Cue(t, t, "left") for t in onsets), *chunks, End()]
    return [trial for event in events for trial in cutter.feed(event)]


def only_fourth(reason):
    return [None, None, None, reason, None, None]


def test_a_short_window_is_scaled_and_padded_and_the_padding_is_not_waited_for():
    samples, stamps = signal()
    samples[:, 1] = 4200 + 50 * np.sin(2 * np.pi * 10 * stamps)
    trial = cut(samples, stamps, SETTINGS.model_copy(update={"window_s": (0.5, 2.5)}))[-1]
    assert trial.window.shape == (2, 800)
    assert trial.window[0, :400].std() == pytest.approx(0.5 / np.sqrt(2), abs=0.01)
    assert not trial.window[:, 400:].any()
    assert 2.5 < trial.decided_after_s < 2.55


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (np.nan, Reason.NAN),
        (np.inf, Reason.NAN),
        (4200, Reason.FLAT),
        (187_500 + np.random.default_rng(0).normal(0, 1, RATE), Reason.RAILED),
        (4200 + 1500 * np.hanning(RATE), Reason.ARTEFACT),
        (4200 + 100 * np.sin(2 * np.pi * 20 * np.arange(RATE) / RATE), Reason.ARTEFACT),
    ],
)
def test_a_fault_spoils_only_its_own_trial_and_only_on_the_decoders_channels(value, reason):
    samples, stamps = signal()
    clean = cut(samples, stamps)
    samples[HURT, 2] = value
    assert [trial.reason for trial in cut(samples, stamps)] == only_fourth(None)
    samples[HURT, 0] = value
    trials = cut(samples, stamps)
    assert [trial.reason for trial in trials] == only_fourth(reason)
    assert trials[3].bad_channels == ("C3",)
    np.testing.assert_allclose(trials[4].window, clean[4].window, atol=0.5)


def test_volts_never_become_a_window():
    samples, stamps = signal()
    assert [(trial.reason, trial.window) for trial in cut(samples * 1e-6, stamps)] == [(Reason.FLAT, None)] * 6


def jittered(stamps):
    return stamps + np.random.default_rng(2).normal(0, 0.003, len(stamps))


def in_bursts(stamps):
    return stamps[np.minimum(np.arange(len(stamps)) // 9 * 9 + 8, len(stamps) - 1)]  # 36 ms apart


def stepping_back(stamps):
    return stamps - 0.02 * ((stamps > 3) & (stamps < 3.5))


@pytest.mark.parametrize("spoil", [jittered, in_bursts, stepping_back])
def test_uneven_stamps_cut_the_same_windows(spoil):
    samples, stamps = signal()
    for trial, clean in zip(cut(samples, spoil(stamps)), cut(samples, stamps), strict=True):
        assert trial.reason is None
        np.testing.assert_array_equal(trial.window, clean.window)


@pytest.mark.parametrize(
    ("spoil", "n_lost"), [(np.copy, 1), (np.copy, 250), (np.copy, 1000), (jittered, 25), (in_bursts, 27)]
)
def test_lost_samples_are_found_and_later_cues_stay_in_place(spoil, n_lost):
    samples, stamps = signal()
    kept = np.delete(np.arange(len(stamps)), np.arange(n_lost) + HURT.start)
    trials = cut(samples[kept], spoil(stamps)[kept])
    assert [trial.reason for trial in trials] == only_fourth(Reason.LOST_SAMPLES)
    assert np.corrcoef(trials[5].window[0], cut(samples, stamps)[5].window[0])[0, 1] > 0.98


@given(st.floats(15, 26), st.floats(0.02, 8))
def test_no_gap_gives_a_misplaced_window(start_s, length_s):
    samples, stamps = signal()
    kept = (stamps < start_s) | (stamps >= start_s + length_s)
    trials = cut(samples[kept], stamps[kept])
    assert len(trials) == len(ONSETS)
    for trial, clean in zip(trials, cut(samples, stamps), strict=True):
        overlap_s = min(trial.cue.time_s + 4, start_s + length_s) - max(trial.cue.time_s, start_s)
        assert trial.reason or overlap_s < 0.02
        assert trial.reason or np.corrcoef(np.diff(trial.window[0]), np.diff(clean.window[0]))[0, 1] > 0.95


def test_half_the_samples_missing_never_decodes():
    samples, stamps = signal()
    assert {trial.reason for trial in cut(samples[::2], stamps[::2], onsets=ONSETS[:5])} == {Reason.LOST_SAMPLES}


def test_a_clock_that_steps_back_gives_each_cue_one_outcome():
    samples, stamps = signal()
    stamps[HURT.start :] -= 10
    trials = cut(samples, stamps, onsets=ONSETS[:4])
    assert [(trial.cue.onset_s, trial.reason) for trial in trials] == list(
        zip(ONSETS, only_fourth(Reason.CLOCK_JUMP)[:4], strict=False)
    )


def test_a_cue_may_follow_its_samples_until_they_are_gone():
    samples, stamps = signal()
    cutter = Cutter(SETTINGS)
    assert cutter.feed(Cue(1, 1, "left"))[0].reason == Reason.NO_SIGNAL
    cutter.feed(START), cutter.feed(Chunk(samples, stamps))
    np.testing.assert_array_equal(cutter.feed(Cue(26, 26, "left"))[0].window, cut(samples, stamps)[4].window)
    assert cutter.feed(Cue(2, 2, "left"))[0].reason == Reason.LATE


def test_the_ends_of_a_recording():
    reasons = [trial.reason for trial in cut(*signal(), onsets=(-1, 0, 36, 36.1, 50))]
    assert reasons == [Reason.NO_SIGNAL, None, None, Reason.INCOMPLETE, Reason.INCOMPLETE]


def test_a_flood_of_cues_is_bounded_and_all_are_answered():
    cutter = Cutter(SETTINGS)
    cutter.feed(START)
    at_once = [trial for _ in range(MAX_WAITING + 5) for trial in cutter.feed(Cue(9, 9, "left"))]
    assert (len(at_once), len(cutter.feed(End()))) == (5, MAX_WAITING)


def test_few_real_trials_fail_the_quality_check(real_data):
    dataset, trials = open_dataset("eegmmidb", real_data), []
    for subject in dataset.subjects():
        recordings = dataset.recordings(subject)
        cutter = Cutter(Design(model="eegnet").card(recordings[0].start, dataset.band_hz).preprocessing)
        events = (event for recording in recordings for event in recording.events(("left", "right"), 10_000))
        trials += [trial.reason for event in events for trial in cutter.feed(event)]
    assert 1 - trials.count(None) / len(trials) <= 0.03


@pytest.mark.parametrize("step_uv", [1800, -1800])
def test_a_pop_just_before_a_window_spoils_it_through_the_filter(step_uv):
    samples, stamps = signal()
    samples[round(19.5 * RATE) :, 0] += step_uv
    assert [trial.reason for trial in cut(samples, stamps)] == only_fourth(Reason.ARTEFACT)


@pytest.mark.parametrize("seed", range(8))
def test_a_gap_at_the_very_end_of_a_jittered_window_is_found(seed):
    samples, stamps = signal()
    stamps += np.random.default_rng(seed).uniform(-0.002, 0.002, len(stamps))
    kept = (stamps < 23.96) | (stamps > 24.26)
    assert [trial.reason for trial in cut(samples[kept], stamps[kept])] == only_fourth(Reason.LOST_SAMPLES)
