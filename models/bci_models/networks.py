"""Operations on torch networks: putting LoRA and a head on a backbone, and saving and loading what was learnt."""

import copy

import torch
from torch import Tensor, nn

from bci_models.base import Array, Tensors, UserError
from bci_models.catalog import Architecture
from bci_models.transformer import Transformer


class Classifier(nn.Module):
    """A backbone and the layers that turn its output into logits."""

    def __init__(self, backbone: Transformer, head: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(x))
        return logits


def classifier(architecture: Architecture, backbone: Transformer) -> Classifier:
    """A classifier whose trainable weights are new. It shares the frozen ones with `backbone`."""
    if architecture.mode == "full":
        backbone = copy.deepcopy(backbone).requires_grad_(True)
    else:
        backbone = copy.deepcopy(backbone, {id(weight): weight for weight in backbone.parameters()})
    if architecture.mode == "lora":
        from bci_models.lora import add_adapters

        add_adapters(architecture, backbone)
    return Classifier(backbone, backbone.new_head(architecture.n_classes))


def learnt(network: nn.Module) -> dict[str, Tensor]:
    """A copy of all that training changes, and nothing of a frozen backbone."""
    frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
    return {name: value.cpu().clone() for name, value in network.state_dict().items() if name not in frozen}


def load_learnt(network: nn.Module, tensors: Tensors) -> nn.Module:
    """The network with a decoder's tensors put back into it, ready for inference."""
    given = {name: value.shape for name, value in tensors.items()}
    expected = {name: value.shape for name, value in learnt(network).items()}
    if given != expected:
        raise UserError("The decoder's tensors don't fit its architecture. Restore it from a copy.")
    network.load_state_dict({name: torch.tensor(value) for name, value in tensors.items()}, strict=False)
    return network.eval()


@torch.no_grad()
def final_linear_layer(network: nn.Module, probe: Array) -> str | None:
    """The name of the trainable linear layer whose output the network returns unchanged, if there is one."""
    calls: list[tuple[nn.Module, Tensor]] = []
    names = {layer: name for name, layer in network.named_modules()}
    for layer in names:
        if type(layer) is nn.Linear and layer.bias is not None and layer.weight.requires_grad:
            layer.register_forward_hook(lambda layer, _, output: calls.append((layer, output.clone())))
    logits = network.eval()(torch.from_numpy(probe))
    if not calls:
        return None
    last, output = calls[-1]
    used_once = sum(layer is last for layer, _ in calls) == 1
    return names[last] if used_once and torch.equal(output, logits) else None


def merge_lora(network: nn.Module) -> nn.Module:
    """Fold each adapter into its layer, in place, so that it costs nothing at run time."""
    for name, module in list(network.named_modules()):
        if hasattr(module, "lora_A"):
            module.merge()
            network.set_submodule(name, module.base_layer)
    return network


def transformer_in(network: nn.Module) -> Transformer | None:
    """The pretrained backbone that a network is, or holds."""
    backbone = getattr(network, "backbone", network)
    return backbone if isinstance(backbone, Transformer) else None


def pass_size(network: nn.Module, device: torch.device) -> int:
    """How many trials one forward and backward pass may take: about 1.5 GB of activations, 5 GB on a GPU."""
    backbone = transformer_in(network)
    if backbone is None:
        return 4096
    budget = 90_000_000 if device.type == "cuda" else 16_000_000
    return max(1, budget // (backbone.position_codes.numel() * backbone.depth))
