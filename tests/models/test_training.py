from functools import partial

import numpy as np
import pytest
import torch
from pyriemann.tangentspace import TangentSpace

from bci_models import networks, riemann, training
from bci_models.catalog import Architecture, Recipe
from bci_models.eegnet import Eegnet, EegnetV1
from bci_models.families import FAMILIES
from bci_models.families.interface import Progress
from bci_models.reve import Reve, ReveConfig
from tests.references import architecture

RANDOM = np.random.default_rng(0)
WINDOWS = RANDOM.standard_normal((40, 3, 800), dtype=np.float32)
LABELS = np.arange(40) % 3
ROWS = np.arange(24), np.arange(24, 32), np.arange(32, 40)
CHANNELS = ("C3", "Cz", "C4")


def test_the_epoch_is_chosen_on_validation_data():
    inputs = np.array([[1.0], [-1.0], [1.0], [-1.0]], np.float32)
    labels = np.array([0, 1, 1, 0])  # validation disagrees with training, so every epoch makes it worse
    network = torch.nn.Linear(1, 2)
    torch.nn.init.zeros_(network.weight), torch.nn.init.zeros_(network.bias)
    examples = [training.Examples(inputs, labels, np.array(rows)) for rows in ([0, 1], [2, 3])]
    recipe = Recipe(epochs=6, learning_rate=0.1, warmup_epochs=0)
    epoch, history = training.train(network, recipe, *examples, Progress())
    assert epoch == 1
    assert [each.epoch for each in history] == [1, 2, 3, 4, 5, 6]
    assert history[0].train_loss == pytest.approx(np.log(2))
    assert history[-1].train_loss < np.log(2) < history[0].validation_loss < history[-1].validation_loss
    assert network.weight.abs().max() < 0.11


def test_head_only_runs_the_backbone_once_for_all_folds(small_reve):
    built = architecture("reve-base", small_reve, CHANNELS, mode="head", n_classes=3)
    trainer = built.family.trainer(built, Recipe(epochs=3), {None: WINDOWS[..., :740]}, LABELS, "cpu")
    seen = []
    trainer.backbone.register_forward_hook(lambda module, inputs, output: seen.append(len(output)))
    fitted = [trainer.fit(*ROWS[:2], Progress()) for _ in range(2)]
    assert sum(seen) == len(WINDOWS)
    whole = built.family.restore(built, fitted[0].tensors)
    np.testing.assert_allclose(
        training.outputs(whole, trainer.windows[None], ROWS[2]), fitted[1].logits(ROWS[2], None), atol=1e-5
    )


@pytest.mark.parametrize(("model", "n_threads"), [(Eegnet, 1), (EegnetV1, 2)])
def test_eegnet_trains_on_one_thread_and_leaves_torchs_setting(model, n_threads, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    network = model(3, 800, 3)
    seen = set()
    network.register_forward_hook(lambda *_: seen.add(torch.get_num_threads()))
    examples = training.Examples(WINDOWS, LABELS, np.arange(2))
    training.train(network, Recipe(epochs=1), examples, examples, Progress())
    assert seen == {n_threads}
    assert torch.get_num_threads() == 2


def test_the_learning_rate_warms_up_then_decays():
    rates = [training.learning_rate(Recipe(), epoch) for epoch in (0, 2.5, 5, 27.5, 50)]
    assert rates == pytest.approx([0, 2.5e-4, 5e-4, 2.5e-4, 0])


def test_tangent_vectors_equal_pyriemanns():
    at_identity = TangentSpace().fit(np.eye(3)[None])
    expected = at_identity.transform(riemann.covariance(WINDOWS, riemann.SHRINKAGE))
    np.testing.assert_allclose(riemann.tangent_vectors(WINDOWS), expected, atol=1e-9)


@pytest.mark.parametrize("n_channels", [22, 64])
def test_a_pass_of_reve_large_leaves_room_in_12_gb(n_channels):
    """Counted on shapes alone and in float32, which mixed precision only lowers."""
    kept, channels = {}, tuple(map(str, range(n_channels)))
    with torch.device("meta"):
        backbone = Reve(ReveConfig(**FAMILIES["reve-large"].config)).requires_grad_(False)
        sizes = {"n_samples": 740, "n_classes": 2, "positions_m": [(0, 0, 0)] * n_channels}
        architecture = Architecture(model="reve-large", channels=channels, mode="lora", **sizes)
        backbone.place(architecture)
        network = networks.classifier(architecture, backbone)
        windows = torch.zeros(networks.pass_size(network, torch.device("cuda")), len(channels), 740)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: kept.setdefault(x.untyped_storage()._cdata, x), lambda x: x
        ):
            network(windows)
    assert 2e9 < sum(x.untyped_storage().nbytes() for x in kept.values()) < 10e9
