"""Predicting how the last frame changes, instead of drawing the next one.

A small network that draws frames must learn each scene by heart. One that says where pixels move has only motion to
learn, and what it learns holds in scenes that it has never seen.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api.fields import is_clamped
from vpbench.api.task import Task

DIFFERENCE_GAIN = 8.0  # brings a usual difference between two frames near the size of a frame's own values
ADDED_GAIN = 0.4
BLUR = 5  # pixels


@dataclass(frozen=True)
class FrameCoding:
    """What goes before and after a network. This one leaves the frames as they are.

    `frame` is the last one known, and `previous` the one before it, or `frame` again if there is none.
    """

    channels: int
    """Those of a frame."""

    @property
    def inputs(self) -> int:
        """The channels that the network takes."""
        return self.channels

    @property
    def outputs(self) -> int:
        """The channels that it gives."""
        return self.channels

    @staticmethod
    def features(frame: Tensor, previous: Tensor) -> Tensor:
        """(..., channels, H, W) -> (..., inputs, H, W)"""
        return frame

    def apply(self, frame: Tensor, previous: Tensor, output: Tensor) -> Tensor:
        """The next frame from an output (B, outputs, H, W), or T frames from (B, T, outputs, H, W)."""
        return output

    def through(self, network: Callable[[Tensor], Tensor], context: Tensor) -> Tensor:
        """The frames that follow `context`, by a network that takes and gives whole videos."""
        return network(context)


def frame_coding(task: Task, change: bool) -> FrameCoding:
    """For a model that has `change` as an option."""
    return FrameChange.for_task(task) if change else FrameCoding(task.channels)


@dataclass(frozen=True)
class FrameChange(FrameCoding):
    """It has no weights, and where the network gives zeros it copies the frame."""

    bounded: bool = True
    """Whether values lie in [0, 1]. A field's may not: a test day can be warmer than every training day."""

    @classmethod
    def for_task(cls, task: Task) -> FrameChange:
        return cls(task.channels, is_clamped(task.field))

    @property
    def inputs(self) -> int:
        return 2 * self.channels

    @property
    def outputs(self) -> int:
        """For each pixel: a flow in x and y, two weights, and a colour to add."""
        return 4 + self.channels

    @staticmethod
    def start_at_zero(head: nn.Module) -> None:
        """Call it on the network's last layer, so that training starts from a copy of the frame."""
        for parameter in head.parameters():
            nn.init.zeros_(parameter)

    @staticmethod
    def frames_before(video: Tensor) -> Tensor:
        """The `previous` of each frame of a video (B, T, channels, H, W)."""
        return torch.cat([video[:, :1], video[:, :-1]], 1)

    @staticmethod
    def features(frame: Tensor, previous: Tensor) -> Tensor:
        """The frame, and how it has just changed."""
        return torch.cat([2 * frame - 1, DIFFERENCE_GAIN * (frame - previous)], -3)

    def apply(self, frame: Tensor, previous: Tensor, output: Tensor) -> Tensor:
        if output.ndim == 4:
            return self.apply(frame, previous, output[:, None]).squeeze(1)
        # A model that is fed its own frames could otherwise sharpen them without bound.
        within, previous = frame.float().clamp(0, 1), previous.float().clamp(0, 1)
        frame = within if self.bounded else frame.float()
        flow, weights, added = output.float().split([2, 2, self.channels], 2)
        momentum, blurring = weights.tanh().chunk(2, 2)
        last_change, towards_blur = (within - previous)[:, None], (_blurred(within) - within)[:, None]
        return _warped(frame, flow) + momentum * last_change + blurring * towards_blur + ADDED_GAIN * added

    def through(self, network: Callable[[Tensor], Tensor], context: Tensor) -> Tensor:
        previous = self.frames_before(context)
        return self.apply(context[:, -1], previous[:, -1], network(self.features(context, previous)))


def _warped(frame: Tensor, flow: Tensor) -> Tensor:
    """(B, C, H, W) -> (B, T, C, H, W). `flow` (B, T, 2, H, W) says how many pixels away each pixel comes from."""
    height, width = frame.shape[2:]
    x = (2 * (flow[:, :, 0] + torch.arange(width, device=flow.device)) + 1) / width - 1
    y = (2 * (flow[:, :, 1] + torch.arange(height, device=flow.device)[:, None]) + 1) / height - 1
    grid = torch.stack([x, y], -1).flatten(1, 2)  # the T frames, one below the other
    warped = F.grid_sample(frame, grid, padding_mode="border", align_corners=False)
    return warped.unflatten(2, (-1, height)).transpose(1, 2)


def _blurred(frame: Tensor) -> Tensor:
    """A box filter as sums of shifted frames, which a CPU runs more than twice as fast as `avg_pool2d`."""
    height, width = frame.shape[2:]
    padded = F.pad(frame, [BLUR // 2] * 4, mode="replicate")
    across = reduce(torch.add, (padded[..., i : i + width] for i in range(BLUR)))
    return reduce(torch.add, (across[..., i : i + height, :] for i in range(BLUR))) / BLUR**2
