"""A ring buffer that is addressed by sample number."""

import numpy as np
from numpy.typing import DTypeLike

from bci_models.base import Array


class Ring:
    """The last `capacity` rows of a signal. `count` is the number of the next row."""

    def __init__(self, capacity: int, width: int, dtype: DTypeLike = np.float32, count: int = 0) -> None:
        self._rows = np.zeros((capacity, width), dtype)
        self.count = count

    def append(self, rows: Array) -> None:
        """Add (samples, width) rows, in place of the oldest."""
        capacity = len(self._rows)
        kept = rows[-capacity:]
        start = (self.count + len(rows) - len(kept)) % capacity
        fits = min(len(kept), capacity - start)
        self._rows[start : start + fits] = kept[:fits]
        self._rows[: len(kept) - fits] = kept[fits:]
        self.count += len(rows)

    def read(self, start: int, stop: int) -> Array:
        """A copy of samples `start` to `stop`. Beyond either end of the signal, its edge sample repeats."""
        first = start % len(self._rows)
        if 0 <= start <= stop <= self.count:  # slices are several times as fast as indices
            rows = self._rows[first : first + stop - start]
            return np.concatenate([rows, self._rows[: stop - start - len(rows)]])
        return self._rows.take(np.arange(start, stop).clip(0, self.count - 1), axis=0, mode="wrap")

    def latest(self, n: int) -> Array:
        """A copy of the last `n` rows, or of as many as there are."""
        return self.read(max(0, self.count - min(n, len(self._rows))), self.count)
