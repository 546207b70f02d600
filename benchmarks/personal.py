"""The starter on real people, beside CSP+LDA: accuracy, attempts, idle minutes and the wait for a first reward.

`--speed` times the update after a trial instead.
"""

import sys
import time
from dataclasses import replace

import mne
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from bci_models.families.interface import Head
from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.preprocessing import Preprocessing, window_samples
from bci_stream.personal.head import LearningHead
from bci_stream.personal.memory import CAPACITY
from bci_stream.personal.rhythms import electrodes_among
from benchmarks import people
from benchmarks.people import HAND_AND_REST, accuracy, decide, passed, print_rows, rewarded


def csp_lda(runs, n_calibration, window_s):
    """The usual personal decoder: its scores for `right` on the later trials, and their labels.

    It also returns the scores that cross-validation gives to the other class's calibration trials.
    """
    start = runs[0].start
    preprocessing = Preprocessing(
        channels=electrodes_among(start.channels),
        band_hz=(8, 30),
        window_s=window_s,
        n_samples=window_samples(window_s),
        rate_hz=start.rate_hz,
    )
    cutter = Cutter(preprocessing)
    trials = [trial for run in runs for event in run.events() for trial in cutter.feed(event)]
    trials = [trial for trial in trials if trial.window is not None]
    x = np.array([trial.window for trial in trials], float)
    y = np.array([trial.cue.label == "right" for trial in trials])
    first = slice(n_calibration)
    model = make_pipeline(mne.decoding.CSP(4, reg="ledoit_wolf"), LinearDiscriminantAnalysis())
    held_out = cross_val_predict(model, x[first], y[first], method="decision_function")
    scores = model.fit(x[first], y[first]).decision_function(x[n_calibration:])
    return scores, y[n_calibration:], held_out[~y[first]]


def shuffled(runs, seed):
    """Each trial, with the 4 s before it, as a run of its own, in a random order."""
    trials = []
    for run in runs:
        for time_s, label in run.cues:
            first = round((time_s - 4) * run.start.rate_hz)
            samples_uv = run.samples_uv[first : first + round(8.1 * run.start.rate_hz)]
            trials.append(replace(run, samples_uv=samples_uv, cues=[(4.0, label)]))
    return [trials[index] for index in np.random.default_rng(seed).permutation(len(trials))]


def left_and_right(name, runs):
    unlearnt = decide(name, runs, learning=False)
    imagery, eyes_open, eyes_closed = people.imagery_then_idle(name)
    scores, labels, _ = csp_lda(runs, 15, (0.5, 2.5))
    peer = np.mean((scores > 0) == labels)
    mixed = shuffled(runs, seed=int(name[1:]))
    return {
        "accuracy, without learning": accuracy(unlearnt),
        "  the same, with the trials shuffled": accuracy(decide(name, mixed, learning=False)),
        "accuracy, learning": accuracy(imagery),
        "  with the trials shuffled": accuracy(decide(name, mixed)),
        "abstentions": np.mean([bool(each.reason) for each in imagery]),
        "CSP+LDA calibrated on 15 trials, on the other 30": peer,
        "  the starter without learning, less that": accuracy(unlearnt[15:]) - peer,
        "attempts passed, without learning": passed(unlearnt),
        "attempts passed, learning": passed(imagery),
        "attempts rewarded, learning": rewarded(imagery),
        "the idle minute straight after, eyes open": passed(eyes_open),
        "the next idle minute, eyes closed": passed(eyes_closed),
        "  eyes open, of the trials that were clean": passed([each for each in eyes_open if not each.reason]),
        "  eyes closed, of the trials that were clean": passed([each for each in eyes_closed if not each.reason]),
        "the first trial has evidence": imagery[0].evidence is not None,
        "a reward within 90 s of the start": any(each.rewarded and each.cue.time_s < 86 for each in imagery[:15]),
    }


def hand_and_rest(name, runs):
    decisions = decide(name, runs, HAND_AND_REST)
    later = decisions[40:]
    strict = decide(name, runs, HAND_AND_REST, false_rate=0.1)[40:]
    early = decide(name, runs, HAND_AND_REST, early=True)[40:]
    figures = {
        "accuracy": accuracy(later),
        "abstentions": np.mean([bool(each.reason) for each in later]),
        "attempts passed": passed(later, "right"),
        "cued rest passed": passed(later, "rest"),
        "  in the first 40 trials: attempts": passed(decisions[:40], "right"),
        "  in the first 40 trials: cued rest": passed(decisions[:40], "rest"),
        "  at a false rate of 10%: attempts": passed(strict, "right"),
        "  at a false rate of 10%: cued rest": passed(strict, "rest"),
        "  with --early: attempts": passed(early, "right"),
        "  with --early: cued rest": passed(early, "rest"),
        "seconds to a reward": np.mean([each.decided_after_s for each in later if each.rewarded]),
        "  with --early": np.mean([each.decided_after_s for each in early if each.rewarded]),
    }
    for end_s in 2.5, 4.0:
        scores, labels, at_rest = csp_lda(runs, 40, (0.5, end_s))
        peer = np.mean((scores > 0) == labels)
        passes = scores > np.quantile(at_rest, 0.85)
        figures |= {
            f"CSP+LDA calibrated on 40, to {end_s} s: accuracy": peer,
            f"  the starter, less that to {end_s} s": accuracy(later) - peer,
            f"  its attempts passed, to {end_s} s": passes[labels].mean(),
            f"  its cued rest passed, to {end_s} s": passes[~labels].mean(),
        }
    return figures


def update_ms(n_features):
    """The median time of a head's update, once its memory is full."""
    random = np.random.default_rng(0)
    head = LearningHead(Head(random.normal(0, 0.01, (2, n_features)), np.zeros(2)), {})
    times_s = []
    for number in range(CAPACITY + 50):
        features = random.normal(size=n_features)
        started_s = time.perf_counter()
        head.learn(features, number % 2)
        times_s.append(time.perf_counter() - started_s)
    return 1000 * np.median(times_s[CAPACITY:])


if __name__ == "__main__":
    mne.set_log_level("error")
    if "--speed" in sys.argv:
        threadpool_limits(1, "blas")  # as a session does
        for model, n_features in {
            "starter": 1053,
            "reve-base": 512,
            "reve-base-flat": 45056,
        }.items():
            print(f"{model}: {update_ms(n_features):.1f} ms")
        sys.exit()
    print("EEGMMIDB, left against right")
    print_rows([left_and_right(*each) for each in people.eegmmidb().items()])
    print("ds003810, one hand against rest, from trial 41")
    print_rows([hand_and_rest(*each) for each in people.ds003810().items()])
