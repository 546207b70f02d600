"""Each fast route gives the values and the gradients of torch's or peft's plain one."""

import peft
import pytest
import torch
from torch.nn import functional

from bci_models import eegnet, labram, layers, reve
from tests.references import architecture, load_backbone


def assert_same(fast, plain, inputs, tolerance):
    """Compares the two results, and their gradients with respect to `inputs`."""
    torch.testing.assert_close(fast.float(), plain, atol=tolerance, rtol=0)
    direction = torch.randn_like(plain)
    gradients = [torch.autograd.grad(result.float(), inputs, direction) for result in (fast, plain)]
    torch.testing.assert_close(*gradients, atol=tolerance, rtol=tolerance)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("n_tokens", [3, 16, 89])
def test_attention_in_bfloat16(n_tokens):
    qkv = torch.randn(2, n_tokens, 3 * 40, requires_grad=True)
    plain = layers.attend(*layers.split_heads(qkv, 2))
    with torch.autocast("cpu", torch.bfloat16):
        fast = layers.attend(*layers.split_heads(qkv.bfloat16(), 2))
    assert_same(fast, plain, qkv, 0.03)


def test_a_projection_with_a_bias():
    layer = layers.Projection(6, 4)
    x = torch.randn(2, 5, 6, requires_grad=True)
    assert_same(layer(x), functional.linear(x, layer.weight, layer.bias), [x, *layer.parameters()], 1e-5)


def test_a_gated_layer_is_the_same_in_training():
    layer = reve.Geglu(6, 8, bias=False)
    x = torch.randn(2, 5, 6)
    with torch.no_grad():
        expected = layer(x)
    torch.testing.assert_close(layer(x), expected)


def test_an_adapter(small_reve):
    built = architecture("reve-base", small_reve, ("C3", "Cz"))
    layer = built.family.build(built, load_backbone(built)).get_submodule("backbone.transformer.layers.0.0.to_qkv")
    torch.nn.init.normal_(layer.lora_B["default"].weight)
    x = torch.randn(2, 5, layer.in_features, requires_grad=True)
    inputs = [x, *layer.lora_A.parameters(), *layer.lora_B.parameters()]
    assert_same(layer(x), peft.tuners.lora.Linear.forward(layer, x), inputs, 1e-4)


@pytest.mark.parametrize(("n_samples", "n_taps"), [(800, 65), (25, 17)])
def test_eegnets_filters(n_samples, n_taps):
    layer = eegnet.Depthwise(4, 4, n_taps, groups=4, bias=False)
    x = torch.randn(2, 4, n_samples, requires_grad=True)
    plain = functional.conv1d(x, layer.weight, padding="same", groups=4)
    with torch.no_grad():
        torch.testing.assert_close(layer(x), plain)
    assert_same(layer(x), plain, [x, layer.weight], 1e-4)


def test_a_folded_labram_gives_the_same_features():
    built = architecture("labram-base", "random", ("C3", "Cz"))
    backbone = load_backbone(built)
    window = torch.from_numpy(built.probe())
    expected = backbone(window)
    backbone.fold()
    assert isinstance(backbone.blocks[1], labram.FoldedBlock)
    torch.testing.assert_close(backbone(window), expected)
