"""Checkpoints in the forms that users download, filled with the weights that the reference outputs used."""

import argparse
import json
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from bci_models.catalog import Architecture
from bci_models.families import family_named
from bci_stream.dsp.channels import positions_m


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def reference_tensors(name):
    tensors = {}
    for key, shape in reference(name)["tensors"].items():
        w = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
        if len(shape) > 1:
            w /= np.sqrt(np.prod(shape[1:]))
        else:
            w = 1 + 0.1 * w if key.endswith("weight") else 0.1 * w
        tensors[key] = torch.from_numpy(w.astype(np.float32))
    return tensors


def write_reve(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(reference(name)["config"]))
    save_file(reference_tensors(name), folder / "model.safetensors")
    return folder


def write_labram(naming, folder):
    tensors = reference_tensors("labram-base")
    unused = {name: torch.ones(200) for name in ("norm.weight", "mask_token", "lm_head.weight", "final_layer.bias")}
    if naming == "hub":
        renamed = reference("labram-base")["hub_names"]
        save_file({renamed.get(k, k): v for k, v in (tensors | unused).items()}, folder / "model.safetensors")
        return folder
    checkpoint = {
        "model": {f"student.{k}": v for k, v in (tensors | unused).items()} | {"logit_scale": torch.ones(())},
        "optimizer": {"state": {}, "param_groups": [{"lr": np.float64(1e-5)}]},
        "args": argparse.Namespace(batch_size=64),
    }
    torch.save(checkpoint, folder / "labram-base.pth")
    return folder / "labram-base.pth"


def architecture(model, source, channels, mode="lora", n_classes=2):
    family = family_named(model)
    backbone = family.backbone(str(source))
    return Architecture(
        model=model,
        channels=channels,
        n_samples=family.samples_read(backbone, 800),
        n_classes=n_classes,
        mode=mode,
        backbone=backbone,
        positions_m=positions_m(channels) if family.reads_positions else None,
    )


def load_backbone(built):
    return built.family.load_backbone(built)


def reference_error(name, model, source):
    """The largest difference from the authors' features, through the loader that users' checkpoints take."""
    expected = reference(name)
    built = architecture(model, source, expected["channels"])
    x = (0.3 * np.random.RandomState(0).standard_normal((2, len(built.channels), 800))).astype(np.float32)
    features = load_backbone(built)(torch.from_numpy(x[..., : built.n_samples])).numpy()
    return np.abs(features - expected["features"]).max()
