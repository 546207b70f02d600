"""Which numbers torch computes with: 16 bits to train where that is fast, and true float32 for every score."""

import threading
from typing import Any

import torch


def training_dtype(device: torch.device, is_transformer: bool) -> torch.dtype | None:
    """The type for mixed precision, or None for float32. On a CPU only large matrix products gain from it."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if is_transformer and cpu_has_bfloat16() else None


def cpu_has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 itself. Emulating it is slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported())


class _TrueFloat32:
    """A context in which a GPU does not round float32 to TF32's 10 bits, as cuDNN does by default.

    The setting is the whole process's, so the user's own is put back only when the last thread leaves.
    """

    def __init__(self) -> None:
        cudnn: Any = torch.backends.cudnn
        self._backends = torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn
        self._lock = threading.Lock()
        self._n_inside = 0
        self._before: list[str] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._before = [backend.fp32_precision for backend in self._backends]
                for backend in self._backends:
                    backend.fp32_precision = "ieee"
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                for backend, precision in zip(self._backends, self._before, strict=True):
                    backend.fp32_precision = precision


true_float32 = _TrueFloat32()
