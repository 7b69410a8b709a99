"""What ConvLSTM and PredRNN share: they work on frames whose patches are folded into channels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import RecurrentModel, Task
from vpbench_baselines import RecurrentOptions


def conv(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)


class PatchedModel(RecurrentModel):
    def __init__(self, task: Task, options: RecurrentOptions) -> None:
        super().__init__(task, options)
        self.grid = -(-task.height // options.patch), -(-task.width // options.patch)
        folded = task.channels * options.patch**2
        self.input_widths = [folded] + [options.width] * (options.layers - 1)
        self.readout = conv(options.width, folded, 1)

    def zeros(self, batch: int, device: torch.device) -> Tensor:
        return torch.zeros(batch, self.options.width, *self.grid, device=device).to(memory_format=torch.channels_last)

    def fold(self, frame: Tensor) -> Tensor:
        p = self.options.patch
        padded = F.pad(frame, (0, -self.task.width % p, 0, -self.task.height % p))
        return F.pixel_unshuffle(padded, p).contiguous(memory_format=torch.channels_last)

    def read_out(self, h: Tensor) -> Tensor:
        return F.pixel_shuffle(self.readout(h), self.options.patch)[..., : self.task.height, : self.task.width]
