"""The one training loop."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bci_models.base import Array, Rows, UserError
from bci_models.catalog import Recipe
from bci_models.families.interface import EpochScores, Progress
from bci_models.networks import learnt, pass_size, transformer_in
from bci_models.precision import training_dtype, true_float32


@dataclass(frozen=True)
class Examples:
    """Rows of `inputs` and `labels`. Naming rows lets all folds share one array."""

    inputs: Rows
    labels: Array
    rows: Array
    earlier: Sequence[Rows] = ()
    """The same inputs cut short. Half of the batches are drawn from these."""


@dataclass
class _Checkpoint:
    """All that is needed to carry on after an epoch."""

    epoch: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)
    optimiser: dict[str, Any] = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)
    history: list[tuple[Any, ...]] = field(default_factory=list)
    best_epoch: int = 0
    best_score: tuple[float, float] = (-1.0, 0.0)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def save(self, file: Path) -> None:
        partial = file.with_suffix(".partial")
        torch.save(vars(self), partial)
        partial.replace(file)


def train(
    network: nn.Module, recipe: Recipe, examples: Examples, validation: Examples | None, progress: Progress
) -> tuple[int, tuple[EpochScores, ...]]:
    """Train in place, and leave the network at its best epoch. Returns that epoch, and the scores of them all.

    The best epoch has the highest validation accuracy, then the lowest loss; without validation it is the
    last. Each epoch is seeded on its own, so resuming from a checkpoint changes nothing.
    """
    descent = _Descent(network, recipe)
    state = _Checkpoint()
    if progress.checkpoint and progress.checkpoint.exists():
        state = _Checkpoint(**torch.load(progress.checkpoint, map_location="cpu", weights_only=True))
        descent.resume(state)
    while state.epoch < (progress.stop_after or recipe.epochs):
        with _threads_for(network):
            loss = descent.run_epoch(examples, state.epoch)
        state.epoch += 1
        descent.record(state)
        if not all(weight.isfinite().all() for weight in state.weights.values()):
            raise UserError(f"Training diverged in epoch {state.epoch}. Lower --learning-rate.")
        if validation:
            validation_loss, accuracy = _validate(network, validation)
            scores = EpochScores(state.epoch, loss, validation_loss, accuracy)
            score = (accuracy, -validation_loss)
        else:
            scores = EpochScores(state.epoch, loss)
            score = (0.0, state.epoch)
        state.history.append(astuple(scores))
        if score > state.best_score:
            state.best_score = score
            state.best_epoch = state.epoch
            state.best_weights = state.weights
        if progress.checkpoint:
            state.save(progress.checkpoint)
        progress.on_epoch(state.epoch)
    network.load_state_dict(state.best_weights, strict=False)
    return state.best_epoch, tuple(EpochScores(*row) for row in state.history)


@torch.no_grad()
def outputs(network: nn.Module, inputs: Rows, rows: Array) -> Array:
    """The network's outputs for those rows, in float32 on any device."""
    device = next(network.parameters(), torch.empty(0)).device
    network.eval()
    parts = _split(rows, min(256, pass_size(network, device)))
    with true_float32, _threads_for(network):
        return torch.cat([network(torch.from_numpy(inputs[part]).to(device)).cpu() for part in parts]).numpy()


def learning_rate(recipe: Recipe, epochs_done: float) -> float:
    """The rate at that point of training: a linear warm-up, and then a cosine decay."""
    warmup = min(recipe.warmup_epochs, recipe.epochs / 2)
    if epochs_done < warmup:
        return recipe.learning_rate * epochs_done / warmup
    return recipe.learning_rate * (1 + math.cos(math.pi * (epochs_done - warmup) / (recipe.epochs - warmup))) / 2


class _Descent:
    """A network with its optimiser, and the fastest way to get its gradients on its device."""

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self._network = network
        self._recipe = recipe
        self._device = next(network.parameters()).device
        is_transformer = transformer_in(network) is not None
        self._dtype = training_dtype(self._device, is_transformer)
        trainable = [weight for weight in network.parameters() if weight.requires_grad]
        self._optimiser = torch.optim.AdamW(trainable, weight_decay=recipe.weight_decay, fused=True)
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=self._dtype == torch.float16)
        self._pass = _Pass(network, self._dtype, self._scaler)

    def resume(self, state: _Checkpoint) -> None:
        self._network.load_state_dict(state.weights, strict=False)
        self._optimiser.load_state_dict(state.optimiser)
        if state.scaler:
            self._scaler.load_state_dict(state.scaler)

    def record(self, state: _Checkpoint) -> None:
        state.weights = learnt(self._network)
        state.optimiser = self._optimiser.state_dict()
        state.scaler = self._scaler.state_dict()

    def run_epoch(self, examples: Examples, epoch: int) -> float:
        """Returns the mean loss."""
        random = np.random.default_rng([self._recipe.seed, epoch])
        torch.manual_seed(int(random.integers(2**32)))
        self._network.train()
        batches = _split(random.permutation(examples.rows), self._recipe.batch_size)
        loss = torch.zeros((), device=self._device)
        for step, batch in enumerate(batches):
            self._optimiser.param_groups[0]["lr"] = learning_rate(self._recipe, epoch + (step + 0.5) / len(batches))
            self._optimiser.zero_grad()
            inputs = examples.inputs
            if examples.earlier and random.random() < 0.5:
                inputs = examples.earlier[int(random.integers(len(examples.earlier)))]
            # Passes add up to the batch's gradient. Only the small networks have batch norm, and they take one pass.
            for part in _split(batch, pass_size(self._network, self._device)):
                windows = torch.from_numpy(inputs[part])
                labels = torch.from_numpy(examples.labels[part])
                loss += self._pass(windows, labels, len(batch))
            self._scaler.step(self._optimiser)
            self._scaler.update()
        return float(loss) / len(examples.rows)


class _Pass:
    """Adds the gradient of some of a batch's trials, and gives the sum of their losses."""

    def __init__(self, network: nn.Module, dtype: torch.dtype | None, scaler: torch.amp.GradScaler) -> None:
        self._network = network
        self._device = next(network.parameters()).device
        self._dtype = dtype
        self._scaler = scaler
        # Autocast would round these anew in every pass.
        self._frozen = {
            f"{name}.weight": layer.weight.to(dtype)
            for name, layer in network.named_modules()
            if dtype and isinstance(layer, nn.Linear) and not layer.weight.requires_grad
        }

    def __call__(self, windows: Tensor, labels: Tensor, batch_size: int) -> Tensor:
        with torch.autocast(self._device.type, self._dtype, enabled=self._dtype is not None, cache_enabled=False):
            logits = torch.func.functional_call(
                self._network, self._frozen, windows.to(self._device), tie_weights=False
            )
            loss = functional.cross_entropy(logits, labels.to(self._device), reduction="sum")
        self._scaler.scale(loss / batch_size).backward()
        return loss.detach()


@contextmanager
def _threads_for(network: nn.Module) -> Iterator[None]:
    """A context in which torch uses one thread, if the network sets `on_one_thread`.

    Threads wait for each other after every operation. Where operations are short, one busy core therefore makes
    several threads many times slower than one. Unlike OpenMP's settings, this works after torch is imported.
    """
    if not getattr(network, "on_one_thread", False):
        yield
        return
    n_before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(n_before)


def _validate(network: nn.Module, validation: Examples) -> tuple[float, float]:
    """The mean loss and the accuracy."""
    logits = torch.from_numpy(outputs(network, validation.inputs, validation.rows))
    labels = torch.from_numpy(validation.labels[validation.rows])
    return float(functional.cross_entropy(logits, labels)), float((logits.argmax(1) == labels).float().mean())


def _split(rows: Array, size: int) -> list[Array]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
