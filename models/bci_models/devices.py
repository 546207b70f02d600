"""Choosing between the CPU and a GPU, without importing torch where there is no GPU."""

import ctypes
import functools
import re
import sys
import warnings

from bci_models.base import UserError, first_line, log


def choose_device(asked: str = "auto") -> str:
    """The torch device that `--device` stands for. `auto` is the first GPU that works, or else the CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", asked):
        raise UserError(f"There is no device {asked!r}. Choose auto, cpu, cuda or cuda:N.")
    if asked == "cpu":
        return asked
    if asked == "auto":
        return _best_device()
    index = int(asked.partition(":")[2] or 0)
    if index >= gpu_count():
        raise UserError(f"torch finds no GPU {asked}. Install a CUDA build of torch, or pass --device cpu.")
    fault = _fault_of(index)
    if fault:
        raise UserError(f"torch can't use the GPU {asked} ({fault}). Update its driver, or pass --device cpu.")
    return asked


def gpu_count() -> int:
    """How many GPUs the driver lists. That is no proof that torch can use them."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count()


@functools.cache
def _best_device() -> str:
    for index in range(gpu_count()):
        fault = _fault_of(index)
        if not fault:
            return f"cuda:{index}" if index else "cuda"
        log.warning("GPU %d is not used, because torch can't compute on it (%s).", index, fault)
    return "cpu"


def _fault_of(index: int) -> str | None:
    """Why a small product fails on that GPU, as it does with a driver or a card that is too old for this torch."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):  # torch says the same at length
            ones = torch.ones(2, 2, device=f"cuda:{index}")
            (ones @ ones).cpu()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return first_line(error)
    return None
