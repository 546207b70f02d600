import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from bci_models import labram
from bci_models.base import UserError
from bci_models.families import FAMILIES
from bci_stream.dsp.channels import CHANNEL_SETS
from tests.references import architecture, load_backbone, reference, reference_error, write_labram, write_reve

S22 = CHANNEL_SETS["s22"]


@pytest.mark.parametrize("name", ["reve-small-test", "reve-base"])
def test_reve_matches_its_authors(name, tmp_path):
    assert reference_error(name, "reve-base", write_reve(name, tmp_path)) < 1e-4


@pytest.mark.parametrize("naming", ["authors", "hub"])
def test_labram_matches_its_authors(naming, tmp_path):
    assert reference_error("labram-base", "labram-base", write_labram(naming, tmp_path)) < 1e-4


@pytest.mark.parametrize("name", ["reve-base", "reve-large", "labram-base"])
def test_random_weights_have_the_published_architecture(name):
    assert FAMILIES[name].config.items() <= reference(name)["config"].items()


@pytest.mark.parametrize(("model", "counted", "count"), [("reve-base", "lora_", 540_672), ("labram-base", "", 77_202)])
def test_lora_has_the_papers_parameters_and_all_get_a_gradient(model, counted, count):
    built = architecture(model, "random", ("C3", "Cz"))
    network = built.family.build(built, load_backbone(built))
    trainable = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    assert sum(weight.numel() for name, weight in trainable.items() if counted in name) == count
    assert all("lora_" in name or name.startswith("head.") for name in trainable)
    optimiser = torch.optim.SGD(trainable.values(), lr=0.01)
    for _ in range(2):  # B starts at zero, so A has a gradient only from the second step
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(torch.randn(2, 2, built.n_samples)), torch.arange(2)).backward()
        optimiser.step()
    assert [name for name, weight in trainable.items() if not weight.grad.any()] == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("ln.bias"), "1 missing, such as ln.bias"),
        (lambda tensors: tensors.update(extra=torch.ones(1)), "1 unexpected, such as extra"),
        (lambda tensors: tensors.update({"ln.bias": torch.ones(3)}), "1 misshapen"),
    ],
)
def test_weights_load_strictly(change, message, small_reve, tmp_path):
    tensors = load_file(small_reve / "model.safetensors")
    change(tensors)
    save_file(tensors, tmp_path / "model.safetensors")
    shutil.copy(small_reve / "config.json", tmp_path)
    with pytest.raises(UserError, match=message):
        load_backbone(architecture("reve-base", tmp_path, S22))


def test_a_replaced_backbone_is_refused(tmp_path):
    built = architecture("reve-base", write_reve("reve-small-test", tmp_path), S22)
    save_file({"other": torch.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="not the backbone that this decoder was trained on"):
        load_backbone(built)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"model": Payload()}, tmp_path / "labram.pth")
    with pytest.raises(UserError, match="holds more than tensors"):
        load_backbone(architecture("labram-base", tmp_path, S22))
    assert not (tmp_path / "ran").exists()


def test_an_unreachable_hub_gets_the_steps_to_take():
    with pytest.raises(UserError, match=r"huggingface.co/brain-bzh/reve-base.*hf auth login.*--weights PATH"):
        FAMILIES["reve-base"].backbone(None)


def test_weights_come_from_the_hubs_cache(small_reve, tmp_path, monkeypatch):
    repository = tmp_path / "models--brain-bzh--reve-base"
    shutil.copytree(small_reve, repository / "snapshots" / "abc")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    backbone = FAMILIES["reve-base"].backbone(None)
    assert (backbone.source, backbone.config["embed_dim"]) == ("brain-bzh/reve-base", 64)


def test_unknown_electrodes_are_errors():
    assert reference("labram-base")["electrode_order"] == labram.ELECTRODES
    with pytest.raises(UserError, match="doesn't know FCC3h"):
        load_backbone(architecture("labram-base", "random", ("C3", "FCC3h")))
    with pytest.raises(UserError, match="No position is known for EMG"):
        architecture("reve-base", "random", ("C3", "EMG"))
