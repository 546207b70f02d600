"""Samples that stay on the disk until they are wanted."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mne
import numpy as np

from bci_models.base import Array
from bci_stream.dsp.filters import HUGE, finite_or_nan
from bci_stream.recordings.damage import reading

BLOCK_VALUES = 2**18
"""About how many values are read at a time."""


class OnDisk(ABC):
    """A (samples, columns) array that is read when it is indexed, as `samples[start:stop, columns]`."""

    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: tuple[slice, Sequence[int]]) -> Array:
        rows, columns = key
        start, stop, _ = rows.indices(len(self))
        return self.read(start, stop, columns)

    @abstractmethod
    def read(self, start: int, stop: int, columns: Sequence[int]) -> Array:
        """These samples of these columns, as the numbers that the file means."""


class Columns(OnDisk):
    """Columns that are in memory already, each apart from the others. Joining them would take as much again."""

    def __init__(self, columns: Sequence[Array]) -> None:
        self._columns = columns
        self.shape = (len(columns[0]), len(columns))

    def read(self, start: int, stop: int, columns: Sequence[int]) -> Array:
        return np.stack([self._columns[column][start:stop] for column in columns]).T


Samples = Array | OnDisk


def blocks(start: int, stop: int, width: int, multiple: int = 1) -> Iterator[slice]:
    """Rows of `width` values, in stretches that take little memory. All but the last are a `multiple` long."""
    size = multiple * max(1, BLOCK_VALUES // (width * multiple))
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def times_s(rows: slice, rate_hz: float, stamps_s: Array | None) -> Array:
    """When those samples were taken: at their stamps or, without any, at a steady rate from 0."""
    return np.arange(rows.start, rows.stop) / rate_hz if stamps_s is None else stamps_s[rows]


def read_frames(path: Path, offset: int, size: int, frames: slice) -> Array:
    """(frames, bytes) of a file whose frames of `size` bytes begin at `offset`."""
    count = frames.stop - frames.start
    with reading(path):
        return np.fromfile(path, np.uint8, count * size, offset=offset + frames.start * size).reshape(count, size)


class Electrodes(mne.io.BaseRaw):  # type: ignore[misc]
    """Some columns of a signal as an `mne.io.Raw`. `volts` is the worth of one unit in each."""

    def __init__(self, samples: Samples, columns: list[int], volts: Array, names: list[str], rate_hz: float) -> None:
        super().__init__(
            mne.create_info(names, rate_hz, "eeg"),
            last_samps=[len(samples) - 1],
            raw_extras=[{"samples": samples, "columns": np.array(columns), "volts": volts}],
            verbose="error",
        )

    def _read_segment_file(self, data: Array, idx: Any, fi: int, start: int, stop: int, cals: Any, mult: Any) -> None:
        """The one method that MNE asks of a reader. `mult` holds any projectors."""
        source = self._raw_extras[fi]
        columns = source["columns"][idx].tolist()
        for part in blocks(start, stop, len(columns)):
            samples = source["samples"][part, columns]
            if not -HUGE < samples.min() <= samples.max() < HUGE:  # far quicker than to copy them all
                samples = finite_or_nan(samples)
            out = data[:, part.start - start : part.stop - start]
            if mult is None:
                np.multiply(samples.T, source["volts"][idx, None], out=out)
            else:
                out[:] = mult @ (samples.T * source["volts"][idx, None])
