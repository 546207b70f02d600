"""Detection of electrodes that are off the scalp and carry only amplifier noise, with or without mains interference.

The notch hides that interference, and the missing EEG looks like a desynchronisation. So these checks read the
unfiltered, unreferenced signal. Neither mains power nor a low correlation is a fault by itself: real recordings have
mains at 20 times the EEG's amplitude, and a sparse cap around its reference has correlations near zero.

Signals are (stretches, samples, channels), in µV.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, signal, spatial

from bci_models.base import Array
from bci_stream.dsp.channels import is_electrode, positions_m

NEIGHBOUR_COUNT = 4
SEGMENT_S = 0.5
EEG_BAND_HZ = (2.0, 36.0)
MAINS_BAND_HZ = (46.0, 64.0)
SLOW_BAND_END_HZ = 14.0
FAST_BAND_START_HZ = 20.0

MAINS_TO_EEG_RATIO = 3.0
EXTREME_MAINS_TO_EEG_RATIO = 15.0
BROADBAND_MAINS_TO_EEG_RATIO = 0.5
"""White noise has 0.73, from the widths of the two bands."""
MAINS_RISE_RATIO = 4.0
"""How far the mains amplitude must exceed the neighbours' or the channel's own running mean."""
HIGH_CORRELATION = 0.75
LOW_CORRELATION = 0.6
"""Independent noise stays below this in 99% of segments."""
CHANCE_CORRELATION = 0.4
"""Independent noise stays below this in 99% of seconds."""
WHITE_SPECTRUM_RATIO = 2.0
MAX_NOISE_SPECTRUM_RATIO = 10.0
"""Noise with a 1/f spectrum has about 4. Slow waves, which correlate by chance or not at all, have far more."""
MAX_AMPLIFIER_NOISE_UV = 5.0
"""In the EEG band. Real EEG is often weaker, so this is no fault by itself."""
MAX_SPARSE_CAP_NOISE_UV = 4.0
MIN_NEIGHBOUR_AMPLITUDE_RATIO = 0.5
MIN_DENSE_CHANNEL_COUNT = 6
MEMORY_S = 60
MIN_HISTORY_S = 3
_EPSILON = 1e-6


@dataclass(frozen=True)
class ContactMetrics:
    """Measurements of a stretch, or of each of its segments. The last axis of each array is the channel.

    `mains_uv` and `eeg_uv` are RMS amplitudes in the two bands. `pair_correlations` holds the absolute correlation with
    each of `neighbour_indices`, as (..., neighbours, channels). `spectral_ratio` is the slow band's power density over
    the fast band's, which is 1 for white noise. `is_valid` is false for a channel without a signal or a position.
    """

    mains_uv: Array
    eeg_uv: Array
    pair_correlations: Array
    spectral_ratio: Array
    neighbour_indices: Array
    is_valid: Array

    @property
    def correlation(self) -> Array:
        """The correlation with the most similar neighbour."""
        return np.asarray(self.pair_correlations.max(axis=-2))

    @property
    def is_valid_pair(self) -> Array:
        """Whether a channel and its neighbour are two valid channels, as (neighbours, channels)."""
        is_other = self.neighbour_indices != np.arange(len(self.is_valid))
        return np.asarray(self.is_valid[self.neighbour_indices] & self.is_valid & is_other)

    @property
    def is_mains_dominated(self) -> Array:
        """Whether the mains amplitude is far above the EEG band's."""
        return np.asarray(self.mains_uv > MAINS_TO_EEG_RATIO * self.eeg_uv)

    @property
    def is_amplifier_noise(self) -> Array:
        """Whether the EEG band is weak, uncorrelated and without slow waves. A sparse cap's EEG can be so too."""
        is_weak = (self.eeg_uv < MAX_AMPLIFIER_NOISE_UV) & (self.spectral_ratio < MAX_NOISE_SPECTRUM_RATIO)
        return np.asarray(self.is_valid & is_weak & (self.correlation < CHANCE_CORRELATION))

    @property
    def is_mains_outlier(self) -> Array:
        """Whether the mains amplitude is far above that of the valid neighbour that has the least."""
        return np.asarray(self.mains_uv > MAINS_RISE_RATIO * self.get_neighbour_minimum(self.mains_uv))

    def get_neighbour_minimum(self, values: Array) -> Array:
        """Return the least of `values` among each channel's valid neighbours, or infinity if it has none."""
        return np.asarray(np.where(self.is_valid_pair, values[..., self.neighbour_indices], np.inf).min(axis=-2))


def measure_contact(
    raw_uv: Array, rate_hz: float, channels: Sequence[str], present: Array
) -> list[tuple[ContactMetrics, ContactMetrics]]:
    """Measure the channels that are `present`. Return, for each stretch, its metrics and those of its segments."""
    neighbour_indices, has_position = _find_neighbours(tuple(channels))
    is_valid = present & has_position
    sample_count = raw_uv.shape[1]
    segment_length = min(round(SEGMENT_S * rate_hz), sample_count)
    starts = np.linspace(0, sample_count - segment_length, math.ceil(sample_count / segment_length)).astype(int)
    segments = np.where(is_valid, raw_uv - raw_uv[:, :1], 0)[:, np.add.outer(starts, np.arange(segment_length))]
    basis, band_masks, eeg_bin_count = _build_basis(segment_length, rate_hz)
    spectra = basis @ segments
    eeg_spectra = spectra[..., :eeg_bin_count, :]
    powers = band_masks @ spectra**2
    products = np.einsum("...fc,...fnc->...nc", eeg_spectra, eeg_spectra[..., neighbour_indices])

    def build_metrics(powers: Array, products: Array) -> list[ContactMetrics]:
        eeg_uv, mains_uv, slow_uv, fast_uv = np.sqrt(np.moveaxis(powers, -2, 0)) + _EPSILON
        correlations = np.abs(products) / (eeg_uv[..., None, :] * eeg_uv[..., neighbour_indices])
        correlations *= neighbour_indices != np.arange(len(channels))
        stretches = zip(mains_uv, eeg_uv, correlations, (slow_uv / fast_uv) ** 2, strict=True)
        return [ContactMetrics(*arrays, neighbour_indices, is_valid) for arrays in stretches]

    whole_metrics = build_metrics(powers.mean(axis=1), products.mean(axis=1))
    return list(zip(whole_metrics, build_metrics(powers, products), strict=True))


def find_unattached_channels(raw_uv: Array, rate_hz: float, channels: Sequence[str], present: Array) -> Array:
    """Find the channels of one (samples, channels) stretch that carry no EEG, without their history.

    Such a channel is uncorrelated where its neighbours are correlated. It has far more mains than a neighbour, or it
    has amplifier noise that is far weaker than each neighbour's EEG.
    """
    ((metrics, _),) = measure_contact(raw_uv[None], rate_hz, channels, present)
    correlation = metrics.correlation
    neighbours_correlate = correlation[..., metrics.neighbour_indices].max(axis=-2) > HIGH_CORRELATION
    is_isolated = neighbours_correlate & (correlation < LOW_CORRELATION)
    has_only_mains = metrics.is_mains_dominated & metrics.is_mains_outlier
    is_weakest = metrics.eeg_uv < MIN_NEIGHBOUR_AMPLITUDE_RATIO * metrics.get_neighbour_minimum(metrics.eeg_uv)
    has_only_noise = metrics.is_amplifier_noise & is_weakest
    return np.asarray(is_isolated & (has_only_mains | has_only_noise) | _find_unworn_cap(metrics))


def _find_unworn_cap(metrics: ContactMetrics) -> Array:
    """Find the channels of a cap that nobody wears, most of which carry mains over noise, or amplifier noise alone.

    Muscle activity is white too, and a sparse cap may be uncorrelated, so each sign needs a second one.
    """
    valid_count = metrics.is_valid.sum()
    is_white = metrics.spectral_ratio < WHITE_SPECTRUM_RATIO
    is_dense = valid_count >= MIN_DENSE_CHANNEL_COUNT
    is_noise = (metrics.correlation < CHANCE_CORRELATION) & (is_white | is_dense)
    is_noise |= is_white & (metrics.mains_uv > EXTREME_MAINS_TO_EEG_RATIO * metrics.eeg_uv)
    is_dominated = metrics.is_mains_dominated
    is_broadband = is_white & (metrics.mains_uv > BROADBAND_MAINS_TO_EEG_RATIO * metrics.eeg_uv)
    is_quiet = metrics.is_amplifier_noise & (is_dense | is_broadband & (metrics.eeg_uv < MAX_SPARSE_CAP_NOISE_UV))
    is_unworn = (is_dominated & is_noise | is_quiet).sum(axis=-1, keepdims=True) > valid_count / 2
    return np.asarray(is_unworn & (is_dominated | is_quiet))


@dataclass(frozen=True)
class ContactHistory:
    """Running means of each channel's metrics over the last `MEMORY_S` seconds in which none was detached.

    The rows of `means` are the logarithms of `mains_uv` and `eeg_uv`, and then the `pair_correlations`. `counts_s` has
    the number of seconds in each mean.
    """

    channels: tuple[str, ...]
    means: Array
    counts_s: Array

    @classmethod
    def create_empty(cls, channels: Sequence[str]) -> "ContactHistory":
        """Create the history before any signal."""
        shape = (2 + NEIGHBOUR_COUNT, len(channels))
        return cls(tuple(channels), np.zeros(shape), np.zeros(shape))

    def add_second(self, metrics: ContactMetrics) -> "ContactHistory":
        """Return the history with the metrics of one more second."""
        values = np.vstack([np.log(metrics.mains_uv), np.log(metrics.eeg_uv), metrics.pair_correlations])
        is_counted = np.vstack([metrics.is_valid, metrics.is_valid, metrics.is_valid_pair])
        counts_s = np.minimum(self.counts_s + is_counted, MEMORY_S)
        means = self.means + (values - self.means) * is_counted / np.maximum(counts_s, 1)
        return ContactHistory(self.channels, means, counts_s)

    def find_detached_channels(self, stretch: ContactMetrics, segments: ContactMetrics) -> Array:
        """Find the channels that have come off in one stretch, given its metrics and those of its segments.

        A rise in mains is found in a single segment. Without mains, only the whole stretch has enough samples to tell a
        lost correlation from chance, and EEG that gains power is left to the check for artefacts.
        """
        is_known = self.counts_s >= MIN_HISTORY_S
        mean_mains_uv, mean_eeg_uv = np.where(is_known[:2], np.exp(self.means[:2]), np.inf)
        was_correlated = (self.means[2:] * (is_known[2:] & stretch.is_valid_pair)).max(axis=0) > HIGH_CORRELATION
        has_mains_rise = segments.is_mains_dominated & (segments.mains_uv > MAINS_RISE_RATIO * mean_mains_uv)
        is_uncorrelated = segments.is_mains_outlier & (segments.correlation < LOW_CORRELATION)
        is_uncorrelated |= was_correlated & (stretch.correlation < CHANCE_CORRELATION)
        is_detached = (has_mains_rise & is_uncorrelated).any(axis=0)
        if len(segments.mains_uv) > 1:
            is_weak_noise = (stretch.eeg_uv < mean_eeg_uv) & (stretch.spectral_ratio < MAX_NOISE_SPECTRUM_RATIO)
            is_detached |= was_correlated & (stretch.correlation < CHANCE_CORRELATION) & is_weak_noise
            is_detached |= _find_unworn_cap(stretch)
        return np.asarray(is_detached)


@lru_cache(maxsize=64)
def _find_neighbours(channels: tuple[str, ...]) -> tuple[Array, Array]:
    """Return the nearest channels' indices as (neighbours, channels), and whether each channel has a position.

    A channel with too few neighbours has its own index in the remaining rows.
    """
    has_position = np.array([is_electrode(name) for name in channels], bool)
    located = np.flatnonzero(has_position)
    indices = np.tile(np.arange(len(channels)), (NEIGHBOUR_COUNT, 1))
    if len(located) > 1:
        distances_m = spatial.distance.squareform(spatial.distance.pdist(positions_m([channels[i] for i in located])))
        nearest = distances_m.argsort(axis=0, kind="stable")[1 : NEIGHBOUR_COUNT + 1]
        indices[: len(nearest), located] = located[nearest]
    return indices, has_position


@lru_cache(maxsize=16)
def _build_basis(sample_count: int, rate_hz: float) -> tuple[Array, Array, int]:
    """Build the matrix that detrends, tapers and cosine-transforms a segment, for the EEG band and then the mains band.

    Without the taper, strong mains would leak into the EEG band of all channels alike, and correlate them. The second
    result sums squared coefficients to the powers of those two bands, and the mean densities of the slow and fast ones.
    The third is the number of rows in the EEG band.
    """
    frequencies_hz = np.arange(sample_count) * rate_hz / (2 * sample_count)
    in_eeg_band, in_mains_band = (
        (low <= frequencies_hz) & (frequencies_hz < high) for low, high in (EEG_BAND_HZ, MAINS_BAND_HZ)
    )
    bins = np.flatnonzero(in_eeg_band | in_mains_band)
    cosines = fft.idct(1.0 * (bins[:, None] == np.arange(sample_count)), norm="ortho")
    taper = signal.windows.tukey(sample_count, 0.5)
    basis = signal.detrend(cosines * taper) / np.linalg.norm(taper)
    is_slow = in_eeg_band & (frequencies_hz < SLOW_BAND_END_HZ)
    is_fast = in_eeg_band & (frequencies_hz >= FAST_BAND_START_HZ)
    masks = np.array([in_eeg_band, in_mains_band, is_slow / max(is_slow.sum(), 1), is_fast / max(is_fast.sum(), 1)])
    return basis.astype(np.float32), masks[:, bins].astype(np.float32), int(in_eeg_band.sum())
