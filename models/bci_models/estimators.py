"""Storing a fitted scikit-learn estimator without pickle, and opening it without running a stranger's code."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import skops.io
from sklearn.base import BaseEstimator

from bci_models.base import Array, UserError, first_line
from bci_models.tree_validation import TREE_TYPES, has_valid_trees

LIBRARIES = ("sklearn.", "mne.decoding.", "pyriemann.")
"""Where estimators may come from, besides the factory's own module."""
# Parts of estimators that only hold numbers.
_PARTS = (
    "sklearn.calibration._",
    "sklearn._loss.",
    "sklearn.metrics._",
    "sklearn.model_selection._split.",
    "sklearn.neighbors._",
    "sklearn.neural_network._stochastic_optimizers.",
)
_LEAST_PROBABILITY = 1e-12


def to_array(estimator: Any) -> Array:
    """The bytes of an estimator in skops' format."""
    return np.frombuffer(skops.io.dumps(estimator), np.uint8)


def from_array(stored: Array, own_name: str, own_module: Callable[[], ModuleType]) -> Any:
    """The estimator again. The factory's module, `own_name`, is imported only if a step is defined there."""
    data = stored.tobytes()
    names = skops.io.get_untrusted_types(data=data)
    for name in names:
        is_own = name.rpartition(".")[0] == own_name
        if not (_is_users(name, own_module()) if is_own else name in TREE_TYPES or _is_librarys(name)):
            raise UserError(
                f"The estimator holds {name}, which is not safe to store or open. Use the estimators of "
                f"scikit-learn, mne.decoding and pyRiemann, and classes or named functions of {own_name} itself."
            )
    try:
        estimator = skops.io.loads(data, trusted=names)
        is_valid = set(names).isdisjoint(TREE_TYPES) or has_valid_trees(estimator)
    except Exception as error:  # each class is rebuilt by its own code
        raise UserError(f"skops can't rebuild the estimator ({first_line(error)}). Replace that step.") from error
    if not is_valid:
        raise UserError(
            "The estimator holds a decision tree with an index out of bounds or a categorical split, which is not safe "
            "to run. Restore the decoder from a copy, or train it again without categorical features."
        )
    return estimator


def logits(estimator: Any, windows: Array) -> Array:
    """Scores whose softmax is the estimator's probabilities, as (windows, classes).

    An estimator that has no probabilities gives its decision function, or else 1 for its prediction.
    """
    windows = windows.astype(np.float64)
    if hasattr(estimator, "predict_proba"):
        scores: Array = np.log(np.maximum(estimator.predict_proba(windows), _LEAST_PROBABILITY))
    elif hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(windows)
    else:
        scores = np.eye(len(estimator.classes_))[estimator.predict(windows)]
    if scores.ndim == 1:  # scikit-learn gives two classes a single score
        return np.column_stack([np.zeros_like(scores), scores])
    return scores


def _is_librarys(name: str) -> bool:
    if not name.startswith(LIBRARIES):
        return False
    found = _defined_as(name)
    if not inspect.isclass(found):
        return found is not None and name.startswith(("sklearn.metrics._", "sklearn.feature_selection._"))
    return issubclass(found, BaseEstimator) or name.startswith(_PARTS)


def _is_users(name: str, module: ModuleType) -> bool:
    """A decoder may name any module as its factory's, such as `os`. So only a loose file may give functions too."""
    found = _defined_as(name)
    if found is None:
        return False
    if inspect.isclass(found) and issubclass(found, BaseEstimator):
        return True
    is_installed = any(part.endswith("-packages") for part in Path(getattr(module, "__file__", "")).parts)
    return not (is_installed or module.__package__ or module.__name__ in sys.stdlib_module_names)


def _defined_as(name: str) -> Any:
    """The class or function of that name, or None if its module lacks it or only imports it."""
    module, _, attribute = name.rpartition(".")
    try:
        found = pkgutil.resolve_name(f"{module}:{attribute}")
    except (ImportError, AttributeError, ValueError):
        return None
    return found if getattr(found, "__module__", None) == module else None
