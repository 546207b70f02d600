"""Euclidean alignment (He and Wu, 2020), made causal: each window is whitened by the day's signal so far."""

from itertools import compress

import numpy as np

from bci_models.base import Array
from bci_models.riemann import covariance, whitener
from bci_stream.dsp.covariance import MeanCovariance
from bci_stream.dsp.montage import Montage


class Aligner:
    """References and whitens a montage's windows. Those that share a baseline share the matrix that does it."""

    def __init__(self, montage: Montage) -> None:
        self._montage = montage
        self._mean: MeanCovariance | None = None
        self._present = np.empty(0)
        self._matrix = np.empty(0)

    def __call__(self, filtered: Array, present: Array, mean: MeanCovariance) -> Array:
        """A (samples, inputs) window as (channels, samples). The rows of missing electrodes are zero."""
        if not present.all():
            filtered = np.where(present, filtered, 0)
        if mean is not self._mean or not np.array_equal(present, self._present):
            used = self._used(present, mean)
            usual = mean.of(tuple(compress(self._montage.inputs, used)))
            if usual is None:  # there has been no clean second yet, so the window is all there is to go by
                usual = covariance(np.nan_to_num(filtered.T[used]), 0.0)
                return np.asarray(self._matrix_for(used, usual) @ filtered.T)
            self._mean = mean
            self._present = present
            self._matrix = self._matrix_for(used, usual)
        return np.asarray(self._matrix @ filtered.T)

    def _used(self, present: Array, mean: MeanCovariance) -> Array:
        """An electrode that has only now come alive is left out until the baseline knows it."""
        known: Array = present & [name in mean.channels for name in self._montage.inputs]
        return known if 2 * known.sum() > present.sum() else present

    def _matrix_for(self, used: Array, usual: Array) -> Array:
        """The (channels, inputs) matrix, from the covariance of the inputs that are used."""
        rows = used[: len(self._montage.channels)]
        referencing = self._montage.referenced(np.eye(len(used))[used], used)[:, rows].T
        matrix = np.zeros((len(rows), len(used)))
        matrix[np.ix_(rows, used)] = whitener(referencing @ usual @ referencing.T) @ referencing
        return matrix
