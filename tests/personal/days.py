"""Days of a simulated patient on a sparse cap, which is quick to decode."""

from dataclasses import replace

import numpy as np

from bci_stream.dsp.events import Chunk, Cue, End, Start
from bci_stream.personal.learner import Settings
from bci_stream.personal.starter import starter_for
from bci_stream.recordings.simulation import CHANNELS, SimulatedPatient
from bci_stream.session.core import Session, Use

RATE = 128
CAP = ("FC3", "FC4", "C3", "Cz", "C4", "CP3", "CP4")
SIGNAL = Start("day", CAP, RATE, None)
LEAD_S, TRIAL_S = 5, 8
TYPICAL = {"right": (0.6, 0.1, 0.1), "left": (0.1, 0.6, 0.1)}


def shuffled(labels, n, seed=0):
    return np.random.default_rng(seed).permutation(np.resize(labels, n)).tolist()


def day(labels, suppression=TYPICAL, seed=0, imagery_s=4, trial_s=TRIAL_S):
    """The samples and cues. A label that `suppression` lacks is one on which the patient does nothing."""
    patient = SimulatedPatient(6, seed, suppression)
    parts = [patient.samples_uv(LEAD_S * RATE)]
    for label in labels:
        for doing, seconds in (label if label in suppression else None, imagery_s), (None, trial_s - imagery_s):
            patient.imagine(doing)
            parts.append(patient.samples_uv(round(seconds * RATE)))
    samples = np.concatenate(parts)[:, [CHANNELS.index(name) for name in CAP]]
    times_s = LEAD_S + trial_s * np.arange(len(labels), dtype=float)
    return samples - samples.mean(axis=0), [Cue(t, t, label) for t, label in zip(times_s.tolist(), labels, strict=True)]


def events(samples, cues, size=4096, signal=SIGNAL):
    stamps_s = np.arange(len(samples)) / RATE
    chunks = [Chunk(samples[k : k + size], stamps_s[k : k + size]) for k in range(0, len(samples), size)]
    return [signal, *cues, *chunks, End()]


def session_of(decoder=None, classes=("left", "right"), early=False, watch=None, **settings):
    personal = Settings(**{"learning": True} | settings)
    return Session(Use.of(decoder or starter_for(SIGNAL, classes), early=early, personal=personal), watch)


def decisions_of(session, events):
    return [replace(decision, latency=None) for event in events for decision in session.feed(event)]


def run(samples, cues, **options):
    session = session_of(**options)
    return decisions_of(session, events(samples, cues)), session.learner


def accuracy(decisions):
    return np.mean([each.outcome == each.cue.label for each in decisions])


def rewarded(decisions, label=None):
    return np.mean([each.rewarded for each in decisions if label in (None, each.cue.label)])
