"""LaBraM: a transformer over 1 s patches with one learnt embedding for each electrode name.

Modules are named as in the authors' checkpoint. `with_authors_names` translates braindecode's names.
"""

import re
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from bci_models.base import UserError
from bci_models.catalog import Architecture
from bci_models.layers import Projection, attend, split_heads
from bci_models.transformer import Transformer

PATCH = 200
MAX_PATCHES = 16
# Electrode i uses row i + 1 of `pos_embed`.
_ORDER = """
FP1 FPZ FP2 AF9 AF7 AF5 AF3 AF1 AFZ AF2 AF4 AF6 AF8 AF10 F9 F7 F5 F3 F1 FZ F2 F4 F6 F8 F10 FT9 FT7 FC5 FC3
FC1 FCZ FC2 FC4 FC6 FT8 FT10 T9 T7 C5 C3 C1 CZ C2 C4 C6 T8 T10 TP9 TP7 CP5 CP3 CP1 CPZ CP2 CP4 CP6 TP8 TP10
P9 P7 P5 P3 P1 PZ P2 P4 P6 P8 P10 PO9 PO7 PO5 PO3 PO1 POZ PO2 PO4 PO6 PO8 PO10 O1 OZ O2 O9 CB1 CB2 IZ O10 T3
T5 T4 T6 M1 M2 A1 A2 CFC1 CFC2 CFC3 CFC4 CFC5 CFC6 CFC7 CFC8 CCP1 CCP2 CCP3 CCP4 CCP5 CCP6 CCP7 CCP8 T1 T2
FTT9h TTP7h TPP9h FTT10h TPP8h TPP10h FP1-F7 F7-T7 T7-P7 P7-O1 FP2-F8 F8-T8 T8-P8 P8-O2
"""
ELECTRODES = _ORDER.split()

_HUB_NAMES = {
    r"^student\.": "",
    r"^position_embedding$": "pos_embed",
    r"^temporal_embedding$": "time_embed",
    r"\.temporal_conv\.": ".",
    r"\.mlp\.0\.": ".mlp.fc1.",
    r"\.mlp\.2\.": ".mlp.fc2.",
}
_UNUSED = re.compile(r"(norm|fc_norm|mask_token|lm_head|head|final_layer|projection_head|logit_scale)(\.|$)")


def with_authors_names(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A checkpoint's tensors under the authors' names, without those that classification doesn't use."""
    for pattern, replacement in _HUB_NAMES.items():
        tensors = {re.sub(pattern, replacement, name): value for name, value in tensors.items()}
    return {name: value for name, value in tensors.items() if not _UNUSED.match(name)}


@dataclass(frozen=True)
class LabramConfig:
    """The sizes of a LaBraM."""

    embed_dim: int
    depth: int
    heads: int


class PatchEncoder(nn.Module):
    """Three convolutions that turn each patch into a token."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 8, (1, 15), stride=(1, 8), padding=(0, 7))
        self.conv2 = nn.Conv2d(8, 8, (1, 3), padding=(0, 1))
        self.conv3 = nn.Conv2d(8, 8, (1, 3), padding=(0, 1))
        self.norm1 = nn.GroupNorm(4, 8)
        self.norm2 = nn.GroupNorm(4, 8)
        self.norm3 = nn.GroupNorm(4, 8)

    def forward(self, patches: Tensor) -> Tensor:
        x = patches.unsqueeze(1)
        for conv, norm in (self.conv1, self.norm1), (self.conv2, self.norm2), (self.conv3, self.norm3):
            x = functional.gelu(norm(conv(x)))
        return x.permute(0, 2, 3, 1).flatten(2)


class Attention(nn.Module):
    """Self-attention over all tokens, with normalised queries and keys."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = Projection(dim, 3 * dim, bias=False)
        self.q_norm = nn.LayerNorm(dim // heads, eps=1e-6)
        self.k_norm = nn.LayerNorm(dim // heads, eps=1e-6)
        self.proj = Projection(dim, dim)

    def forward(self, x: Tensor) -> Tensor:
        # `qkv` must be called: reading its weight instead would bypass LoRA.
        q, k, v = split_heads(self.qkv(x), self.heads)
        # A CPU normalises such short rows twice as fast in float32. A GPU's mixed precision uses it anyway.
        out: Tensor = self.proj(attend(self.q_norm(q.float()), self.k_norm(k.float()), v))
        return out


class Block(nn.Module):
    """One layer of the transformer."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.gamma_1 = nn.Parameter(torch.empty(dim))
        self.gamma_2 = nn.Parameter(torch.empty(dim))
        self.norm1 = nn.LayerNorm(dim, eps=1e-6)
        self.norm2 = nn.LayerNorm(dim, eps=1e-6)
        self.attn = Attention(dim, heads)
        self.mlp = nn.ModuleDict({"fc1": Projection(dim, 4 * dim), "fc2": Projection(4 * dim, dim)})

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.gamma_1 * self.attn(self.norm1(x))
        out: Tensor = x + self.gamma_2 * self.mlp["fc2"](functional.gelu(self.mlp["fc1"](self.norm2(x))))
        return out


class FoldedBlock(nn.Module):
    """What a trained `Block` computes, rearranged for one window in ONNX Runtime. It takes (tokens, width).

    Queries, keys and values have the tokens as their last axis. So no head has to be moved, and normalising works on
    long rows and not on thousands of short ones. All that is linear is folded into the weights.
    """

    def __init__(self, block: Block) -> None:
        super().__init__()
        attention = block.attn
        self.heads = attention.heads
        self.eps = attention.q_norm.eps
        self.norm1 = block.norm1
        self.norm2 = block.norm2
        self.proj = _scaled(attention.proj, block.gamma_1)
        self.mlp = nn.Sequential(block.mlp["fc1"], nn.GELU(), _scaled(block.mlp["fc2"], block.gamma_2))
        by_head = attention.qkv.weight.unflatten(0, (3 * self.heads, -1))
        to_qk, to_v = by_head.split(2 * self.heads)
        self.to_centred_qk = nn.Buffer((to_qk - to_qk.mean(dim=1, keepdim=True)).flatten(0, 1))
        self.to_v = nn.Buffer(to_v.flatten(0, 1).clone())
        # The keys' gain moves to the queries. Their bias adds the same to all scores of a query, which softmax ignores.
        gain = attention.k_norm.weight * by_head.shape[1] ** -0.5
        self.q_gain = nn.Buffer((gain * attention.q_norm.weight)[:, None])
        self.q_bias = nn.Buffer((gain * attention.q_norm.bias)[:, None])

    def forward(self, x: Tensor) -> Tensor:
        columns = self.norm1(x).T
        qk = (self.to_centred_qk @ columns).unflatten(0, (2 * self.heads, -1))
        v = (self.to_v @ columns).unflatten(0, (self.heads, -1))
        q, k = (qk * ((qk * qk).mean(dim=1, keepdim=True) + self.eps).rsqrt()).chunk(2)
        weights = ((q * self.q_gain + self.q_bias).mT @ k).softmax(dim=-1)
        x = x + self.proj((v @ weights.mT).flatten(0, 1).T)
        out: Tensor = x + self.mlp(self.norm2(x))
        return out


def _scaled(layer: nn.Module, gain: Tensor) -> nn.Module:
    """A linear layer whose outputs are those of `layer` times `gain`."""
    assert isinstance(layer, nn.Linear)
    scaled = nn.Linear(layer.in_features, layer.out_features, device="meta")
    scaled.load_state_dict({"weight": gain[:, None] * layer.weight, "bias": gain * layer.bias}, assign=True)
    return scaled


class Labram(Transformer):
    """The backbone, pooled by the mean of its tokens. It knows the names in `ELECTRODES`."""

    lora_targets = ("qkv",)

    def __init__(self, config: LabramConfig) -> None:
        super().__init__()
        self.depth = config.depth
        dim = config.embed_dim
        self.cls_token = nn.Parameter(torch.empty(1, 1, dim))
        self.pos_embed = nn.Parameter(torch.empty(1, len(ELECTRODES) + 1, dim))
        self.time_embed = nn.Parameter(torch.empty(1, MAX_PATCHES, dim))
        self.patch_embed = PatchEncoder()
        self.blocks = nn.Sequential(*[Block(dim, config.heads) for _ in range(config.depth)])

    @torch.no_grad()
    def place(self, architecture: Architecture) -> None:
        """Look up the code of the class token and of each (electrode, patch) once."""
        order = [name.upper() for name in ELECTRODES]
        unknown = [name for name in architecture.channels if name.upper() not in order]
        if unknown:
            raise UserError(f"LaBraM doesn't know {', '.join(unknown)}. Choose others with --channels.")
        if architecture.n_samples > MAX_PATCHES * PATCH:
            raise UserError(f"LaBraM reads at most {MAX_PATCHES} s. Choose a shorter --window.")
        rows = [order.index(name.upper()) + 1 for name in architecture.channels]
        codes = self.pos_embed[0, rows, None] + self.time_embed[:, : architecture.n_samples // PATCH]
        codes = torch.cat([self.pos_embed[0, :1], codes.flatten(0, 1)])
        self.register_buffer("position_codes", codes, persistent=False)

    @torch.no_grad()
    def fold(self) -> None:
        blocks = [FoldedBlock(block) for block in self.blocks if isinstance(block, Block)]
        self.blocks = nn.Sequential(nn.Flatten(0, 1), *blocks, nn.Unflatten(0, (1, -1))).eval()

    def new_head(self, n_classes: int) -> nn.Sequential:
        """The backbone ends in its own normalisation."""
        return nn.Sequential(nn.Identity(), nn.Linear(self.cls_token.shape[-1], n_classes))

    def forward(self, x: Tensor) -> Tensor:
        patches = self.patch_embed(x.unflatten(-1, (-1, PATCH)).flatten(1, 2))
        tokens = torch.cat([self.cls_token.expand(x.shape[0], -1, -1), patches], dim=1) + self.position_codes
        pooled = self.blocks(tokens)[:, 1:].mean(dim=1)
        return functional.layer_norm(pooled, pooled.shape[-1:], eps=1e-6)
