"""REVE: a transformer over 1 s patches that are placed by electrode position and time.

Modules are named and numbered as in the authors' checkpoints, so those load without renaming.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from bci_models.catalog import Architecture
from bci_models.layers import Projection, attend, project, rounded, split_heads
from bci_models.transformer import Transformer


@dataclass(frozen=True)
class ReveConfig:
    """The sizes of a REVE, as its `config.json` names them."""

    embed_dim: int
    depth: int
    heads: int
    head_dim: int
    freqs: int
    mlp_dim_ratio: float
    patch_size: int
    patch_overlap: int


class Attention(nn.Module):
    """Self-attention over all tokens."""

    def __init__(self, config: ReveConfig) -> None:
        super().__init__()
        self.heads = config.heads
        inner = config.heads * config.head_dim
        self.norm = nn.RMSNorm(config.embed_dim, eps=1e-6)
        self.to_qkv = Projection(config.embed_dim, 3 * inner, bias=False)
        self.to_out = Projection(inner, config.embed_dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = split_heads(self.to_qkv(self.norm(x)), self.heads)
        out: Tensor = self.to_out(attend(q, k, v))
        return out


class Geglu(nn.Linear):
    """A linear layer in which one half of the outputs gates the other."""

    def forward(self, input: Tensor) -> Tensor:
        x = rounded(input)
        if torch.is_grad_enabled():  # the gradients of two products need not be copied into one tensor
            value, gate = (project(x, half) for half in self.weight.chunk(2))
        else:  # ONNX Runtime would keep copies of the halves
            value, gate = project(x, self.weight).chunk(2, dim=-1)
        return value * functional.gelu(gate)


class FeedForward(nn.Module):
    """The layers that work on each token alone."""

    def __init__(self, config: ReveConfig) -> None:
        super().__init__()
        width = int(config.embed_dim * config.mlp_dim_ratio)
        self.net = nn.Sequential(
            nn.RMSNorm(config.embed_dim, eps=1e-6),
            Geglu(config.embed_dim, 2 * width, bias=False),
            nn.Identity(),  # keeps the checkpoints' numbering
            Projection(width, config.embed_dim, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.net(x)
        return out

    def widen(self) -> None:
        """Add hidden units of zero weight, which change nothing. The fast kernels refuse an odd width like 1361."""
        up = self.net.get_submodule("1")
        down = self.net.get_submodule("3")
        assert isinstance(up, Geglu)
        assert isinstance(down, Projection)
        extra = -down.in_features % 32
        up.weight.data = functional.pad(up.weight.unflatten(0, (2, -1)), (0, 0, 0, extra)).flatten(0, 1)
        down.weight.data = functional.pad(down.weight, (0, extra))


class Residuals(nn.Sequential):
    """Branches that each add their output to their input."""

    def forward(self, input: Tensor) -> Tensor:
        for branch in self:
            input = input + branch(input)
        return input


class Reve(Transformer):
    """The backbone, pooled by its query token. It knows any electrode that has a position."""

    lora_targets = ("to_qkv", "to_out")

    def __init__(self, config: ReveConfig) -> None:
        super().__init__()
        self.config = config
        self.depth = config.depth
        dim = config.embed_dim
        self.cls_query_token = nn.Parameter(torch.empty(1, 1, dim))
        self.to_patch_embedding = nn.Sequential(nn.Linear(config.patch_size, dim))
        self.mlp4d = nn.Sequential(nn.Linear(4, dim, bias=False), nn.GELU(), nn.LayerNorm(dim))
        self.ln = nn.LayerNorm(dim)
        layers = [Residuals(Attention(config), FeedForward(config)) for _ in range(config.depth)]
        self.transformer = nn.ModuleDict({"layers": nn.Sequential(*layers)})

    @torch.no_grad()
    def place(self, architecture: Architecture) -> None:
        """Compute the code of each (electrode, patch) once. Its weights are frozen, so it never changes."""
        config = self.config
        positions_m = torch.tensor(architecture.positions_m)
        n_patches = (architecture.n_samples - config.patch_size) // (config.patch_size - config.patch_overlap) + 1
        patch = torch.arange(n_patches, dtype=torch.float32).repeat(len(positions_m))
        where = torch.column_stack([positions_m.repeat_interleave(n_patches, dim=0), patch])
        frequencies = torch.cartesian_prod(*[torch.arange(config.freqs, dtype=torch.float32)] * 4)
        shifted = where * torch.tensor([1.0, 1.0, 1.0, 0.1]) + 0.4
        phases = 2 * math.pi / 1.8 * shifted @ frequencies[: config.embed_dim // 2].T
        codes = self.ln(torch.cat([phases.cos(), phases.sin()], dim=-1) + self.mlp4d(where))
        self.register_buffer("position_codes", codes, persistent=False)
        if architecture.mode != "full":  # weights that are trained are stored, in their published shapes
            for module in self.modules():
                if isinstance(module, FeedForward):
                    module.widen()

    def new_head(self, n_classes: int) -> nn.Sequential:
        return nn.Sequential(nn.LayerNorm(self.config.embed_dim), nn.Linear(self.config.embed_dim, n_classes))

    def tokens(self, x: Tensor) -> Tensor:
        """The transformer's output, as (batch, tokens, embed_dim), by electrode and then by time."""
        config = self.config
        patches = x.unfold(-1, config.patch_size, config.patch_size - config.patch_overlap)
        codes = self.position_codes.unflatten(0, (x.shape[1], -1))[:, : patches.shape[2]]  # fewer for an early look
        tokens: Tensor = self.transformer["layers"]((self.to_patch_embedding(patches) + codes).flatten(1, 2))
        return tokens

    def forward(self, x: Tensor) -> Tensor:
        return pooled(self.tokens(x), self.cls_query_token).squeeze(1)


class FlatReve(Reve):
    """The backbone without pooling, for a head that reads every token."""

    def new_head(self, n_classes: int) -> nn.Sequential:
        width = self.position_codes.numel() + self.config.embed_dim
        return nn.Sequential(Flattening(self.cls_query_token, width), nn.Linear(width, n_classes))

    def forward(self, x: Tensor) -> Tensor:
        return self.tokens(x)


class Flattening(nn.Module):
    """The pooled token and all the others in one normalised vector. Its query starts as the pretrained one."""

    def __init__(self, query: Tensor, width: int) -> None:
        super().__init__()
        self.query = nn.Parameter(query.detach().clone())
        self.norm = nn.RMSNorm(width, eps=1e-6)

    def forward(self, tokens: Tensor) -> Tensor:
        flat: Tensor = self.norm(torch.cat([pooled(tokens, self.query), tokens], dim=1).flatten(1))
        return flat


def pooled(tokens: Tensor, query: Tensor) -> Tensor:
    """The mean of the tokens, weighted by their attention to the query, as (batch, 1, embed_dim)."""
    weights = (query @ tokens.mT / math.sqrt(tokens.shape[-1])).softmax(dim=-1)
    return weights @ tokens
