"""Whether a stretch of EEG is fit to decode, channel by channel.

The limits catch gross faults only. Textbook ones, such as 200 µV, reject about half of real trials. No limit is on a
channel's offset, which depends on the amplifier. Signals are (samples, channels), in µV. Many stretches of one length
are measured much faster at once, as (samples, stretches, channels).
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from bci_models.base import Array
from bci_stream.dsp.events import Reason

FLAT_UV = 0.2
FLAT_S = 0.25
RAIL_UV = 50_000.0  # only an electrode that is off moves this far, or stays still this far from zero
CLIPPED_SHARE = 0.02
SWING_UV = 1000.0
BLINK_ALLOWANCE = 1.5
FLOATING_FACTOR = 4.0
CARRIED_SHARE = 0.33
BURST_FACTOR = 4.0
GAIN_FACTOR = 2.0
BURST_FLOORS_UV = np.array([25.0, 15.0])  # for the two rows of `Amplitudes.rms_uv`
_NEAR_EYES = re.compile(r"(Fp|AF|F\d|Fz)")
_WORST_FIRST = (Reason.NAN, Reason.RAILED, Reason.FLAT, Reason.DETACHED, Reason.ARTEFACT)


def contact_faults(raw_uv: Array, rate_hz: float) -> list[Reason | None]:
    """For each channel of one stretch, whether it is NaN, railed or flat. None is a channel that has a signal."""
    flags = contact_flags(raw_uv, rate_hz)
    if not flags.any():
        return [None] * raw_uv.shape[1]
    return [_WORST_FIRST[own.argmax()] if own.any() else None for own in flags.T]


def contact_flags(raw_uv: Array, rate_hz: float) -> Array:
    """Whether each channel is NaN, railed, and flat, as (3, ..., channels)."""
    length = min(round(FLAT_S * rate_hz), len(raw_uv))
    n_spare = len(raw_uv) % length
    parts = raw_uv[n_spare:].reshape(-1, length, *raw_uv.shape[1:])
    highs = parts.max(axis=1)
    lows = parts.min(axis=1)
    highest = np.concatenate([raw_uv[:n_spare], highs]).max(axis=0)
    lowest = np.concatenate([raw_uv[:n_spare], lows]).min(axis=0)
    flat = (highs - lows).min(axis=0) < FLAT_UV
    far_out = np.maximum(highest, -lowest) > RAIL_UV
    clipped = _clipped_share(raw_uv, lowest, highest) > CLIPPED_SHARE
    railed = (highest - lowest > RAIL_UV) | np.where(flat, far_out, clipped)
    return np.array([np.isnan(highest), railed, flat])


def _clipped_share(raw_uv: Array, lowest: Array, highest: Array) -> Array:
    """The share of each channel's samples that stay at its highest or lowest value for three samples running."""
    repeats = raw_uv[1:] == raw_uv[:-1]
    held = repeats[1:] & repeats[:-1]
    if np.count_nonzero(held) <= CLIPPED_SHARE * len(raw_uv):
        return np.zeros(raw_uv.shape[1:])
    at_limit = (raw_uv[2:] == highest) | (raw_uv[2:] == lowest)
    share: Array = (held & at_limit).sum(axis=0) / len(raw_uv)
    return share


@dataclass(frozen=True)
class Amplitudes:
    """How large each channel's signal is. Its offset and the mains hum don't count.

    `swing_uv` is from peak to peak below 40 Hz. `rms_uv` has two rows: all of the channel at 8-30 Hz, and at 15-40 Hz
    the part that the other channels don't share. A loose electrode's noise stands out far more in the second.
    """

    swing_uv: Array
    rms_uv: Array

    @classmethod
    def of(cls, signal_uv: Array, rate_hz: float) -> "Amplitudes":
        """Measure a stretch of signal."""
        # A cosine transform, unlike a Fourier one, sees no step between the two ends of a drifting window.
        spectrum = fft.dct(signal_uv - signal_uv[0], axis=0, norm="forward")
        bins_per_hz = 2 * len(spectrum) / rate_hz
        spectrum = spectrum[: round(40 * bins_per_hz)]
        rhythms = spectrum[round(8 * bins_per_hz) : round(30 * bins_per_hz)]
        fast = spectrum[round(15 * bins_per_hz) :]
        shared = np.sort(fast)[..., fast.shape[-1] // 2, None]  # the median, many times as fast as numpy's
        own = fast - shared
        if signal_uv.shape[-1] < 3:  # two channels can't show which of them is the odd one
            own = np.zeros_like(fast)
        smooth = fft.idct(spectrum, n=fft.next_fast_len(2 * len(spectrum)), axis=0, norm="forward")
        rms_uv = math.sqrt(2) * np.array([np.linalg.norm(rhythms, axis=0), np.linalg.norm(own, axis=0)])
        return cls(np.ptp(smooth, axis=0), rms_uv)

    def __getitem__(self, stretch: int) -> "Amplitudes":
        return Amplitudes(self.swing_uv[stretch], self.rms_uv[:, stretch])

    def bursts(self, usual_uv: Array) -> Array:
        """For each channel, whether it is far above its usual `rms_uv`."""
        above = self.rms_uv > np.maximum(BURST_FACTOR * usual_uv.T, BURST_FLOORS_UV).T
        either: Array = above[0] | above[1]
        return either

    def amplified(self, usual_uv: Array) -> Array:
        """For each channel, whether its own part rose with the whole. A noisy reference raises only the whole."""
        risen: Array = ((self.rms_uv > GAIN_FACTOR * usual_uv) | (self.rms_uv == 0)).all(axis=0)
        return risen

    def floats(self, limits_uv: Array) -> Array:
        """For each channel, whether it swings too far, and far more than most of the others, as one without contact."""
        too_far: Array = self.swing_uv > np.maximum(limits_uv, FLOATING_FACTOR * np.median(self.swing_uv))
        return too_far

    def swings(self, filtered_uv: Array, limits_uv: Array) -> Array:
        """For each channel, whether it swings too far, or a slow high-pass carries an earlier pop into it."""
        middle = len(filtered_uv) // 2
        halves_uv = np.abs([filtered_uv[:middle].mean(axis=0), filtered_uv[middle:].mean(axis=0)])
        too_far: Array = np.maximum(self.swing_uv, halves_uv.max(axis=0) / CARRIED_SHARE) > limits_uv
        return too_far


def swing_limits_uv(channels: Sequence[str]) -> Array:
    """How far each electrode may swing. Those near the eyes are allowed their blinks."""
    return np.array([SWING_UV * BLINK_ALLOWANCE if _NEAR_EYES.match(name) else SWING_UV for name in channels])


def worst(faults: Iterable[Reason | None]) -> Reason | None:
    """The fault to name, where channels have different ones."""
    return min(filter(None, faults), key=_WORST_FIRST.index, default=None)
