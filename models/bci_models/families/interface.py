"""What a model family provides. Importing a family never imports torch."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bci_models.base import Array, Rows, Tensors
from bci_models.catalog import RATE_HZ, Architecture, Backbone, Recipe

Extractor = Callable[[Array], Array]
"""Maps (windows, channels, samples) to (windows, features)."""

Looks = Mapping[int | None, Rows]
"""The whole windows under None, and the same windows cut short under each look."""


@dataclass(frozen=True)
class Head:
    """The linear layer that turns features into logits. `weight` is (classes, features), and `bias` (classes,)."""

    weight: Array
    bias: Array

    def __call__(self, features: Array) -> Array:
        """The logits of (..., features), as (..., classes)."""
        logits: Array = features @ self.weight.T + self.bias
        return logits


@dataclass(frozen=True)
class EpochScores:
    """How one epoch of training went. Epochs count from 1, and a loss is the mean cross-entropy."""

    epoch: int
    train_loss: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None


@dataclass(frozen=True)
class Fitted:
    """The result of one fit. A model that trains in epochs has their `history`, and the `epoch` that was kept."""

    tensors: Tensors
    logits: Callable[[Array, int | None], Array]
    """The logits of some rows, at a look or (None) on the whole window."""
    epoch: int | None = None
    history: tuple[EpochScores, ...] = ()


@dataclass(frozen=True)
class Progress:
    """How a fit in epochs stops early, resumes and reports. Other fits ignore it."""

    stop_after: int | None = None
    checkpoint: Path | None = None
    on_epoch: Callable[[int], object] = lambda epoch: None


class Trainer(ABC):
    """Fits one architecture on any rows of one set of windows. What all fits share is computed once."""

    device = "cpu"

    @abstractmethod
    def fit(self, train: Array, validation: Array, progress: Progress) -> Fitted:
        """A fit from fresh weights on the `train` rows. The `validation` rows choose the epoch."""

    def estimate_s(self, sizes: Sequence[int]) -> float:
        """Roughly how long it takes to do one fit on each of these numbers of trials."""
        return 0.2 * len(sizes)


class PlainTrainer(Trainer):
    """For a family whose fits share nothing: `fit_tensors` takes windows and their labels."""

    def __init__(
        self, architecture: Architecture, windows: Looks, labels: Array, fit_tensors: Callable[[Array, Array], Tensors]
    ) -> None:
        self._architecture = architecture
        self._windows = windows
        self._labels = labels
        self._fit_tensors = fit_tensors

    def fit(self, train: Array, validation: Array, progress: Progress) -> Fitted:
        tensors = self._fit_tensors(self._windows[None][train], self._labels[train])
        predict = self._architecture.family.predictor(self._architecture, tensors)
        return Fitted(tensors, lambda rows, look: predict(self._windows[look][rows]))


class Family(ABC):
    """A kind of model: what it reads, how it is fitted, and how it turns a window into features.

    Every model is its features followed by a linear `Head`. A trained one is an `Architecture` and its tensors.
    """

    phrase = "the model {name}"
    """What `description` is made from."""
    recipe = Recipe()
    band_hz: tuple[float, float] | None = None
    """The default band. None means the dataset's."""
    window_s = (0.0, 4.0)
    """The default window."""
    aligned = False
    """Whether its windows are always whitened for their person."""
    pretrained = False
    """Whether it has a backbone, and so takes `--mode` and `--weights`."""
    has_epochs = False
    """Whether it trains in epochs, and so needs validation subjects."""
    any_length = False
    """Whether a trained model reads a window of any length as it is, with no padding."""
    always_looks = False
    """Whether it gets an early rule without being asked, as looks change nothing in its fit."""
    drops_electrodes = False
    """Whether a trained model can run on only some of its electrodes."""
    is_estimator = False
    """Whether it is a user's estimator. The architecture keeps that, so that a decoder opens without the factory."""
    reads_frames = False
    """Whether its features come from the rhythms that a session follows all the time, so that it has no engine."""
    reads_positions = False
    """Whether it needs the position of each electrode."""
    pretraining_datasets: tuple[str, ...] = ()
    """The datasets on which its backbone was pretrained, in lower case and without punctuation."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def description(self) -> str:
        """What the model is, as a noun phrase for the methods of a paper."""
        return self.phrase.format(name=self.name)

    def was_pretrained_on(self, dataset: str) -> bool:
        """Whether `dataset`, such as `moabb:Cho2017` or `liu2024-filtered/sub-01`, names a pretraining dataset.

        A short entry of `pretraining_datasets`, such as `erp`, could be part of any word, so it must match whole.
        """
        name = re.sub(r"[^a-z\d/\\]", "", dataset.lower())  # a match must lie within one part of a path
        return any(each in name if len(each) > 5 else each == name for each in self.pretraining_datasets)

    @abstractmethod
    def trainer(
        self, architecture: Architecture, recipe: Recipe, windows: Looks, labels: Array, device: str
    ) -> Trainer:
        """What fits this architecture on rows of these windows."""

    @abstractmethod
    def extractor(self, architecture: Architecture, tensors: Tensors, device: str = "cpu") -> Extractor:
        """What computes the features of many windows, with nothing to compile."""

    def predictor(self, architecture: Architecture, tensors: Tensors, device: str = "cpu") -> Callable[[Array], Array]:
        """What computes the logits of many windows."""
        extract = self.extractor(architecture, tensors, device)
        head = self.head(architecture, tensors)
        return lambda windows: head(extract(windows))

    def compiled(self, architecture: Architecture, tensors: Tensors, device: str) -> tuple[str, Extractor]:
        """The fastest route to the features of one window at a time, and the name of that route."""
        return "numpy", self.extractor(architecture, tensors)

    def head_names(self, architecture: Architecture) -> tuple[str, str]:
        """The names of the head's weight and bias among the tensors."""
        return "weight", "bias"

    def head(self, architecture: Architecture, tensors: Tensors) -> Head:
        """A trained model's head. Where the tensors hold none, the features are the logits already."""
        weight, bias = self.head_names(architecture)
        if weight not in tensors:
            return Head(np.eye(architecture.n_classes), np.zeros(architecture.n_classes))
        return Head(tensors[weight], tensors[bias])

    def with_head(self, architecture: Architecture, tensors: Tensors, head: Head) -> Tensors:
        """The same tensors with another head, in the precision of the old one."""
        weight, bias = self.head_names(architecture)
        dtype = self.head(architecture, tensors).weight.dtype
        return tensors | {weight: np.array(head.weight, dtype, order="C"), bias: np.array(head.bias, dtype)}

    def fine_tuned(
        self, architecture: Architecture, tensors: Tensors, windows: Array, labels: Array, device: str
    ) -> Tensors:
        """The tensors after a little more training of what lies before the head, where that can be trained."""
        return tensors

    def on_electrodes(self, architecture: Architecture, tensors: Tensors, kept: Sequence[int]) -> Tensors:
        """The tensors for the electrodes at those indices. It is called only if `drops_electrodes`."""
        return tensors

    def backbone(self, weights: str | None) -> Backbone | None:
        """Where a `pretrained` model's frozen weights are, given `--weights`."""
        return None

    def code_sha256(self) -> str | None:
        """The hash of any code of the user's that defines the model."""
        return None

    def samples_read(self, backbone: Backbone | None, window_samples: int) -> int:
        """The length of the model's input, for a window of that many samples."""
        return window_samples

    def looks(self, backbone: Backbone | None, n_read: int) -> tuple[int, ...]:
        """The numbers of samples at which a window can be read early: its quarters, from 0.25 s on."""
        quarters = [n_read * quarter // 4 for quarter in (1, 2, 3)]
        return tuple(look for look in quarters if look >= RATE_HZ // 4)

    def at_look(self, windows: Array, look: int | None) -> Array:
        """Windows as the model reads their first `look` samples: cut short if it can take that, else padded."""
        if look is None or self.any_length:
            return windows[..., :look]
        padded = windows.copy()
        padded[..., look:] = 0
        return padded
