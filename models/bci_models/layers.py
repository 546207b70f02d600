"""The operations that take most of a transformer's time, each by the fastest route for its device and precision."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def rounded(x: Tensor) -> Tensor:
    """`x` in the type in which matrices are multiplied now. Mixed precision would round it anew for each product."""
    device = x.device.type
    return x.to(torch.get_autocast_dtype(device)) if not x.is_meta and torch.is_autocast_enabled(device) else x


def project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A linear layer on (batch, tokens, width), or on the (tokens, width) of one window.

    On a CPU, a batch in float32 goes through a 1×1 convolution. That reaches oneDNN, twice as fast as MKL on AMD's
    cores. 16 bits reach oneDNN anyway.
    """
    if not x.is_cpu or x.ndim == 2 or x.shape[0] == 1 or torch.is_autocast_enabled("cpu"):
        return functional.linear(x, weight, bias)
    pixels = x.unsqueeze(1).permute(0, 3, 1, 2)
    return functional.conv2d(pixels, weight[:, :, None, None], bias).permute(0, 2, 3, 1).squeeze(1)


class Projection(nn.Linear):
    """A linear layer that is computed by `project`."""

    def forward(self, input: Tensor) -> Tensor:
        return project(input, self.weight, self.bias)


def split_heads(qkv: Tensor, heads: int) -> tuple[Tensor, ...]:
    """The queries, keys and values in (batch, tokens, 3 × width), each as (batch, heads, tokens, width / heads)."""
    return tuple(each.transpose(1, 2) for each in qkv.unflatten(-1, (3, heads, -1)).unbind(2))


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Scaled dot-product attention, with the heads side by side again: (batch, tokens, width)."""
    is_plain_faster = v.is_cpu and v.dtype == torch.bfloat16
    mixed = _plain_attention(q, k, v) if is_plain_faster else functional.scaled_dot_product_attention(q, k, v)
    return mixed.transpose(1, 2).flatten(2)


def _plain_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Attention from matrix products. In bfloat16 on a CPU, torch's fused kernel trains four times as slowly.

    The softmax is twice as fast on whole vectors of 16 numbers, so keys are added to which nothing attends.
    """
    n_tokens, width = k.shape[-2:]
    extra = -n_tokens % 16
    mask = functional.pad(v.new_zeros(n_tokens), (0, extra), value=-torch.inf)
    keys, values = (functional.pad(rounded(each), (0, 0, 0, extra)).flatten(0, 1) for each in (k, v))
    scores = torch.baddbmm(mask, q.flatten(0, 1), keys.mT, alpha=width**-0.5)
    return torch.bmm(scores.softmax(dim=-1), values).view(v.shape)
