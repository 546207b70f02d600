"""CUDA graphs, which launch hundreds of small kernels at the cost of one."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_ONE_CAPTURE = threading.Lock()


class Graphed:
    """A function of a tensor on a GPU that is recorded once for each shape of its input, and then replayed.

    The function must not wait for the GPU. A result is valid until the next call, so only one thread at a time may
    use an instance.
    """

    def __init__(self, function: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self._function = function  # a graph holds only the addresses of the weights, so this keeps them alive
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._pool: Any = torch.cuda.graph_pool_handle()
        self._recorded: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def __call__(self, x: Tensor) -> Tensor:
        """The function's result. The input may be on the CPU."""
        if x.shape not in self._recorded:
            self._record(x.to(self._device, copy=True))
        graph, slot, result = self._recorded[x.shape]
        slot.copy_(x)
        graph.replay()
        return result

    def _record(self, slot: Tensor) -> None:
        """Recording computes nothing. It begins by waiting for the whole GPU, so the warm-up is over by then."""
        graph = torch.cuda.CUDAGraph()
        with _ONE_CAPTURE, torch.cuda.device(self._device):
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                self._function(slot)  # the warm-up that recording needs
                # In the default mode, any other thread's use of the GPU would fail, and spoil the recording too.
                with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                    result = self._function(slot)
        self._recorded[slot.shape] = graph, slot, result
