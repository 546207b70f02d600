"""Inference on one window at a time, by the fastest route for the device."""

from dataclasses import dataclass, replace

import numpy as np

from bci_models.base import Array, Tensors
from bci_models.catalog import Architecture
from bci_models.devices import choose_device
from bci_models.families.interface import Extractor, Family, Head


@dataclass(frozen=True)
class Engine:
    """A trained model that is ready to run. `name` says by which route, such as ONNX Runtime.

    A window is (channels, samples), of the model's whole length. With `look`, only that many of its first samples
    are read. The head is plain numpy outside the compiled part, so another head costs nothing.
    """

    name: str
    family: Family
    extract: Extractor
    head: Head

    def features(self, window: Array, look: int | None = None) -> Array:
        """What the head reads, as (features,)."""
        features: Array = self.extract(self.family.at_look(window[None], look))[0]
        return features

    def logits(self, window: Array, look: int | None = None) -> Array:
        """One logit for each class."""
        return self.head(self.features(window, look))

    def with_head(self, head: Head) -> "Engine":
        """An engine that shares this one's compiled part."""
        return replace(self, head=head)


def softmax(logits: Array) -> Array:
    """The probabilities of (..., classes) logits, in float64."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float64)
    probabilities: Array = odds / odds.sum(axis=-1, keepdims=True)
    return probabilities


def start_engine(architecture: Architecture, tensors: Tensors, device: str = "auto") -> Engine:
    """An engine that has been checked against the uncompiled model, and warmed up."""
    if device != "auto":  # looking for a GPU imports torch, which only some families need
        choose_device(device)
    family = architecture.family
    name, extract = family.compiled(architecture, tensors, device)
    engine = Engine(name, family, extract, family.head(architecture, tensors))
    for look in *architecture.looks, None, None:
        engine.logits(architecture.probe()[0], look)
    return engine
