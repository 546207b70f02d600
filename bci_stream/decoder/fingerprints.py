"""Fingerprints of EEG, which find it again after it was cropped, joined, resampled or saved in another format.

A fingerprint is 128 bits: the signs of the cosine transform of 3 s of signal, from 8 to 29 Hz. Those signs are nearly
independent whatever the spectrum is, so two stretches that share most of them are the same stretch. The signal is the
difference of two electrodes, which no reference changes, and each stretch starts at one of its peaks, which no crop
moves. The EEG can't be rebuilt from its fingerprints.

Within the band, the phase of a causal filter is close to a delay plus a constant. The peaks move with the delay, and a
search tries several values of the constant.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bci_models.base import Array
from bci_stream.dsp.channels import is_electrode
from bci_stream.dsp.events import Chunk, Event, Start
from bci_stream.dsp.filters import band_pass, finite_or_nan

PAIRS = (("C3", "C4"), ("FC5", "FC6"), ("FC3", "FC4"), ("CP3", "CP4"), ("F3", "F4"))
BAND_HZ = (8, 30)
N_BITS = 128
MAX_DIFFERENT_BITS = 20
"""By chance, two fingerprints come this close less than once in 10^15."""
SPACING_S = 4.0
"""A stored fingerprint starts at a peak that is the highest for this long on either side."""
NONE: Array = np.empty((0, N_BITS // 8), np.uint8)
PATTERN = r"^([0-9a-f]{32})*$"
"""What `encode` writes."""

_RATE_HZ = 96
_STRETCH_S = 3
_TIMES_S = 0.1 + np.arange(_STRETCH_S * _RATE_HZ) / _RATE_HZ  # all peaks look alike, so the peak itself is left out
_FIRST_BIN = 2 * _STRETCH_S * BAND_HZ[0]
_BLOCK_S = 300
_PHASE_SHIFT_COUNT = 8
# Independent signs reach each of these limits in about one fingerprint of 4,000.
_LEAKAGE_RUN_BITS = 18
_MAX_SIGN_SPECTRUM = 40


def fingerprints_of(events: Iterable[Event], dense: bool = False, shifted: bool = False) -> Array:
    """The fingerprints of recordings or sessions, as (fingerprints, bytes). Only the signal counts, and not its cues.

    A decoder stores the sparse ones. A `dense` set has one for every peak that a copy's sparse set might hold.
    A `dense` or `shifted` set also has the sparse ones at each phase shift, which match across a causal filter.
    """
    found = [
        _of_signal(np.concatenate(parts), rate_hz, dense, shifted or dense)
        for parts, rate_hz in _differences(events)
        if sum(map(len, parts)) > _TIMES_S[-1] * rate_hz
    ]
    return np.concatenate([NONE, *found])


def first_match(sought: Array, known: Array) -> int | None:
    """The index of a `known` fingerprint that is of the same EEG as one of the `sought`, if there is one."""
    signs = _signs(known).T
    for first in range(0, len(sought), 256):
        agreements = _signs(sought[first : first + 256]) @ signs
        matches = np.flatnonzero(agreements.max(axis=0) >= N_BITS - 2 * MAX_DIFFERENT_BITS)
        if len(matches):
            return int(matches[0])
    return None


def encode(fingerprints: Array) -> str:
    """Distinct fingerprints as text. They are sorted, so that their order says nothing of who is who."""
    return np.unique(fingerprints, axis=0).tobytes().hex()


def decode(text: str) -> Array:
    """The fingerprints that `encode` wrote."""
    return np.frombuffer(bytes.fromhex(text), np.uint8).reshape(-1, N_BITS // 8)


def pair_of(channels: Sequence[str]) -> Sequence[str]:
    """The electrodes that are read: the first of the usual pairs that a cap has, or else its first two by name."""
    electrodes = sorted(set(filter(is_electrode, channels)))
    return next((pair for pair in PAIRS if set(pair) <= set(electrodes)), electrodes[:2])


def _differences(events: Iterable[Event]) -> Iterator[tuple[list[Array], float]]:
    """The pair's difference and its rate, some minutes at a time, so that a long recording takes no more memory."""
    columns: list[int] = []
    rate_hz = 0.0
    parts: list[Array] = []
    n_samples = 0
    for event in events:
        if isinstance(event, Start) or n_samples > _BLOCK_S * rate_hz:
            yield parts, rate_hz
            parts = []
            n_samples = 0
        if isinstance(event, Start):
            columns = [event.channels.index(name) for name in pair_of(event.channels)]
            rate_hz = event.rate_hz
        elif isinstance(event, Chunk) and len(columns) == 2 and rate_hz > 2 * BAND_HZ[1]:
            first, second = finite_or_nan(event.samples_uv[:, columns]).T
            parts.append(first - second)
            n_samples += len(first)
    yield parts, rate_hz


def _of_signal(samples_uv: Array, rate_hz: float, dense: bool, shifted: bool) -> Array:
    from scipy import fft, signal

    steps = np.nan_to_num(np.diff(samples_uv.astype(float)))  # so that a gap is not a step
    rhythms = signal.sosfiltfilt(band_pass(BAND_HZ, rate_hz), np.cumsum(steps))
    stretches = [_cut_at_peaks(rhythms, rate_hz, dense)]
    if shifted:
        analytic = signal.hilbert(rhythms, fft.next_fast_len(len(rhythms)))[: len(rhythms)]
        phasors = np.exp(2j * np.pi * np.arange(1, _PHASE_SHIFT_COUNT) / _PHASE_SHIFT_COUNT)
        stretches += [_cut_at_peaks((analytic * phasor).real, rate_hz, dense=False) for phasor in phasors]
    return _compute_bits(np.concatenate(stretches))


def _cut_at_peaks(rhythms: Array, rate_hz: float, dense: bool) -> Array:
    """Return the stretch after each high peak of `rhythms`, resampled to `_RATE_HZ`, as (peaks, samples)."""
    from scipy import ndimage, signal

    peaks, _ = signal.find_peaks(rhythms)
    reach_s = 1.0 if dense else SPACING_S
    highest = ndimage.maximum_filter1d(rhythms, round(2 * reach_s * rate_hz))[peaks]
    peaks = peaks[rhythms[peaks] >= (0.75 * highest if dense else highest)]
    peaks = peaks[peaks + _TIMES_S[-1] * rate_hz < len(rhythms) - 1]
    before, top, after = rhythms[peaks + np.array([[-1], [0], [1]])]
    between_samples = peaks + (before - after) / (2 * (before - 2 * top + after) - 1e-30)
    return np.asarray(ndimage.map_coordinates(rhythms, [between_samples[:, None] + _TIMES_S * rate_hz]))


def _compute_bits(stretches: Array) -> Array:
    """Return the fingerprint of each stretch, except of those whose signs another subject's signal could share."""
    from scipy import fft

    if not len(stretches):  # as in most epochs
        return NONE
    spectra = fft.dct(stretches)[:, _FIRST_BIN : _FIRST_BIN + N_BITS]
    # A stretch that is flat, or that a pulse or a tone rules, may look the same in someone else.
    quiet, loudest = np.percentile(np.abs(stretches), [25, 100], axis=1)
    usual, strongest = np.percentile(np.abs(spectra), [50, 100], axis=1)
    is_own = (quiet > 1e-2) & (loudest < 30 * quiet) & (strongest < 20 * usual)
    # Where the band was filtered out, wholly or in part, its bins hold leakage, whose signs repeat every 2 bins.
    signs = np.sign(spectra)
    repeats = sliding_window_view(signs[:, 2:] == signs[:, :-2], _LEAKAGE_RUN_BITS, axis=1)
    is_periodic = np.any(repeats.all(axis=2), axis=1) | (np.abs(fft.rfft(signs)).max(axis=1) > _MAX_SIGN_SPECTRUM)
    return np.packbits(spectra[is_own & ~is_periodic] > 0, axis=1)


def _signs(fingerprints: Array) -> Array:
    return np.unpackbits(fingerprints, axis=1).astype(np.float32) * 2 - 1
