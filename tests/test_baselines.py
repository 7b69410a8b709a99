import pytest
import torch

from devices import TRAINED, at_scale
from helpers import TINY, run, weight_files
from vpbench.api import Task
from vpbench_baselines.recurrent import winograd
from vpbench_baselines.recurrent.conv import Conv

RECURRENT = "convlstm", "predrnn", "predrnn_pp", "predrnn_v2", "mim", "e3d_lstm", "mau", "phydnet"


@pytest.mark.parametrize(
    ("name", "option"), [("predrnn_v2", "decoupling"), ("phydnet", "moments"), ("tau", "divergence")]
)
def test_the_extra_loss_reaches_the_training(name, option):
    for weight in (0, 10):
        run(name, TINY | {f"model.{option}": weight}, out=str(weight))
    assert weight_files("0", f"{name}*") != weight_files("10", f"{name}*")


@pytest.mark.parametrize("name", [*RECURRENT, "swinlstm_b"])
def test_sss_trains_them_unchanged(name):
    run(name, TINY, sampler="sss")
    assert len(set(weight_files(pattern=f"{name}*").values())) == 2


@pytest.mark.parametrize("name", TRAINED)
def test_the_small_scale_predicts_in_mixed_precision(name):
    model = at_scale(name, "small", Task(3, 16, 16, 2, 2))[1].eval()
    with torch.no_grad(), torch.autocast("cpu"):
        assert model.predict(torch.rand(1, 2, 3, 16, 16), 2, None, None).isfinite().all()


@pytest.mark.parametrize("size", [(16, 16), (13, 22)])
@pytest.mark.parametrize("onednn", {False, torch.backends.mkldnn.is_available()})
def test_winograds_convolution_and_its_gradients_are_those_of_torchs(size, onednn, monkeypatch):
    monkeypatch.setattr(winograd, "ONEDNN", onednn)
    monkeypatch.setattr(winograd, "SLICE", 65)
    torch.manual_seed(0)
    conv = Conv([16, 112], 70, 5)
    parts = [torch.randn(2, channels, *size, requires_grad=True) for channels in (16, 112)]
    ours = conv(*parts)
    assert "Winograd" in ours.grad_fn.name()
    exact = torch.nn.functional.conv2d(torch.cat(parts, 1).double(), conv.weight.double(), padding=2).float()
    direction = torch.randn_like(exact)
    found, expected = ([y, *torch.autograd.grad(y, [conv.weight, *parts], direction)] for y in (ours, exact))
    for a, b in zip(found, expected, strict=True):
        assert (a - b).norm() < 2e-5 * b.norm()
