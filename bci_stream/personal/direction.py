"""The direction in which a patient's rhythms move when they attempt a movement."""

from collections import deque

import numpy as np

from bci_models.base import Array, Tensors
from bci_stream.dsp.events import HANDS, REST
from bci_stream.personal.memory import TrialMemory, ridge

# The share of a patient's change that the cohort's weights explain, and the variance that the patient's own weights
# may add to a score, in units of one trial's noise. More would soon learn a response to the cue as an attempt.
PRIOR_SHARE = 0.3
_LABELS = (*HANDS, REST)  # anything else, such as the feet, is stored as the next number


class Direction:
    """It starts as the cohort's (hands, features) weights `patterns`, and is moved by ridge regression.

    A trial is the change in the rhythms from the rest before it to its imagery.
    """

    def __init__(self, patterns: Array, hands: tuple[str, ...], stored: Tensors) -> None:
        self._priors: dict[str, Array] = dict(zip(HANDS, PRIOR_SHARE * patterns, strict=True))
        self._either: Array = np.mean([self._priors[hand] for hand in hands or HANDS], axis=0)
        self.trials = TrialMemory(patterns.shape[1], stored)
        self._ends_s: deque[float] = deque(maxlen=64)
        self._fitted: dict[tuple[str, int], Array] = {}

    def learn(self, change: Array, label: str, end_s: float) -> None:
        """Remember a trial that ended at that time."""
        self.trials.add(change, _LABELS.index(label) if label in _LABELS else len(_LABELS))
        self._ends_s.append(end_s)
        self._fitted.clear()

    def restart(self) -> None:
        """Note that every trial so far is older than any signal to come."""
        self._ends_s.clear()

    def of(self, label: str, before_s: float) -> Array:
        """The direction for a hand, or for any attempt, from the trials that had ended by that time."""
        n_trials = len(self.trials) - sum(end_s > before_s for end_s in self._ends_s)
        key = label, n_trials
        if key not in self._fitted:
            self._fitted[key] = self._fit(label, n_trials).astype(np.float32)
        return self._fitted[key]

    def _fit(self, label: str, n_trials: int) -> Array:
        prior = self._priors.get(label, self._either)
        if not n_trials:
            return prior
        changes = self.trials.features[:n_trials]
        labels = self.trials.labels[:n_trials]
        products = self.trials.products[:n_trials, :n_trials]
        weights = self.trials.recency[:n_trials]
        targets = np.where(labels == _LABELS.index(REST), -PRIOR_SHARE, 1.0)  # cued rest must score below the baseline
        scale = PRIOR_SHARE / max(np.median(np.diag(products)), 1e-12)
        coefficients, _ = ridge(scale * products, targets - changes @ prior, weights)
        direction: Array = prior + scale * coefficients @ changes
        return direction
