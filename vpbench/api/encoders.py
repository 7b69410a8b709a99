"""Turning whatever conditions a task lists into vectors that steer a network's layers."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from vpbench.api.task import Task
from vpbench.errors import UserError

HIDDEN = 64
SUMMARY = 8  # values for each step, from which a whole clip's vectors are made

Conditions = Mapping[str, Tensor]


def step_by_step(task: Task, conditions: Conditions) -> dict[str, Tensor]:
    """Those that are known ahead, as (B, N + T - 1, width). Row t is for the step from frame t to frame t + 1."""
    ahead = {}
    for condition in task.conditions:
        if condition.kind == "step":
            ahead[condition.name] = conditions[condition.name]
        elif condition.kind == "frame":
            ahead[condition.name] = conditions[condition.name][:, 1:]
    return ahead


def at(ahead: Conditions, steps: int | slice) -> dict[str, Tensor]:
    return {name: values[:, steps] for name, values in ahead.items()}


def window(task: Task, conditions: Conditions, start: int) -> dict[str, Tensor]:
    """Those of one clip of the task, from frame `start` on. Past their end, their last row is repeated."""
    found = {}
    for condition in task.conditions:
        if start and condition.kind == "observed":
            raise UserError(f"The model cannot go on past its horizon, as it would need the future's {condition.name}.")
        values = conditions[condition.name]
        rows = start + torch.arange(condition.length(task.context, task.horizon), device=values.device)
        found[condition.name] = values[:, rows.clamp(max=values.shape[1] - 1)]
    return found


def modulate(x: Tensor, vector: Tensor) -> Tensor:
    """Scale and shift the channels of x (B, C, ...) by a vector (B, 2C), as in FiLM (Perez et al. 2018)."""
    scale, shift = vector.view(*vector.shape, *[1] * (x.ndim - 2)).chunk(2, 1)
    return torch.addcmul(x + shift, x, scale)


def _zeros(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _values_of_a_step(task: Task) -> int:
    """All of the context's observations, and each other condition with its change."""
    return sum(c.width * (task.context if c.kind == "observed" else 2) for c in task.conditions)


class _Encoder(nn.Module):
    """It gives zeros at first, so a model starts as it would without conditions."""

    def __init__(self, task: Task, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.task, self.widths = task, list(widths)
        self.first = nn.Linear(inputs + task.classes, HIDDEN)
        self.last = _zeros(HIDDEN, sum(widths))

    def _of_clip(self, label: Tensor | None, conditions: Conditions, names: Sequence[str]) -> list[Tensor]:
        parts = [conditions[name].flatten(1) for name in names]
        if label is not None and self.task.classes:
            parts.append((label[:, None] == torch.arange(self.task.classes, device=label.device)).float())
        return parts

    def _for_each_step(self, label: Tensor | None, conditions: Conditions, steps: int) -> list[Tensor]:
        """The label and the context's observations, repeated."""
        observed = [condition.name for condition in self.task.conditions if condition.kind == "observed"]
        return [part[:, None].expand(-1, steps, -1) for part in self._of_clip(label, conditions, observed)]

    def _vectors(self, features: Tensor) -> Tensor:
        return self.last(nn.functional.gelu(self.first(features)))


class ClipEncoder(_Encoder):
    """For a model that makes all frames at once: vectors (B, width), each from the label and all conditions."""

    def __init__(self, task: Task, widths: Sequence[int]) -> None:
        super().__init__(task, sum(c.width * c.length(task.context, task.horizon) for c in task.conditions), widths)

    def forward(self, label: Tensor | None, conditions: Conditions) -> list[Tensor]:
        parts = self._of_clip(label, conditions, [condition.name for condition in self.task.conditions])
        return list(self._vectors(torch.cat(parts, 1)).split(self.widths, 1))


class StepEncoder(_Encoder):
    """For a recurrent model: vectors (B, width) for each step, from the label, the context's observations, and that
    step's conditions with their change since the step before.
    """

    def __init__(self, task: Task, widths: Sequence[int]) -> None:
        super().__init__(task, _values_of_a_step(task), widths)

    def forward(self, label: Tensor | None, conditions: Conditions) -> list[list[Tensor]]:
        """A list over the steps. If nothing changes with time it has one item, which serves for all."""
        parts = []
        for values in step_by_step(self.task, conditions).values():
            parts += [values, values.diff(dim=1, prepend=values[:, :1])]
        parts += self._for_each_step(label, conditions, parts[0].shape[1] if parts else 1)
        return [list(step.split(self.widths, 1)) for step in self._vectors(torch.cat(parts, 2)).unbind(1)]


class FutureEncoder(_Encoder):
    """For a model that makes all frames at once and decodes them alike. One layer reads every future step, with its
    change since the context's end, which learns wide actions from few episodes far better than `ClipEncoder` does.
    """

    def __init__(self, task: Task, widths: Sequence[int], frame_width: int) -> None:
        super().__init__(task, _values_of_a_step(task), [frame_width])
        self.clip_widths = list(widths)
        self.summary = nn.Linear(HIDDEN, SUMMARY)
        self.of_summaries = _zeros(SUMMARY * task.horizon, sum(widths))

    def forward(self, label: Tensor | None, conditions: Conditions) -> tuple[list[Tensor], Tensor]:
        """Vectors (B, width) for the whole clip, and one for each future frame: (B, T, frame_width)."""
        first, parts = self.task.context - 1, []
        for values in step_by_step(self.task, conditions).values():
            parts += [values[:, first:], values[:, first:] - values[:, max(first - 1, 0), None]]
        parts += self._for_each_step(label, conditions, self.task.horizon)
        hidden = nn.functional.gelu(self.first(torch.cat(parts, 2)))
        of_clip = self.of_summaries(self.summary(hidden).flatten(1))
        return list(of_clip.split(self.clip_widths, 1)), self.last(hidden)
