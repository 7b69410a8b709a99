"""`train.cuda_graphs`, with a stand-in that records a CPU's operations and replays them without any of the Python."""

import random

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from devices import TRAINED, Training, ours
from toys import Tiny, TinyRecurrent
from vpbench.api import Update, UserError
from vpbench.train import cuda_graphs
from vpbench.train.replayed import is_replayed

GRAPHS = {"train.cuda_graphs": True}
CUDA = torch.device("cuda")


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.replays = [], 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func.namespace == "aten" and not func.is_view and torch.Tag.inplace_view not in func.tags:
            self.operations.append(tree_map_only(torch.Tensor, torch.detach, (func, args, kwargs or {}, result)))
        return result

    @torch.no_grad()
    def replay(self):
        """A CUDA graph does nothing while it is recorded. This has done its first replay by then."""
        self.replays += 1
        for func, args, kwargs, result in self.operations if self.replays > 1 else []:
            for old, new in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor):
                    old.copy_(new)


@pytest.fixture
def tapes(monkeypatch):
    found = []

    def record(self, function, inputs):
        own = tree_map_only(torch.Tensor, torch.clone, inputs)
        with Tape() as tape:
            result = function(*own)
        found.append(tape)
        return cuda_graphs._Recording(tape, cuda_graphs._tensors(own), result)

    monkeypatch.setattr(cuda_graphs.Graphs, "_record", record)
    monkeypatch.setattr(cuda_graphs.Graphs, "_warm_up", lambda self, function, inputs: function(*inputs))
    monkeypatch.setattr("vpbench.train.loop.is_replayed", lambda entry, *_: entry.train.cuda_graphs)
    return found


def losses(model, keys, points=(0, 0.2, 0.45, 0.7, 0.9), **options):
    training = Training(model, keys=keys, **options)
    return [training.step(progress).item() for progress in points]


@pytest.mark.parametrize("name", TRAINED)
def test_a_replayed_step_trains_as_a_plain_one(name, tapes):
    replayed, plain = (losses(name, keys, sampler="ss_rss", rich=True) for keys in (GRAPHS, {}))
    assert replayed == pytest.approx(plain, rel=1e-3)
    assert [tape.replays for tape in tapes] == [4]


@pytest.mark.parametrize("name", ours("sampler"))
def test_a_sampler_is_asked_anew_for_each_pass_of_a_replayed_step(name, tapes):
    keys = {"train.batch_size": 3, "train.accumulate": 2, "train.weight_decay": 0.1}
    points = 0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9
    replayed, plain = (losses(TinyRecurrent, keys | own, points, sampler=name) for own in (GRAPHS, {}))
    assert replayed == pytest.approx(plain, rel=1e-4)
    assert len(tapes) == (3 if name.startswith("sss") else 1)  # the probe has one for each size of pass


class DrawingInPython(Tiny):
    def loss(self, context, future):
        return super().loss(context, future) * random.random()


def test_python_is_frozen_in_a_graph_so_a_model_gets_one_only_if_asked(tapes):
    assert losses(DrawingInPython, GRAPHS)[2:] != pytest.approx(losses(DrawingInPython, {})[2:], rel=0.01)
    assert not is_replayed(Training(DrawingInPython).entry, Update(), CUDA)
    assert is_replayed(Training(DrawingInPython, keys=GRAPHS).entry, Update(), CUDA)


def test_batches_with_holes_are_not_replayed(tapes):
    assert losses(TinyRecurrent, GRAPHS, holes=True) == pytest.approx(losses(TinyRecurrent, {}, holes=True), rel=1e-5)
    assert not tapes


def test_a_checkpoint_holds_nothing_of_the_graph(tapes):
    def groups(keys):
        training = Training("convlstm", keys=keys)
        for _ in range(3):
            training.step()
        return [group | {"lr": type(group["lr"])} for group in training.trainer.updaters[0].state()["groups"]]

    assert groups(GRAPHS) == groups({})


def test_what_a_graph_cannot_hold_is_refused():
    with pytest.raises(UserError, match="checkpoint_activations"):
        is_replayed(Training("convlstm", keys=GRAPHS | {"train.checkpoint_activations": True}).entry, Update(), CUDA)
    with pytest.raises(UserError, match="own optimiser"):
        is_replayed(Training("convlstm", keys=GRAPHS).entry, Update(optimiser=torch.optim.SGD), CUDA)
