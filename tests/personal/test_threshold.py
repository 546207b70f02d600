"""The threshold rule on scalar scores, and the history that it reads."""

from dataclasses import replace

import numpy as np
import pytest

from bci_stream.decoder.pseudo_online import Activator
from bci_stream.dsp.events import HANDS, Cue
from bci_stream.dsp.frames import STEP_S, Frame
from bci_stream.personal.attempts import AttemptDetector, Settings
from bci_stream.personal.history import WindowHistory
from bci_stream.personal.learner import Learner
from bci_stream.personal.rhythms import FRAME_BANDS_HZ
from bci_stream.personal.scorers import StarterScorer
from bci_stream.personal.starter import starter_for
from tests.therapy.course import RATE_HZ, SIGNAL

WEIGHTS = np.ones(1)


def generate_scores(duration_s, window_s=1.0):
    """Generate the end times and unit-variance scores of overlapping windows of white noise."""
    times_s = np.arange(window_s, duration_s, STEP_S)
    overlap = round(window_s / STEP_S)
    noise = np.random.default_rng(0).normal(size=len(times_s) + overlap - 1)
    return times_s, np.convolve(noise, np.ones(overlap) / np.sqrt(overlap), "valid")


def build_detector(times_s=(), scores=(), window_s=1.0):
    detector = AttemptDetector(WindowHistory(1, window_s, STEP_S, imagery_s=4), {})
    for time_s, score in zip(times_s, scores, strict=True):
        detector.history.add_window(time_s, np.array([[score]]))
    return detector


def compute_cued_evidence(detector, cue, settings):
    return detector.compute_evidence(detector.contrast_cue(cue, 4, settings, None), WEIGHTS)


@pytest.mark.parametrize("window_s", [1.0, 2.0, 4.0])
@pytest.mark.parametrize("false_rate", [0.05, 0.15])
def test_cued_false_rate_holds_for_any_bias_scale_and_window(false_rate, window_s):
    detector, settings = build_detector(window_s=window_s), Settings(false_rate=false_rate)
    passed = []
    for time_s, score in zip(*generate_scores(4000, window_s), strict=True):
        detector.history.add_window(time_s, np.array([[30 + 5 * score]]))
        if time_s % 10 == 0:
            cue = Cue(time_s - 4, 0, "right")
            passed.append(compute_cued_evidence(detector, cue, settings) >= 1)
            detector.mark_trial(cue, settings)
    assert false_rate / 4 < np.mean(passed) <= false_rate


@pytest.mark.parametrize("false_per_minute", [0.5, 2, 4])
def test_uncued_false_rate_holds_for_any_bias_and_scale(false_per_minute):
    detector, activates = build_detector(window_s=2.0), Activator()
    settings = Settings(false_per_minute=false_per_minute)
    false_count = 0
    for time_s, score in zip(*generate_scores(1200, 2.0), strict=True):
        detector.history.add_window(time_s, np.array([[3 + 5 * score]]))
        contrast = detector.contrast_recent(time_s, settings, None)
        if contrast and activates(detector.compute_evidence(contrast, WEIGHTS), time_s):
            detector.mark_activation(time_s)
            false_count += 1
    assert false_per_minute / 4 < false_count / 20 <= false_per_minute


def test_evidence_does_not_depend_on_cue_position_between_frames():
    times_s, scores = generate_scores(45)
    detector = build_detector(times_s, np.where(times_s > 40.5, 2.0, scores * (times_s < 36)))
    offsets_s = np.arange(0, STEP_S, 0.008)
    evidence = [compute_cued_evidence(detector, Cue(40 + each, 0, "right"), Settings()) for each in offsets_s]
    assert min(evidence) > 0.95 * max(evidence) > 1


def test_constant_score_gives_no_evidence():
    times_s, _ = generate_scores(45)
    assert compute_cued_evidence(build_detector(times_s, 0 * times_s + 7.1), Cue(40, 0, "right"), Settings()) == 0


def test_slow_variance_is_found_only_in_slow_oscillation():
    times_s, noise = generate_scores(46)
    variances = []
    for scores in noise, noise + 3 * np.sin(2 * np.pi * times_s / 17):
        history = build_detector(times_s, scores).history
        mask = history.select_ending(0, 46)
        variances.append(history.estimate_variances(history.vectors[:, 0], mask, mask))
    assert variances[0] == pytest.approx((1, 0), abs=0.25)
    assert variances[1][1] > 2.5


def test_realignment_drops_windows_but_keeps_post_stimulation_mask():
    learner = Learner(starter_for(SIGNAL, HANDS), SIGNAL)
    signal = np.random.default_rng(0).normal(size=(len(FRAME_BANDS_HZ), len(learner.channels), RATE_HZ))
    clean = Frame(time_s=1.0, signal=signal)
    learner.see(clean)
    learner.see(replace(clean, time_s=2.0, signal=None, stimulated=True))
    learner.see(replace(clean, time_s=3.0, missing=learner.channels[:1]))
    history = learner._starter.history
    assert history.post_stimulation_mask[history.select_ending(0, 3)].tolist() == [True]


@pytest.mark.parametrize("artefact", [-6, 6])
def test_lasting_artefact_is_neither_rest_nor_change(artefact):
    times_s, scores = generate_scores(44.1)
    detector = build_detector()
    for time_s, score in zip(times_s, 0.1 * scores + artefact * ((times_s >= 35) & (times_s <= 40)), strict=True):
        if time_s == 35:
            detector.history.mark_stimulation(time_s)
        detector.history.add_window(time_s, np.array([[score]]))
    cue = Cue(40, 40, "right")
    assert abs(detector.contrast_cue(cue, 4, Settings(), None).change) < 0.2
    assert abs(detector.contrast_recent(44, Settings(), None).change) < 0.2
    assert compute_cued_evidence(detector, cue, Settings()) < 1


def test_stored_margin_still_raises_the_threshold():
    times_s, noise = generate_scores(45)
    evidence = []
    for margin in -0.2, np.log(2):
        stored = {"margins": np.array([margin, 0]), "anticipation": np.zeros(3)}
        scorer = StarterScorer(-np.ones((2, 3)), HANDS, Settings(), stored)
        for time_s, score in zip(times_s, noise + 3 * (times_s > 40), strict=True):
            scorer.history.add_window(time_s, np.full((1, 4), -score))
        evidence.append(
            scorer.compute_evidence(scorer.detector.contrast_cue(Cue(40, 0, "right"), 4, Settings(), None), "right", 40)
        )
    assert evidence[0] == pytest.approx(2 * evidence[1])
