"""Clips as tensors, and what a model is allowed of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from vpbench.api import Condition, FieldInfo, Task, TrainingFrames
from vpbench.conditioning import LABEL, TIME
from vpbench.data.clips import Clip, TrainingClips
from vpbench.data.shaping import as_float
from vpbench.runtime.seeding import current_device


@dataclass(frozen=True)
class Batch:
    frames: Tensor
    """float32 (B, T, C, H, W): the context, and then the future unless that is withheld."""
    conditions: Mapping[str, Tensor] = field(default_factory=dict)
    """By name, each with the clips as its first axis."""
    mask: Tensor | None = None
    """Which values of `frames` are valid. None if all are. The others are NaN until a model is to get them."""

    @property
    def label(self) -> Tensor | None:
        return self.conditions.get(LABEL)

    @property
    def other_conditions(self) -> dict[str, Tensor]:
        """Those that a model's methods get by name alone."""
        return {name: values for name, values in self.conditions.items() if name != LABEL}

    def for_training(self, task: Task) -> Batch:
        """Every condition that reaches a model passes through here: it is scaled, and cut to what is known ahead."""
        allowed = {LABEL: self.conditions[LABEL].clone()} if task.classes else {}
        for condition in task.conditions:
            values = self.conditions[condition.name]
            if condition.kind == "observed":
                values = values[:, : task.context]
            mean, factor = _scaling(condition, values.device)
            allowed[condition.name] = (values - mean) * factor
        if self.mask is None:
            return replace(self, conditions=allowed)
        assert task.field is not None
        neutral = _neutral(task.field, self.frames.device)
        return replace(self, frames=self.frames.where(self.mask, neutral), conditions=allowed)

    def for_prediction(self, task: Task) -> Batch:
        """The same without the future, in storage of its own: a view would carry it along, and a model may write."""

        def context(video: Tensor) -> Tensor:
            return video[:, : task.context].clone(memory_format=torch.contiguous_format)

        given = self.for_training(task)
        # Whether a mask comes at all must not tell of the future's holes.
        mask = None if self.mask is None or self.mask[:, : task.context].all() else context(self.mask)
        return replace(given, frames=context(given.frames), mask=mask)

    def split(self, context: int) -> tuple[Tensor, Tensor]:
        """The context and the future."""
        return self.frames[:, :context].contiguous(), self.frames[:, context:].contiguous()


@lru_cache(maxsize=64)
def _scaling(condition: Condition, device: torch.device) -> tuple[Tensor, Tensor]:
    factor = [1 / deviation if deviation else 0.0 for deviation in condition.deviation]
    return torch.tensor(condition.mean, device=device), torch.tensor(factor, device=device)


@lru_cache(maxsize=64)
def _neutral(field_info: FieldInfo, device: torch.device) -> Tensor:
    return torch.tensor([channel.neutral for channel in field_info.channels], device=device).view(-1, 1, 1)


@dataclass(frozen=True)
class HostBatch:
    """Clips in the host's memory, as they were read."""

    frames: Tensor
    """(B, T, H, W, C), uint8 or float"""
    conditions: Mapping[str, Tensor]
    has_holes: bool

    def to(self, device: torch.device) -> Batch:
        frames = _as_video(send(self.frames, device))
        conditions = {name: send(values, device) for name, values in self.conditions.items()}
        return Batch(frames, conditions, ~frames.isnan() if self.has_holes else None)


def host_tensor(values: np.ndarray, device: torch.device) -> Tensor:
    """For CUDA it is pinned, so that `send` need not wait."""
    tensor = torch.from_numpy(values)
    with current_device(device):  # in a new thread that is the first GPU, on which pinning would take memory
        return tensor.pin_memory() if device.type == "cuda" else tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    # On MPS, a copy that does not block may read memory that has been freed by then.
    return tensor.to(device, non_blocking=device.type != "mps")


def stack(clips: Sequence[Clip], device: torch.device) -> HostBatch:
    videos = [clip.frames for clip in clips]
    if len({video.dtype for video in videos}) > 1:
        videos = [as_float(video) for video in videos]
    conditions = {LABEL: np.array([clip.label for clip in clips], np.int64)}
    for name in clips[0].conditions:
        conditions[name] = np.stack([clip.conditions[name] for clip in clips])
    frames = np.stack(videos)
    return HostBatch(
        host_tensor(frames, device),
        {name: host_tensor(values, device) for name, values in conditions.items()},
        has_holes=frames.dtype != np.uint8 and bool(np.isnan(frames.min())),
    )


def collate(clips: Sequence[Clip], device: torch.device) -> Batch:
    return stack(clips, device).to(device)


def training_frames(clips: TrainingClips, device: torch.device) -> TrainingFrames:
    def blocks() -> Iterator[tuple[Tensor, Tensor | None]]:
        for clip in clips.in_order():
            time = torch.from_numpy(clip.conditions[TIME]).to(device) if TIME in clip.conditions else None
            yield to_tensor(clip.frames, device), time

    return blocks


def zero_clip(task: Task) -> Clip:
    """For measuring what a model costs."""
    frames = np.zeros((task.context + task.horizon, task.height, task.width, task.channels), np.uint8)
    values = {c.name: np.zeros((c.length(task.context, task.horizon), c.width), np.float32) for c in task.conditions}
    return Clip(frames, 0, values)


def to_tensor(videos: np.ndarray, device: torch.device) -> Tensor:
    """(B, T, H, W, C), uint8 or float -> float32 (B, T, C, H, W) in [0, 1]. Bytes travel to the device as bytes."""
    return _as_video(torch.from_numpy(videos).to(device))


def _as_video(videos: Tensor) -> Tensor:
    tensor = videos.movedim(-1, -3).to(torch.float32, memory_format=torch.contiguous_format)
    return tensor.div_(255) if videos.dtype == torch.uint8 else tensor
