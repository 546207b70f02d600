"""What REVE and LaBraM have in common, so that training needs to know neither."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from bci_models.catalog import Architecture


class Transformer(nn.Module, ABC):
    """A pretrained backbone. It maps (batch, channels, samples) to (batch, features)."""

    lora_targets: tuple[str, ...]
    """The names of the linear layers that get an adapter."""
    depth: int
    position_codes: Tensor
    """What is added to each token to say where it is, as (tokens, width). `place` computes it."""

    @abstractmethod
    def place(self, architecture: Architecture) -> None:
        """Prepare for the architecture's electrodes and length, once the weights are loaded."""

    @abstractmethod
    def new_head(self, n_classes: int) -> nn.Sequential:
        """Two untrained layers: any normalisation that the features need, and then the linear layer."""

    def fold(self) -> None:
        """Rearrange the layers, in place, for ONNX Runtime. LoRA is merged already, and a batch will be one window."""
