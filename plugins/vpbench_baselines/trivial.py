"""What a model must beat to have learned anything."""

from collections.abc import Iterable

import torch
from torch import Tensor

from vpbench.api import Model, Options, Task


class CopyLast(Model):
    def predict(self, context: Tensor, horizon: int, label: object, generators: object) -> Tensor:
        return context[:, -1:].expand(-1, horizon, -1, -1, -1)


class MeanFrame(Model):
    frame: Tensor

    def __init__(self, task: Task, options: Options) -> None:
        super().__init__(task, options)
        self.register_buffer("frame", torch.zeros(task.channels, task.height, task.width))

    def fit(self, batches: Iterable[Tensor]) -> None:
        for count, clips in enumerate(batches, 1):
            self.frame.lerp_(clips.mean((0, 1)), 1 / count)

    def predict(self, context: Tensor, horizon: int, label: object, generators: object) -> Tensor:
        return self.frame.expand(len(context), horizon, -1, -1, -1)
