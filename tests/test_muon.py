import pytest
import torch
from torch import nn

from helpers import TINY, run, weight_files
from vpbench.train.muon import Muon, matrices


@pytest.mark.parametrize("shapes", [[(16, 40), (16, 40), (40, 16)], [(12, 4, 3, 3)]])
def test_it_moves_weights_as_torchs_muon_moves_them_as_matrices(shapes):
    torch.manual_seed(0)
    ours = [nn.Parameter(torch.randn(shape)) for shape in shapes]
    starts = [p.detach().flatten(1).clone() for p in ours]
    theirs = [nn.Parameter(start.clone()) for start in starts]
    muon = Muon(ours, 0.1, momentum=0.8, weight_decay=0.1)
    reference = torch.optim.Muon(theirs, 0.1, weight_decay=0.1, momentum=0.8, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.flatten(1).clone()
        muon.step()
        reference.step()
    for a, b, start in zip(ours, theirs, starts, strict=True):
        assert (a.flatten(1) - b).norm() < 0.03 * (b - start).norm()  # theirs rounds to bfloat16


def test_tables_biases_depthwise_and_narrow_layers_are_left_to_adam():
    dense, conv = nn.Linear(8, 8), nn.Conv2d(1, 8, 3)
    model = nn.Sequential(nn.Embedding(9, 9), dense, nn.Conv2d(8, 8, 3, groups=8), conv, nn.Linear(8, 1))
    assert list(map(id, matrices(model))) == [id(dense.weight), id(conv.weight)]


def test_its_rate_reaches_the_training():
    for rate in (1, 2):
        run("convlstm", TINY | {"train.muon": rate}, out=str(rate))
    assert weight_files("1", "convlstm*") != weight_files("2", "convlstm*")
