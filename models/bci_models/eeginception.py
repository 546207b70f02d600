"""EEG-Inception (Santamaría-Vázquez et al., 2020): temporal filters at three scales, side by side."""

import torch
from torch import Tensor, nn

from bci_models.catalog import RATE_HZ

FILTERS = 8
DEPTH = 2
SCALES_S = (0.5, 0.25, 0.125)


class Branches(nn.ModuleList):
    """Layers that read the same input, with their outputs side by side."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], dim=1)


class EegInception(nn.Sequential):
    """The network, from (batch, channels, samples) to (batch, classes). Kernels are rounded to an odd length."""

    def __init__(self, n_channels: int, n_samples: int, n_classes: int) -> None:
        lengths = [round(scale_s * RATE_HZ) for scale_s in SCALES_S]
        first = [
            nn.Sequential(
                *_temporal(1, FILTERS, length),
                *_activated(nn.Conv2d(FILTERS, DEPTH * FILTERS, (n_channels, 1), groups=FILTERS, bias=False)),
            )
            for length in lengths
        ]
        second = [nn.Sequential(*_temporal(3 * DEPTH * FILTERS, FILTERS, length // 4)) for length in lengths]
        super().__init__(
            nn.Unflatten(1, (1, n_channels)),
            *(Branches(first), nn.AvgPool2d((1, 4))),
            *(Branches(second), nn.AvgPool2d((1, 2))),
            *(*_temporal(3 * FILTERS, 12, 8), nn.AvgPool2d((1, 2))),
            *(*_temporal(12, 6, 4), nn.AvgPool2d((1, 2))),
            *(nn.Flatten(), nn.Linear(6 * (n_samples // 32), n_classes)),
        )


def _temporal(n_in: int, n_out: int, length: int) -> list[nn.Module]:
    return _activated(nn.Conv2d(n_in, n_out, (1, length | 1), padding=(0, length // 2), bias=False))


def _activated(convolution: nn.Conv2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ELU(), nn.Dropout(0.25)]
