"""What every family promises, on each device."""

import threading
from functools import partial

import numpy as np
import pytest
import torch

from bci_models import adapting, compiling, networks, onnx_cache, training
from bci_models.base import UserError
from bci_models.catalog import Recipe
from bci_models.engines import softmax, start_engine
from bci_models.families import FAMILIES, family_named
from bci_models.families.interface import Head, Progress
from bci_stream.decoder.design import Design
from bci_stream.dsp.events import Start

CHANNELS = ("C3", "Cz", "C4")
LABELS = np.arange(24) % 3
TRAIN, VALIDATION, TEST = np.arange(15), np.arange(15, 21), np.arange(21, 24)
OWN = "tests.models.own:"
# The large REVEs are the same code as the base ones.
MODELS = [name for name in FAMILIES if "large" not in name] + [
    f"{OWN}linear_end",
    f"{OWN}softmax_end",
    f"{OWN}riemannian",
]
# An ONNX export takes seconds, and the replay tests do one for each of the other networks.
EXPORTED = ["riemann", "csp", f"{OWN}riemannian", f"{OWN}linear_end", f"{OWN}softmax_end"]


@pytest.fixture
def trainer_of(small_reve):
    def trainer_of(model, device, mode=None, epochs=3):
        family = family_named(model)
        weights = "random" if model == "labram-base" else str(small_reve)
        options = {"weights": weights, "mode": mode} if family.pretrained else {}
        design = Design(model=model, classes=("a", "b", "c"), early=True, **options)
        built = design.card(Start("test", CHANNELS, 200, None), (1, 40)).architecture
        if model == "labram-base":
            shallow = built.backbone.model_copy(update={"config": built.backbone.config | {"depth": 2}})
            built = built.model_copy(update={"backbone": shallow})
        windows = np.random.default_rng(0).standard_normal((24, 3, built.n_samples), dtype=np.float32)
        windows[np.arange(24), LABELS] *= 2
        looks = {look: family.at_look(windows, look) for look in (*built.looks, None)}
        return built, windows, family.trainer(built, Recipe(epochs=epochs, batch_size=6), looks, LABELS, device)

    return trainer_of


@pytest.fixture
def trained(trainer_of):
    def trained(model, device):
        built, windows, trainer = trainer_of(model, device, epochs=2)
        return built, windows, trainer.fit(TRAIN, VALIDATION, Progress())

    return trained


@pytest.mark.parametrize("model", MODELS)
def test_training_scores_and_engines_give_the_cpus_float32_at_every_look(model, device, trained):
    built, windows, fitted = trained(model, device)
    on_cpu = adapting.predictor(built, fitted.tensors)
    engine = start_engine(built, fitted.tensors, device) if device == "cuda" or model in EXPORTED else None
    for look in *built.looks, None:
        expected = on_cpu(built.family.at_look(windows[TEST], look))
        np.testing.assert_allclose(fitted.logits(TEST, look), expected, atol=2e-5)
        if engine:
            np.testing.assert_allclose([engine.logits(each, look) for each in windows[TEST]], expected, atol=2e-5)
    if device == "cuda" and built.family.has_epochs:
        assert engine.name == "CUDA graph"


@pytest.mark.parametrize("model", MODELS)
def test_every_family_takes_another_head(model, device, trained):
    built, windows, fitted = trained(model, device)
    features = built.family.extractor(built, fitted.tensors, device)(windows[:2])
    head = Head(np.random.default_rng(0).normal(0, 0.1, (3, features.shape[1])), np.arange(3.0))
    tensors = built.family.with_head(built, fitted.tensors, head)
    np.testing.assert_allclose(adapting.predictor(built, tensors, device)(windows[:2]), head(features), atol=1e-4)
    if device == "cuda":
        engine = start_engine(built, fitted.tensors, device).with_head(head)
        np.testing.assert_allclose(engine.logits(windows[0]), head(features[0]), atol=1e-4)


@pytest.mark.parametrize(("factory", "n_features"), [("linear_end", 256), ("softmax_end", 3)])
def test_another_head_needs_no_new_export(factory, n_features, trained):
    built, windows, fitted = trained(OWN + factory, "cpu")
    features = start_engine(built, fitted.tensors, "cpu").features(windows[0])
    assert features.shape == (n_features,)
    cached = set(onnx_cache.folder().iterdir())
    tensors = built.family.with_head(built, fitted.tensors, Head(np.eye(3, n_features), np.ones(3)))
    np.testing.assert_allclose(start_engine(built, tensors, "cpu").logits(windows[0]), features[:3] + 1, atol=1e-6)
    assert set(onnx_cache.folder().iterdir()) == cached


@pytest.mark.parametrize("model", MODELS)
def test_a_family_drops_electrodes_if_it_says_so(model, trained):
    built, windows, fitted = trained(model, "cpu")
    if not built.family.drops_electrodes:
        with pytest.raises(UserError, match="can't be given other electrodes"):
            adapting.on_channels(built, fitted.tensors, ("C4", "C3"))
        return
    fewer = adapting.predictor(*adapting.on_channels(built, fitted.tensors, ("C3", "C4")))
    swapped = adapting.predictor(*adapting.on_channels(built, fitted.tensors, ("C4", "C3")))
    np.testing.assert_allclose(swapped(windows[:2, [2, 0]]), fewer(windows[:2, [0, 2]]), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "mode", "dtype"),
    [
        ("eegnet", None, "own"),
        ("reve-base", "lora", "own"),
        ("reve-base", "lora", torch.float16),
        ("reve-base", "full", "own"),
        ("labram-base", "head", "own"),
    ],
)
def test_an_interrupted_fit_resumes_to_the_same_result(model, mode, dtype, device, trainer_of, tmp_path, monkeypatch):
    if dtype != "own":  # as on an older GPU, where the loss is scaled, and a first scale that is too high falls
        monkeypatch.setattr(training, "training_dtype", lambda *_: dtype)
        monkeypatch.setattr(torch.amp, "GradScaler", partial(torch.amp.GradScaler, init_scale=2.0**19))
    _, _, trainer = trainer_of(model, device, mode)
    epochs = []

    def interrupt_once(epoch):
        epochs.append(epoch)
        if epochs == [1, 2]:
            raise KeyboardInterrupt

    progress = Progress(checkpoint=tmp_path / "state", on_epoch=interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(TRAIN, VALIDATION, progress)
    whole = trainer.fit(TRAIN, VALIDATION, Progress())
    resumed = trainer.fit(TRAIN, VALIDATION, progress)
    assert epochs == [1, 2, 3]
    tolerance = 0 if device == "cpu" else 1e-3  # a GPU adds in no fixed order
    losses = [[(each.epoch, each.train_loss, each.validation_loss) for each in fit.history] for fit in (resumed, whole)]
    np.testing.assert_allclose(*losses, atol=tolerance, rtol=0)
    np.testing.assert_allclose(resumed.logits(TEST, None), whole.logits(TEST, None), atol=tolerance, rtol=0)


@pytest.mark.parametrize("model", ["reve-base", "labram-base"])
def test_training_in_passes_and_in_16_bits_follows_plain_float32(model, device, trainer_of, monkeypatch):
    def losses(device):
        fitted = trainer_of(model, device)[2].fit(TRAIN, VALIDATION, Progress())
        return np.array([(each.train_loss, each.validation_loss) for each in fitted.history])

    mixed = losses(device)
    monkeypatch.setattr(training, "training_dtype", lambda *_: None)
    plain = losses("cpu")
    monkeypatch.setattr(training, "pass_size", lambda *_: 4)
    np.testing.assert_allclose(losses(device), plain, atol=1e-4)
    np.testing.assert_allclose(mixed, plain, atol=1e-2)
    assert np.ptp(plain[:, 1]) > 1e-3


@pytest.mark.parametrize("model", ["reve-base", f"{OWN}softmax_end", f"{OWN}riemannian"])
def test_fine_tuning_lowers_the_loss_on_its_trials(model, device, trained):
    built, windows, fitted = trained(model, "cpu")
    labels = (LABELS + 1) % 3

    def loss(tensors):
        logits = adapting.predictor(built, tensors, device)(windows)
        return -np.log(softmax(logits)[np.arange(24), labels]).mean()

    assert loss(adapting.fine_tune(built, fitted.tensors, windows, labels, device)) < 0.9 * loss(fitted.tensors)


def test_a_wrong_result_on_the_device_is_refused(device, trained, monkeypatch):
    built, _, fitted = trained("eegnet", "cpu")
    monkeypatch.setattr(networks, "merge_lora", lambda network: network.spatial.weight.data.mul_(1.1))
    with pytest.raises(UserError, match="GPU disagrees"):
        compiling.on_gpu(built.family.body(built, fitted.tensors), [built.probe()], device)


def test_a_network_that_no_graph_can_hold_runs_eagerly(device, trained):
    built, windows, fitted = trained(f"{OWN}waits", device)
    name, extract = compiling.on_gpu(built.family.body(built, fitted.tensors), [built.probe()], device)
    assert name == "eager CUDA"
    np.testing.assert_allclose(extract(windows[:1]), fitted.logits(np.arange(1), None), atol=2e-5)
    trained("eegnet", device)  # the device still draws random numbers


def test_an_engine_answers_while_another_is_compiled_and_trained(device, trained):
    model = "reve-base" if device == "cuda" else f"{OWN}linear_end"
    built, windows, fitted = trained(model, device)
    engine = start_engine(built, fitted.tensors, device)
    expected = [engine.logits(window) for window in windows[:2]]
    done = threading.Event()
    errors = [[], []]

    def decide(index):
        while not done.wait(0.0005):
            errors[index].append(np.abs(engine.logits(windows[index]) - expected[index]).max())

    deciders = [threading.Thread(target=decide, args=(index,)) for index in range(2)]
    for decider in deciders:
        decider.start()
    try:
        for _ in range(3):
            assert start_engine(built, trained(model, device)[2].tensors, device).name == engine.name
    finally:
        done.set()
        for decider in deciders:
            decider.join()
    assert max(errors[0]) == max(errors[1]) == 0


def test_scores_stay_float32_when_the_user_has_allowed_tf32(device, trained):
    built, windows, fitted = trained("labram-base", "cpu")
    expected = built.family.extractor(built, fitted.tensors)(windows)
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        features = built.family.extractor(built, fitted.tensors, device)(windows)
        assert torch.backends.cuda.matmul.allow_tf32
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    np.testing.assert_allclose(features, expected, atol=2e-5)
