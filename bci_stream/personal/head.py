"""A linear head that learns from each trial, on the features of any family."""

from typing import NamedTuple

import numpy as np

from bci_models.base import Array, Tensors
from bci_models.engines import softmax
from bci_models.families.interface import Head
from bci_stream.personal.memory import TrialMemory, ridge


class _Hypothesis(NamedTuple):
    """How far a patient may be from the prior. The variances are in units of one trial's noise."""

    probability: float
    new_variance: float  # of what new weights add to a trial's logits
    factor_variance: float  # of a factor on the prior's own logits


HYPOTHESES = (
    _Hypothesis(0.90, 0.03, 0.03),  # the patient is much like the cohort
    _Hypothesis(0.09, 0.5, 0.1),  # they have a pattern of their own
    _Hypothesis(0.01, 0.3, 5.0),  # the prior is far too sure, or the wrong way round
)
BIAS_VARIANCE = 0.02
MAX_FEATURES = 2039  # more are hashed onto this many, which is a prime


class LearningHead:
    """`head` starts as `prior`, and is then ridge regression on what that gets wrong, with each class weighted alike.

    Each of `HYPOTHESES` counts by how well it explains the trials. So noise leaves the prior nearly as it is, and a
    patient who clearly differs from it soon overrules it.
    """

    def __init__(self, head: Head, stored: Tensors) -> None:
        self.head = head
        self.prior = Head(stored["weight"], stored["bias"]) if "weight" in stored else head
        n_classes, n_features = head.weight.shape
        self._trials = TrialMemory(min(n_features, MAX_FEATURES), stored)
        self._logits = stored.get("logits", np.zeros((0, n_classes)))
        places = np.arange(n_features)
        self._buckets = places % MAX_FEATURES
        self._signs = 1 - 2 * (places * 2654435761 >> 16 & 1)

    def tensors(self) -> Tensors:
        """What is stored of it, beside `head`."""
        return self._trials.tensors() | {"logits": self._logits, "weight": self.prior.weight, "bias": self.prior.bias}

    def has_learnt(self, label: int) -> bool:
        """Whether a trial of the class with index `label` is among those that it remembers."""
        return label in self._trials.labels

    def learn(self, features: Array, label: int) -> None:
        """Update `head` with one more trial."""
        self._trials.add(np.bincount(self._buckets, self._signs * features), label)
        logits = self.prior(features)
        self._logits = np.vstack([self._logits, logits - logits.mean()])[-len(self._trials) :]
        if len(set(self._trials.labels)) > 1:
            self.head = self._fitted()

    def _fitted(self) -> Head:
        trials = self._trials
        n_classes = len(self.prior.bias)
        counts = np.bincount(trials.labels, trials.recency)
        weights = trials.recency * counts[counts > 0].mean() / counts[trials.labels]
        shares = weights / weights.sum()

        # The features are centred, so that their origin doesn't matter.
        with_mean = trials.products @ shares
        products = trials.products - with_mean - with_mean[:, None] + shares @ with_mean
        spread = max(shares @ np.diag(products), 1e-12)
        logit_products = self._logits @ self._logits.T

        # Least squares toward these targets is logistic regression, linearised where all classes are equally likely.
        residuals = n_classes * np.eye(n_classes)[trials.labels] - 1 - self._logits
        probabilities, new, factor = np.transpose(HYPOTHESES)
        kernels = (a / spread * products + b * logit_products + BIAS_VARIANCE for a, b in zip(new, factor, strict=True))
        coefficients, log_likelihoods = zip(*(ridge(kernel, residuals, weights) for kernel in kernels), strict=True)
        beliefs = softmax(np.log(probabilities) + log_likelihoods)

        def averaged(variances: Array | float) -> Array:
            """The trials' coefficients for one part of the kernel, as (classes, trials)."""
            return np.tensordot(beliefs * variances, coefficients, 1).T

        mean = shares @ trials.features
        per_trial = averaged(new / spread)
        added = per_trial @ trials.features - np.outer(per_trial.sum(axis=1), mean)
        mixing = np.eye(n_classes) + averaged(factor) @ self._logits
        return Head(
            weight=mixing @ self.prior.weight + added[:, self._buckets] * self._signs,
            bias=mixing @ self.prior.bias + averaged(BIAS_VARIANCE).sum(axis=1) - added @ mean,
        )
