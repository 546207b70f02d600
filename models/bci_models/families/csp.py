"""The family of `csp`: MNE's common spatial patterns and linear discriminant analysis, the field's usual baseline."""

from functools import partial

import numpy as np

from bci_models.base import Array, Tensors, linear_tensors
from bci_models.catalog import MOTOR_BAND_HZ, MOTOR_WINDOW_S, Architecture, Recipe
from bci_models.families.interface import Extractor, Family, Looks, PlainTrainer, Trainer

N_FILTERS = 4


class SpatialPatterns(Family):
    """Its features are the log powers of four spatial filters, and its head is the discriminant."""

    phrase = "common spatial patterns (four filters) with linear discriminant analysis"
    band_hz = MOTOR_BAND_HZ
    window_s = MOTOR_WINDOW_S
    any_length = True

    def trainer(
        self, architecture: Architecture, recipe: Recipe, windows: Looks, labels: Array, device: str
    ) -> Trainer:
        return PlainTrainer(architecture, windows, labels, _fit)

    def extractor(self, architecture: Architecture, tensors: Tensors, device: str = "cpu") -> Extractor:
        return partial(_log_power, tensors["filters"])


def _fit(windows: Array, labels: Array) -> Tensors:
    from mne import use_log_level
    from mne.decoding import CSP
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    with use_log_level("error"):
        patterns = CSP(N_FILTERS).fit(windows.astype(np.float64), labels)
    filters = np.ascontiguousarray(patterns.filters_[:N_FILTERS])
    discriminant = LinearDiscriminantAnalysis().fit(_log_power(filters, windows), labels)
    return linear_tensors(discriminant) | {"filters": filters}


def _log_power(filters: Array, windows: Array) -> Array:
    power: Array = np.log(np.square(filters @ windows).mean(axis=-1))
    return power
