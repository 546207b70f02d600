"""How surely seen EEG is recognised by its content, and how near strangers come, on the real EEG in replay_data.

An argument names another data directory for EEGMMIDB.
"""

import sys
from pathlib import Path

import mne
import numpy as np

from bci_stream import Chunk, Setup, Start
from bci_stream.decoder.fingerprints import MAX_DIFFERENT_BITS, N_BITS, fingerprints_of, first_match
from bci_stream.recordings.datasets import DATA, open_dataset

PAIR = ("C3", "C4")


def filter_causally(raw, low_hz, high_hz, order=4):
    butterworth = {"order": order, "ftype": "butter"}
    return raw.filter(low_hz, high_hz, method="iir", iir_params=butterworth, phase="forward")


CHANGES = {
    "resampled to 250 Hz": lambda raw: raw.resample(250),
    "resampled to 100 Hz": lambda raw: raw.resample(100),
    "filtered to 8-30 Hz": lambda raw: raw.filter(8, 30),
    "causal Butterworth, 1-40 Hz": lambda raw: filter_causally(raw, 1, 40),
    "causal Butterworth, 8-30 Hz": lambda raw: filter_causally(raw, 8, 30),
    "causal Butterworth of order 8, 8-30 Hz": lambda raw: filter_causally(raw, 8, 30, order=8),
    "minimum-phase FIR, 8-30 Hz": lambda raw: raw.filter(8, 30, phase="minimum"),
    "causal Butterworth, 8-30 Hz, cropped to 30 s": lambda raw: filter_causally(raw, 8, 30).crop(41.3, 71.3),
    "rounded to 1 µV": lambda raw: raw.apply_function(lambda volts: volts.round(6)),
    "cropped to 30 s": lambda raw: raw.crop(41.3, 71.3),
    "cropped to 15 s": lambda raw: raw.crop(41.3, 56.3),
    "cropped to 8 s": lambda raw: raw.crop(41.3, 49.3),
}
STRANGERS_BANDS_HZ = {
    "unfiltered": (None, None),
    "without 8-30 Hz": (30, 8),
    "without 8-16 Hz": (17, 7),
    "below 7 Hz": (None, 7),
    "below 22 Hz": (None, 22),
    "above 35 Hz": (35, None),
    "13-30 Hz": (13, 30),
}


def fingerprints(raw, dense):
    return fingerprints_of([Start("", PAIR, raw.info["sfreq"], None), Chunk(raw.get_data().T * 1e6, raw.times)], dense)


def first_runs(data):
    datasets = [open_dataset("eegmmidb", data), open_dataset(DATA / "ds003810", setup=Setup(runs="1"))]
    datasets += map(open_dataset, DATA.glob("liu2024*"))
    for dataset in datasets:
        for subject in dataset.subjects():
            raw = dataset.recordings(subject)[0].raw
            yield mne.io.RawArray(raw.get_data(list(PAIR)), mne.create_info(PAIR, raw.info["sfreq"], "eeg"))


def measure_nearest_stranger(raws):
    """Return the fewest bits in which two subjects' fingerprints differ, and the number of pairs compared."""
    stored = [fingerprints(raw, dense=False) for raw in raws]
    nearest_bits = N_BITS
    pair_count = 0
    for index, raw in enumerate(raws):
        strangers = np.concatenate(stored[:index] + stored[index + 1 :])
        distances = np.bitwise_count(fingerprints(raw, dense=True)[:, None] ^ strangers).sum(axis=2)
        nearest_bits = distances.min(initial=nearest_bits)
        pair_count += distances.size
    return nearest_bits, pair_count


if __name__ == "__main__":
    mne.set_log_level("error")
    raws = list(first_runs(Path(sys.argv[1]) if sys.argv[1:] else DATA))
    stored = [fingerprints(raw, dense=False) for raw in raws]
    minutes = sum(raw.duration for raw in raws) / 60
    print(f"{len(raws)} people, {minutes:.0f} minutes, {sum(map(len, stored)) / minutes:.1f} fingerprints a minute")
    for name, change in CHANGES.items():
        copies = [fingerprints(change(raw.copy()), dense=True) for raw in raws]
        n_found = sum(first_match(copy, known) is not None for copy, known in zip(copies, stored, strict=True))
        print(f"{name}: {n_found} of {len(raws)} recognised")
    print(f"A match differs in {MAX_DIFFERENT_BITS} bits or fewer.")
    for name, band_hz in STRANGERS_BANDS_HZ.items():
        nearest_bits, pair_count = measure_nearest_stranger(
            [raw.copy().filter(*band_hz, filter_length="4s") for raw in raws]
        )
        print(f"Strangers, {name}: {nearest_bits} bits or more, in {pair_count:,} pairs")
