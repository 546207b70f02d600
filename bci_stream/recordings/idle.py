"""Trials of an idle class, taken from the time between a recording's cues."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bci_models.base import Array
from bci_stream.decoder.card import Card
from bci_stream.decoder.pseudo_online import ATTEMPT_S, IDLE
from bci_stream.dsp.events import REST, Cue
from bci_stream.recordings.recording import Dataset, Recording

SETTLING_S = 2.0
_STEP_S = 0.25


def with_idle_cues(recording: Recording, card: Card, dataset: Dataset) -> Recording:
    """The recording, with as many idle cues as each other class has, if the decoder has that class and it has none.

    They are spread evenly over the time that no trial takes. Cued rest is idle time, unless it is a class too.
    """
    labels = [cue.label for cue in recording.cues if cue.label in card.classes]
    if IDLE not in card.classes or IDLE in labels or not labels:
        return recording
    trials = [cue for cue in recording.cues if cue.label != REST or REST in card.classes]
    free_s = _free_times_s(recording, trials, card.preprocessing.window_s, dataset)
    if not len(free_s):
        return recording
    n_wanted = round(len(labels) / len(set(labels)))
    chosen = ((np.arange(n_wanted) + 0.5) * len(free_s) / n_wanted).astype(int)
    idle = [Cue(time_s, time_s, IDLE) for time_s in np.unique(free_s[chosen]).tolist()]
    return replace(recording, cues=tuple(sorted([*recording.cues, *idle], key=lambda cue: cue.time_s)))


def _free_times_s(
    recording: Recording, trials: Sequence[Cue], window_s: tuple[float, float], dataset: Dataset
) -> Array:
    """The times of cues whose windows would touch no trial, from the showing of its cue to the end of its attempt."""
    start_s, end_s = window_s
    last_s = recording.raw.duration if recording.stamps_s is None else recording.stamps_s[-1]
    times_s = np.arange(max(0, SETTLING_S - start_s), last_s - end_s, _STEP_S)
    attempt_s = max(ATTEMPT_S[1], dataset.imagery_s or 0)
    is_free = np.ones(len(times_s), bool)
    for cue in trials:
        touching = np.searchsorted(times_s, [cue.time_s - dataset.cue_lead_s - end_s, cue.time_s + attempt_s - start_s])
        is_free[slice(*touching)] = False
    return np.asarray(times_s[is_free])
