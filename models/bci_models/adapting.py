"""Using and changing a trained model of any family: its logits, fewer electrodes, another head, more training."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize, special

from bci_models.base import Array, Tensors, UserError
from bci_models.catalog import Architecture
from bci_models.families.interface import Head

# The old head counts for about as much as this many new trials.
PRIOR_TRIALS = 16


def predictor(architecture: Architecture, tensors: Tensors, device: str = "cpu") -> Callable[[Array], Array]:
    """What computes the logits of many windows at once, with nothing to compile."""
    return architecture.family.predictor(architecture, tensors, device)


def on_channels(architecture: Architecture, tensors: Tensors, channels: Sequence[str]) -> tuple[Architecture, Tensors]:
    """The model on some of its electrodes."""
    if tuple(channels) == architecture.channels:
        return architecture, tensors
    if not architecture.family.drops_electrodes:
        raise UserError(f"{architecture.model} can't be given other electrodes. Train a decoder on those instead.")
    kept = [architecture.channels.index(name) for name in channels]
    positions_m = architecture.positions_m and tuple(architecture.positions_m[index] for index in kept)
    smaller = architecture.model_copy(update={"channels": tuple(channels), "positions_m": positions_m})
    return smaller, architecture.family.on_electrodes(architecture, tensors, kept)


def refit_head(architecture: Architecture, tensors: Tensors, windows: Array, labels: Array) -> Tensors:
    """The tensors with a head from logistic regression, drawn toward the head that they have now."""
    family = architecture.family
    features = family.extractor(architecture, tensors)(windows)
    head = family.head(architecture, tensors)
    old = np.column_stack([head.weight, head.bias]).astype(np.float64)
    x = np.column_stack([features, np.ones(len(features))])
    targets = np.eye(len(old))[labels]
    pull = max(float(features.var(axis=0).sum()), 1e-6) / PRIOR_TRIALS

    def loss(flat: Array) -> tuple[float, Array]:
        change = flat.reshape(old.shape)
        logs = special.log_softmax(x @ (old + change).T, axis=1)
        gradient = (np.exp(logs) - targets).T @ x + pull * change
        return pull * (flat @ flat) / 2 - (logs * targets).sum(), gradient.ravel()

    new = old + optimize.minimize(loss, np.zeros(old.size), jac=True, method="L-BFGS-B").x.reshape(old.shape)
    return family.with_head(architecture, tensors, Head(new[:, :-1], new[:, -1]))


def fine_tune(architecture: Architecture, tensors: Tensors, windows: Array, labels: Array, device: str) -> Tensors:
    """The tensors after more training of all that was trained before, LoRA included, and then of the head."""
    tuned = architecture.family.fine_tuned(architecture, tensors, windows, labels, device)
    return refit_head(architecture, tuned, windows, labels)
