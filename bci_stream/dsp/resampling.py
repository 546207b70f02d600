"""Resampling one window from any rate to the models' 200 Hz."""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from bci_models.base import Array
from bci_models.catalog import RATE_HZ

ZERO_CROSSINGS = 8
KAISER_BETA = 5.0
BLOCK = 16


class Resampler:
    """A resampler for windows of one length: Kaiser-windowed sinc interpolation, exact for any ratio of rates.

    It is a banded matrix in dense blocks, and reads `margin` samples on either side of the window's `length`.
    """

    def __init__(self, rate_hz: float, n_out: int) -> None:
        step = rate_hz / RATE_HZ
        width = max(step, 1.0)
        self.margin = 0 if step == 1 else math.ceil(ZERO_CROSSINGS * width)
        centres = np.arange(n_out) * step
        self.length = int(centres[-1]) + 1
        taps = centres.astype(int)[:, None] + np.arange(-self.margin, self.margin + 1)
        distance = (taps - centres[:, None]) / width
        inside = np.clip(1 - (distance / ZERO_CROSSINGS) ** 2, 0, None)
        weights = np.sinc(distance) * special.i0(KAISER_BETA * np.sqrt(inside)) * (inside > 0)
        weights /= weights.sum(axis=1, keepdims=True)
        self._n_out = n_out
        block, row = np.divmod(np.arange(n_out), BLOCK)
        firsts = taps[::BLOCK, 0]
        columns = taps - firsts[block, None]
        self._blocks = np.zeros((len(firsts), BLOCK, columns.max() + 1), np.float32)
        self._blocks[block[:, None], row[:, None], columns] = weights
        self._read_by_block = firsts[:, None] + self.margin + np.arange(columns.max() + 1)

    def __call__(self, samples: Array) -> Array:
        """Resample (margin + length + margin, ...) to (n_out, ...)."""
        read = samples.reshape(len(samples), -1).take(self._read_by_block, axis=0, mode="clip")
        resampled: Array = self._blocks @ read
        return resampled.reshape(-1, *samples.shape[1:])[: self._n_out]


@lru_cache(maxsize=64)
def resampler_for(rate_hz: float, n_out: int) -> Resampler:
    """A resampler that is shared, since building one takes milliseconds."""
    return Resampler(rate_hz, n_out)
