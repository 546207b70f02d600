"""What a short stretch of signal tells about its source: its units, and the mains frequency."""

import re

import numpy as np
from scipy import fft

from bci_models.base import Array, UserError, log
from bci_stream.dsp.filters import finite_or_nan

_PREFIXES = {"": 1e6, "m": 1e3, "milli": 1e3, "u": 1.0, "μ": 1.0, "micro": 1.0, "n": 1e-3, "nano": 1e-3}
# 8-30 Hz RMS. A label is believed for any signal that a loose cap could give, but overruled only for typical EEG.
BELIEVABLE_UV = (0.1, 5000.0)
TYPICAL_UV = (0.5, 200.0)
HUM_FACTOR = 20
COUNTS_ADVICE = (
    "Check that the cap is on. If the numbers are the amplifier's raw counts, give the size of one count from its "
    "manual, such as --units 0.02235uV for an OpenBCI Cyton."
)
_UNITS = ("V", "mV", "uV", "nV")


def microvolts_per(unit: str) -> float | None:
    """The microvolts in one unit, or None if it is no voltage.

    The unit is a name, a symbol, a multiple of one such as `0.022uV`, or mne-lsl's power of ten.
    """
    unit = unit.strip().casefold()
    if re.fullmatch(r"0|-[369]", unit):
        return 10.0 ** (6 + int(unit))
    match = re.fullmatch(r"(\d*\.?\d+(?:e-?\d\d?)?)? ?(\w*?)[ -]?v(olts?)?", unit)
    if not match or match[2] not in _PREFIXES:
        return None
    return float(match[1] or 1) * _PREFIXES[match[2]]


def scale_to_microvolts(source: str, samples: Array, rate_hz: float, declared: Array, asked: str | None) -> float:
    """The factor that gives microvolts, after each column's `declared` scale.

    Only a mix-up of V and µV is put right unasked. A signal with no live channel can't be checked. Should its scale
    prove wrong, the quality check finds it flat or railed.
    """
    frequencies_hz, power = _spectrum(finite_or_nan(samples) * declared, rate_hz)
    if not power.size:
        if not asked:
            log.warning("%s is flat, so its units can't be checked. If trials then stay flat, give --units.", source)
        return 1.0
    in_band = (frequencies_hz >= 8) & (frequencies_hz <= 30)
    rms_uv = float(np.median(np.sqrt(power[in_band].sum(axis=0) * frequencies_hz[1])))
    if BELIEVABLE_UV[0] <= rms_uv <= BELIEVABLE_UV[1]:
        return 1.0
    for factor, truth in (1e6, "volts"), (1e-6, "microvolts"):
        if not asked and _is_typical(rms_uv * factor):
            log.warning("%s's amplitude shows that it sends %s, though it doesn't say so.", source, truth)
            return factor
    reading = f"in {asked}" if asked else "as labelled"
    rms = rms_uv / float(np.median(declared))
    fitting = [unit for unit in _UNITS if _is_typical(rms * _PREFIXES[unit[:-1]])]
    fix = f"Its numbers look like {fitting[0]}. If that is so, give --units {fitting[0]}." if fitting else COUNTS_ADVICE
    raise UserError(f"If {source} is read {reading}, it has {rms_uv:.2g} µV at 8-30 Hz. EEG has about 10 µV. {fix}")


def _is_typical(rms_uv: float) -> bool:
    return TYPICAL_UV[0] <= rms_uv <= TYPICAL_UV[1]


def mains_hz(samples: Array, rate_hz: float) -> float | None:
    """The mains frequency, 50 or 60, if its hum stands out on most channels."""
    frequencies_hz, power = _spectrum(samples, rate_hz)
    heights = {}
    for line_hz in 50.0, 60.0:
        distance_hz = np.abs(frequencies_hz - line_hz)
        if power.size and line_hz + 1 < rate_hz / 2:
            beside = np.median(power[(distance_hz > 2) & (distance_hz < 8)], axis=0)
            heights[line_hz] = np.median(power[distance_hz.argmin()] / beside)
    return max((hz for hz in heights if heights[hz] > HUM_FACTOR), key=heights.__getitem__, default=None)


def _spectrum(samples: Array, rate_hz: float) -> tuple[Array, Array]:
    """The frequencies, and the power at each, of the channels that are finite and vary."""
    finite = samples[:, (np.abs(samples) < 1e18).all(axis=0)].astype(np.float64)
    live = finite[:, (np.diff(finite, axis=0) != 0).mean(axis=0) > 0.5]
    if not live.size:
        return np.empty(0), np.empty(0)
    # This is `scipy.signal.periodogram` with a Hann window and a linear trend removed, in a fifth of its time.
    n_samples = len(live)
    ramp = np.linspace(-1, 1, n_samples)
    level = live.T - live.mean(axis=0)[:, None]
    level -= np.outer(level @ ramp / (ramp @ ramp), ramp)
    taper = np.hanning(n_samples + 1)[:-1]
    power = np.abs(fft.rfft(level * taper).T) ** 2 * (2 / (rate_hz * taper @ taper))
    return fft.rfftfreq(n_samples, 1 / rate_hz), power
