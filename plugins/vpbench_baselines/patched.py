"""What ConvLSTM and PredRNN share: they work on frames whose patches are folded into channels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import RecurrentModel, Task
from vpbench_baselines import RecurrentOptions, winograd

WINOGRAD_CHANNELS, WINOGRAD_PIXELS = 64, 512  # with fewer, its transforms cost more than it saves


class Conv(nn.Conv2d):
    """A convolution of its inputs' joined channels that keeps their size."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2, bias=False)

    def forward(self, *parts: Tensor) -> Tensor:
        x = parts[0]
        if (
            self.training
            and x.is_cpu
            and x.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and self.kernel_size[0] == winograd.KERNEL
            and self.in_channels >= WINOGRAD_CHANNELS
            and x.numel() >= WINOGRAD_PIXELS * x.shape[1]
        ):
            return winograd.Winograd.apply(self.weight, *parts)
        return super().forward(torch.cat(parts, 1) if len(parts) > 1 else x)


class PatchedModel(RecurrentModel):
    def __init__(self, task: Task, options: RecurrentOptions) -> None:
        super().__init__(task, options)
        self.grid = -(-task.height // options.patch), -(-task.width // options.patch)
        folded = task.channels * options.patch**2
        self.input_widths = [folded] + [options.width] * (options.layers - 1)
        self.readout = Conv(options.width, folded, 1)

    def zeros(self, batch: int, device: torch.device) -> Tensor:
        return torch.zeros(batch, self.options.width, *self.grid, device=device).to(memory_format=torch.channels_last)

    def fold(self, frame: Tensor) -> Tensor:
        p = self.options.patch
        padded = F.pad(frame, (0, -self.task.width % p, 0, -self.task.height % p))
        return F.pixel_unshuffle(padded, p).contiguous(memory_format=torch.channels_last)

    def read_out(self, h: Tensor) -> Tensor:
        return F.pixel_shuffle(self.readout(h), self.options.patch)[..., : self.task.height, : self.task.width]
