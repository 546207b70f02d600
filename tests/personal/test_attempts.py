"""Telling an attempt from rest, through a whole session."""

from dataclasses import replace

import mne
import numpy as np
import pytest

from bci_stream.decoder.card import Person
from bci_stream.dsp.events import HANDS, Chunk, Cue, Difficulty, Dropped, End, Reason, Stimulation
from bci_stream.dsp.setup import Setup
from bci_stream.personal.learner import Settings
from bci_stream.personal.starter import starter_for
from bci_stream.recordings.datasets import open_dataset
from bci_stream.recordings.eegmmidb import Eegmmidb
from bci_stream.session.core import Session
from bci_stream.session.counts import Finding, count_attempts
from bci_stream.session.loading import Loader
from bci_stream.session.replay import open_replay
from tests.personal.days import (
    CAP,
    RATE,
    SIGNAL,
    accuracy,
    day,
    decisions_of,
    events,
    rewarded,
    run,
    session_of,
    shuffled,
)


@pytest.fixture(scope="module")
def trying():
    return day(shuffled(HANDS, 12))


@pytest.fixture(scope="module")
def decisions(trying):
    return run(*trying)[0]


def test_a_new_patient_is_judged_from_the_first_trial_and_rewarded_from_two_and_a_half_seconds(decisions):
    assert all(each.attempt == (each.evidence >= 1) for each in decisions)
    assert rewarded(decisions[:6]) >= 0.5
    assert min(each.decided_after_s for each in decisions) == pytest.approx(2.6, abs=0.15)
    assert all(each.decided_after_s > 3.7 for each in decisions if not each.attempt)


def test_early_rewards_come_sooner(trying):
    assert min(each.decided_after_s for each in run(*trying, early=True)[0] if each.rewarded) < 2.4


def test_neither_chunks_nor_watching_change_a_decision(trying, decisions):
    shown = []
    assert (
        decisions_of(session_of(watch=shown.append), events(trying[0][: 37 * RATE], trying[1][:4], 37)) == decisions[:4]
    )
    rising = [each.evidence for each in shown if each.cue == trying[1][1] and each.evidence]
    assert len(set(rising)) == len(rising) > 12


@pytest.mark.parametrize("change", [lambda uv: 1000 + uv, lambda uv: uv - uv[:, [3]] / 2, lambda uv: uv / 3])
def test_neither_offset_nor_reference_nor_gain_matter(trying, decisions, change):
    others = run(change(trying[0][: 37 * RATE]), trying[1][:4])[0]
    assert [each.evidence for each in others] == pytest.approx([each.evidence for each in decisions[:4]], abs=0.02)


def test_nothing_after_a_reward_is_learnt(trying, decisions):
    number, first = next((number, each) for number, each in enumerate(decisions) if each.rewarded)
    assert first.decided_after_s < 3.5
    samples = trying[0][: round((first.cue.time_s + 7) * RATE)]
    spoilt = samples.copy()
    spoilt[round((first.cue.time_s + first.decided_after_s) * RATE) + 2 :] *= 1.5
    learnt, other = (run(each, trying[1][: number + 1])[1].decoder().learnt for each in (samples, spoilt))
    assert len(learnt["attempts.labels"]) == number + 1
    assert all(np.array_equal(learnt[name], other[name]) for name in learnt)


def test_a_trial_is_learnt_only_after_its_decision_was_taken_away(trying):
    session = session_of()
    counts = [
        session.learner.control.n_trials
        for event in events(trying[0][: 21 * RATE], trying[1][:2])
        for job in session.cut(event)
        for _ in session.decide(job)
    ]
    assert counts == [0, 1]


@pytest.mark.parametrize("gains", [(1,), (1, 0.4)])
def test_a_patient_who_does_nothing_is_seldom_rewarded(gains):
    samples, cues = day(shuffled(HANDS, 50), suppression={}, seed=len(gains), trial_s=7)
    gain = np.array(gains)[np.arange(len(samples)) // (45 * RATE) % len(gains)]
    decisions, learner = run(samples * gain[:, None], cues)
    assert rewarded(decisions) <= 0.15
    assert not learner.control.shown


def test_the_false_rate_can_be_changed_in_a_session(trying, decisions):
    start, *rest = events(trying[0][: 21 * RATE], trying[1][:2])
    harder = decisions_of(session_of(), [start, Difficulty(0.01), *rest])
    assert 0 < harder[1].evidence < decisions[1].evidence


def test_a_response_to_any_cue_is_soon_not_taken_for_an_attempt():
    both = (0.35, 0.35, 0.35)
    decisions, _ = run(*day(shuffled(("right", "rest"), 80), {"right": both, "rest": both}), classes=("right", "rest"))
    assert all(each.attempt for each in decisions[:2])
    assert np.mean([each.attempt for each in decisions[25:]]) <= 0.15
    assert not rewarded(decisions, "rest")


def watching(n_trials, seed):
    """The samples and cues of a patient who grows alert 2 s before each cue, and never tries."""
    samples, cues = day(["right"] * n_trials, {"right": (0.5, 0.3, 0.3)}, seed, imagery_s=6, trial_s=11)
    return samples, [replace(cue, time_s=cue.time_s + 2) for cue in cues]


def test_growing_alert_before_a_cue_is_not_learnt_as_an_attempt_today_or_tomorrow():
    decisions, learner = run(*watching(45, 0), classes=("right", "rest"))
    assert rewarded(decisions[15:]) <= 0.15
    assert rewarded(run(*watching(12, 1), decoder=learner.decoder())[0]) <= 0.15


def tensing(samples, cues):
    """The samples with noise like that of muscles during each cue's imagery."""
    random = np.random.default_rng(0)
    noise = np.zeros_like(samples)
    for cue in cues:
        first = round(cue.time_s * RATE)
        noise[first : first + 4 * RATE] = np.diff(random.normal(0, 4, (4 * RATE + 1, samples.shape[1])), axis=0)
    return samples + noise


def test_tensing_the_jaw_at_each_cue_is_no_attempt():
    samples, cues = day(shuffled(HANDS, 30), suppression={})
    decisions, _ = run(tensing(samples, cues), cues)
    assert not any(each.reason for each in decisions)
    assert rewarded(decisions) <= 0.15


def test_short_trials_and_a_patient_who_starts_when_the_cue_is_shown():
    assert rewarded(run(*day(shuffled(HANDS, 12), imagery_s=3, trial_s=5.5), imagery_s=3)[0]) >= 0.5
    samples, cues = day(shuffled(HANDS, 12), imagery_s=6, trial_s=12)
    assert rewarded(run(samples, [replace(cue, time_s=cue.time_s + 2) for cue in cues], cue_lead_s=2)[0]) >= 0.5


def test_clear_evidence_for_the_other_hand_earns_no_reward(trying):
    swapped = [replace(cue, label=HANDS[cue.label == "left"]) for cue in trying[1]]
    decisions, _ = run(trying[0], swapped, learning=False)
    assert sum(each.attempt for each in decisions) >= 6
    assert rewarded(decisions) <= 0.15


def test_a_cue_within_anothers_imagery_is_no_attempt(trying):
    first = trying[1][1]
    decisions, _ = run(trying[0][: 24 * RATE], [first, Cue(first.time_s + 1, 0, first.label)])
    assert [each.attempt for each in decisions] == [True, False]
    assert decisions[1].evidence is None


@pytest.mark.parametrize("label", ["right", "rest"])
@pytest.mark.parametrize("cause", ["stimulation", "movement"])
def test_trial_without_clean_baseline_abstains_and_is_not_counted_or_learnt(label, cause):
    samples, cues = day(["right", "rest", label, "right"], trial_s=10)
    start_s, end_s = cues[2].time_s - 3.5, cues[2].time_s - 1.2
    if cause == "movement":
        interval = slice(round(start_s * RATE), round(end_s * RATE))
        samples[interval] += np.random.default_rng(0).normal(0, 150, samples[interval].shape)
    start, *other_events = events(samples, cues)
    stimulations = [Stimulation(start_s, end_s)] if cause == "stimulation" else []
    session = session_of(classes=("right", "rest"))
    decisions = decisions_of(session, [start, *stimulations, *other_events])
    assert [each.reason for each in decisions] == [None, None, Reason.NO_BASELINE, None]
    assert (decisions[2].outcome, decisions[2].evidence) == ("abstain", None)
    counts = count_attempts(map(Finding.of, decisions))
    assert (counts["n_movement"], counts["n_rest"], session.learner.control.n_trials) == (2, 1, 3)


def test_an_electrode_is_dropped_and_restored_without_a_refit():
    samples, cues = day(shuffled(HANDS, 18))
    samples[50 * RATE : 98 * RATE, CAP.index("FC3")] *= 500
    start, *rest = events(samples, cues, size=RATE)
    rest.insert(len(cues) + 99, Dropped(()))
    rest.insert(len(cues) + 49, Dropped(("FC3",)))
    decisions = decisions_of(session_of(), [start, *rest])
    assert {each.bad_channels for each in decisions[6:11]} == {("FC3",)}
    assert {each.bad_channels for each in decisions[13:]} == {()}
    assert min(accuracy(decisions[6:11]), accuracy(decisions[13:])) >= 0.8
    assert rewarded(decisions[7:]) >= 0.5


def test_the_starter_realigns_when_a_noisy_electrode_is_mended():
    samples, cues = day(shuffled(HANDS, 22))
    n_noisy = round(cues[12].time_s - 3) * RATE
    noisy = samples.copy()
    noisy[:n_noisy, CAP.index("C4")] += np.random.default_rng(0).normal(0, 30, n_noisy)
    clean, mended = (
        np.array([each.probabilities["left"] for each in run(signal, cues, learning=False)[0][13:]])
        for signal in (samples, noisy)
    )
    assert np.abs(mended - clean).mean() < 0.3  # an alignment that keeps the noise gives 0.6


def moments_of(samples, cues=(), learning=False):
    moments = []
    loader = Loader(continuous=True, windows_hz=4, personal=Settings(learning=learning))
    decisions_of(Session(loader.starter("starter", SIGNAL), on_moment=moments.append), events(samples, cues))
    return moments


def test_rhythms_that_fade_do_not_give_one_activation_after_another():
    samples, _ = day(["rest"] * 22)
    fading = 0.5 ** (np.arange(len(samples)) / RATE / 120)
    assert sum(each.activated for each in moments_of(samples * fading[:, None])) <= 10  # a lagging level gives 26


def test_cues_that_leave_no_rest_between_them_do_not_stop_the_evidence():
    samples, cues = day(shuffled(HANDS, 16), trial_s=5.5)
    assert all(each.evidence is not None for each in moments_of(samples, cues, learning=True) if each.time_s > 15)


def test_frequent_attempts_without_cues_do_not_come_to_count_as_rest():
    samples, cues = day(["rest"] + ["right"] * 11, {"right": (0.7, 0.3, 0.3)}, trial_s=12)
    times_s = [each.time_s for each in moments_of(samples) if each.activated]
    assert sum(any(0.5 <= time_s - cue.time_s <= 4.5 for time_s in times_s) for cue in cues[1:]) >= 7


@pytest.mark.parametrize(("marked_s", "imagery_s"), [(3, 3), (0, 4), (1.25, 4), (8, 4)])
def test_a_trial_ends_when_its_marker_says_that_a_short_imagery_does(marked_s, imagery_s, tmp_path):
    samples, cues = day(HANDS, {})
    raw = mne.io.RawArray(samples.T * 1e-6, mne.create_info(list(CAP), RATE, "eeg"))
    raw.set_annotations(mne.Annotations([cue.time_s for cue in cues], marked_s, HANDS))
    decisions = []
    open_replay(raw, "starter", out=tmp_path / "out").run(decisions.append)
    assert max(each.decided_after_s for each in decisions) == pytest.approx(imagery_s, abs=0.25)


def test_real_attempts_pass_and_real_idle_minutes_do_not(real_data):
    if not (real_data / "eegmmidb/S007/S007R02.edf").exists():
        pytest.skip("needs EEGMMIDB's runs 1 and 2")
    imagery = Eegmmidb(real_data).recordings("S007")[:2]
    cues = tuple(Cue(time_s, time_s, "right") for time_s in range(4, 56, 5))
    idle = [replace(each, cues=cues) for each in Eegmmidb(real_data, runs=(1, 2)).recordings("S007")]
    decoder = starter_for(imagery[0].start, person=Person(["eegmmidb/S007"]))
    channels = decoder.card.preprocessing.channels
    played = [event for each in imagery + idle for event in each.events(HANDS, 4096, channels)]
    decisions = decisions_of(session_of(decoder), played)
    assert accuracy(decisions[:30]) >= 0.85
    assert rewarded(decisions[:30]) >= 0.5
    assert rewarded(decisions[30:]) <= 0.15


def test_real_attempts_are_not_scalp_emg_after_a_low_pass_at_30_hz(real_data):
    recording = open_dataset("eegmmidb", real_data).recordings("S015")[0]
    samples = mne.filter.filter_data(recording.raw.get_data(), 160, 1, 30, h_trans_bandwidth=2, verbose="error").T * 1e6
    cues = [cue for cue in recording.cues if cue.label in HANDS]
    decoder = starter_for(recording.start, person=Person(["eegmmidb/S015"]))
    played = [recording.start, *cues, Chunk(samples, np.arange(len(samples)) / 160), End()]
    decisions = decisions_of(session_of(decoder), played)
    assert "scalp_emg" not in [each.confound for each in decisions]
    assert np.mean([each.attempt for each in decisions]) >= 0.7


def test_a_real_person_who_only_watches_is_seldom_rewarded(real_data):
    if not (real_data / "ds003810").exists():
        pytest.skip("needs ds003810")
    setup = Setup(runs="1,2,3,4", events="right=OVTK_GDF_Tongue")  # these are its cues to rest
    recordings = open_dataset(real_data / "ds003810", setup=setup).recordings("sub-05")
    decoder = starter_for(recordings[0].start, ("right", "rest"))
    channels = decoder.card.preprocessing.channels
    played = [event for each in recordings for event in each.events(["right"], 4096, channels)]
    assert rewarded(decisions_of(session_of(decoder), played)) <= 0.15


def test_real_rest_with_muscle_noise_at_each_cue_is_seldom_rewarded_on_a_dense_cap(real_data):
    recording = Eegmmidb(real_data, runs=(1,)).recordings("S004")[0]
    signal = replace(recording.start, rate_hz=RATE)
    samples = mne.filter.resample(recording.raw.get_data() * 1e6, RATE, recording.start.rate_hz).T
    cues = [Cue(time_s, time_s, "right") for time_s in range(4, 56, 6)]
    decoder = starter_for(signal, person=Person(["eegmmidb/S004"]))
    decisions = decisions_of(session_of(decoder, learning=False), events(tensing(samples, cues), cues, signal=signal))
    assert rewarded(decisions) <= 0.15
