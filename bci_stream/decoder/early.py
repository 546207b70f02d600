"""When a decoder may answer before its window ends, chosen on people that it was not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
from scipy import optimize, special, stats

from bci_models.base import Array
from bci_models.catalog import Stored

MAX_COST = 0.02
"""The accuracy that answering early may cost."""
CONFIDENCES = np.arange(0.95, 0.54, -0.025).round(3)
# Two series of rules are tested, and each takes half of a risk of 5%.
_LEVEL = 0.975


class EarlyRule(Stored):
    """When to answer: at the first look that reaches `confidence`, and at `stop_at` in any case.

    `looks` count samples, and the last is the whole window. Each has a gain that calibrates its logits.
    `accuracy` is the rule's on the validation trials, and `whole_accuracy` the whole window's.
    `cost_bound` is an upper confidence bound of the difference. Rules of format 1 have none, and never stop early.
    """

    looks: tuple[int, ...]
    gains: tuple[float, ...]
    stop_at: int
    confidence: float | None
    accuracy: float
    whole_accuracy: float
    cost_bound: float | None = None

    @property
    def saves_time(self) -> bool:
        """Whether it has been shown that it may answer before the window ends."""
        return self.cost_bound is not None and (self.confidence is not None or self.stop_at < self.looks[-1])

    def calibrate(self, logits: Array, look: int | None) -> Array:
        """The logits of a look, scaled so that their probabilities mean what they say."""
        return logits * self.gains[self.looks.index(look) if look else -1]

    def stops(self, look: int, probability: float) -> bool:
        """Whether to answer at this look, where the likeliest class has that probability."""
        if not self.saves_time:
            return look >= self.looks[-1]
        return look >= self.stop_at or (self.confidence is not None and probability >= self.confidence)


@dataclass(frozen=True)
class _Candidate:
    stop_at: int
    confidence: float | None
    mean_length: float
    accuracy: float
    cost_bound: float


def choose_rule(looks: Sequence[int], logits: Array, labels: Array, subjects: Array) -> EarlyRule:
    """The fastest rule that is shown, with 95% confidence, to cost at most `MAX_COST`; else the whole window.

    `logits` are (looks, trials, classes). Shorter windows and lower confidences are each tested from the most
    cautious on, and a series ends at its first failure. So trying many rules can't let a lucky one through.
    """
    gains = np.array([_gain(each, labels) for each in logits])
    confidences = special.softmax(logits * gains[:, None, None], axis=-1).max(axis=-1)
    hits = (logits.argmax(axis=-1) == labels).astype(float)

    def candidate(last: int, confidence: float | None = None) -> _Candidate:
        is_sure = confidences >= (confidence or np.inf)
        is_sure[last] = True
        stops = is_sure.argmax(axis=0)
        its_hits = hits[stops, np.arange(len(labels))]
        bound = _cost_bound(hits[-1] - its_hits, subjects)
        return _Candidate(looks[last], confidence, np.take(looks, stops).mean(), its_hits.mean(), bound)

    shorter = (candidate(last) for last in reversed(range(len(looks) - 1)))
    bolder = (candidate(-1, float(confidence)) for confidence in CONFIDENCES)
    shown = [_Candidate(looks[-1], None, looks[-1], hits[-1].mean(), 0.0)]
    for series in shorter, bolder:
        shown += takewhile(lambda each: each.cost_bound <= MAX_COST, series)
    fastest = min(shown, key=lambda each: each.mean_length)
    return EarlyRule(
        looks=tuple(looks),
        gains=tuple(gains.tolist()),
        stop_at=fastest.stop_at,
        confidence=fastest.confidence,
        accuracy=fastest.accuracy,
        whole_accuracy=hits[-1].mean(),
        cost_bound=fastest.cost_bound,
    )


def _cost_bound(losses: Array, subjects: Array) -> float:
    """An upper bound of the mean of each trial's loss (1, 0 or -1): the higher of one over trials and one over people.

    One loss and one gain are added to the trials (Bonett and Price), so that a few that agree prove nothing.
    """
    padded = np.append(losses, [1, -1])
    samples = [padded]
    by_subject = np.array([losses[subjects == subject].mean() for subject in np.unique(subjects)])
    if len(by_subject) > 1:
        samples.append(by_subject)
    return max(float(each.mean() + stats.t.ppf(_LEVEL, len(each) - 1) * stats.sem(each)) for each in samples)


def _gain(logits: Array, labels: Array) -> float:
    """Temperature scaling: the factor with the least cross-entropy."""

    def loss(gain: float) -> float:
        return -float(special.log_softmax(gain * logits, axis=-1)[np.arange(len(labels)), labels].mean())

    return round(float(optimize.minimize_scalar(loss, bounds=(0.01, 4), method="bounded").x), 4)
