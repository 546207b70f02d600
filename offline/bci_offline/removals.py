"""Taking a band, a region or a stretch of time out of windows, to see what a decoder then loses.

What is taken out is replaced by the same part of another of that person's trials. Zeros would give the decoder
inputs unlike any that it has seen, and it would fail for that reason alone.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import fft

from bci_models.base import Array
from bci_models.catalog import RATE_HZ
from bci_stream.dsp.channels import CHANNEL_SETS, region_of
from bci_stream.dsp.preprocessing import Preprocessing

MOTOR_BAND = "8-30 Hz"
OTHER_BANDS = "all but 8-30 Hz"
MOTOR_REGION = "motor"
BANDS_HZ = {"below 4 Hz": (0, 4), "4-8 Hz": (4, 8), MOTOR_BAND: (8, 30), "above 30 Hz": (30, RATE_HZ)}
PAPER_WINDOWS_S = ((0.0, 4.0), (0.0, 2.5), (0.3, 2.5), (0.5, 2.5), (1.0, 3.0))
Removal = Callable[[Array, Array], Array]
"""From windows and as many others, (trials, channels, samples) each."""


def removals(settings: Preprocessing) -> dict[str, dict[str, Removal]]:
    """Every removal that the audit tries, by kind and name.

    `bands` and `regions` are named by what goes, and `windows` and `electrodes` by what stays.
    """
    return {
        "bands": _bands(settings.n_read),
        "regions": _regions(settings.channels),
        "windows": _windows(settings),
        "electrodes": _electrode_sets(settings.channels),
    }


def frequencies_hz(n_samples: int) -> Array:
    """The frequency of each coefficient in the cosine transform of a window."""
    return np.arange(n_samples) * RATE_HZ / 2 / n_samples


def _bands(n_read: int) -> dict[str, Removal]:
    hz = frequencies_hz(n_read)
    masks = {name: (hz >= low) & (hz < high) for name, (low, high) in BANDS_HZ.items()}
    masks[OTHER_BANDS] = ~masks[MOTOR_BAND]
    return {name: partial(_swap_frequencies, mask) for name, mask in masks.items()}


def _regions(channels: Sequence[str]) -> dict[str, Removal]:
    regions = [region_of(name) for name in channels]
    return {region: partial(_swap, np.isin(regions, region)[:, None]) for region in dict.fromkeys(regions)}


def _windows(settings: Preprocessing) -> dict[str, Removal]:
    times_s = settings.window_s[0] + np.arange(settings.n_samples) / RATE_HZ
    return {
        f"{start_s:g}-{end_s:g} s": partial(_swap, (times_s < start_s) | (times_s >= end_s))
        for start_s, end_s in PAPER_WINDOWS_S
    }


def _electrode_sets(channels: Sequence[str]) -> dict[str, Removal]:
    return {
        name.upper(): partial(_swap, ~np.isin(channels, kept)[:, None])
        for name, kept in CHANNEL_SETS.items()
        if set(kept) <= set(channels)
    }


def _swap(mask: Array, own: Array, other: Array) -> Array:
    return np.where(mask, other, own)


def _swap_frequencies(mask: Array, own: Array, other: Array) -> Array:
    """The samples past the mask's length are padding, and stay as they are."""
    signal = slice(len(mask))
    changed = own.copy()
    changed[..., signal] += fft.idct(fft.dct(other[..., signal] - own[..., signal]) * mask)
    return changed
