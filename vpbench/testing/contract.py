"""What the checks of every kind share. A check's docstring is its rule."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vpbench.api import Task
from vpbench.registry.installed import Plugin

CPU = torch.device("cpu")


class BrokenContractError(Exception):
    pass


class NotApplicableError(Exception):
    pass


@dataclass(frozen=True)
class Subject:
    plugin: Plugin[Any]
    data_root: Path | None

    def accepted(self, tasks: list[Task], options: Any) -> list[Task]:
        """Those that the spec's `check` does not refuse."""
        check = self.plugin.spec.check
        if not (taken := [task for task in tasks if not (check and check(task, options))]):
            raise NotApplicableError("its spec refuses these clips")
        return taken


def require(condition: object, remedy: str) -> None:
    if not condition:
        raise BrokenContractError(remedy)


def same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-3, atol=1e-3)


def blobs(task: Task, clips: int, seed: int = 0) -> Tensor:
    """Clips (B, context + horizon, C, H, W) of a soft spot that drifts."""
    start, step = torch.rand(2, 2, clips, 1, 1, 1, 1, generator=torch.Generator().manual_seed(seed))
    time = torch.arange(task.context + task.horizon).view(-1, 1, 1, 1)
    y, x = 0.25 + 0.5 * start + 0.06 * (step - 0.5) * time
    rows, cols = torch.linspace(0, 1, task.height)[:, None], torch.linspace(0, 1, task.width)
    spot = torch.exp(-((rows - y) ** 2 + (cols - x) ** 2) / 0.08)
    return spot * torch.linspace(1, 0.6, task.channels).view(-1, 1, 1)
