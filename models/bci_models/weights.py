"""Finding a backbone's frozen weights, on the hub or on disk, and reading them."""

import argparse
import math
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from bci_models.base import UserError, sha256

SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


def find(path: Path) -> Path:
    """The weights file that a path stands for: itself, or the only one in that folder."""
    if path.name == "config.json":
        path = path.parent
    for suffix in SUFFIXES:
        files = list(path.glob(f"[!.]*{suffix}"))
        if len(files) == 1:
            return files[0]
    if not path.is_file():
        raise UserError(f"There is no single weights file at {path}. Name the file with --weights.")
    return path


def download(repository: str, others: Sequence[str], revision: str | None = None) -> Path:
    """Return the weights file of a hub repository, with the `others` beside it. Its directory is named by the commit.

    `revision` is a commit. By default it is the one in the cache, or else the newest.
    """
    import huggingface_hub

    def fetch_file(name: str, commit: str | None) -> Path:
        # The cache comes first, so that weights which are already here open no socket.
        cached = huggingface_hub.try_to_load_from_cache(repository, name, revision=commit)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, name, revision=commit))

    try:
        file = fetch_file("model.safetensors", revision)
        for name in others:
            fetch_file(name, file.parent.name)
        return file
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        raise UserError(
            f"Could not get {repository}. {_explain_failure(error, repository)} Or copy its files here and pass "
            "--weights PATH. The models eegnet and riemann need no download."
        ) from error


def _explain_failure(error: Exception, repository: str) -> str:
    """The hub's client reports some HTTP errors as a failed connection, with the response only in the error's cause."""
    from huggingface_hub.errors import HfHubHTTPError

    refusal = next((each for each in (error, error.__cause__) if isinstance(each, HfHubHTTPError)), None)
    login = f"Accept any terms at https://huggingface.co/{repository}, and run `hf auth login`."
    if refusal is None:
        return f"The hub did not answer ({type(error).__name__}). Check the connection. {login}"
    status = refusal.response.status_code
    reason = " ".join((refusal.server_message or refusal.response.reason_phrase).split()).rstrip(".")
    return f"The hub answered {status}: {reason}. {login if status in (401, 403) else 'Try again later.'}"


def read(file: Path, expected_sha256: str | None) -> dict[str, Tensor]:
    """The tensors of a checkpoint. No code in it is run."""
    if sha256(file) != expected_sha256:
        raise UserError(f"{file} is not the backbone that this decoder was trained on. Pass it with --weights.")
    try:
        if file.suffix == ".safetensors":
            return safetensors.torch.load_file(file)
        # A training checkpoint also holds its script's arguments and numpy scalars, under numpy 1's name.
        scalar = np.float64().__reduce__()[0]
        harmless: list[Any] = [argparse.Namespace, scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype]
        harmless += [type(np.dtype(kind)) for kind in ("float64", "float32", "int64")]
        with torch.serialization.safe_globals(harmless):
            checkpoint = torch.load(file, map_location="cpu", weights_only=True)
        return dict(checkpoint.get("model", checkpoint))
    except Exception as error:
        raise UserError(
            f"{file} is damaged or holds more than tensors ({type(error).__name__}). Download it again."
        ) from error


def require_shapes(tensors: Mapping[str, Tensor], shapes: Mapping[str, torch.Size], complaint: str) -> None:
    """Refuse, with `complaint`, if any tensor is missing, unexpected or misshapen."""
    problems = {
        "missing": [name for name in shapes if name not in tensors],
        "unexpected": [name for name in tensors if name not in shapes],
        "misshapen": [name for name in shapes if name in tensors and tensors[name].shape != shapes[name]],
    }
    found = [f"{len(names)} {kind}, such as {names[0]}" for kind, names in problems.items() if names]
    if found:
        raise UserError(f"{complaint} ({'; '.join(found)}). Check --weights.")


def random_tensors(shapes: Mapping[str, torch.Size]) -> dict[str, Tensor]:
    """Weights drawn from their names by numpy's frozen generator, so a decoder on them reopens anywhere."""
    return {name: _random_tensor(name, shape) for name, shape in shapes.items()}


def _random_tensor(name: str, shape: torch.Size) -> Tensor:
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) > 1:
        return torch.from_numpy(values / math.sqrt(math.prod(shape[1:]))).float()
    centre = 1 if name.endswith("weight") else 0
    return torch.from_numpy(0.1 * values + centre).float()
