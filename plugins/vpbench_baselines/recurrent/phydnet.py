"""PhyDNet (Le Guen and Thome 2020)."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import FrameChange, Loss, Task, channels_last
from vpbench_baselines import openstl
from vpbench_baselines.openstl import Source
from vpbench_baselines.recurrent import PhyDNetOptions, convlstm
from vpbench_baselines.recurrent.base import ConvRNN, Steering
from vpbench_baselines.recurrent.conv import Conv, gates


class Memory(NamedTuple):
    physical: Tensor
    residual: convlstm.Memory


class PhyCell(nn.Module):
    """A step of a learned differential equation, corrected by the input as in a Kalman filter."""

    powers: Tensor

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.derivatives = nn.Conv2d(width, kernel**2, kernel, padding=kernel // 2)
        self.norm = nn.GroupNorm(kernel, kernel**2)
        self.coefficients = nn.Conv2d(kernel**2, width, 1)
        self.gain = Conv([width, width], width, 3, bias=True)
        offsets = range(-(kernel // 2), kernel // 2 + 1)
        powers = [[offset**order / math.factorial(order) for offset in offsets] for order in range(kernel)]
        self.register_buffer("powers", torch.tensor(powers), persistent=False)

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        predicted = h + self.coefficients(self.norm(self.derivatives(h)))
        return predicted + self.gain(x, h).sigmoid() * (x - predicted)

    def moment_loss(self) -> Tensor:
        """Filter (i, j) is the derivative of that order if its moment (i, j) is 1 and its other moments are 0."""
        weight = self.derivatives.weight
        with torch.autocast(weight.device.type, enabled=False):
            moments = (self.powers @ weight @ self.powers.T).flatten(2)  # (filters, channels, moments)
        wanted = torch.eye(len(weight), device=weight.device)[:, None]
        return (moments - wanted).square().mean((0, 2)).sum()


class PhyDNet(ConvRNN):
    # Their model registers both branches twice.
    unused_in_openstl = r"^(k2m|encoder\.phycell|encoder\.convcell)\."

    def __init__(self, task: Task, options: PhyDNetOptions) -> None:
        super().__init__(task, options)
        width, latent, stride = options.width, 2 * options.width, options.patch // 2

        def block(conv: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
            return nn.Sequential(conv, nn.GroupNorm(width // 2, conv.out_channels), nn.LeakyReLU(0.2, inplace=True))

        def down(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
            return block(nn.Conv2d(inputs, outputs, 3, stride, 1))

        def up(inputs: int, outputs: int, stride: int = 1) -> nn.ConvTranspose2d:
            return nn.ConvTranspose2d(inputs, outputs, 3, stride, 1, output_padding=stride - 1)

        self.down = nn.Sequential(down(self.coding.inputs, width, 2), down(width, width), down(width, latent, stride))
        self.to_physical = nn.Sequential(down(latent, latent), down(latent, latent))
        self.to_residual = nn.Sequential(down(latent, latent), down(latent, latent))
        self.physical = PhyCell(latent, options.kernel)
        widths = pairwise([latent, *options.hidden, latent])
        self.residual = nn.ModuleList(Conv([inputs, own], 4 * own, 3, bias=True) for inputs, own in widths)
        self.from_physical = nn.Sequential(block(up(latent, latent)), block(up(latent, latent)))
        self.from_residual = nn.Sequential(block(up(latent, latent)), block(up(latent, latent)))
        self.up = nn.Sequential(block(up(latent, width, 2)), block(up(width, width)))
        self.readout = up(width, self.coding.outputs, stride)
        if options.change:
            FrameChange.start_at_zero(self.readout)
        self.add_conditions(latent, latent)

    def initial_memory(self, batch: int, device: torch.device) -> Memory:
        zeros = [self.zeros(batch, width, device) for width in (*self.options.hidden, 2 * self.options.width)]
        return Memory(zeros[-1], [(one, one) for one in zeros])

    def forward(self, x: Tensor, memory: Memory, steering: Steering) -> tuple[Tensor, Memory, None]:
        x = steering.input(self.down(channels_last(x)))
        physical = self.physical(self.to_physical(x), memory.physical)
        h, residual = convlstm.advance_stack(self.residual, self.to_residual(x), memory.residual)
        output = self.readout(self.up(steering.output(self.from_physical(physical) + self.from_residual(h))))
        return output if self.options.change else output.sigmoid(), Memory(physical, residual), None

    def rollout_error(self, pred: Tensor, truth: Tensor) -> Loss:
        """The authors add up the frames' errors, which sets the two terms' balance."""
        summed = pred.shape[1] * F.mse_loss(pred, truth)
        return {"frames": summed, "moments": self.options.moments * self.physical.moment_loss()}

    def openstl_sources(self) -> dict[str, Source]:
        stacks = {"down": "encoder_E.c", "to_physical": "encoder_Ep.c", "to_residual": "encoder_Er.c"}
        stacks |= {"up": "decoder_D.upc", "from_physical": "decoder_Dp.upc", "from_residual": "decoder_Dr.upc"}
        names = {rf"{ours}\.{n}": f"encoder.{theirs}{n + 1}.main" for ours, theirs in stacks.items() for n in range(3)}
        cell = {"derivatives": "F.conv1", "norm": "F.bn1", "coefficients": "F.conv2", "gain": "convgate"}
        names |= {rf"physical\.{ours}": f"phycell.cell_list.0.{theirs}" for ours, theirs in cell.items()}
        sources = openstl.renamed(self, names | {"readout": "encoder.decoder_D.upc3"})
        for n in range(len(self.residual)):
            for kind in ("weight", "bias"):
                sources[f"residual.{n}.{kind}"] = gates("ifgo", {f"convcell.cell_list.{n}.conv.{kind}": "ifog"})
        return sources
