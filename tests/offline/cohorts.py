"""Small simulated cohorts in which one known thing carries the labels."""

import mne
import numpy as np

from bci_stream.recordings.simulation import CHANNELS, SimulatedPatient

KEPT = ("Fz", "FC3", "FC4", "C3", "C4", "CP3", "CP4", "Pz")
VERDICTS = {"erd": "motor", "gaze": "confounded", "order": "confounded", "nothing": "chance"}
TRIAL, ONSET = 6 * 128, 2 * 128


def write_cohort(folder, cause, seed, n_subjects=8, n_trials=60):
    return write_raws(folder, make_raws(cause, seed, n_subjects, n_trials))


def write_raws(folder, raws):
    for name, raw in raws.items():
        (folder / name).mkdir(parents=True)
        raw.save(folder / name / "run_raw.fif", verbose="error")
    return folder


def make_raws(cause, seed, n_subjects=8, n_trials=60):
    """`gaze` is a slow potential with opposite signs on the two sides, and `order` a drift under a fixed order."""
    raws = {}
    for subject in range(n_subjects):
        number = 100 + seed * n_subjects + subject
        patient, random = SimulatedPatient(number), np.random.default_rng(number)
        labels = np.resize(["left", "right"], n_trials)
        labels, parts = labels if cause == "order" else random.permutation(labels), []
        for label in labels:
            patient.imagine(None)
            parts.append(patient.samples_uv(ONSET))
            patient.imagine(label if cause == "erd" else None)
            parts.append(patient.samples_uv(TRIAL - ONSET))
        samples = np.concatenate(parts)[:, [CHANNELS.index(name) for name in KEPT]]
        place = np.arange(len(samples))
        if cause == "gaze":
            looking = np.where(labels == "left", 1, -1).repeat(TRIAL) * (place % TRIAL > ONSET + 40)
            samples += 4 * np.outer(looking, [0, 1, -1, 0.6, -0.6, 0.3, -0.3, 0])
        if cause == "order":
            samples += 12 * np.sin(np.pi * place / TRIAL)[:, None] * random.uniform(0.5, 1, len(KEPT))
        raw = mne.io.RawArray(samples.T * 1e-6, mne.create_info(KEPT, 128, "eeg"), verbose="error")
        raw.set_annotations(mne.Annotations((np.arange(n_trials) * TRIAL + ONSET) / 128, 0, labels))
        raws[f"P{subject}"] = raw
    return raws
