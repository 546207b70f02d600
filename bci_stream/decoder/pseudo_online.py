"""Scoring a decoder that runs without cues: pseudo-online, after Carrara and Papadopoulo (arXiv 2308.11656).

Cues only say afterwards when a movement was attempted. All other time is idle, cued rest included.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special
from typing_extensions import TypedDict  # which pydantic can check on Python 3.11

from bci_models.base import Array
from bci_stream.decoder import scores

IDLE = "idle"
ATTEMPT_S = (0.5, 4.5)
"""An activation this long after a cue to move has found the attempt."""
REFRACTORY_S = 4.0
THRESHOLDS = (0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.5, 2.0)
_SLOT_S = ATTEMPT_S[1] - ATTEMPT_S[0]


class Activator:
    """Turns evidence into activations. After one, the evidence must fall short again and `REFRACTORY_S` must pass."""

    def __init__(self, threshold: float = 1.0) -> None:
        self._threshold = threshold
        self._armed = True
        self._last_s = -math.inf

    def __call__(self, evidence: float, time_s: float) -> bool:
        """Whether the evidence at that time gives an activation."""
        if evidence < self._threshold:
            self._armed = True
            return False
        if not self._armed or 0 <= time_s - self._last_s < REFRACTORY_S:
            return False
        self._armed = False
        self._last_s = time_s
        return True


@dataclass(frozen=True)
class Trace:
    """One recording, at evenly spaced times: the evidence, the likeliest movement, and whether that was activated.

    Times at which the signal was too bad, or too new, to give evidence are left out. `cues` are those to move.
    """

    step_s: float
    times_s: Array
    evidence: Array
    labels: Array
    activated: Array
    cues: Sequence[tuple[float, str]]

    def at_threshold(self, threshold: float) -> Array:
        """Which times would have been activated, had that much evidence sufficed."""
        return np.array(list(map(Activator(threshold), self.evidence.tolist(), self.times_s.tolist())), bool)


class Point(TypedDict):
    """One point of the trade-off between attempts found and false activations."""

    threshold: float
    found: float | None
    false_per_minute: float | None


class Scores(TypedDict):
    """How well attempts were told from idle time. A score is None where there was nothing to measure it on.

    `found` is the share of attempts with an activation, and `right_label` the share of those that named the cued
    movement. `found_at_random` is what a detector would find that fired as often when idle, but at random. `nmcc` is
    Matthews' correlation over all windows, scaled so that 0.5 is chance. `bits_per_minute` is the mutual information
    between what was attempted and what was activated, in slots of 4 s that don't overlap.
    """

    n_activations: int
    n_attempts: int
    n_false: int
    idle_minutes: float
    found: float | None
    right_label: float | None
    false_per_minute: float | None
    found_at_random: float | None
    delay_s: float | None
    nmcc: float | None
    bits_per_minute: float | None
    trade_off: list[Point]


@dataclass
class _Counts:
    """`found` has the cue's label, the activation's label and the delay of each attempt that was found."""

    found: list[tuple[str, str, float]]
    missed: list[str]
    false: list[str]
    idle_s: float

    @property
    def share_found(self) -> float | None:
        return _ratio(len(self.found), len(self.found) + len(self.missed))

    @property
    def false_per_minute(self) -> float | None:
        return _ratio(len(self.false), self.idle_s / 60)


def score(traces: Sequence[Trace]) -> Scores:
    """The scores of one person's recordings together. An attempt during bad signal counts as missed."""
    counts = _count(traces, [trace.activated for trace in traces])
    rate = counts.false_per_minute
    trade_off = []
    for threshold in THRESHOLDS:
        other = _count(traces, [trace.at_threshold(threshold) for trace in traces])
        trade_off.append(Point(threshold=threshold, found=other.share_found, false_per_minute=other.false_per_minute))
    has_attempts = counts.share_found is not None
    return Scores(
        n_activations=sum(int(trace.activated.sum()) for trace in traces),
        n_attempts=len(counts.found) + len(counts.missed),
        n_false=len(counts.false),
        idle_minutes=counts.idle_s / 60,
        found=counts.share_found,
        right_label=_ratio(sum(cued == label for cued, label, _ in counts.found), len(counts.found)),
        false_per_minute=rate,
        found_at_random=None if rate is None else found_at_random(rate),
        delay_s=float(np.median([delay_s for _, _, delay_s in counts.found])) if counts.found else None,
        nmcc=_nmcc(traces) if has_attempts else None,
        bits_per_minute=_bits_per_slot(counts) * 60 / _SLOT_S if has_attempts else None,
        trade_off=trade_off,
    )


def found_at_random(false_per_minute: float) -> float:
    """The share of attempts that a detector finds by firing at that rate, with no regard to the EEG.

    Its activations are a refractory period apart too, so an attempt holds at most one.
    """
    return min(1.0, false_per_minute * _SLOT_S / 60)


def _attempt_at(trace: Trace, cue_s: float) -> slice:
    first, last = np.searchsorted(trace.times_s, np.add(cue_s, ATTEMPT_S))
    return slice(first, last)


def _truth(trace: Trace) -> Array:
    """What was being attempted at each of the trace's times."""
    truth = np.full(len(trace.times_s), IDLE, object)
    for cue_s, label in trace.cues:
        truth[_attempt_at(trace, cue_s)] = label
    return truth


def _count(traces: Sequence[Trace], activations: Sequence[Array]) -> _Counts:
    counts = _Counts([], [], [], 0.0)
    for trace, activated in zip(traces, activations, strict=True):
        idle = _truth(trace) == IDLE
        counts.idle_s += float(idle.sum() * trace.step_s)
        counts.false += trace.labels[activated & idle].tolist()
        for cue_s, label in trace.cues:
            attempt = _attempt_at(trace, cue_s)
            if activated[attempt].any():
                first = attempt.start + activated[attempt].argmax()
                counts.found.append((label, trace.labels[first], trace.times_s[first] - cue_s))
            else:
                counts.missed.append(label)
    return counts


def _confusion(truth: Sequence[str], given: Sequence[str]) -> Array:
    """Counts by (truth, given), with the idle state first."""
    return scores.confusion(truth, given, list(dict.fromkeys([IDLE, *truth, *given]))).astype(float)


def _nmcc(traces: Sequence[Trace]) -> float:
    """Gorodkin's form for any number of classes. A window is active while its evidence suffices."""
    truth = [label for trace in traces for label in _truth(trace)]
    given = [str(label) for trace in traces for label in np.where(trace.evidence >= 1, trace.labels, IDLE)]
    confusion = _confusion(truth, given)
    total = confusion.sum()
    rows = confusion.sum(axis=1)
    columns = confusion.sum(axis=0)
    spread = math.sqrt((total**2 - rows @ rows) * (total**2 - columns @ columns))
    correlation = (np.trace(confusion) * total - rows @ columns) / spread if spread else 0.0
    return float(correlation + 1) / 2


def _bits_per_slot(counts: _Counts) -> float:
    pairs = [(cued, label) for cued, label, _ in counts.found]
    pairs += [(cued, IDLE) for cued in counts.missed]
    pairs += [(IDLE, label) for label in counts.false]
    confusion = _confusion([truth for truth, _ in pairs], [given for _, given in pairs])
    confusion[0, 0] = max(0.0, counts.idle_s / _SLOT_S - len(counts.false))
    joint = confusion / confusion.sum()
    return float(special.rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum() / math.log(2))


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
