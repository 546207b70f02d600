"""Fitting a torch network on rows of one set of windows."""

import time
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import nn

from bci_models import training
from bci_models.base import Array
from bci_models.catalog import Architecture, Recipe
from bci_models.families.interface import Fitted, Looks, Progress, Trainer
from bci_models.families.neural import Network
from bci_models.training import Examples


class NetworkTrainer(Trainer):
    """Fits networks that all share one frozen backbone, and its features if only the head is trained."""

    def __init__(
        self, family: Network, architecture: Architecture, recipe: Recipe, windows: Looks, labels: Array, device: str
    ) -> None:
        self.family = family
        self.architecture = architecture
        self.recipe = recipe
        self.windows = windows
        self.labels = labels
        self.device = device
        self.head_only = architecture.mode == "head"
        self.backbone = family.load_backbone(architecture)

    def fit(self, train: Array, validation: Array, progress: Progress) -> Fitted:
        network = self._fresh_network()
        inputs = self._inputs
        trained = network.get_submodule("head") if self.head_only else network
        earlier = [inputs[look] for look in self.architecture.looks]
        examples = Examples(inputs[None], self.labels, train, earlier)
        held_out = Examples(inputs[None], self.labels, validation) if len(validation) else None
        epoch, history = training.train(trained, self.recipe, examples, held_out, progress)

        def logits(rows: Array, look: int | None) -> Array:
            return training.outputs(trained, inputs[look], rows)

        return Fitted(self.family.stored(self.architecture, network), logits, epoch, history)

    def estimate_s(self, sizes: Sequence[int]) -> float:
        """It is measured over a few steps, on a network that is thrown away."""
        if not sizes:
            return 0.0
        rows = np.arange(min(len(self.labels), 4 if self.backbone else self.recipe.batch_size))
        examples = Examples(self.windows[None], self.labels, rows)
        network = self._fresh_network()
        elapsed_s = []
        for _ in range(3):
            started_s = time.perf_counter()
            if self.head_only:
                training.outputs(network, examples.inputs, rows)
            else:
                training.train(network, self.recipe, examples, None, Progress(stop_after=1))
            elapsed_s.append(time.perf_counter() - started_s)
        n_passes = len(self.labels) if self.head_only else sum(sizes) * self.recipe.epochs
        return min(elapsed_s) / len(rows) * n_passes

    def _fresh_network(self) -> nn.Module:
        torch.manual_seed(self.recipe.seed)
        return self.family.build(self.architecture, self.backbone).to(self.device)

    @cached_property
    def _inputs(self) -> Looks:
        """The windows, or for head-only training the frozen backbone's features of them."""
        if not (self.backbone and self.head_only):
            return self.windows
        backbone = self.backbone.to(self.device)
        rows = np.arange(len(self.labels))
        return {look: training.outputs(backbone, windows, rows) for look, windows in self.windows.items()}
