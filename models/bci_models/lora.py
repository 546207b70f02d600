"""Low-rank adaptation (LoRA) of a backbone, through peft."""

import peft
import torch
from torch import Tensor, nn

from bci_models.catalog import Architecture
from bci_models.layers import rounded
from bci_models.transformer import Transformer


class Adapted(peft.tuners.lora.Linear):  # type: ignore[misc]  # mypy does not follow peft
    """peft's layer, with the adapter's output scaled and added within its last product, which saves two wide passes."""

    def forward(self, x: Tensor) -> Tensor:
        x = rounded(x)
        frozen = self.base_layer(x)
        narrow = self.lora_A["default"](x) * self.scaling["default"]
        widening = self.lora_B["default"].weight.T
        return torch.addmm(frozen.flatten(0, 1), narrow.flatten(0, 1), widening).view(frozen.shape)


def add_adapters(architecture: Architecture, backbone: Transformer) -> None:
    """Give each of the backbone's `lora_targets` a new adapter, in place."""
    config = peft.LoraConfig(
        r=architecture.lora_rank, lora_alpha=architecture.lora_alpha, target_modules=list(backbone.lora_targets)
    )
    config._register_custom_module({nn.Linear: Adapted})
    peft.inject_adapter_in_model(config, backbone)
