"""`train.cuda_graphs`: a whole step of an update, from its loss to its optimiser, replayed as one CUDA graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vpbench.api import Model, Update, UserError
from vpbench.machine import world_size
from vpbench.plan.entries import Entry
from vpbench.runtime.batches import Batch
from vpbench.train.cuda_graphs import Graphs
from vpbench.train.objective import Losses, Stage
from vpbench.train.passes import Pass
from vpbench.train.rollout import on_device
from vpbench.train.updates import Updater

# So that a graph finds the tensors in them.
torch.export.register_dataclass(Batch)
torch.export.register_dataclass(Pass)


def is_replayed(entry: Entry, update: Update, device: torch.device) -> bool:
    if device.type != "cuda" or not entry.train.cuda_graphs:
        return False
    obstacles = {
        "several processes": world_size() > 1,
        "train.checkpoint_activations": entry.train.checkpoint_activations,
        "a model's own optimiser": update.optimiser is not None,
    }
    for name, holds in obstacles.items():
        if holds:
            raise UserError(f"train.cuda_graphs=true does not work with {name}.")
    return True


class ReplayedUpdater(Updater):
    static = True

    def __init__(
        self, model: Model, update: Update, parameters: list[Tensor], entry: Entry, device: torch.device, precision: str
    ) -> None:
        super().__init__(model, update, parameters, entry, device, precision)
        self.modes_changed()

    def modes_changed(self) -> None:
        self.step_graphs, self.probe_graphs = Graphs(self.device), Graphs(self.device)

    def step(self, done: int, passes: Sequence[Pass], seed: Callable[[Pass], None]) -> list[Losses]:
        if any(part.batch.mask is not None for part in passes):  # filling holes may wait for the device
            return super().step(done, passes, seed)
        stages, probe = [], partial(self.probe_graphs.run, self._in_precision)
        for part in passes:
            seed(part)
            stages.append(self.objective.stage(part.batch, done / self.all_steps, part.draws, probe))
        return self.step_graphs.run(self._whole_step, passes, stages, on_device(self._rate_share(done), self.device))

    def _whole_step(self, passes: Sequence[Pass], stages: Sequence[Stage], rate_share: Tensor) -> list[Losses]:
        self.model.zero_grad()
        losses = [self._backward(part, stage) for part, stage in zip(passes, stages, strict=True)]
        groups = self.optimisers.param_groups
        before: list[dict[str, Any]] = [dict(group) for group in groups]
        for group in groups:
            group["capturable"] = rate_share.is_cuda and torch.cuda.is_current_stream_capturing()
        self._apply_gradients(rate_share)
        for group, plain in zip(groups, before, strict=True):  # a checkpoint is the same with graphs as without
            group.clear()
            group.update(plain)
        return losses
