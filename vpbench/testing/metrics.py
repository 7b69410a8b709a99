"""Checks for metrics."""

import torch
from torch import Tensor

from vpbench.api import Channel, FieldInfo, FrameMetric, PooledMetric, SetMetric, SwapMetric, Task
from vpbench.evaluation.scoring import build_metric
from vpbench.plan.metrics import MetricPlan
from vpbench.runtime.meta import META
from vpbench.stats import pooled
from vpbench.testing.contract import NotApplicableError, Subject, blobs, require, same
from vpbench.testing.devices import stand_in_gpu

TASKS = [Task(3, 43, 59, 2, 3), Task(1, 43, 59, 2, 9), Task(3, 181, 190, 2, 9)]
TASKS += [Task(1, 43, 59, 2, 3, field=FieldInfo((Channel("t", "K"),), latitudes=tuple(range(43))))]


class _Trial:
    def __init__(self, subject: Subject) -> None:
        options = subject.plugin.spec.options(**subject.plugin.spec.example)
        self.task = task = subject.accepted(TASKS, options)[0]
        self.metric = build_metric(MetricPlan(subject.plugin, options, asked=True))
        self.context, self.truth = blobs(task, 2).tensor_split([task.context], 1)
        noise = torch.rand(2, *self.truth.shape, generator=torch.Generator().manual_seed(0))
        self.samples = (self.truth + noise) / 2
        if isinstance(self.metric, PooledMetric):
            self.metric.task = task
            self.metric.fit(lambda: iter([(blobs(task, 1, seed=1)[0], None)]))

    def to(self, device: torch.device) -> _Trial:
        self.metric.to(device)
        self.context, self.truth, self.samples = (x.to(device) for x in (self.context, self.truth, self.samples))
        return self

    @torch.no_grad()
    def values(self, samples: Tensor | None = None, clips: slice = slice(None)) -> Tensor:
        """Scores, a pooled metric's sums, or a set metric's features."""
        samples = (self.samples if samples is None else samples)[:, clips]
        if isinstance(self.metric, SetMetric):
            return self.metric.features(samples[0])
        if isinstance(self.metric, PooledMetric):
            return self.metric.sums(samples, self.truth[clips], None, None)
        if isinstance(self.metric, SwapMetric):
            return self.metric.score(samples[0], self.samples[1, clips], self.truth[clips])
        if isinstance(self.metric, FrameMetric):
            return self.metric.score(samples[0], self.truth[clips], self.context[clips])
        return self.metric.score(samples, self.truth[clips])


def shapes(subject: Subject) -> None:
    """A finite value for each clip and frame (or a vector for each clip), at an odd frame size."""
    trial = _Trial(subject)
    values = trial.values()
    if isinstance(trial.metric, SetMetric):
        require(
            values.ndim == 2 and len(values) == 2, f"features gave {tuple(values.shape)}. Return (clips, features)."
        )
    elif isinstance(trial.metric, PooledMetric):
        expected = *trial.truth.shape[:2], len(trial.metric.columns()), pooled.TERMS[trial.metric.pooling]
        require(values.shape == expected, f"sums gave {tuple(values.shape)}. Return (clips, frames, columns, terms).")
    else:
        require(
            values.shape == trial.truth.shape[:2],
            f"score gave {tuple(values.shape)}. Return (clips, frames): vpbench averages.",
        )
    require(values.isfinite().all(), "Its values are not finite.")


def repeatable(subject: Subject) -> None:
    """It leaves its inputs as they were, and gives the same values twice."""
    trial = _Trial(subject)
    before, first = torch.cat([*trial.samples, trial.truth]), trial.values()
    require(
        torch.equal(before, torch.cat([*trial.samples, trial.truth])),
        "It changes its inputs, which other metrics share. Avoid in-place operations on them.",
    )
    require(
        torch.equal(first, trial.values()),
        "The same clips scored differently twice. Keep no state, and draw no random numbers.",
    )


def batch_independent(subject: Subject) -> None:
    """A clip's value does not depend on the other clips of its batch."""
    trial = _Trial(subject)
    require(
        same(trial.values()[1:], trial.values(clips=slice(1, 2))),
        "A clip alone scores otherwise than in a batch. Reduce over pixels only.",
    )


def direction(subject: Subject) -> None:
    """The truth scores finitely, and better than noise does."""
    if (better := subject.plugin.spec.better) is None:
        raise NotApplicableError("it has no better direction")
    trial = _Trial(subject)
    perfect, noisy = trial.values(trial.truth.expand_as(trial.samples).clone()), trial.values()
    require(perfect.isfinite().all(), "A perfect prediction's value is not finite. Cap it.")
    if isinstance(trial.metric, SetMetric):
        true = perfect.double().numpy()
        scores = [trial.metric.distance(features.double().numpy(), true) for features in (perfect, noisy)]
    elif isinstance(trial.metric, PooledMetric):
        scores = [float(pooled.score(trial.metric.pooling, sums.sum(0)[:, 0].numpy())) for sums in (perfect, noisy)]
    else:
        scores = [perfect.mean().item(), noisy.mean().item()]
    gain = scores[1] - scores[0] if better == "lower" else scores[0] - scores[1]
    require(
        gain > 0, f"The truth scores {scores[0]:.4g} and noise {scores[1]:.4g}, but its spec says better='{better}'."
    )


def other_device(subject: Subject) -> None:
    """No tensor stays on the CPU when the metric and its clips are on a GPU."""
    trial = _Trial(subject).to(META)
    with stand_in_gpu():
        trial.values()


CHECKS = shapes, repeatable, batch_independent, direction, other_device
