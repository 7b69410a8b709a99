"""An update's loss in the form that torch.compile and CUDA graphs need: the same operations in every step.

Whatever changes over the training enters as a tensor. A sampler is ordinary Python that may branch on the progress,
so it is asked beforehand.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vpbench.api import Loss, Model, Probe, Update
from vpbench.plan.entries import Entry
from vpbench.runtime.batches import Batch
from vpbench.train.objective import Objective, Stage
from vpbench.train.rollout import Rollout, on_device


class StaticObjective(Objective):
    def __init__(self, model: Model, entry: Entry, update: Update) -> None:
        super().__init__(model, entry, update)
        wrap: Callable[[Any], Any] = torch.compile(dynamic=False) if entry.train.compile else lambda function: function
        self._own_loss, self._rollout, self._probe = wrap(Objective.own_loss), wrap(_rollout), wrap(_probe)

    def stage(self, batch: Batch, progress: float, draws: Tensor, run: Callable[..., Tensor]) -> Stage:
        if self.sampler is None:
            return Stage(on_device(progress, draws.device))
        known, (clips, frames) = self.model.task.context, batch.frames.shape[:2]

        def for_each_slot(epsilon: float | Tensor, slots: int) -> Tensor:
            return draws.new_empty(clips, slots).copy_(on_device(epsilon, draws.device).detach())

        stage = Stage(on_device(progress, draws.device), for_each_slot(self.sampler.context(progress), known - 1))
        if slots := frames - known - 1:
            probe = Probe(batch.frames[:, known:-1], lambda: run(self.free_run, batch, stage, draws))
            return stage._replace(in_future=for_each_slot(self.sampler.future(progress, probe), slots))
        return stage

    @torch.no_grad()
    def free_run(self, batch: Batch, stage: Stage, draws: Tensor) -> Tensor:
        return self._probe(self.model, batch, stage, draws)

    def own_loss(self, batch: Batch, progress: float | Tensor) -> Loss:
        return self._own_loss(self, batch, progress)

    def rollout_loss(self, batch: Batch, stage: Stage, draws: Tensor) -> tuple[Loss, dict[str, Tensor]]:
        return self._rollout(self.model, batch, stage, draws, self.recompute)


def _rollout(model: Any, batch: Batch, stage: Stage, draws: Tensor, recompute: bool) -> tuple[Loss, dict[str, Tensor]]:
    assert stage.in_context is not None
    rollout = Rollout(model, batch, stage.progress, draws, recompute)
    rollout.read_context(stage.in_context)
    if stage.in_future is not None:
        rollout.feed_future(stage.in_future)
    return rollout.loss(), rollout.epsilons


def _probe(model: Any, batch: Batch, stage: Stage, draws: Tensor) -> Tensor:
    """It reads the context for itself, as the loss has not begun."""
    assert stage.in_context is not None
    rollout = Rollout(model, batch, stage.progress, draws)
    rollout.read_context(stage.in_context)
    return rollout.free_run()
