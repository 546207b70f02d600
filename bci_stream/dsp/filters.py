"""The causal filter, whose output doesn't depend on how the signal is cut into chunks.

Designs are kept and shared, so never change one. Making one takes longer than filtering an epoch with it.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import signal

from bci_models.base import Array, UserError
from bci_stream.dsp.preprocessing import Band

# No EEG moves this far between two samples. An electrode that comes off the rail does, and a 0.1 Hz
# high-pass would ring with that step for many trials.
JUMP_UV = 2000.0
HUGE = 1e15


@lru_cache(maxsize=64)
def design(band_hz: Band, mains_hz: float | None, rate_hz: float) -> Array:
    """Butterworth high-pass and low-pass, and a notch at the mains frequency, as second-order sections."""
    low, high = band_hz
    if low >= (high or rate_hz / 2):
        raise UserError(f"A signal at {rate_hz:g} Hz holds nothing above {low:g} Hz. Choose a lower --band.")
    # Order 2 keeps a slow high-pass from ringing for longer than a trial.
    sections = [signal.butter(2 if low < 1 else 4, low, "highpass", fs=rate_hz, output="sos")]
    if high is not None:
        sections.append(signal.butter(4, high, "lowpass", fs=rate_hz, output="sos"))
    if mains_hz is not None and mains_hz < 0.99 * rate_hz / 2:
        sections.append(signal.tf2sos(*signal.iirnotch(mains_hz, 30, fs=rate_hz)))
    return np.vstack(sections)


@lru_cache(maxsize=64)
def band_pass(band_hz: tuple[float, float], rate_hz: float) -> Array:
    """A Butterworth filter for one narrow band, as second-order sections."""
    sections: Array = signal.butter(4, band_hz, "bandpass", fs=rate_hz, output="sos")
    return sections


def finite_or_nan(samples_uv: Array) -> Array:
    """The samples with NaN for each infinity, and for each number so large that squaring it would give one."""
    return np.where(np.abs(samples_uv) < HUGE, samples_uv, np.nan)


@lru_cache(maxsize=64)
def _steady_state(sections: bytes) -> Array:
    """The state after a constant 1, as (sections, 2, 1)."""
    return np.asarray(signal.sosfilt_zi(np.frombuffer(sections).reshape(-1, 6)))[:, :, None]


class CausalFilter:
    """A filter that keeps its state from one chunk to the next.

    Each channel starts in the steady state of its first sample, and again after a NaN, a break, or a step of more
    than `jump_uv`.
    """

    def __init__(self, sections: Array, n_channels: int, jump_uv: float = JUMP_UV) -> None:
        self._sections = sections
        self._jump_uv = jump_uv
        self._steady = _steady_state(sections.tobytes())
        self._state = np.zeros((len(sections), 2, n_channels))
        self._last = np.full((1, n_channels), np.nan)

    def __call__(self, samples_uv: Array, breaks: Array | None = None) -> Array:
        """Filter the next (samples, channels), whose values are finite or NaN. `breaks` marks samples."""
        steps = np.abs(samples_uv - np.concatenate([self._last, samples_uv[:-1]]))
        restarts = ~(steps <= self._jump_uv) & ~np.isnan(samples_uv)
        if breaks is not None:
            restarts[breaks] = True
        self._last = samples_uv[-1:]
        filtered = np.empty(samples_uv.shape, np.float32)
        edges = sorted({0, *np.flatnonzero(restarts.any(axis=1)), len(samples_uv)})
        for start, stop in pairwise(edges):
            channels = restarts[start]
            if channels.any():
                self._state[:, :, channels] = self._steady * samples_uv[start, channels]
            part = samples_uv[start:stop]
            filtered[start:stop], self._state = signal.sosfilt(self._sections, part, axis=0, zi=self._state)
        return filtered
