"""A bounded cache of decoders compiled to ONNX. A hit needs neither torch nor the backbone's file."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from bci_models.base import Array, Tensors
from bci_models.catalog import Architecture

MAX_BYTES = 2_000_000_000
MAX_ENTRIES = 12


def folder() -> Path:
    """Where the cache is."""
    return Path(os.environ.get("BCI_CACHE_DIR") or platformdirs.user_cache_path("bci-stream-decoder")) / "onnx"


def key(architecture: Architecture, tensors: Tensors) -> str:
    """The name of a model in the cache. It changes with these tensors, the backbone's hash and this package's code."""
    digest = hashlib.sha256(architecture.model_dump_json(exclude={"backbone": {"source"}}).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].tobytes())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


def load(key: str, export: Callable[[Path], None]) -> Callable[[Array], Array]:
    """Open the cached model. `export` writes it where it is absent or damaged."""
    entry = folder() / key
    entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(entry.parent / "lock"):
        sizes = entry / "bytes"
        if not (sizes.exists() and sizes.read_text() == str(_bytes(entry))):
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()
            export(entry / "model.onnx")
            sizes.write_text(str(_bytes(entry)))
        os.utime(entry)
        _evict(keep=entry)
        return open_model(entry / "model.onnx")


def open_model(file: Path) -> Callable[[Array], Array]:
    """What runs an ONNX file on a batch of one window."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Otherwise its threads spin on after each window, and take a core from acquisition and drawing.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda window: session.run(None, {"window": np.ascontiguousarray(window)})[0]


def _bytes(entry: Path) -> int:
    return sum(file.stat().st_size for file in entry.glob("model.*"))


def _evict(keep: Path) -> None:
    others = [entry for entry in keep.parent.iterdir() if entry.is_dir() and entry != keep]
    total = _bytes(keep)
    for count, entry in enumerate(sorted(others, key=os.path.getmtime, reverse=True), start=2):
        total += _bytes(entry)
        if total > MAX_BYTES or count > MAX_ENTRIES:
            shutil.rmtree(entry, ignore_errors=True)
