"""One unbroken signal, kept for a while as it came, and the search for a time among its samples."""

import math
from dataclasses import dataclass

import numpy as np

from bci_models.base import Array
from bci_stream.dsp import filters, timing
from bci_stream.dsp.events import Chunk, Reason, Start
from bci_stream.dsp.resampling import Resampler
from bci_stream.dsp.ring import Ring

LATE_CUE_S = 20.0
BLOCK_S = 15.0
KEPT_S = 57.0
"""Enough for a block and the longest window, which is 40 s with an ERD's baseline, or for a cue that is late."""
_STAMP, _ARRIVAL, _FOLLOWS_LOSS = range(3)


@dataclass
class Search:
    """Progress in placing a window that starts at `time_s` among the samples. The other numbers count samples."""

    time_s: float
    resampler: Resampler
    oldest: int
    searched: int
    first: int | None = None  # the first sample stamped at or after the window's start
    start: int | None = None  # the window's start, once the jitter is averaged out

    @property
    def fit_length(self) -> int:
        """How many stamps place the window: fewer than it has, so that placing it takes no extra time."""
        return self.resampler.length * 3 // 4


class Buffer:
    """The latest samples of one recording or connection, with their times. Samples are numbered from its start.

    It takes chunks of at most `block` samples, and holds `capacity` samples.
    """

    def __init__(self, start: Start) -> None:
        self.start = start
        self.rate_hz = start.rate_hz
        self.block = round(BLOCK_S * start.rate_hz)
        self.capacity = round(KEPT_S * start.rate_hz)
        self.raw = Ring(self.capacity, len(start.channels))
        self.last_stamp_s = -np.inf
        self.origin_s = math.nan
        """The stamp of the recording's first sample."""
        self._times = Ring(self.capacity, 3, np.float64)
        self._floor = 0
        self._highest_stamp_s = -np.inf

    @property
    def count(self) -> int:
        """The number of samples so far."""
        return self.raw.count

    def append(self, chunk: Chunk) -> None:
        """Take the next samples."""
        self.raw.append(filters.finite_or_nan(chunk.samples_uv))
        times = np.empty((len(chunk.stamps_s), 3))
        times[:, _STAMP] = chunk.stamps_s
        times[:, _ARRIVAL] = chunk.arrived_s
        times[:, _FOLLOWS_LOSS] = 0 if chunk.skipped is None else chunk.skipped
        self._times.append(times)
        self.last_stamp_s = chunk.stamps_s[-1]
        self._highest_stamp_s = np.fmax.reduce(chunk.stamps_s, initial=self._highest_stamp_s)
        if not self.origin_s <= self.last_stamp_s:
            self.origin_s = float(chunk.stamps_s[0])

    def forget(self) -> None:
        """Stop matching times with the samples so far, because the clock has stepped back."""
        self._floor = self.count

    def search_for(self, time_s: float, resampler: Resampler) -> Search:
        """Begin the search for a window that starts at that time."""
        oldest = max(self._floor, self.count - round(LATE_CUE_S * self.rate_hz))
        return Search(time_s, resampler, oldest, searched=oldest)

    def needs(self, search: Search) -> int | None:
        """The sample count at which the search can go on or, if that is reached, at which it ended."""
        if search.first is None:
            if search.time_s > self._highest_stamp_s:  # a file's cues come long before their samples
                search.searched = self.count
                return None
            reached = np.flatnonzero(self.stamps_s(search.searched, self.count) >= search.time_s)
            if not len(reached):
                search.searched = self.count
                return None
            search.first = search.searched + int(reached[0])
        fitted = search.first + search.fit_length
        if search.start is None:
            if self.count < fitted:
                return fitted
            shift = timing.position(search.time_s, self.stamps_s(search.first, fitted), self.rate_hz)
            search.start = search.first + min(shift, round(self.rate_hz))
        return max(fitted, search.start + search.resampler.length + search.resampler.margin)

    def fault(self, search: Search) -> Reason | None:
        """Why no window can be cut for a search that has ended."""
        assert search.first is not None
        assert search.start is not None
        if search.start < search.oldest and search.first == search.oldest:
            return Reason.NO_SIGNAL if search.oldest == self._floor else Reason.LATE
        if search.start < search.oldest or abs(search.start - search.first) > timing.CLOCK_JUMP_S * self.rate_hz:
            return Reason.LOST_SAMPLES
        stop = max(search.start + search.resampler.length, search.first + search.fit_length)
        return Reason.LOST_SAMPLES if self.has_gap(min(search.start, search.first), stop) else None

    def has_gap(self, start: int, stop: int) -> bool:
        """Whether samples are missing between those two, by the device's counter or by the stamps."""
        times = self._times.read(start, stop)
        if times[1:, _FOLLOWS_LOSS].any():
            return True
        if not timing.samples_lost(times[:, _STAMP], self.rate_hz):
            return False
        history_start = min(start, max(self._floor, stop - round(timing.JITTER_HISTORY_S * self.rate_hz)))
        jitter_s = timing.estimate_burst_jitter_s(self.stamps_s(history_start, stop), self.rate_hz)
        return timing.samples_lost(times[:, _STAMP], self.rate_hz, jitter_s)

    def breaks(self, start: int, stop: int) -> Array:
        """For each of those samples, whether the signal resumes with it after a known loss or pause."""
        follows_loss = self._times.read(start - 1, stop)[:, _FOLLOWS_LOSS]
        return np.diff(follows_loss) > 0

    def stamps_s(self, start: int, stop: int) -> Array:
        """The stamps of those samples."""
        return self._times.read(start, stop)[:, _STAMP]

    def times_of(self, sample: int) -> tuple[float, float]:
        """A sample's stamp and its time of arrival."""
        times = self._times.read(sample, sample + 1)[0]
        return float(times[_STAMP]), float(times[_ARRIVAL])
