"""Alignment, dead electrodes, the reference, and what a session remembers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bci_models import riemann
from bci_models.base import UserError
from bci_stream.decoder.design import Design
from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import BadSpan, Chunk, Cue, Dropped, End, Reason, Start, Stimulation
from bci_stream.dsp.frames import Frame, Framing
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.dsp.resampling import resampler_for
from bci_stream.recordings.datasets import open_dataset

RATE = 200
CHANNELS = ("C3", "C4", "Cz", "FC3", "CP3", "POz")
START = Start("test", (*CHANNELS, "M1"), RATE, None)
PLAIN = Preprocessing(channels=CHANNELS, band_hz=(8, 30), window_s=(0.5, 2.5), n_samples=400, rate_hz=RATE)
ALIGNED = PLAIN.model_copy(update={"aligned": True})
ONSETS = (10, 20, 30)


def noise(seed=0, seconds=40):
    """Channels that share half of their signal."""
    random = np.random.default_rng(seed)
    return random.normal(0, 10, (seconds * RATE, 7)) + random.normal(0, 10, (seconds * RATE, 1))


def during(start_s, end_s):
    return slice(round(start_s * RATE), round(end_s * RATE))


def chunks(samples, size=1000, first=0):
    stamps = (first + np.arange(len(samples))) / RATE
    return [Chunk(samples[k : k + size], stamps[k : k + size]) for k in range(0, len(samples), size)]


def feed(cutter, events):
    return [trial for event in events for trial in cutter.feed(event)]


def recording(samples, start=START, onsets=ONSETS, before=(), size=1000):
    return [start, *before, *(Cue(t, t, "left") for t in onsets), *chunks(samples, size), End()]


def cut(samples, settings=ALIGNED, **how):
    return feed(Cutter(settings), recording(samples, **how))


def test_the_first_window_of_a_session_shows_its_eeg():
    samples = noise()
    samples[during(10, 13), 0] *= 0.4
    powers = cut(samples)[0].window.var(axis=1)
    assert powers[0] < 0.6 * powers[1:].min()


def test_windows_show_their_eeg_when_no_trial_is_clean():
    samples = noise()
    for onset in ONSETS:
        samples[during(onset, onset + 3), 0] *= 10
    trials = cut(samples)
    assert {trial.reason for trial in trials} == {Reason.ARTEFACT}
    assert all(trial.window[0].var() > 30 for trial in trials)


@pytest.mark.parametrize(
    "left_out",
    [[Stimulation(13, 18)], [BadSpan(13, 18)], [Cue(t, t, "left", veto=Reason.PAUSED) for t in (12.5, 14.5, 15.5)]],
)
def test_stimulated_marked_and_vetoed_stretches_are_not_aligned_on(left_out):
    spoilt = noise()
    spoilt[during(13, 17), 0] *= 3
    assert not np.allclose(cut(spoilt)[-1].window, cut(noise())[-1].window, atol=0.1)
    np.testing.assert_allclose(
        cut(spoilt, before=left_out)[-1].window, cut(noise(), before=left_out)[-1].window, atol=1e-3
    )


@pytest.mark.parametrize(("span", "reason"), [(BadSpan, Reason.MARKED_BAD), (Stimulation, Reason.STIMULATION)])
def test_a_window_that_touches_a_span_abstains(span, reason):
    assert [trial.reason for trial in cut(noise(), before=[span(22.4, 23)])] == [None, reason, None]


def test_a_recordings_marks_end_with_it():
    trials = feed(Cutter(ALIGNED), recording(noise(), before=[BadSpan(20, 23)]) + recording(noise(1)))
    assert [trial.reason for trial in trials[3:]] == [None] * 3


@pytest.mark.parametrize(("session", "afresh"), [("", False), ("tomorrow", True)])
def test_alignment_carries_over_between_runs_and_restarts_with_each_session(session, afresh):
    second = recording(noise(1), replace(START, session=session))
    after_another = feed(Cutter(ALIGNED), recording(noise() * [2, 1, 1, 1, 1, 1, 1]) + second)[3]
    assert np.array_equal(after_another.window, feed(Cutter(ALIGNED), second)[0].window) == afresh


def test_alignment_slowly_forgets():
    samples = noise(seconds=900)
    samples[during(0, 300), 0] *= 1.5
    soon, late = (trial.window[0].var() for trial in cut(samples, onsets=(310, 890), size=20_000))
    usual = cut(noise(seconds=900), onsets=[890], size=20_000)[0].window[0].var()
    assert soon < 0.6
    assert late / usual > 0.8  # a mean that never forgot would give about 0.7


@pytest.mark.parametrize("columns", [slice(1, 2), slice(None)])
def test_noise_that_was_mended_before_the_trials_is_soon_forgotten(columns):
    samples = noise(seconds=60)
    samples[during(0, 30), columns] += 8 * noise(1, 30)[:, columns]
    (mended,), (clean,) = (cut(each, onsets=[50]) for each in (samples, noise(seconds=60)))
    assert mended.window.var(axis=1) == pytest.approx(clean.window.var(axis=1), rel=0.25)


def test_an_electrode_that_comes_alive_late_is_used_from_then_on():
    samples = noise()
    samples[during(0, 15), 5] = 0
    trials = cut(samples)
    assert [(trial.reason, trial.worked_around) for trial in trials] == [(None, ("POz",)), (None, ()), (None, ())]
    assert trials[2].window.var(axis=1) == pytest.approx(cut(noise())[2].window.var(axis=1), rel=0.25)


@pytest.mark.parametrize(("dead", "reason"), [(0.0, None), (187_500.0, Reason.RAILED), (np.nan, Reason.NAN)])
def test_a_reference_without_contact_is_not_worked_around(dead, reason):
    samples = noise()
    samples[:, 2] = dead
    assert {trial.reason for trial in cut(samples, start=replace(START, reference=("Cz",)))} == {reason}


@pytest.mark.parametrize("dead", [0.0, 187_500.0, np.nan, "marked", "dropped", "floating", "flickering"])
def test_a_dead_electrode_is_named_and_the_others_still_count(dead):
    samples, how = noise(), {}
    if dead == "marked":
        how = {"start": replace(START, bad_channels=("POz",))}
    elif dead == "dropped":
        how = {"before": [Dropped(("POz",))]}
    elif dead == "floating":
        samples[:, 5] *= 100
    elif dead == "flickering":
        samples[during(0, 15), 5] = samples[during(17, 40), 5] = 0
    else:
        samples[:, 5] = dead
    without = cut(noise(), ALIGNED.model_copy(update={"channels": CHANNELS[:5]}))
    for trial, expected in zip(cut(samples, **how), without, strict=True):
        assert (trial.reason, trial.worked_around) == (None, ("POz",))
        np.testing.assert_allclose(trial.window[:5], expected.window, atol=1e-3)
        logarithm = np.zeros((6, 6))
        logarithm[np.triu_indices(6)] = riemann.tangent_vectors(trial.window[None])[0]
        assert np.abs(logarithm[:, 5]).max() < 1e-9


def test_without_alignment_a_dead_electrode_is_filled_in_from_its_neighbours():
    samples = noise()
    samples[:, 0] = 0
    assert np.corrcoef(cut(samples, PLAIN)[0].window[0], cut(noise(), PLAIN)[0].window[0])[0, 1] > 0.45


def test_too_many_dead_electrodes_abstain():
    samples = noise()
    samples[:, :3] = 0
    assert {(trial.reason, trial.bad_channels) for trial in cut(samples)} == {(Reason.FLAT, CHANNELS[:3])}


def test_an_electrode_that_fails_abstains_until_it_is_dropped_and_can_be_restored():
    samples = noise()
    samples[during(5, 25), 0] = 0
    events = [START, *(Cue(t, t, "left") for t in ONSETS), *chunks(samples)]
    events[9:9], events[7:7] = [Dropped(())], [Dropped(("C3",))]  # at 25 s and at 15 s
    assert [(trial.reason, trial.worked_around) for trial in feed(Cutter(ALIGNED), events)] == [
        (Reason.FLAT, ()),
        (None, ("C3",)),
        (None, ()),
    ]


def test_a_large_offset_is_no_fault_but_clipping_is():
    for trial, clean in zip(cut(noise() - 170_000), cut(noise()), strict=True):
        assert trial.reason is None
        np.testing.assert_allclose(trial.window, clean.window, atol=0.01)
    samples = noise()
    samples[during(21, 22), 1] = np.minimum(samples[during(21, 22), 1] + 120 * np.hanning(RATE), 100)
    assert [trial.reason for trial in cut(samples)] == [None, Reason.RAILED, None]


def test_noise_that_begins_in_mid_run_never_becomes_the_usual(real_data):
    dataset = open_dataset("eegmmidb", real_data)
    for subject in dataset.subjects()[:4]:
        run = dataset.recordings(subject)[0]
        samples = run.raw.get_data().T * 1e6
        samples[30 * 160 :, run.start.channels.index("C4")] += np.random.default_rng(0).normal(0, 120, len(samples))[
            30 * 160 :
        ]
        cutter = Cutter(Design(model="riemann", channels="s22").card(run.start, dataset.band_hz).preprocessing)
        cues = [cue for cue in run.cues if cue.label != "rest"]
        trials = feed(cutter, [run.start, *cues, Chunk(samples, np.arange(len(samples)) / 160)])
        assert [trial.bad_channels for trial in trials] == [("C4",) * (cue.time_s > 28) for cue in cues]


@pytest.mark.parametrize(("reference", "noisy", "factor"), [("average", 1, 20), ("M1", 6, 9)])
def test_noise_that_the_reference_spreads_to_every_electrode_never_becomes_the_usual(reference, noisy, factor):
    samples = noise(seconds=120)
    samples[during(40, 120), noisy] += factor * noise(1, 80)[:, 0]
    settings = ALIGNED.model_copy(update={"channels": CHANNELS[:3], "reference": (reference,)})
    assert [trial.reason for trial in cut(samples, settings, onsets=(30, 41, 110))] == [None, *[Reason.ARTEFACT] * 2]


def test_a_change_of_gain_is_got_used_to():
    samples = noise(seconds=100)
    samples[during(40, 100)] *= 6
    assert [trial.reason for trial in cut(samples, onsets=(30, 41, 90))] == [None, Reason.ARTEFACT, None]


@pytest.mark.parametrize("settings", [PLAIN, ALIGNED])
@pytest.mark.parametrize("reference", [("average",), ("M1",), ("Cz",)])
def test_a_decoder_applies_its_own_reference_whatever_the_signal_has(settings, reference):
    trained = cut(noise(), settings, start=replace(START, reference=reference))
    otherwise = noise() - noise()[:, 1:2] / 2
    for asked in (), ("C4",):
        stored = settings.model_copy(update={"reference": reference})
        for trial, expected in zip(cut(otherwise, stored, start=replace(START, reference=asked)), trained, strict=True):
            assert trial.reason is None
            np.testing.assert_allclose(trial.window, expected.window, atol=1e-3)


def test_a_design_stores_its_reference_and_a_signal_without_it_is_refused():
    settings = Design(model="riemann", channels="c").card(replace(START, reference=("M1",)), (8, 30)).preprocessing
    with pytest.raises(UserError, match="lacks M1, which the decoder uses as its reference"):
        Cutter(settings).feed(replace(START, channels=CHANNELS))


def test_a_change_of_decoder_keeps_stimulations_alignment_and_the_usual_amplitudes():
    samples, fewer = noise(seconds=80), ALIGNED.model_copy(update={"channels": CHANNELS[:4]})
    samples[during(0, 30), 0] *= 2
    samples[during(35, 80), 1] *= 8
    cutter, parts = Cutter(ALIGNED), chunks(samples)
    feed(cutter, [START, *parts[:13], Stimulation(64, 68)])
    cutter.change(fewer)
    stimulated, noisy = feed(cutter, [Cue(65, 65, "left"), Cue(70, 70, "left"), *parts[13:]])
    assert (stimulated.reason, noisy.bad_channels) == (Reason.STIMULATION, ("C4",))
    np.testing.assert_allclose(noisy.window, cut(samples, fewer, onsets=[70])[0].window, rtol=0.1, atol=0.2)


@given(st.integers(1, 9000))
def test_neither_the_chunks_nor_other_windows_change_a_window(size):
    cutter, trials = Cutter(ALIGNED), []
    for event in recording(noise(seconds=14), onsets=[10], size=max(size, 7)):
        trials += cutter.feed(event)
        if cutter.day.buffer.count > 500:
            cutter.day.windows.cut(cutter.day.buffer.count - 100, resampler_for(RATE, 100))
    np.testing.assert_array_equal(trials[0].window, cut(noise(seconds=14), onsets=[10])[0].window)


def eventful():
    """A late electrode, a dead one, a dropout, a gap, a burst and a change of gain."""
    samples = noise(seconds=60)
    samples[during(0, 7.5), 1] = 0
    samples[:, 5] = 0
    samples[during(17.2, 19.9), 0] = 3
    samples[during(26, 26.1), 2] = np.nan
    samples[during(31, 35), 3] *= 10
    samples[during(44, 60)] *= 0.3
    return samples


@pytest.mark.parametrize("reference", [(), ("average",), ("M1",)])
def test_seconds_that_are_measured_together_give_what_they_give_one_by_one(reference):
    settings = ALIGNED.model_copy(update={"reference": reference})
    how = {"onsets": range(1, 57, 2), "before": [BadSpan(38.5, 40.5)]}
    together, one_by_one = (cut(eventful(), settings, size=size, **how) for size in (60 * RATE, RATE // 2))
    assert {Reason.FLAT, Reason.NAN, Reason.ARTEFACT, None} <= {trial.reason for trial in together}
    for ours, theirs in zip(together, one_by_one, strict=True):
        assert (ours.reason, ours.bad_channels) == (theirs.reason, theirs.bad_channels)
        np.testing.assert_array_equal(ours.window, theirs.window)


def test_frames_that_are_judged_together_are_those_that_are_judged_one_by_one():
    def frames(size):
        cutter = Cutter(ALIGNED)
        cutter.change(ALIGNED, Framing(CHANNELS, ((8.0, 13.0), (13.0, 30.0)), window_ticks=2))
        events = recording(eventful(), onsets=(), before=[BadSpan(38.5, 40.5)], size=size)
        return [each for event in events for each in cutter.cut(event) if isinstance(each, Frame)]

    together = frames(60 * RATE)
    assert {(), ("C3",), ("Cz",), ("FC3",)} <= {frame.bad_channels for frame in together}
    assert any(frame.window is not None for frame in together)
    for ours, theirs in zip(together, frames(RATE // 5), strict=True):
        np.testing.assert_equal(vars(ours), vars(theirs))


def test_the_buffer_still_holds_the_longest_window_when_a_whole_block_completes_it():
    longest = PLAIN.model_copy(update={"window_s": (-10, 30), "n_samples": 40 * RATE})  # an ERD's
    onsets = np.arange(44.5, 45.5, 0.1)  # these windows end about where a block begins
    in_blocks, in_seconds = (cut(noise(seconds=90), longest, onsets=onsets, size=size) for size in (90 * RATE, RATE))
    for ours, theirs in zip(in_blocks, in_seconds, strict=True):
        assert ours.reason is None
        np.testing.assert_array_equal(ours.window, theirs.window)


@pytest.mark.parametrize("settings", [PLAIN, ALIGNED])
def test_windows_are_the_same_without_the_check_for_artefacts(settings):
    events = recording(eventful(), onsets=range(1, 57, 2))
    checked, whole, unchecked = (feed(Cutter(settings, [200], checks), events) for checks in ("all", "whole", "none"))
    for trials in zip(checked, whole, unchecked, strict=True):
        np.testing.assert_array_equal(trials[0].window, trials[1].window)
        np.testing.assert_array_equal(trials[0].window, trials[2].window)
        assert trials[0].look or trials[0].reason == trials[1].reason
