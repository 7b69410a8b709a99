"""Our plugins keep the contract, and each check catches a plugin that breaks it."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import noise, write_frames
from made_up_datasets import kitti_caltech, ucf101
from made_up_fields import write_sevir, write_weatherbench
from toys import Tiny
from vpbench.api import (
    ClipGenerator,
    DatasetSpec,
    FrameMetric,
    Listing,
    Logger,
    LoggerSpec,
    MetricSpec,
    ModelSpec,
    Sampler,
    SamplerSpec,
)
from vpbench.registry.installed import installed
from vpbench.testing import CHECKS, check_plugin, run_checks


def kth():
    for person in (1, 2, 21):
        write_frames(f"data/person{person:02}_boxing_d1", noise(20, 16, 16, 3, seed=person), "image_{:04}.png")


def moving_mnist():
    Path("data").mkdir()
    header = np.array([2051, 20, 28, 28], ">i4").tobytes()
    Path("data/train-images-idx3-ubyte").write_bytes(header + noise(20, 28, 28).tobytes())


def natops():
    for subject in (1, 3, 4):
        name = f"g02s{subject:02}p01"
        write_frames(f"data/{name}", noise(42, 16, 16, 3, seed=subject), name + "-{:04}.png")


def a2d2():
    write_frames("data/front", noise(300, 16, 16, 3), "20180810150607_camera_frontcenter_{:09}.png")


def bair():
    for i, clip in enumerate(["train/1", "train/2", "test/1"]):
        write_frames(f"data/{clip}", noise(30, 16, 16, 3, seed=i))


def taxibj():
    rng = np.random.default_rng(0)
    counts = {"X_train": 20, "Y_train": 20, "X_test": 2, "Y_test": 2}
    Path("data").mkdir()
    np.savez("data/dataset.npz", **{key: rng.uniform(-1, 1, (n, 4, 2, 32, 32)) for key, n in counts.items()})


MADE_UP = {write.__name__: write for write in (kth, moving_mnist, natops, a2d2, bair, taxibj, ucf101, kitti_caltech)}
MADE_UP |= {"kth128": kth, "sevir": write_sevir, "weatherbench": lambda: write_weatherbench(steps=30, noise=1)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "item", [item for item in installed() if item.provider == "vpbench"], ids=lambda item: item.name
)
def test_every_plugin_of_ours_passes(item, request):
    if getattr(item.plugin.spec, "weights", ()):
        request.getfixturevalue("seeded_weights")
    root = None
    if item.name in MADE_UP:
        MADE_UP[item.name]()
        root = "data"
    check_plugin(item.name, data_root=root)


def test_a_plugin_whose_checks_were_all_skipped_does_not_pass(cli):
    done = cli("plugin", "check", "bair")
    assert done.status == 1
    assert "nothing was checked: its data is not here; give --data-root" in done.out
    with pytest.raises(AssertionError, match="nothing was checked"):
        check_plugin("bair")


def model(spoil, start=lambda self: None):
    class Faulty(Tiny):
        def __init__(self, task, options):
            super().__init__(task, options)
            start(self)

        def predict(self, context, horizon, label, generators):
            return spoil(super().predict(context, horizon, label, generators), self)

    return ModelSpec(name="faulty", summary="", target=Faulty)


def sampler(future):
    return SamplerSpec(name="faulty", summary="", target=type("Faulty", (Sampler,), {"future": future}))


def metric(score, **spec):
    body = {"score": lambda self, pred, truth, context: score(pred, truth)}
    return MetricSpec(name="faulty", summary="", target=type("Faulty", (FrameMetric,), body), **spec)


def dataset(make):
    def listing(root, options):
        return Listing(generator=ClipGenerator(lambda rng, split: (make(rng, options.frames), None)))

    return DatasetSpec(name="faulty", summary="", target=listing, embedded=True)


def error(pred, truth):
    return (pred - truth).abs().mean((2, 3, 4))


def counting(self, progress, probe):
    self.calls = getattr(self, "calls", 0) + 1
    return 1 / self.calls


TICKS = itertools.count()

FAULTS = {
    ("model", "shapes"): model(lambda x, m: x[:, :, :1]),
    ("model", "odd_sizes"): model(lambda x, m: x[..., : x.shape[-1] // 2 * 2]),
    ("model", "other_horizons"): model(lambda x, m: x[:, :10]),
    ("model", "ranges"): model(lambda x, m: 255 * x),
    ("model", "repeatable"): model(lambda x, m: x, lambda m: m.conv.bias.data.fill_(next(TICKS) % 7 / 7)),
    ("model", "declared_noise"): model(lambda x, m: x + 0.01 * torch.randn_like(x)),
    ("model", "batch_independent"): model(lambda x, m: x - x.mean(0) / 2),
    ("model", "restores"): model(lambda x, m: x + m.offset, lambda m: setattr(m, "offset", torch.rand(()))),
    ("model", "uses_conditions"): replace(model(lambda x, m: x), conditions=("actions",)),
    ("model", "other_device"): model(lambda x, m: x + torch.zeros(x.shape)),
    ("model", "gradients"): model(lambda x, m: x, lambda m: setattr(m, "spare", torch.nn.Linear(1, 1))),
    ("model", "overfits"): model(lambda x, m: 0 * x),
    ("sampler", "shapes"): sampler(lambda self, progress, probe: torch.ones(len(probe.truth))),
    ("sampler", "ranges"): sampler(lambda self, progress, probe: 1 - 2 * progress),
    ("sampler", "repeatable"): sampler(counting),
    ("sampler", "other_device"): sampler(lambda self, progress, probe: (probe.truth * torch.ones(1)).mean()),
    ("metric", "other_device"): metric(lambda pred, truth: error(pred, truth) * torch.ones(1)),
    ("metric", "shapes"): metric(lambda pred, truth: error(pred, truth).mean(1)),
    ("metric", "repeatable"): metric(lambda pred, truth: pred.sub_(truth).abs().mean((2, 3, 4))),
    ("metric", "batch_independent"): metric(lambda pred, truth: error(pred, truth) / len(pred)),
    ("metric", "direction"): metric(error, better="higher"),
    ("logger", "takes_what_it_is_given"): LoggerSpec(
        name="faulty", summary="", target=type("Faulty", (Logger,), {"log": lambda self, values: None})
    ),
    ("dataset", "shapes"): dataset(lambda rng, frames: rng.random((14, 8, 8, 1))),
    ("dataset", "ranges"): dataset(lambda rng, frames: 255 * rng.random((frames, 8, 8, 1))),
    ("dataset", "repeatable"): dataset(lambda rng, frames: np.full((frames, 8, 8, 1), next(TICKS) % 997 / 997)),
    ("dataset", "held_out"): dataset(lambda rng, frames: np.zeros((frames, 8, 8, 1))),
}


def test_a_sampler_is_checked_only_on_clips_that_its_spec_takes():
    spec = sampler(lambda self, progress, probe: probe.truth[:, :, 2].mean((2, 3)))
    check_plugin(replace(spec, check=lambda task, options: "it needs colour" if task.channels != 3 else None))


@pytest.mark.parametrize(("kind", "check"), [(kind, check.__name__) for kind in CHECKS for check in CHECKS[kind]])
def test_each_check_catches_its_fault_and_says_what_to_fix(kind, check):
    result = next(result for result in run_checks(FAULTS[kind, check]) if result.check == check)
    assert result.status == "FAILED"
    assert "Error:" not in result.message
