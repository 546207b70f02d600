"""Any of our models as a scikit-learn classifier of epochs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import mne
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from bci_models import adapting
from bci_models.base import Array, UserError, log
from bci_models.catalog import Mode, Recipe
from bci_models.devices import choose_device
from bci_models.engines import softmax
from bci_models.families import family_named
from bci_models.riemann import covariance, map_eigenvalues
from bci_offline.cell import recipe_for
from bci_stream import storage
from bci_stream.decoder import fingerprints
from bci_stream.decoder.card import Card, Decoder, Person
from bci_stream.decoder.design import MIN_WINDOW_S, Design, check_model_name
from bci_stream.decoder.epochs import Epochs
from bci_stream.decoder.fitting import Fitter
from bci_stream.dsp.channels import canonical, is_electrode
from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import Chunk, Cue, End, Event, Start
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.personal.rhythms import average_covariances
from bci_stream.recordings.memory import is_simulated
from bci_stream.recordings.recording import Dataset
from bci_stream.report.wording import counted
from bci_stream.source.markers import MarkerMap

LEAD_IN_S = 16
"""An aligned model continues a subject of its training set from this much of their last signal."""
WHITENER_EPOCHS = 200
"""The most epochs, evenly spaced, from which the mean covariance of the training set is estimated."""
_UNKNOWN_SUBJECTS_WARNING = (
    "fit was given each epoch's subject, but predict was not, so these epochs are not aligned by subject. Pass groups, "
    "or put a column `subject` into epochs.metadata. cross_val_predict and `scoring` don't pass groups to predict."
)


class BadEpochs(UserError, ValueError):
    """Epochs that can't be used. scikit-learn expects a `ValueError`."""


@dataclass(frozen=True)
class _Trials:
    """Epochs as (epochs, channels, samples), whose first sample lies at `tmin_s` from the cue.

    `subjects` names each epoch's subject, and is None if they are unknown.
    """

    samples_uv: Array
    start: Start
    tmin_s: float
    simulated: bool = False
    subjects: Array | None = None

    @property
    def length_s(self) -> float:
        return float(self.samples_uv.shape[2] / self.start.rate_hz)

    @property
    def end_s(self) -> float:
        return self.tmin_s + self.length_s

    def select(self, rows: Array) -> "_Trials":
        """Return a copy of the epochs at `rows`."""
        return replace(self, samples_uv=self.samples_uv[rows], subjects=None)

    def group_rows(self) -> dict[Any, Array]:
        """Return the indices of each subject's epochs. Unknown subjects are one group."""
        subjects = np.zeros(len(self.samples_uv)) if self.subjects is None else self.subjects
        return {subject: np.flatnonzero(subjects == subject) for subject in pd.unique(subjects)}

    def events(self) -> Iterator[Event]:
        """Each epoch as a short recording of its own, all on one day."""
        stamps_s = self.tmin_s + np.arange(self.samples_uv.shape[2]) / self.start.rate_hz
        for samples_uv in self.samples_uv:
            yield from (self.start, Cue(0.0, 0.0, ""), Chunk(samples_uv.T, stamps_s), End())


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of EEG epochs, for any model that `bci-offline train` takes.

    `X` is `mne.Epochs`, a list of them, or an array of (epochs, channels, samples) in volts or in µV. An array needs
    `sfreq`, and `ch_names` to choose `channels`, to use a pretrained model, or to be saved. `tmin` is the time of
    the first sample from the cue. By default, that is 0 for an array, and `Epochs` keep their own. The other parameters
    are those of `Design` and `train`. The default window is the model's, cut short if the epochs end sooner.

    An epoch's subject comes from `groups`, which metadata routing requests by default, or from
    `epochs.metadata["subject"]`. An aligned model whitens each subject by their own epochs so far. Where the subjects
    are unknown, it whitens by the mean covariance of the training set, so no prediction depends on another epoch.

    Each epoch goes through the signal path of a live session, but the filter starts afresh at its first sample.
    docs/api.md says what follows from that.
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__predict: ClassVar = {"groups": True}
    __metadata_request__predict_proba: ClassVar = {"groups": True}
    __metadata_request__score: ClassVar = {"groups": True}

    def __init__(
        self,
        model: str = "riemann",
        *,
        mode: Mode | None = None,
        weights: str | Path | None = None,
        channels: str | Sequence[str] = "all",
        window_s: tuple[float, float] | None = None,
        band_hz: tuple[float, float] | None = None,
        aligned: bool = False,
        recipe: Recipe | None = None,
        device: str = "auto",
        ch_names: Sequence[str] | None = None,
        sfreq: float | None = None,
        tmin: float | None = None,
    ) -> None:
        self.model = model
        self.mode = mode
        self.weights = weights
        self.channels = channels
        self.window_s = window_s
        self.band_hz = band_hz
        self.aligned = aligned
        self.recipe = recipe
        self.device = device
        self.ch_names = ch_names
        self.sfreq = sfreq
        self.tmin = tmin

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit from fresh weights. `groups` gives each epoch's person or session, and each is aligned on its own."""
        check_model_name(self.model)
        trials = _assign_subjects(self._read(X), groups)
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        check_consistent_length(trials.samples_uv, y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise BadEpochs("y holds only one class. Give epochs of two or more.")
        card = self._card(trials, tuple(map(str, classes)))
        table = pd.DataFrame({"subject": "", "recording": "", "label": np.take(card.classes, labels), "accepted": True})
        settings = card.preprocessing
        self._channels = trials.start.channels
        self._whitener = _fit_whitener(settings, trials) if settings.aligned else None
        self._lead_ins: dict[Any, _Trials] = {}
        decoder = self._fit_decoder(card, trials, table)
        self._pooled_tensors = decoder.tensors
        everyone = Person(eeg=fingerprints.fingerprints_of(trials.events()))
        self.decoder_ = Decoder(decoder.card.model_copy(update={"seen": ()}).having_seen(everyone), decoder.tensors)
        self.classes_ = classes
        if settings.aligned and trials.subjects is not None:
            epoch_count = int(np.ceil(LEAD_IN_S / trials.length_s))
            self._lead_ins = {name: trials.select(rows[-epoch_count:]) for name, rows in trials.group_rows().items()}
            # A model that was fitted on aligned subjects scores poorly without them. A network is too slow to refit.
            if not card.architecture.family.has_epochs:
                self._pooled_tensors = self._fit_decoder(card, replace(trials, subjects=None), table).tensors
        return self

    def predict_proba(self, X: Any, groups: Any = None) -> Array:
        """Each epoch's probability of each of `classes_`. Give each subject's epochs in the order of time."""
        check_is_fitted(self)
        card = self.decoder_.card
        trials = _assign_subjects(self._read(X), groups)
        if self.ch_names is None and isinstance(X, np.ndarray) and trials.start.channels != self._channels:
            raise BadEpochs("X has other channels than the epochs that were fitted on. Name them with ch_names.")
        windows = self._compute_windows(card.preprocessing, trials)
        if trials.subjects is None and self._lead_ins:
            log.warning("%s", _UNKNOWN_SUBJECTS_WARNING)
        tensors = self._pooled_tensors if trials.subjects is None else self.decoder_.tensors
        predict = adapting.predictor(card.architecture, tensors, choose_device(self.device))
        return softmax(predict(windows).astype(float))

    def predict(self, X: Any, groups: Any = None) -> Array:
        """Each epoch's most probable class."""
        best = self.predict_proba(X, groups).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> float:
        """The accuracy of `predict`."""
        return float(accuracy_score(y, self.predict(X, groups), sample_weight=sample_weight))

    def save(self, folder: str | Path, classes: Sequence[str] | None = None) -> Path:
        """Write it as a decoder for `bci-live` and `bci-replay`, into a new folder.

        `classes` gives the cue of each of `classes_`, such as `("left", "right")`, where `y` held numbers.
        """
        check_is_fitted(self)
        card = self.decoder_.card
        if not all(map(is_electrode, card.preprocessing.channels)):
            raise UserError("A decoder finds its channels by their 10-05 names. Give those as ch_names, and fit again.")
        names = tuple(classes or map(_class_named, card.classes))
        if len(set(names)) != len(card.classes) or len(names) != len(card.classes) or not all(map(_is_word, names)):
            raise UserError(f"Name the cue for each of {self.classes_.tolist()}, such as classes=('left', 'right').")
        folder = storage.new_folder(Path(folder), "decoder")
        Decoder(card.model_copy(update={"classes": names}), self.decoder_.tensors).save(folder)
        return folder

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def _fit_decoder(self, card: Card, trials: _Trials, table: pd.DataFrame) -> Decoder:
        epochs = Epochs(card, "", self._compute_windows(card.preprocessing, trials), table, {})
        recipe = (self.recipe or Recipe()).fill_unset(recipe_for(self.model))
        return Fitter(epochs, recipe, self.device).fit([""]).decoder

    def _compute_windows(self, settings: Preprocessing, trials: _Trials) -> Array:
        if self._whitener is None or trials.subjects is not None:
            return _cut_windows(settings, trials, self._lead_ins)
        return np.asarray(self._whitener @ _cut_unaligned_windows(settings, trials))

    def _read(self, X: Any) -> _Trials:
        parts = X if isinstance(X, list | tuple) else [X]
        if len(parts) and all(isinstance(part, mne.BaseEpochs) for part in parts):
            return _read_epochs(parts, self.tmin)
        if any(isinstance(part, mne.io.BaseRaw) for part in parts):
            raise BadEpochs("X is a continuous Raw. Cut it into mne.Epochs first, or give it to bci_offline.train.")
        samples = check_array(X, dtype=float, allow_nd=True)
        if samples.ndim != 3:
            raise BadEpochs(f"X has the shape {samples.shape}. Give (epochs, channels, samples), or mne.Epochs.")
        if self.sfreq is None:
            raise BadEpochs("An array has no sampling rate. Give sfreq, or mne.Epochs (in MOABB, return_epochs=True).")
        names = [str(number + 1) for number in range(samples.shape[1])] if self.ch_names is None else self.ch_names
        if len(names) != samples.shape[1]:
            n_channels = counted(samples.shape[1], "channel")
            raise BadEpochs(f"X has {n_channels}, and ch_names has {len(names)}. Name each once.")
        start = Start("X", tuple(map(canonical, names)), self.sfreq, None)
        return _Trials(_in_microvolts(samples), start, self.tmin or 0.0)

    def _card(self, trials: _Trials, classes: tuple[str, ...]) -> Card:
        channels = self.channels if isinstance(self.channels, str) else ",".join(self.channels)
        if channels == "all" and not any(map(is_electrode, trials.start.channels)):
            channels = ",".join(trials.start.channels)
        design = Design(
            model=self.model,
            mode=self.mode,
            weights=str(self.weights) if self.weights else None,
            channels=channels,
            classes=classes,
            window_s=self.window_s or _window_within(trials, family_named(self.model).window_s),
            band_hz=self.band_hz,
            aligned=self.aligned,
        )
        card = design.card(trials.start, Dataset.band_hz).without_looks()
        return card.model_copy(update={"simulated": trials.simulated})


def _window_within(trials: _Trials, usual_s: tuple[float, float]) -> tuple[float, float]:
    """A model's usual window, cut short where the epochs end."""
    start_s = usual_s[0]
    end_s = min(usual_s[1], trials.end_s)
    if trials.tmin_s > start_s + 0.5 / trials.start.rate_hz:
        raise BadEpochs(
            f"The epochs begin at {trials.tmin_s:g} s, and the model usually reads {usual_s[0]:g} to {usual_s[1]:g} s"
            " after the cue. If their first sample is the cue, as in some of MOABB's datasets, give tmin=0. If they"
            " do begin that late, give a window_s within them."
        )
    if end_s - start_s < MIN_WINDOW_S:
        raise BadEpochs(
            f"The epochs cover {trials.tmin_s:g} to {trials.end_s:.3g} s, and the model usually reads {usual_s[0]:g}"
            f" to {usual_s[1]:g} s. Give longer epochs, or a window_s within them."
        )
    if end_s < usual_s[1] - 0.05:
        log.warning("The epochs end at %.3g s, so the window ends there, and not at %g s.", end_s, usual_s[1])
    return start_s, end_s


def _assign_subjects(trials: _Trials, groups: Any) -> _Trials:
    """Return `trials` with `groups` as their subjects, if it is given."""
    subjects = trials.subjects if groups is None else column_or_1d(groups)
    check_consistent_length(trials.samples_uv, subjects)
    if subjects is not None and pd.isna(subjects).any():
        raise BadEpochs(
            f"Epoch {pd.isna(subjects).argmax()} has no subject. Name the subject of each epoch, or of none."
        )
    return replace(trials, subjects=subjects)


def _read_epochs(parts: Sequence[Any], tmin_s: float | None) -> _Trials:
    """`cross_val_score` makes a list of one-trial `Epochs` when it splits them."""
    first = parts[0]
    for part in parts:
        if part.ch_names != first.ch_names or not np.array_equal(part.times, first.times):
            raise BadEpochs("The Epochs in X differ in their channels or times. Make them alike first.")
    picks = mne.pick_types(first.info, eeg=True, exclude=())
    if not len(picks):
        raise BadEpochs("X has no channel of the type eeg. Give them that with set_channel_types.")
    samples = np.concatenate([part.get_data(picks, verbose="error") for part in parts])
    start = Start(
        "X",
        tuple(canonical(first.ch_names[index]) for index in picks),
        first.info["sfreq"],
        first.info["line_freq"],
        bad_channels=tuple(map(canonical, first.info["bads"])),
    )
    samples_uv = _in_microvolts(check_array(samples, allow_nd=True))
    metadata = pd.concat(
        pd.DataFrame(index=range(len(part))) if part.metadata is None else part.metadata for part in parts
    )
    subjects = metadata["subject"].to_numpy() if "subject" in metadata else None
    return _Trials(samples_uv, start, first.tmin if tmin_s is None else tmin_s, any(map(is_simulated, parts)), subjects)


def _in_microvolts(samples: Array) -> Array:
    """MNE keeps EEG in volts, and MOABB in µV. No EEG is a hundredth of a volt, or only a hundredth of a µV."""
    return samples * 1e6 if np.median(samples.std(axis=2).max(axis=1)) < 0.01 else samples


def _cut_windows(settings: Preprocessing, trials: _Trials, lead_ins: Mapping[Any, _Trials]) -> Array:
    """Return the model's input for each epoch. Each subject has a session of their own, after any of `lead_ins`."""
    _require_window(settings, trials)
    windows = np.empty((len(trials.samples_uv), len(settings.channels), settings.n_samples), np.float32)
    for subject, rows in trials.group_rows().items():
        cutter = Cutter(settings, checks="none")
        for event in lead_ins[subject].events() if subject in lead_ins else ():
            cutter.feed(event)
        events = trials.select(rows).events()
        for row, trial in zip(rows, (each for event in events for each in cutter.feed(event)), strict=True):
            if trial.window is None:
                raise BadEpochs(f"Epoch {row} can't be decoded ({trial.reason}). Drop it.")
            windows[row] = trial.window
    return windows


def _cut_unaligned_windows(settings: Preprocessing, trials: _Trials) -> Array:
    return _cut_windows(settings.model_copy(update={"aligned": False}), trials, {})


def _fit_whitener(settings: Preprocessing, trials: _Trials) -> Array:
    """Return the (channels, channels) matrix that whitens the mean covariance of `trials`, as alignment would."""

    def invert_roots(eigenvalues: Array) -> Array:
        has_variance = eigenvalues > 1e-6 * eigenvalues.mean()  # a reference or a dead electrode lowers the rank
        return np.asarray(has_variance / np.sqrt(np.where(has_variance, eigenvalues, 1)))

    sample = trials.select(np.arange(0, len(trials.samples_uv), len(trials.samples_uv) // WHITENER_EPOCHS + 1))
    covariances = covariance(_cut_unaligned_windows(settings, sample)[..., : settings.n_read], 0.0)
    return map_eigenvalues(average_covariances(covariances), invert_roots).astype(np.float32)


def _require_window(settings: Preprocessing, trials: _Trials) -> None:
    start_s, end_s = settings.window_s
    slack_s = 0.5 / trials.start.rate_hz
    if start_s < trials.tmin_s - slack_s or end_s > trials.end_s + slack_s:
        raise BadEpochs(
            f"The epochs cover {trials.tmin_s:g} to {trials.end_s:.3g} s, and the window is {start_s:g} to"
            f" {end_s:.3g} s. Give longer epochs, or another window_s."
        )
    if settings.aligned and trials.length_s < 1:
        raise BadEpochs("Alignment learns from whole seconds of signal. Give epochs of 1 s or more.")


def _class_named(label: str) -> str:
    """The class of a label such as MOABB's `left_hand`, or else the label itself."""
    return MarkerMap(("left", "right"), None, warn=False)(label, 0.0) or label.lower()


def _is_word(name: str) -> bool:
    return isinstance(name, str) and name.isidentifier()
