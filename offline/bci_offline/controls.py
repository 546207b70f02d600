"""How well the labels can be guessed without motor imagery. Controls describe the dataset, not a decoder."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import fft

from bci_models import riemann
from bci_models.base import Array
from bci_models.catalog import MOTOR_BAND_HZ, MOTOR_WINDOW_S, RATE_HZ
from bci_offline.cell import Cell
from bci_offline.folds import WITHIN_PERSON
from bci_offline.runs import Plan
from bci_offline.trial_order import POSITION, PREVIOUS, encode_order
from bci_stream import storage
from bci_stream.decoder.epochs import Epochs
from bci_stream.dsp.channels import motor_electrodes, parse_channels, region_of
from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import Start, Trial
from bci_stream.dsp.monitor import RHYTHMS_HZ
from bci_stream.dsp.preprocessing import Band, Preprocessing, window_samples
from bci_stream.recordings.recording import Dataset, Recording

SLOW = "slow activity below 4 Hz"
FRONTAL = "frontal electrodes"
BEFORE = "before the cue"
MUSCLE = "above 30 Hz"
MOTOR = "motor electrodes, 8-30 Hz"
ALL = (SLOW, FRONTAL, BEFORE, MUSCLE, POSITION, PREVIOUS, MOTOR)
_ON_ONE_SCALE = (MOTOR, POSITION, PREVIOUS)
_STEP = RATE_HZ // 8
TrialKey = tuple[str, float]
Split = tuple[Array, Array]
"""The rows to fit on, and those to test on."""


@dataclass(frozen=True)
class _Probe:
    """How a control cuts a trial, and the features that it keeps of the window."""

    preprocessing: Preprocessing
    features: Callable[[Array], Array]


class Controls:
    """Keeps a few features of each trial as the subjects go by, and then fits a logistic regression on each set."""

    def __init__(self, channels: str, classes: Sequence[str], only: Collection[str] = ALL) -> None:
        self._channels = channels
        self._classes = classes
        self._only = only
        self._features: dict[str, dict[TrialKey, Array]] = defaultdict(dict)
        self._probes: dict[str, _Probe] = {}

    def observer(self, dataset: Dataset) -> Callable[[str, list[Recording]], None]:
        """The function to call with each subject of that dataset, and their recordings."""

        def observe(subject: str, recordings: list[Recording]) -> None:
            self._probes = self._probes or self._choose_probes(recordings[0].start, dataset)
            cutters = {
                probe.preprocessing: Cutter(probe.preprocessing, checks="none") for probe in self._probes.values()
            }
            for recording in recordings:
                self._note_windows(recording, cutters)
                self._note_order(recording)

        return observe

    def accuracies(self, plan: Plan, epochs: Epochs, test_trials: Iterable[pd.DataFrame]) -> dict[str, float]:
        """Each control's accuracy on a run's own epochs. `test_trials` has a table of trials for each fold.

        A trial that a control can't cut counts as an average one.
        """
        table = epochs.table[epochs.table["accepted"]]
        keys = trial_keys(table)
        splits = [_split(plan, trials, table, keys) for trials in test_trials]
        accuracies = {}
        for name in self._only:
            known = self._features[name]
            if known:
                mean = np.mean(list(known.values()), axis=0)
                features = np.array([known.get(key, mean) for key in keys]) - mean
                accuracies[name] = _accuracy(name, features, table["label"].to_numpy(), splits)
        return accuracies

    def _choose_probes(self, signal: Start, dataset: Dataset) -> dict[str, _Probe]:
        def cut(
            channels: Sequence[str], window_s: tuple[float, float], band_hz: Band = dataset.band_hz
        ) -> Preprocessing:
            return Preprocessing(
                channels=tuple(channels),
                band_hz=band_hz,
                window_s=window_s,
                n_samples=window_samples(window_s),
                rate_hz=signal.rate_hz,
                aligned=band_hz == MOTOR_BAND_HZ,
            )

        channels = parse_channels(self._channels, signal.channels)
        frontal = [name for name in signal.channels if region_of(name) == "frontal"]
        cue_s = -dataset.cue_lead_s
        probes = {
            SLOW: _Probe(cut(channels, (0, 4)), _slow),
            FRONTAL: _Probe(cut(frontal, (0, 4)), _slow_and_power),
            BEFORE: _Probe(cut(channels, (cue_s - 1.5, cue_s - 0.1)), _slow_and_power),
            MUSCLE: _Probe(cut(channels, (0, 4)), partial(log_power, band_hz=(30, 100))),
            MOTOR: _Probe(cut(motor_electrodes(channels), MOTOR_WINDOW_S, MOTOR_BAND_HZ), _tangent_vector),
        }
        return {name: probe for name, probe in probes.items() if name in self._only and probe.preprocessing.channels}

    def _note_windows(self, recording: Recording, cutters: dict[Preprocessing, Cutter]) -> None:
        there = set(recording.start.channels)
        usable = {settings: cutter for settings, cutter in cutters.items() if set(settings.channels) <= there}
        if not usable:
            return
        needed = {channel for settings in usable for channel in settings.channels}
        for event in recording.events(self._classes, recording.raw.n_times, needed):
            for settings, cutter in usable.items():
                for trial in cutter.feed(event):
                    self._note_trial(trial, settings)

    def _note_trial(self, trial: Trial, settings: Preprocessing) -> None:
        for name, probe in self._probes.items():
            if probe.preprocessing == settings and trial.window is not None:
                self._features[name][_trial_key(trial.recording, trial.cue.onset_s)] = probe.features(trial.window)

    def _note_order(self, recording: Recording) -> None:
        cues = [cue for cue in recording.cues if cue.label in self._classes]
        keys = [_trial_key(recording.name, cue.onset_s) for cue in cues]
        for name, features in encode_order([cue.label for cue in cues], self._classes).items():
            self._features[name].update(zip(keys, features, strict=True))


def prepare_with_control(cell: Cell, cohort: Dataset) -> tuple[Plan, Epochs, Callable[[], float | None]]:
    """Return a cell's plan and epochs, and a function that scores the `SLOW` control on its folds."""
    controls = Controls(cell.design.channels, cell.design.classes, only=[SLOW])
    plan, epochs = cell.prepare(cohort, controls.observer(cohort))

    def score_control() -> float | None:
        test_trials = (epochs.table.iloc[epochs.rows_of(fold.test_subjects)] for fold in plan.folds)
        return controls.accuracies(plan, epochs, test_trials).get(SLOW)

    return plan, epochs, score_control


def trial_keys(table: pd.DataFrame) -> list[TrialKey]:
    """A key for each row. It is the same for a trial as it is cut and as it is read back from a run's predictions."""
    return list(map(_trial_key, table["recording"], table["onset_s"]))


def log_power(windows: Array, band_hz: tuple[float, float]) -> Array:
    """The logarithm of the power in a band, from (..., samples) at 200 Hz."""
    first, stop = (round(2 * hz * windows.shape[-1] / RATE_HZ) for hz in band_hz)
    power = (fft.dct(windows)[..., first:stop] ** 2).mean(axis=-1)
    return np.asarray(np.log(power + 1e-12))


def _trial_key(recording: str, onset_s: float) -> TrialKey:
    return storage.as_text(recording), round(onset_s, 4)


def _split(plan: Plan, test_trials: pd.DataFrame, table: pd.DataFrame, keys: list[TrialKey]) -> Split:
    """A fold's rows. It is fitted on all others or, within a person, on that person's others."""
    tested = set(trial_keys(test_trials))
    test = np.array([key in tested for key in keys])
    train = ~test
    if plan.cv in WITHIN_PERSON:
        people = table.get("person", table["subject"]).to_numpy()
        train &= people == people[test][0]
    return np.flatnonzero(train), np.flatnonzero(test)


def _accuracy(control: str, features: Array, labels: Array, splits: Iterable[Split]) -> float:
    """The mean over splits. Raw features are many and noisy, so they are scaled and get a strong penalty."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(max_iter=2000)
    if control not in _ON_ONE_SCALE:
        features = features / (features.std(axis=0) + 1e-9)
        model.set_params(C=0.03)
    accuracies = [
        model.fit(features[train], labels[train]).score(features[test], labels[test]) for train, test in splits
    ]
    return float(np.mean(accuracies))


def _slow(window: Array) -> Array:
    """Each channel's change since the window began, less the channels' mean, every eighth of a second."""
    whole_steps = window[:, : window.shape[1] // _STEP * _STEP]
    means = whole_steps.reshape(len(window), -1, _STEP).mean(axis=2)
    changes = means - means[:, :1]
    if len(window) > 1:
        changes -= changes.mean(axis=0)
    return np.asarray(changes).ravel()


def _slow_and_power(window: Array) -> Array:
    return np.concatenate([_slow(window), *(log_power(window, band_hz) for band_hz in RHYTHMS_HZ.values())])


def _tangent_vector(window: Array) -> Array:
    return np.asarray(riemann.tangent_vectors(window[None])[0])
