"""The trials that a patient's decoder remembers, and ridge regression on them."""

import numpy as np
from scipy import linalg

from bci_models.base import Array, Tensors

CAPACITY = 240
HALF_LIFE = 160


class TrialMemory:
    """The features and labels of the latest trials, oldest first, with all their inner products."""

    def __init__(self, n_features: int, stored: Tensors) -> None:
        self.labels: Array = stored.get("labels", np.zeros(0, np.int64))
        self.features: Array = np.array(stored.get("features", ()), np.float64).reshape(len(self.labels), n_features)
        self.products: Array = self.features @ self.features.T

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def recency(self) -> Array:
        """Each trial's weight, which halves with every `HALF_LIFE` later trials."""
        return 0.5 ** (np.arange(len(self))[::-1] / HALF_LIFE)

    def add(self, features: Array, label: int) -> None:
        """Remember one more trial, and forget the oldest if there is no room."""
        kept = slice(-(CAPACITY - 1), None)
        as_stored = features.astype(np.float32)
        self.features = np.vstack([self.features[kept], as_stored])
        self.labels = np.append(self.labels[kept], label)
        products = np.pad(self.products[kept, kept], (0, 1))
        products[-1] = products[:, -1] = self.features @ self.features[-1]
        self.products = products

    def tensors(self) -> Tensors:
        """What is stored of it."""
        return {"features": self.features.astype(np.float32), "labels": self.labels}


def ridge(kernel: Array, residuals: Array, weights: Array) -> tuple[Array, float]:
    """Weighted ridge regression in its dual form: each trial's coefficient, and the log likelihood of an output.

    `kernel` is (trials, trials), the prior covariance of the fitted values in units of one trial's noise.
    """
    factor = linalg.cho_factor(kernel + np.diag(1 / weights), check_finite=False)
    coefficients = linalg.cho_solve(factor, residuals, check_finite=False)
    # The noise is taken at its likeliest size.
    misfit = max(np.vdot(residuals, coefficients), 1e-12)
    return coefficients, float(-len(kernel) / 2 * np.log(misfit) - np.log(np.diag(factor[0])).sum())
