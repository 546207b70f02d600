"""Runs in which the right hand is cued but not attempted, built from one subject's real EEGMMIDB runs."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from scipy import signal

from bci_stream.dsp.channels import positions_m
from bci_stream.dsp.events import HANDS
from bci_stream.recordings.eegmmidb import Eegmmidb
from benchmarks.people import Run, in_memory

RATE_HZ = 160
CHANNELS = (
    "F3",
    "Fz",
    "F4",
    "FC5",
    "FC1",
    "FC2",
    "FC6",
    "C3",
    "Cz",
    "C4",
    "CP5",
    "CP1",
    "CP2",
    "CP6",
    "P3",
    "Pz",
    "P4",
)
"""The starter's electrodes on a 32-channel cap."""
LABELS = ("right", "right", "rest", "right", "left", "right", "right", "rest", "right")
CUES = [(12.0 + 10.3 * index, LABELS[index % len(LABELS)]) for index in range(36)]
TIMES_S = np.arange(round((CUES[-1][0] + 7) * RATE_HZ)) / RATE_HZ
EYES_OPEN_RUN = 1
EYES_CLOSED_RUN = 2
MOVEMENT_RUNS = (3, 7, 11)


@lru_cache(maxsize=8)
def read_run(data_directory, subject, run_number):
    """Read one run on `CHANNELS`, with its hand cues."""
    (recording,) = Eegmmidb(data_directory, runs=(run_number,)).recordings(subject)
    return in_memory(recording, HANDS).on(CHANNELS)


def build_looped_rest(data_directory, subject, run_number=EYES_OPEN_RUN):
    """Play a resting minute forwards and backwards in turn, with `CUES`."""
    run = read_run(data_directory, subject, run_number)
    padding = (0, len(TIMES_S) - len(run.samples_uv)), (0, 0)
    return replace(run, samples_uv=np.pad(run.samples_uv, padding, mode="reflect"), cues=CUES)


def build_cue_mask(labels, duration_s=4.0):
    """Build (samples, 1) weights that are 1 for `duration_s` after each cue with one of `labels`, with 0.25 s ramps."""
    mask = sum((time_s <= TIMES_S) & (time_s + duration_s > TIMES_S) for time_s, label in CUES if label in labels)
    return np.clip(signal.lfilter(np.full(40, 1 / 40), 1, mask), 0, 1)[:, None]


def build_emg_decrease(data_directory, subject, amplitude_uv=15.0, sources=("T7", "T8", "F7", "F8")):
    """Add simulated EMG at the electrodes `sources`, which stops during hand cues."""
    run = build_looped_rest(data_directory, subject)
    offsets_m = np.array(positions_m(sources))[:, None] - np.array(positions_m(CHANNELS))
    mixing = np.exp(-((np.linalg.norm(offsets_m, axis=2) / 0.07) ** 2))
    band_pass = signal.butter(2, (15, 75), "band", fs=RATE_HZ, output="sos")
    noise = signal.sosfilt(band_pass, np.random.default_rng(0).normal(size=(len(sources), len(TIMES_S)))).T
    emg_uv = amplitude_uv * noise @ mixing / noise.std()
    return replace(run, samples_uv=run.samples_uv + emg_uv * (1 - build_cue_mask(HANDS)))


def build_eye_opening(data_directory, subject, labels=LABELS):
    """Mix real eyes-closed EEG with real eyes-open EEG for 6 s from each cue with one of `labels`."""
    eyes_open = build_looped_rest(data_directory, subject)
    eyes_closed = build_looped_rest(data_directory, subject, EYES_CLOSED_RUN)
    weight = build_cue_mask(labels, duration_s=6.0)
    samples_uv = np.sqrt(weight) * eyes_open.samples_uv + np.sqrt(1 - weight) * eyes_closed.samples_uv
    return replace(eyes_open, samples_uv=samples_uv)


def build_movement(data_directory, subject, hand):
    """Join the real movements of `hand`, each with the 4 s before it, and cue them all as the right hand."""
    sample_count = round(8.1 * RATE_HZ)
    ramp = np.linspace(1, 0, sample_count)[:, None] ** 8
    segments = []
    for run_number in MOVEMENT_RUNS:
        run = read_run(data_directory, subject, run_number)
        for time_s, label in run.cues:
            segment = run.samples_uv[round((time_s - 4) * RATE_HZ) :][:sample_count]
            if label == hand and len(segment) == sample_count:
                step_uv = segments[-1][-1] - segment[0] if segments else 0
                segments.append(segment + step_uv * ramp)
    cues = [(4 + 8.1 * index, "right") for index in range(len(segments))]
    return Run(run.start, np.vstack([*segments, segments[-1][:-RATE_HZ:-1]]), cues)


CASES = {
    "unaltered rest": build_looped_rest,
    "EMG that stops during the cue": build_emg_decrease,
    "eyes that open at the cue": build_eye_opening,
    "the other hand moves": partial(build_movement, hand="left"),
    "the cued hand moves": partial(build_movement, hand="right"),
}
