"""Memory In Memory (Wang et al. 2019)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vpbench.api import Task
from vpbench_baselines.openstl import Source
from vpbench_baselines.recurrent import RecurrentOptions
from vpbench_baselines.recurrent.conv import Conv, gates
from vpbench_baselines.recurrent.patched import PatchedModel
from vpbench_baselines.recurrent.predrnn import SpatiotemporalLSTM, update


class BlockState(NamedTuple):
    h: Tensor
    c: Tensor
    d: Tensor
    """The output of the non-stationary module."""
    n: Tensor
    """Its memory."""
    s: Tensor
    """The memory of the stationary module."""


class Memory(NamedTuple):
    first: tuple[Tensor, Tensor] | None
    """h and c of the first layer, once it has seen a frame."""
    blocks: list[BlockState]
    m: Tensor


class PeepholeLSTM(nn.Module):
    """Both MIM-N and MIM-S. The peepholes have a weight for each channel and place."""

    def __init__(self, width: int, kernel: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.gates = Conv([width, width], 4 * width, kernel)
        self.peepholes = nn.Parameter(torch.zeros(*grid, 3 * width))  # channels last, as in the states

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        i, f, g, o = self.gates(x, h).chunk(4, 1)
        to_i, to_f, to_o = self.peepholes.movedim(2, 0).chunk(3)
        c, _ = update(c, i.addcmul(c, to_i), f.addcmul(c, to_f), g)
        return o.addcmul(c, to_o).sigmoid() * c.tanh(), c

    @staticmethod
    def sources(ours: str, theirs: str) -> dict[str, Source]:
        peepholes = f"{theirs}.ct_weight", f"{theirs}.oc_weight"
        return {
            f"{ours}.gates.weight": gates("ifgo", {f"{theirs}.conv_{part}_concat.0.weight": "igfo" for part in "xh"}),
            f"{ours}.peepholes": Source(peepholes, lambda *parts: torch.cat(parts).movedim(0, 2)),
        }


class Block(nn.Module):
    def __init__(self, width: int, kernel: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.non_stationary = PeepholeLSTM(width, kernel, grid)
        self.stationary = PeepholeLSTM(width, kernel, grid)
        self.of_x = Conv([width], 4 * width, kernel)  # serves the gates of both c and m
        self.of_h = Conv([width], 3 * width, kernel)
        self.of_m = Conv([width], 4 * width, kernel)
        self.fuse = Conv([2 * width], width, 1)

    def forward(self, x: Tensor, difference: Tensor | None, state: BlockState, m: Tensor) -> tuple[BlockState, Tensor]:
        h, c, d, n, s = state
        if difference is not None:
            d, n = self.non_stationary(difference, d, n)
        kept, s = self.stationary(d, c, s)
        of_x = self.of_x(x)
        i_x, g_x, _, _ = of_x.chunk(4, 1)
        i_h, g_h, o_h = self.of_h(h).chunk(3, 1)
        i, g, f, o = (of_x + self.of_m(m)).chunk(4, 1)
        c = kept + (i_x + i_h).sigmoid() * (g_x + g_h).tanh()
        m, _ = update(m, i, f, g)
        return BlockState((o + o_h).sigmoid() * self.fuse(c, m).tanh(), c, d, n, s), m


class MIM(PatchedModel):
    """Each clip starts from empty memories. In OpenSTL the stationary module's is left over from the batch before."""

    first_in_openstl = "stlstm_layer.0.conv_x.0.weight"
    unused_in_openstl = r"stlstm_layer_diff\.\d+\.conv_last\."

    def __init__(self, task: Task, options: RecurrentOptions) -> None:
        super().__init__(task, options)
        self.first = SpatiotemporalLSTM(self.input_widths[0], options.width, options.kernel)
        self.blocks = nn.ModuleList(Block(options.width, options.kernel, self.grid) for _ in self.input_widths[1:])
        self.finish()

    def first_memory(self, zeros: Tensor) -> Memory:
        return Memory(None, [BlockState(*[zeros] * 5)] * len(self.blocks), zeros)

    def advance(self, x: Tensor, memory: Memory) -> tuple[Tensor, Memory, None]:
        h, c = memory.first or (memory.m, memory.m)  # zeros, before the first frame
        x, c, m, *_ = self.first(x, h, c, memory.m)
        first, difference = (x, c), None if memory.first is None else x - h
        after = []
        for block, state in zip(self.blocks, memory.blocks, strict=True):
            state, m = block(x, difference, state, m)
            x, difference = state.h, None if difference is None else state.d
            after.append(state)
        return x, Memory(first, after, m), None

    def cell_sources(self) -> dict[str, Source]:
        sources = SpatiotemporalLSTM.sources("first", "stlstm_layer.0")
        for n in range(len(self.blocks)):
            ours, theirs = f"blocks.{n}", f"stlstm_layer.{n + 1}"
            sources |= PeepholeLSTM.sources(f"{ours}.non_stationary", f"stlstm_layer_diff.{n}")
            sources |= PeepholeLSTM.sources(f"{ours}.stationary", theirs)
            names = {"of_x": "conv_x_cc.0", "of_h": "conv_t_cc.0", "of_m": "conv_s_cc.0", "fuse": "conv_last"}
            sources |= {f"{ours}.{own}.weight": Source((f"{theirs}.{name}.weight",)) for own, name in names.items()}
        return sources
