"""Turning a trained network into an ONNX file or a CUDA graph, checked against eager torch on the CPU."""

import logging
import threading
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from bci_models import networks, onnx_cache
from bci_models.base import Array, UserError, agree, first_line, log
from bci_models.families.interface import Extractor
from bci_models.graphs import Graphed
from bci_models.precision import true_float32


def export_onnx(network: nn.Module, probes: list[Array], file: Path) -> None:
    """Write the network for inputs like `probes`, the longest of which is last, and check it on those."""
    log.info("Compiling the decoder for this computer. Later starts skip this step.")
    is_right = _check_against(network, probes)
    backbone = networks.transformer_in(networks.merge_lora(network))
    if backbone:
        backbone.fold()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # The exporter warns about torch's own internals.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.from_numpy(probes[-1]),),
            file,
            input_names=["window"],
            dynamic_shapes=({2: torch.export.Dim.DYNAMIC},) if len(probes) > 1 else None,
            verbose=False,
        )
    if not is_right(onnx_cache.open_model(file)):
        raise UserError("ONNX Runtime disagrees with torch on this decoder. Upgrade both, and report it.")


def on_gpu(network: nn.Module, probes: list[Array], device: str) -> tuple[str, Extractor]:
    """The name of the fastest route on that GPU that is right on `probes`, and that route."""
    is_right = _check_against(network, probes)
    networks.merge_lora(network.to(device))
    eager = _from_numpy(lambda window: network(window.to(device)))
    if not is_right(eager):
        raise UserError("The GPU disagrees with the CPU on this decoder. Pass --device cpu, and report it.")
    try:
        graph = _from_numpy(Graphed(network, torch.device(device)))
        for probe in probes:
            graph(probe * 2)  # recorded on other values than it is checked on
        if is_right(graph):
            return "CUDA graph", graph
        problem = "its result differs"
    except RuntimeError as error:
        problem = first_line(error)
    log.warning("This decoder can't run as a CUDA graph (%s). Using eager torch, which is slower.", problem)
    return "eager CUDA", eager


def _check_against(network: nn.Module, probes: list[Array]) -> Callable[[Extractor], bool]:
    """A test of whether another route gives what this network gives now."""
    expected = list(map(_from_numpy(network), probes))
    return lambda route: all(map(agree, map(route, probes), expected))


def _from_numpy(function: Callable[[Tensor], Tensor]) -> Extractor:
    one_at_a_time = threading.Lock()

    def run(window: Array) -> Array:
        with one_at_a_time, torch.no_grad(), true_float32:
            features: Array = function(torch.tensor(window)).cpu().numpy()
        return features

    return run
