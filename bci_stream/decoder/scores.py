"""The metrics: how good a set of decisions is, and how good chance would be. Each is computed here and nowhere else."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from bci_models.base import Array

METRICS = ("accuracy", "balanced_accuracy", "kappa", "f1_weighted")
ALPHA = 0.05
_DIGITS = 12  # beyond these, a difference between two means is rounding error


@dataclass(frozen=True)
class Hits:
    """A count of right answers, with the accuracy that can be had on those trials without reading the EEG."""

    n_correct: int
    n_trials: int
    chance: float

    @property
    def accuracy(self) -> float | None:
        """The share of right answers, or None without a trial."""
        return self.n_correct / self.n_trials if self.n_trials else None

    @property
    def threshold(self) -> float | None:
        """The lowest accuracy that beats chance, or None if there are too few trials for any to."""
        return chance_threshold(self.n_trials, self.chance)


def count_hits(labels: Sequence[object], outcomes: Sequence[object], n_classes: int) -> Hits:
    """How many outcomes equal their labels. Leave out abstentions first."""
    n_correct = sum(bool(label == outcome) for label, outcome in zip(labels, outcomes, strict=True))
    return Hits(n_correct, len(labels), chance_of(labels, n_classes))


def brier(probabilities: Array, labels: Array) -> Array:
    """Each trial's Brier score, from (trials, classes) probabilities and each trial's class as an index.

    It is scaled so that a constant 0.5 on two classes scores 0.25.
    """
    truth = np.eye(probabilities.shape[1])[labels]
    return np.asarray(((probabilities - truth) ** 2).sum(axis=1) / 2)


def scores(labels: Sequence[str], outcomes: Sequence[str]) -> dict[str, float]:
    """The paper's four metrics, by name. Kappa is 0 where a single class leaves it undefined."""
    counts = confusion(labels, outcomes, sorted({*labels, *outcomes}))
    n_trials = counts.sum()
    hits = counts.diagonal()
    cued = counts.sum(axis=1)
    answered = counts.sum(axis=0)
    by_chance = cued @ answered / n_trials
    values = (
        hits.sum() / n_trials,
        np.mean(hits[cued > 0] / cued[cued > 0]),
        (hits.sum() - by_chance) / (n_trials - by_chance) if len(counts) > 1 else 0.0,
        cued @ (2 * hits / (cued + answered)) / n_trials,
    )
    return dict(zip(METRICS, map(float, values), strict=True))


def auc(probabilities: Array, labels: Array) -> float | None:
    """The area under the ROC curve, as a mean over each class against the others. None if a class has no trial."""
    from sklearn import metrics

    truth = np.eye(probabilities.shape[1])[labels]
    return float(metrics.roc_auc_score(truth, probabilities)) if truth.any(axis=0).all() else None


def confusion(labels: Iterable[str], outcomes: Iterable[str], classes: Sequence[str]) -> Array:
    """How often each label got each outcome, as (labels, outcomes) in the order of `classes`."""
    counts = Counter(zip(labels, outcomes, strict=True))
    return np.array([[counts[label, outcome] for outcome in classes] for label in classes])


def constant_answer(labels: Sequence[str], outcomes: Sequence[str]) -> str | None:
    """The class that was answered on every trial, if the cues differed and there are too many trials for luck."""
    is_constant = len(set(outcomes)) == 1 and len(set(labels)) > 1 and len(outcomes) >= 8
    return outcomes[0] if is_constant else None


def chance_of(labels: Sequence[object], n_classes: int) -> float:
    """The accuracy of chance: that of always giving the commonest cue, the best that can be done without the EEG."""
    commonest = max(Counter(labels).values(), default=0)
    return max(1 / n_classes, commonest / max(len(labels), 1))


def chance_threshold(n_trials: int, chance: float) -> float | None:
    """The lowest accuracy that guessing reaches at most 5% of the time. None if even all correct would not do."""
    if not n_trials:
        return None
    hits = int(stats.binom.isf(ALPHA, n_trials, chance)) + 1
    return hits / n_trials if hits <= n_trials else None


def accuracy_interval(hits: int, n_trials: int) -> tuple[float, float]:
    """The 95% interval of a share of trials, by Wilson's method."""
    low, high = stats.binomtest(hits, n_trials).proportion_ci(method="wilson")
    return float(low), float(high)


def mean_interval(values: Array, alpha: float = ALPHA) -> tuple[Array, Array]:
    """The t-interval of the mean over the first axis, such as subjects. NaNs are left out, and one value gives NaN."""
    count = np.isfinite(values).sum(axis=0)
    with warnings.catch_warnings(action="ignore"):  # about too few values
        mean = np.nanmean(values, axis=0)
        half = stats.t.ppf(1 - alpha / 2, count - 1) * np.nanstd(values, axis=0, ddof=1) / np.sqrt(count)
    return np.asarray(mean - half), np.asarray(mean + half)


def in_control(hits: int, n_trials: int, chance: float) -> bool:
    """Whether the hits beat chance, by a test at the 5% level that stays valid however often it is repeated.

    It is the likelihood ratio of a hit rate anywhere above chance, against chance. By Ville's inequality, guessing
    ever takes that to 20 at most once in 20.
    """
    if not n_trials or chance >= 1:
        return False
    misses = n_trials - hits
    shape = hits + 1, misses + 1
    log_above = special.betaln(*shape) + stats.beta.logsf(chance, *shape) - math.log(1 - chance)
    log_chance = hits * math.log(chance) + misses * math.log(1 - chance)
    return bool(log_above - log_chance >= -math.log(ALPHA))


def paired_test(ours: Array, theirs: Array) -> dict[str, float]:
    """A paired t-test over the subjects that both have: the mean `difference`, its 95% interval, and `p`.

    It is empty with fewer than two such subjects.
    """
    differences = ours - theirs
    differences = differences[np.isfinite(differences)]
    if len(differences) < 2:
        return {}
    mean = differences.mean()
    error = round(stats.sem(differences), _DIGITS)
    p = 2 * stats.t.sf(abs(mean) / error, len(differences) - 1) if error else round(mean, _DIGITS) == 0
    low, high = mean_interval(differences)
    bounds = {"difference": mean, "low": low, "high": high}
    return {name: round(float(value), _DIGITS) + 0.0 for name, value in bounds.items()} | {"p": float(p)}


def bits_per_decision(accuracy: float, n_classes: int) -> float:
    """The information in one decision, by Wolpaw's measure. It is 0 at or below chance."""
    if accuracy <= 1 / n_classes:
        return 0.0
    spread = np.full(n_classes, (1 - accuracy) / (n_classes - 1))
    spread[0] = accuracy
    return math.log2(n_classes) - float(stats.entropy(spread, base=2))
