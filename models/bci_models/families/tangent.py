"""The family of `riemann`: logistic regression on the tangent vectors of covariances."""

from collections.abc import Sequence

import numpy as np

from bci_models import riemann
from bci_models.base import Array, Tensors
from bci_models.catalog import MOTOR_BAND_HZ, MOTOR_WINDOW_S, Architecture, Recipe
from bci_models.families.interface import Extractor, Family, Fitted, Looks, Progress, Trainer


class TangentSpace(Family):
    """Its features are tangent vectors, which have nothing to learn, so the head is the whole model."""

    phrase = "logistic regression on covariance matrices in the tangent space"
    band_hz = MOTOR_BAND_HZ
    window_s = MOTOR_WINDOW_S
    aligned = True
    any_length = True
    always_looks = True
    drops_electrodes = True

    def trainer(
        self, architecture: Architecture, recipe: Recipe, windows: Looks, labels: Array, device: str
    ) -> Trainer:
        return _TangentTrainer(windows, labels)

    def extractor(self, architecture: Architecture, tensors: Tensors, device: str = "cpu") -> Extractor:
        return riemann.tangent_vectors

    def on_electrodes(self, architecture: Architecture, tensors: Tensors, kept: Sequence[int]) -> Tensors:
        n_channels = len(architecture.channels)
        upper = np.zeros((len(tensors["weight"]), n_channels, n_channels))
        upper[:, *np.triu_indices(n_channels)] = tensors["weight"]
        symmetric = upper + np.triu(upper, 1).swapaxes(1, 2)
        smaller = symmetric[:, kept][:, :, kept]
        return tensors | {"weight": np.ascontiguousarray(smaller[:, *np.triu_indices(len(kept))])}


class _TangentTrainer(Trainer):
    def __init__(self, windows: Looks, labels: Array) -> None:
        self._labels = labels
        parts = np.array_split(np.arange(len(labels)), len(labels) // 64 + 1)
        self._vectors = {
            look: np.concatenate([riemann.tangent_vectors(each[part]) for part in parts])
            for look, each in windows.items()
        }

    def fit(self, train: Array, validation: Array, progress: Progress) -> Fitted:
        tensors = riemann.fit(self._vectors[None][train], self._labels[train])
        return Fitted(tensors, lambda rows, look: riemann.logits(tensors, self._vectors[look][rows]))
