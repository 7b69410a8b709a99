import pytest
import torch
from torch import nn
from torch.nn import functional as F

from vpbench.api import onednn_linear
from vpbench.runtime import fast_linear

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
CPU = torch.device("cpu")


@pytest.fixture
def calls(monkeypatch):
    made = []
    monkeypatch.setattr(fast_linear, "ONEDNN", True)
    monkeypatch.setattr(fast_linear, "onednn_linear", lambda *given: made.append(given) or onednn_linear(*given))
    return made


@pytest.mark.parametrize("bias", [False, True])
@torch.no_grad()
def test_a_wide_layer_gives_the_same_values_whatever_its_inputs_strides(calls, bias):
    layer, block = nn.Linear(128, 130, bias), torch.randn(3, 128, 256)
    inputs = [block[0, :, :128], block.mT, block[..., ::2], block[:1, :1, :128].expand(2, 5, -1), block[:0, :, :128]]
    with fast_linear.fast_linear(layer, CPU):
        found = [layer(x) for x in inputs]
    assert len(calls) == len(inputs)
    torch.testing.assert_close(found, [layer(x) for x in inputs])


def test_gradients_other_precisions_and_narrow_layers_are_left_to_torch(calls):
    model, x = nn.ModuleList([nn.Linear(128, 128), nn.Linear(128, 4)]), torch.randn(2, 128)
    with fast_linear.fast_linear(model, CPU):
        model[0](x).sum().backward()
        with torch.no_grad():
            model[1](x)
            with torch.autocast("cpu"):
                assert model[0](x).dtype == torch.bfloat16
            model[0].double()(x.double())
    assert calls == []


@pytest.mark.parametrize(
    ("options", "taken"),
    [
        ({}, True),
        ({"scale": 1.0}, True),
        ({"is_causal": True}, False),
        ({"attn_mask": torch.eye(500, 600) == 0}, False),
    ],
)
@torch.no_grad()
def test_long_attention_gives_the_same_values_and_masks_are_left_to_torch(monkeypatch, options, taken):
    products = []
    monkeypatch.setattr(fast_linear, "ONEDNN", True)
    monkeypatch.setattr("vpbench.api.products.LOGITS", 600 * 300)
    monkeypatch.setattr("vpbench.api.products.onednn_linear", lambda *x: products.append(x) or onednn_linear(*x))
    q, k, v = torch.randn(2, 600, 3, 2, 8).permute(2, 0, 3, 1, 4)
    given = q[:, :, 100:], k, v[..., :4]
    with fast_linear.fast_linear(nn.Linear(128, 128), CPU):
        found = F.scaled_dot_product_attention(*given, **options)
    assert bool(products) == taken
    torch.testing.assert_close(found, F.scaled_dot_product_attention(*given, **options))
