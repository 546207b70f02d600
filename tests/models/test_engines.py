import numpy as np
import pytest
import torch

from bci_models import devices, onnx_cache
from bci_models.base import UserError


@pytest.fixture
def exports(tmp_path, monkeypatch):
    """Exports a tiny real model into an empty cache, and counts how often."""
    monkeypatch.setenv("BCI_CACHE_DIR", str(tmp_path))
    from onnx import parser

    model = parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[1] window) => (float[1] y) {y = Neg(window)}'
    )

    def export(file):
        export.count += 1
        file.write_bytes(model.SerializeToString())

    export.count, export.size = 0, model.ByteSize()
    return export


def test_the_cache_stays_bounded_over_30_folds(exports, monkeypatch):
    monkeypatch.setattr(onnx_cache, "MAX_BYTES", 3 * exports.size)
    for fold in range(30):
        onnx_cache.load(f"fold{fold}", exports)
    assert len(list(onnx_cache.folder().glob("*/model.onnx"))) == 3
    onnx_cache.load("fold29", exports)
    assert exports.count == 30


def test_a_damaged_entry_is_built_again(exports):
    onnx_cache.load("key", exports)
    (onnx_cache.folder() / "key/model.onnx").write_bytes(b"cut")
    assert onnx_cache.load("key", exports)(np.ones(1, np.float32)) == -1


def test_a_missing_gpu_is_an_error():
    with pytest.raises(UserError, match="finds no GPU"):
        devices.choose_device(f"cuda:{torch.cuda.device_count()}")


def test_a_gpu_that_is_listed_but_fails_is_not_used(monkeypatch, caplog):
    n_working = torch.cuda.device_count()
    monkeypatch.setattr(devices, "gpu_count", lambda: n_working + 1)
    monkeypatch.setattr(devices, "_best_device", devices._best_device.__wrapped__)
    with pytest.raises(UserError, match=r"can't use the GPU .* --device cpu"):
        devices.choose_device(f"cuda:{n_working}")
    assert devices.choose_device() == ("cuda" if n_working else "cpu")
    assert n_working or "GPU 0 is not used" in caplog.text
