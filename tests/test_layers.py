"""The layers that several models share."""

import pytest
import torch

from vpbench.api import Pointwise, stochastic_depth


@pytest.mark.parametrize("onednn", [False, True])
def test_both_forms_of_a_pointwise_layer_are_its_convolution(onednn, monkeypatch):
    monkeypatch.setattr("vpbench.api.layers.ONEDNN", onednn)
    layer, x = Pointwise(5, 7), torch.randn(2, 5, 9, 4)
    torch.testing.assert_close(layer(x), torch.nn.functional.conv2d(x, layer.weight, layer.bias))


def test_stochastic_depth_drops_all_rows_of_a_clip_together_and_keeps_the_mean():
    torch.manual_seed(0)
    by_clip = stochastic_depth(torch.ones(4000 * 3, 2), 0.2, clips=4000).view(4000, -1)
    assert by_clip.unique(dim=0).tolist() == [[0.0] * 6, [1.25] * 6]
    assert by_clip.mean().item() == pytest.approx(1, abs=0.03)
