"""A researcher's own model, named `module:factory`: a torch network, or a scikit-learn estimator."""

from __future__ import annotations

import functools
import hashlib
import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from bci_models.base import Array, Tensors, UserError, agree, first_line, sha256
from bci_models.catalog import TRIAL_SAMPLES, Architecture, Recipe
from bci_models.families.interface import Extractor, Family, Looks, PlainTrainer, Trainer
from bci_models.families.neural import PROBE, Network

if TYPE_CHECKING:
    from torch import nn

    from bci_models.transformer import Transformer

_USUAL_SIZES = (22, TRIAL_SAMPLES, 2)


class OwnNetwork(Network):
    """The factory takes the numbers of channels, samples and classes, and returns a torch module.

    The module maps (batch, channels, samples) to logits. If those come straight from a linear layer with a bias,
    that layer is the head. Otherwise the logits are the features, under a head that starts as the identity.
    """

    phrase = "the torch network {name}"

    def code_sha256(self) -> str:
        digest = _file_sha256(self.name)
        if not digest:
            raise UserError(f"{self.name} is in no file, so its decoders could not be opened. Move it to a .py file.")
        return digest

    def build(self, architecture: Architecture, backbone: Transformer | None) -> nn.Module:
        from torch import nn

        network = _made_by(self.name, architecture.sizes)
        if not isinstance(network, nn.Module):
            raise UserError(
                f"{self.name} returned a {type(network).__name__}. Return a torch module or a scikit-learn classifier."
            )
        return network

    def head_layer(self, architecture: Architecture) -> str | None:
        from bci_models import networks

        return networks.final_linear_layer(self.build(architecture, None), architecture.probe())

    def stored(self, architecture: Architecture, network: nn.Module) -> Tensors:
        tensors = super().stored(architecture, network)
        return tensors | {PROBE: self._probed(architecture, tensors)}

    def extractor(self, architecture: Architecture, tensors: Tensors, device: str = "cpu") -> Extractor:
        self._require_same_network(architecture, tensors)
        return super().extractor(architecture, tensors, device)

    def compiled(self, architecture: Architecture, tensors: Tensors, device: str) -> tuple[str, Extractor]:
        self._require_same_network(architecture, tensors)
        return super().compiled(architecture, tensors, device)

    def fine_tuned(
        self, architecture: Architecture, tensors: Tensors, windows: Array, labels: Array, device: str
    ) -> Tensors:
        self._require_same_network(architecture, tensors)
        return super().fine_tuned(architecture, tensors, windows, labels, device)

    def _probed(self, architecture: Architecture, tensors: Tensors) -> Array:
        return super().extractor(architecture, tensors)(architecture.probe())

    def _require_same_network(self, architecture: Architecture, tensors: Tensors) -> None:
        """The user's code may change if the network computes the same. Format 1 has only the file's hash to go by."""
        if PROBE not in tensors and self.code_sha256() == architecture.code_sha256:
            return
        _factory(self.name)  # a module that is missing has its own message
        refusal = UserError(
            f"{_module(self.name).__file__} has changed, and may no longer build the network that this decoder was "
            "trained with. Restore it and what it imports, or train again."
        )
        try:
            is_same = PROBE in tensors and agree(self._probed(architecture, tensors), tensors[PROBE])
        except (UserError, RuntimeError) as error:
            raise refusal from error
        if not is_same:
            raise refusal


class OwnEstimator(Family):
    """The factory returns a scikit-learn classifier of (trials, channels, samples) arrays.

    It takes no arguments, or the same three as a network's. The estimator's scores are the features, under a head
    that starts as the identity.
    """

    phrase = "the scikit-learn estimator {name}"
    is_estimator = True

    def code_sha256(self) -> str:
        """It covers the estimator's settings too, as a notebook has no file."""
        settings = re.sub(r" at 0x\w+", "", repr(_made_by(self.name, _USUAL_SIZES).get_params()))
        return hashlib.sha256(f"{_file_sha256(self.name)} {settings}".encode()).hexdigest()

    def trainer(
        self, architecture: Architecture, recipe: Recipe, windows: Looks, labels: Array, device: str
    ) -> Trainer:
        return PlainTrainer(architecture, windows, labels, functools.partial(self._fit, architecture, recipe.seed))

    def extractor(self, architecture: Architecture, tensors: Tensors, device: str = "cpu") -> Extractor:
        from bci_models import estimators

        own_name = self.name.partition(":")[0]
        estimator = estimators.from_array(tensors["estimator"], own_name, lambda: _module(self.name))

        def extract(windows: Array) -> Array:
            scores: Array = self._call(estimators.logits, estimator, windows)
            return scores

        if not agree(extract(_probes(architecture)), tensors[PROBE]):
            raise UserError(
                f"The stored estimator of {self.name} no longer gives the scores that it gave when it was fitted. "
                "Restore your code and the libraries' versions, or train again."
            )
        return extract

    def compiled(self, architecture: Architecture, tensors: Tensors, device: str) -> tuple[str, Extractor]:
        extract = self.extractor(architecture, tensors)

        def or_no_answer(window: Array) -> Array:
            """One window that the estimator refuses, such as a singular one, must not end a session."""
            try:
                return extract(window)
            except UserError:
                return np.full((1, architecture.n_classes), np.nan)

        return "scikit-learn", or_no_answer

    def _fit(self, architecture: Architecture, seed: int, windows: Array, labels: Array) -> Tensors:
        from sklearn.base import clone

        from bci_models import estimators

        estimator = clone(_made_by(self.name, architecture.sizes))
        unset = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: seed for name in unset if name.endswith("random_state")})
        self._call(estimator.fit, windows.astype(np.float64), labels)
        return {
            "estimator": self._call(estimators.to_array, estimator),
            PROBE: np.ascontiguousarray(self._call(estimators.logits, estimator, _probes(architecture))),
        }

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        from mne import use_log_level

        try:
            with use_log_level("warning"):  # MNE's estimators report each step
                return function(*arguments)
        except Exception as error:  # any library's, or the user's own
            raise UserError(
                f"The estimator of {self.name} failed ({first_line(error)}). It must be a classifier of "
                "(trials, channels, samples) arrays."
            ) from error


def own_family(name: str) -> Family:
    """The family that suits what the factory returns."""
    factory = _factory(name)
    try:
        made = _call_factory(factory, _USUAL_SIZES)
    except Exception:  # it may want other sizes, and is called with the real ones later
        return OwnNetwork(name)
    return OwnEstimator(name) if hasattr(made, "get_params") else OwnNetwork(name)


def _probes(architecture: Architecture) -> Array:
    """Noise of several amplitudes, as an estimator may give one score to all that is far from its data."""
    return np.geomspace(0.1, 10, 5)[:, None, None] * architecture.probe()


def _file_sha256(name: str) -> str | None:
    file = getattr(_module(name), "__file__", None)
    return sha256(Path(file)) if file and Path(file).is_file() else None


def _made_by(name: str, sizes: tuple[int, int, int]) -> Any:
    factory = _factory(name)
    try:
        return _call_factory(factory, sizes)
    except Exception as error:
        raise UserError(
            f"{name} failed ({first_line(error)}). It must take n_channels, n_samples and n_classes, or nothing."
        ) from error


def _call_factory(factory: Callable[..., Any], sizes: tuple[int, int, int]) -> Any:
    """A network's factory gets the sizes even if they have defaults. An estimator's only if it needs them."""
    signature = inspect.signature(factory)
    try:
        signature.bind()
    except TypeError:
        return factory(*sizes)
    made = factory()
    return made if hasattr(made, "get_params") or not signature.parameters else factory(*sizes)


def _factory(name: str) -> Callable[..., Any]:
    module_name, _, function = name.partition(":")
    factory: Callable[..., Any] | None = getattr(_module(name), function, None)
    if not callable(factory):
        raise UserError(f"{module_name} has no function {function}. Name one as module:factory.")
    return factory


def _module(name: str) -> ModuleType:
    module_name = name.partition(":")[0]
    if os.getcwd() not in sys.path:  # an installed command doesn't look there by itself
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise UserError(f"Can't import {module_name} ({error}). Put it in this folder, or install it.") from error
