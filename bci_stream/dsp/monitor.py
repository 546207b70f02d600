"""The last few seconds of a signal, for people to look at. Decoding doesn't use it."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from bci_models.base import Array
from bci_stream.dsp import filters, quality
from bci_stream.dsp.baseline import ALIVE_S, count_signal_seconds
from bci_stream.dsp.detachment import ContactHistory, ContactMetrics, find_unattached_channels, measure_contact
from bci_stream.dsp.events import Chunk, Reason, Start
from bci_stream.dsp.ring import Ring

KEPT_S = 12.0
JUDGED_S = 2.0
GOOD = "good"
NOISY = "noisy"
NOISY_UV = 40.0
RHYTHMS_HZ = {"mu": (8.0, 13.0), "beta": (13.0, 30.0)}


@dataclass(frozen=True)
class Contact:
    """One electrode's quality.

    `state` is good, noisy, or the reason for which a trial would abstain. `rms_uv` is the amplitude at 8-30 Hz.
    """

    state: str
    rms_uv: float


class Monitor:
    """The last seconds of every electrode, filtered for the eye."""

    def __init__(self, start: Start) -> None:
        self.rate_hz = start.rate_hz
        self.channels = start.electrodes
        self._columns = [start.channels.index(name) for name in self.channels]
        sections = filters.design((1.0, 40.0), start.mains_hz, start.rate_hz)
        self._filter = filters.CausalFilter(sections, len(self.channels))
        capacity = round(KEPT_S * start.rate_hz)
        self._raw = Ring(capacity, len(self.channels))
        self.filtered = Ring(capacity, len(self.channels))
        self.last_stamp_s = 0.0
        self._history = ContactHistory.create_empty(self.channels)
        self._signal_s: dict[str, int] = {}

    def feed(self, chunk: Chunk) -> None:
        """Take the next samples."""
        samples = filters.finite_or_nan(chunk.samples_uv[:, self._columns])
        samples_per_second = round(self.rate_hz)
        second_count = self._raw.count // samples_per_second
        self._raw.append(samples)
        first_kept = max(second_count, self._raw.count // samples_per_second - int(KEPT_S) + 2)
        for second in range(first_kept, self._raw.count // samples_per_second):
            raw_uv = self._raw.read(second * samples_per_second, (second + 1) * samples_per_second)
            self._update_history(raw_uv, is_first=second == 0)
        self.filtered.append(self._filter(samples))
        self.last_stamp_s = float(chunk.stamps_s[-1])

    def contacts(self) -> dict[str, Contact]:
        """Each electrode over the last two seconds, or nothing until there are two.

        `detached` follows the rules for trials. So an electrode that has worked, and now only resembles one that was
        never attached, is `noisy`: it is worth mending, but no trial abstains for it.
        """
        needed = round(JUDGED_S * self.rate_hz)
        if self._raw.count < needed:
            return {}
        raw = self._raw.latest(needed)
        amplitudes = quality.Amplitudes.of(raw, self.rate_hz)
        swings = amplitudes.swings(self.filtered.latest(needed), quality.swing_limits_uv(self.channels))
        faults = quality.contact_faults(raw, self.rate_hz)
        working = np.array([not fault for fault in faults])
        is_unattached = find_unattached_channels(raw, self.rate_hz, self.channels, working)
        is_detached = is_unattached & ~self._is_alive
        is_detached |= self._history.find_detached_channels(*self._measure_contact(raw, working & ~is_detached))
        for index in np.flatnonzero(is_detached & working):
            faults[index] = Reason.DETACHED
            working[index] = False
        noisy = _noisy(amplitudes, working) | is_unattached
        contacts = {}
        rows = zip(self.channels, faults, swings, noisy, amplitudes.rms_uv[0], strict=True)
        for name, fault, swung, is_noisy, rms_uv in rows:
            state = NOISY if is_noisy else GOOD
            if fault or swung:
                state = str(fault or Reason.ARTEFACT)
            contacts[name] = Contact(state, float(rms_uv))
        return contacts

    @property
    def _is_alive(self) -> Array:
        """Whether each electrode has worked, as in `Baseline.alive`."""
        return np.array([self._signal_s.get(name) == ALIVE_S for name in self.channels], bool)

    def _update_history(self, raw_uv: Array, is_first: bool) -> None:
        """Count the electrodes that work in one second, and add it to the history unless one has come off in it."""
        has_signal = quality.contact_flags(raw_uv, self.rate_hz).sum(axis=0) == 0
        if (has_signal & ~self._is_alive).any():
            has_signal &= self._is_alive | ~find_unattached_channels(raw_uv, self.rate_hz, self.channels, has_signal)
        self._signal_s = count_signal_seconds(self._signal_s, list(compress(self.channels, has_signal)), is_first)
        metrics, segment_metrics = self._measure_contact(raw_uv, has_signal)
        if not self._history.find_detached_channels(metrics, segment_metrics).any():
            self._history = self._history.add_second(metrics)

    def _measure_contact(self, raw_uv: Array, has_signal: Array) -> tuple[ContactMetrics, ContactMetrics]:
        return measure_contact(raw_uv[None], self.rate_hz, self.channels, has_signal)[0]


def _noisy(amplitudes: quality.Amplitudes, working: Array) -> Array:
    """For each electrode, whether it is large, or far larger than is usual among those that work."""
    noisy: Array = amplitudes.rms_uv[0] > NOISY_UV
    if working.any():
        noisy |= amplitudes.bursts(np.median(amplitudes.rms_uv[:, working], axis=1, keepdims=True))
    return noisy


def rhythm_power(samples_uv: Array, rate_hz: float) -> Array:
    """The power of mu and beta in (samples, ...), as (rhythms, ...) in µV².

    It is Welch's method on half-second segments, in a tenth of the time of `scipy.signal.welch`.
    """
    length = min(len(samples_uv), round(rate_hz / 2))
    n_bins = round(rate_hz)
    segments = sliding_window_view(samples_uv, length, axis=0)[:: length - length // 2]
    taper = np.hanning(length + 1)[:-1]
    spectra = fft.rfft((segments - segments.mean(axis=-1, keepdims=True)) * taper, n_bins)
    frequencies_hz = fft.rfftfreq(n_bins, 1 / rate_hz)
    in_bands = [(frequencies_hz >= low) & (frequencies_hz < high) for low, high in RHYTHMS_HZ.values()]
    powers = np.array([(np.abs(spectra[..., in_band]) ** 2).sum(axis=-1) for in_band in in_bands])
    return np.asarray(2 * powers.mean(axis=1) / (n_bins * taper @ taper))
