"""What all families of torch networks share, and the small networks that are trained from scratch."""

from __future__ import annotations

import pkgutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bci_models import onnx_cache
from bci_models.base import Array, Tensors
from bci_models.catalog import TRIAL_SAMPLES, Architecture, Backbone, Recipe
from bci_models.devices import choose_device
from bci_models.families.interface import Extractor, Family, Looks, Progress, Trainer

if TYPE_CHECKING:
    from torch import nn

    from bci_models.transformer import Transformer

FINE_TUNING = Recipe(batch_size=16, epochs=10, learning_rate=2e-4, warmup_epochs=1)
ADDED_HEAD = "added_head"
"""The name under which a head is stored for a network that does not end in a linear layer."""
PROBE = "probe_features"
"""The tensor that holds the features of `Architecture.probe` for a user's model. Edited code must still give them."""


class Network(Family):
    """A torch network. Its last linear layer is the head, and all before that is compiled for inference."""

    recipe = Recipe(batch_size=32, learning_rate=1e-3, weight_decay=0.01)
    has_epochs = True

    @abstractmethod
    def build(self, architecture: Architecture, backbone: Transformer | None) -> nn.Module:
        """A network whose trainable weights are new. It shares the frozen ones with `backbone`."""

    @abstractmethod
    def head_layer(self, architecture: Architecture) -> str | None:
        """The name of the linear layer whose output is the logits, or None if there is none."""

    def load_backbone(self, architecture: Architecture) -> Transformer | None:
        """The frozen backbone, placed on the architecture's electrodes. None for a model without one."""
        return None

    def stored(self, architecture: Architecture, network: nn.Module) -> Tensors:
        """What a decoder keeps of a trained network."""
        from bci_models import networks

        return {name: value.numpy() for name, value in networks.learnt(network).items()}

    def restore(self, architecture: Architecture, tensors: Tensors) -> nn.Module:
        """A trained network as it was trained, with LoRA unmerged."""
        from bci_models import networks

        network = self.build(architecture, self.load_backbone(architecture))
        own = {name: value for name, value in tensors.items() if not name.startswith((f"{ADDED_HEAD}.", PROBE))}
        return networks.load_learnt(network, own)

    def body(self, architecture: Architecture, tensors: Tensors) -> nn.Module:
        """A trained network without its head, so that it gives features."""
        from torch import nn

        network = self.restore(architecture, tensors)
        layer = self.head_layer(architecture)
        if layer:
            network.set_submodule(layer, nn.Identity())
        return network

    def trainer(
        self, architecture: Architecture, recipe: Recipe, windows: Looks, labels: Array, device: str
    ) -> Trainer:
        from bci_models.trainers import NetworkTrainer

        return NetworkTrainer(self, architecture, recipe, windows, labels, choose_device(device))

    def extractor(self, architecture: Architecture, tensors: Tensors, device: str = "cpu") -> Extractor:
        from bci_models import training

        body = self.body(architecture, tensors).to(choose_device(device))
        return lambda windows: training.outputs(body, windows, np.arange(len(windows)))

    def compiled(self, architecture: Architecture, tensors: Tensors, device: str) -> tuple[str, Extractor]:
        device = choose_device(device)
        if device != "cpu":
            from bci_models.compiling import on_gpu

            return on_gpu(self.body(architecture, tensors), self._probes(architecture), device)

        def export(file: Path) -> None:
            from bci_models.compiling import export_onnx

            export_onnx(self.body(architecture, tensors), self._probes(architecture), file)

        head = self.head_names(architecture)
        headless = {name: value for name, value in tensors.items() if name not in head}
        return "ONNX Runtime", onnx_cache.load(onnx_cache.key(architecture, headless), export)

    def head_names(self, architecture: Architecture) -> tuple[str, str]:
        layer = self.head_layer(architecture) or ADDED_HEAD
        return f"{layer}.weight", f"{layer}.bias"

    def fine_tuned(
        self, architecture: Architecture, tensors: Tensors, windows: Array, labels: Array, device: str
    ) -> Tensors:
        if architecture.mode == "head":
            return tensors
        from bci_models import training

        network = self.restore(architecture, tensors).to(device)
        examples = training.Examples(windows, labels, np.arange(len(labels)))
        training.train(network, FINE_TUNING, examples, None, Progress())
        return tensors | self.stored(architecture, network)

    def samples_read(self, backbone: Backbone | None, window_samples: int) -> int:
        """A window is padded to 4 s at least."""
        return max(window_samples, TRIAL_SAMPLES)

    def _probes(self, architecture: Architecture) -> list[Array]:
        """One window of each length that the network will be given, the longest last."""
        cut = [self.at_look(architecture.probe(), look) for look in (*architecture.looks, None)]
        return list({each.shape: np.ascontiguousarray(each) for each in cut}.values())


class SmallNetwork(Network):
    """One of our convolutional networks, named by `factory` as `module:class`.

    `electrode_axes` names the tensors that have a weight for each electrode, with the axis of those weights.
    """

    phrase = "the convolutional network {name}"
    drops_electrodes = True

    def __init__(self, name: str, factory: str, head_layer: str, electrode_axes: Mapping[str, int]) -> None:
        super().__init__(name)
        self._factory = factory
        self._head_layer = head_layer
        self._electrode_axes = electrode_axes

    def build(self, architecture: Architecture, backbone: Transformer | None) -> nn.Module:
        network: nn.Module = pkgutil.resolve_name(self._factory)(*architecture.sizes)
        return network

    def head_layer(self, architecture: Architecture) -> str:
        return self._head_layer

    def on_electrodes(self, architecture: Architecture, tensors: Tensors, kept: Sequence[int]) -> Tensors:
        return tensors | {name: tensors[name].take(kept, axis) for name, axis in self._electrode_axes.items()}

    def samples_read(self, backbone: Backbone | None, window_samples: int) -> int:
        """These networks pool 32 samples into one, and read no remainder."""
        return super().samples_read(backbone, window_samples) // 32 * 32
