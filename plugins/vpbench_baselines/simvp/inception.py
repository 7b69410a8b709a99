"""The translator of the first SimVP (Gao et al. 2022): Inception blocks, with skips between its halves."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vpbench.api import GroupNorm, Pointwise, for_group_norms, modulate
from vpbench_baselines import openstl
from vpbench_baselines.simvp.framework import Framework

GROUPS = 8


class Inception(nn.Module):
    def __init__(self, inputs: int, narrow: int, outputs: int, kernels: Sequence[int]) -> None:
        super().__init__()
        groups = 1 if outputs % GROUPS else GROUPS
        self.bottleneck = Pointwise(inputs, narrow)
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(narrow, outputs, kernel, padding="same", groups=groups),
                GroupNorm(groups, outputs),
                nn.LeakyReLU(0.2, inplace=True),
            )
            for kernel in kernels
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.bottleneck(x)
        first, *others = (branch(x) for branch in self.branches)
        return sum(others, first)


class SimVPv1(Framework):
    def add_translator(self, inputs: int, outputs: int) -> list[int]:
        width, n, kernels = self.options.temporal_width, self.options.temporal_layers, self.options.kernels
        before = [inputs] + [width] * n + [2 * width] * (n - 1)
        after = [width] * (2 * n - 1) + [outputs]
        blocks = [Inception(a, width // 2, b, kernels) for a, b in zip(before, after, strict=True)]
        self.inward, self.outward = nn.ModuleList(blocks[:n]), nn.ModuleList(blocks[n:])
        return before[:n]

    def translate(self, z: Tensor, steering: Sequence[Tensor]) -> Tensor:
        z, skips = for_group_norms(z), []
        for n, block in enumerate(self.inward):
            z = block(modulate(z, steering[n]) if steering else z)
            skips.append(z)
        z = self.outward[0](skips.pop())
        for block in self.outward[1:]:
            z = block(torch.cat([z, skips.pop()], 1))
        return z

    def translator_sources(self) -> dict[str, openstl.Source]:
        names = {}
        for ours, theirs in (("inward", "hid.enc"), ("outward", "hid.dec")):
            names[rf"{ours}\.(\d+)\.bottleneck"] = rf"{theirs}.\1.conv1"
            names[rf"{ours}\.(\d+)\.branches\.(\d+)\.0"] = rf"{theirs}.\1.layers.\2.conv"
            names[rf"{ours}\.(\d+)\.branches\.(\d+)\.1"] = rf"{theirs}.\1.layers.\2.norm"
        return openstl.renamed(self, names)
