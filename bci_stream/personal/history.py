"""The feature vectors of the latest windows, and which of them count as rest."""

from collections import deque

import numpy as np

from bci_models.base import Array
from bci_stream.dsp.buffer import LATE_CUE_S
from bci_stream.dsp.frames import SLACK_S

HISTORY_S = 45.0  # long enough to estimate a variance, and short enough to follow drowsiness
SETTLING_S = 1.0  # from the end of an attempt until the rhythms are at rest again
POST_STIMULATION_S = 8.0  # how long after its washout a stimulation's artefact may last


class WindowHistory:
    """A ring buffer of the vectors of windows of `window_s`, one every `step_s`, in no particular order.

    Its methods select among `vectors` and `end_times_s` with boolean masks. It keeps enough for a trial of
    `imagery_s` whose cue arrives late.
    """

    def __init__(self, feature_count: int, window_s: float, step_s: float, imagery_s: float) -> None:
        self.window_s = window_s
        self.step_s = step_s
        slot_count = round((HISTORY_S + LATE_CUE_S + 2 * imagery_s) / step_s)
        self.vectors = np.zeros((slot_count, feature_count), np.float32)
        self.end_times_s = np.full(slot_count, -np.inf)
        self.active_mask = np.zeros(slot_count, bool)
        """The windows in which a movement was cued or detected."""
        self.post_stimulation_mask = np.zeros(slot_count, bool)
        self.cue_times_s: deque[float] = deque(maxlen=slot_count)
        """The times of the cues whose trials are over."""
        self._active_until_s = -np.inf
        self._post_stimulation_until_s = -np.inf

    @property
    def last_s(self) -> float:
        """The end time of the latest window."""
        return float(self.end_times_s.max())

    def add_window(self, time_s: float, vectors: Array) -> None:
        """Replace the oldest window. The last row of `vectors` is the new one's, and any others replace the latest."""
        slot = self.end_times_s.argmin()
        self.end_times_s[slot] = time_s
        self.active_mask[slot] = time_s < self._active_until_s
        self.post_stimulation_mask[slot] = time_s < self._post_stimulation_until_s
        self.vectors[np.argsort(self.end_times_s)[-len(vectors) :]] = vectors

    def reset(self) -> None:
        """Drop the windows, and all marks."""
        self.clear_windows()
        self.cue_times_s.clear()
        self._active_until_s = self._post_stimulation_until_s = -np.inf

    def clear_windows(self) -> None:
        """Drop the windows so far. The marks of trials and stimulations still apply to later ones."""
        self.end_times_s[:] = -np.inf

    def mark_active(self, start_s: float, end_s: float) -> None:
        """Exclude from rest all windows, later ones too, centred from `start_s` to `SETTLING_S` after `end_s`."""
        until_s = end_s + SETTLING_S + self.window_s / 2
        self._active_until_s = max(self._active_until_s, until_s)
        self.active_mask |= (self.end_times_s > start_s + self.window_s / 2) & (self.end_times_s < until_s)

    def mark_stimulation(self, time_s: float) -> None:
        """Record that a pulse or its washout lasted until `time_s`."""
        self._post_stimulation_until_s = time_s + POST_STIMULATION_S + self.window_s - self.step_s

    def select_ending(self, first_s: float, last_s: float) -> Array:
        """Select the windows that end from `first_s` to `last_s`."""
        return (self.end_times_s >= first_s - SLACK_S) & (self.end_times_s <= last_s + SLACK_S)

    def measure_duration_s(self, mask: Array) -> float:
        """Measure the signal that the windows of `mask` cover, as if they were consecutive."""
        count = int(mask.sum())
        return (count - 1) * self.step_s + self.window_s if count else 0.0

    def compute_mean(self, mask: Array) -> Array:
        """Compute the mean vector of one or more windows."""
        mean: Array = self.vectors[mask].mean(axis=0)
        return mean

    def extrapolate(self, values: Array, mask: Array, time_s: float) -> Array:
        """Evaluate at `time_s` the least-squares line through the rows of `values` that `mask` selects."""
        centre_s = self.end_times_s[mask].mean()
        offsets_s = self.end_times_s[mask] - centre_s
        slope = offsets_s @ values[mask] / max(offsets_s @ offsets_s, SLACK_S)
        return np.asarray(values[mask].mean(axis=0) + slope * (time_s - centre_s))

    def measure_drift_credibility(self, scores: Array, mask: Array, time_s: float) -> float:
        """Measure, from 0 to 1, how far a line through the selected `scores` can be trusted at `time_s`.

        It is their correlation with time, and less if `time_s` is far from them for the time that they span.
        """
        times_s = self.end_times_s[mask]
        offsets_s = times_s - times_s.mean()
        deviations = scores[mask] - scores[mask].mean()
        explained = (offsets_s @ deviations) ** 2 / max((offsets_s @ offsets_s) * (deviations @ deviations), 1e-30)
        return float(np.sqrt(explained) * min(np.ptp(times_s) / 2 / (time_s - times_s.mean()), 1) ** 2)

    def estimate_variances(self, scores: Array, rest: Array, recent: Array) -> tuple[float, float]:
        """Estimate the fast and the slow variance of `scores`. A mean over time reduces only the fast one.

        The fast variance is the semivariance of `recent` windows that are neighbours without overlap, and that are
        both or neither in `rest`. The slow variance is the remainder of the variance within `rest`.
        """
        indices = np.flatnonzero(recent)
        indices = indices[np.argsort(self.end_times_s[indices])]
        times_s = self.end_times_s[indices]
        lags_s = self.window_s * np.array([[1], [2]])
        partners = np.minimum(np.searchsorted(times_s, times_s + lags_s - SLACK_S), len(indices) - 1)
        is_pair = np.abs(times_s[partners] - times_s - lags_s) < self.step_s
        is_pair &= rest[indices[partners]] == rest[indices]
        differences = (scores[indices[partners]] - scores[indices])[is_pair]
        independent_count = self.measure_duration_s(rest) / self.window_s
        total = float(scores[rest].var()) * independent_count / max(independent_count - 1, self.step_s / self.window_s)
        fast = float(differences @ differences) / (2 * len(differences)) if len(differences) else total
        return fast, max(total - fast, 0.0)
