"""EEGNet-8,2 (Lawhern et al., 2018), the compact convolutional baseline."""

import torch
from torch import Tensor, nn
from torch.nn import functional

FILTERS = 8
DEPTH = 2
MAPS = FILTERS * DEPTH


class Eegnet(nn.Module):
    """The network, from (batch, channels, samples) to (batch, classes). It takes any electrodes.

    The spatial filters run before the temporal ones. Both are linear, so they commute, and each temporal
    filter then runs over 2 signals instead of every channel. The original's batch norm between them and its
    max-norm limits are left out: the batch norm that follows absorbs any scale or shift.
    """

    on_one_thread = True

    def __init__(self, n_channels: int, n_samples: int, n_classes: int) -> None:
        super().__init__()
        self.spatial = nn.Conv1d(n_channels, MAPS, 1, bias=False)
        self.temporal = nn.Conv2d(FILTERS, FILTERS, (1, 65), groups=FILTERS, bias=False)
        self.rest = nn.Sequential(
            *_activation(pool=4),
            Depthwise(MAPS, MAPS, 17, groups=MAPS, bias=False),
            nn.Conv1d(MAPS, MAPS, 1, bias=False),
            *_activation(pool=8),
            nn.Flatten(),
            nn.Linear(MAPS * (n_samples // 32), n_classes),
        )

    def forward(self, x: Tensor) -> Tensor:
        mixing = self.spatial.weight.squeeze(2).expand(x.shape[0], -1, -1)
        kernels = self.temporal.weight.repeat_interleave(DEPTH, dim=0)
        logits: Tensor = self.rest(_filtered(torch.bmm(mixing, x), kernels.flatten(1)))
        return logits


class Depthwise(nn.Conv1d):
    """A filter of its own for each map, which keeps the map's length."""

    def forward(self, input: Tensor) -> Tensor:
        return _filtered(input, self.weight.flatten(1))


class EegnetV1(nn.Sequential):
    """The first EEGNet (2016): 16 spatial filters, and then two convolutions across those filters and time."""

    def __init__(self, n_channels: int, n_samples: int, n_classes: int) -> None:
        super().__init__(
            *(nn.Conv1d(n_channels, 16, 1), nn.BatchNorm1d(16), nn.ELU(), nn.Dropout(0.25), nn.Unflatten(1, (1, 16))),
            *(nn.ZeroPad2d((15, 16, 0, 1)), nn.Conv2d(1, 4, (2, 32)), *_pooled()),
            *(nn.ZeroPad2d((1, 2, 3, 4)), nn.Conv2d(4, 4, (8, 4)), *_pooled()),
            *(nn.Flatten(), nn.Linear(4 * 4 * (n_samples // 16), n_classes)),
        )


def _filtered(maps: Tensor, kernels: Tensor) -> Tensor:
    """Each of (batch, maps, samples) correlated with its row of (maps, taps), and padded with zeros at both ends.

    A CPU finds the gradient three times as fast through spectra. Without a gradient, a convolution is faster, and many
    times so with the channels last.
    """
    n_maps, n_taps = kernels.shape
    if maps.is_cpu and maps.requires_grad:
        n_samples = maps.shape[-1]
        n_padded = n_samples + n_taps - 1
        spectra = torch.fft.rfft(maps, n_padded) * torch.fft.rfft(kernels.flip(1), n_padded)
        whole: Tensor = torch.fft.irfft(spectra, n_padded)
        return whole.narrow(-1, n_taps // 2, n_samples).contiguous()
    images = maps.unsqueeze(2).contiguous(memory_format=torch.channels_last)
    images = functional.conv2d(images, kernels[:, None, None], padding=(0, n_taps // 2), groups=n_maps)
    return images.squeeze(2).contiguous()


def _pooled() -> list[nn.Module]:
    return [nn.BatchNorm2d(4), nn.ELU(), nn.MaxPool2d((2, 4)), nn.Dropout(0.25)]


def _activation(pool: int) -> list[nn.Module]:
    return [nn.BatchNorm1d(MAPS), nn.ELU(), nn.AvgPool1d(pool), nn.Dropout(0.25)]
