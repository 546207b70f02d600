"""Spatial patterns: where on the head the EEG goes with a decoder's answers.

A decoder's weights don't show that, as they also cancel noise. So the pattern is the correlation, over a subject's
held-out trials, between a class's probability and the activity at each electrode. That suits any model.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from bci_models.base import Array
from bci_models.catalog import RATE_HZ
from bci_offline.controls import log_power, trial_keys
from bci_stream import storage
from bci_stream.decoder.epochs import Epochs
from bci_stream.decoder.scores import mean_interval
from bci_stream.dsp.monitor import RHYTHMS_HZ
from bci_stream.dsp.preprocessing import Preprocessing

PATTERNS = "patterns.csv"
_START = RATE_HZ // 8  # the samples from which a slow potential is measured


def write_patterns(folder: Path, epochs: Epochs, predictions: pd.DataFrame) -> None:
    """Write each `label`, `activity` and `electrode` with its mean correlation `r` over subjects, `low` and `high`."""
    card = epochs.card
    settings = card.preprocessing
    row_of = {key: row for row, key in enumerate(trial_keys(epochs.table))}
    correlations = defaultdict(list)
    for _, tested in predictions.groupby("subject"):
        windows = epochs.windows[np.array([row_of[key] for key in trial_keys(tested)])]
        for activity, values in _activities(windows[..., : settings.n_read], settings).items():
            for label in card.classes:
                correlations[label, activity].append(_correlation(tested[f"p_{label}"].to_numpy(), values))
    parts = []
    for (label, activity), each in correlations.items():
        low, high = mean_interval(np.array(each))
        columns = {"label": label, "activity": activity, "electrode": settings.channels}
        parts.append(pd.DataFrame(columns | {"r": pd.DataFrame(each).mean(), "low": low, "high": high}))
    if parts:
        caveat = storage.caveats(card.simulated, card.random_weights)
        storage.write_table(folder / PATTERNS, pd.concat(parts).assign(caveat=caveat))


def _activities(windows: Array, settings: Preprocessing) -> dict[str, Array]:
    """Those kinds of activity that the decoder's filter passes, as (trials, channels) each."""
    low_hz, high_hz = settings.band_hz
    activities = {}
    if low_hz < 4:
        shifts = windows.mean(axis=2) - windows[..., :_START].mean(axis=2)
        activities["Slow potential"] = shifts - shifts.mean(axis=1, keepdims=True)
    for rhythm, band_hz in RHYTHMS_HZ.items():
        if low_hz < band_hz[1] and band_hz[0] < (high_hz or np.inf):
            activities[f"{rhythm.capitalize()} power"] = log_power(windows, band_hz)
    return activities


def _correlation(probabilities: Array, values: Array) -> Array:
    """Pearson's, with each channel. It is NaN where either side is constant."""
    answers = probabilities - probabilities.mean()
    activity = values - values.mean(axis=0, dtype=float)
    scale = np.linalg.norm(answers) * np.linalg.norm(activity, axis=0)
    return np.asarray(answers @ activity / np.where(scale > 1e-12, scale, np.nan))
