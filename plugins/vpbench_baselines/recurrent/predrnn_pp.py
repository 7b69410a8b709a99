"""PredRNN++ (Wang et al. 2018)."""

from typing import NamedTuple

from torch import Tensor, nn

from vpbench.api import Task
from vpbench_baselines.openstl import Source
from vpbench_baselines.recurrent import RecurrentOptions
from vpbench_baselines.recurrent.conv import Conv, gates
from vpbench_baselines.recurrent.patched import PatchedModel
from vpbench_baselines.recurrent.predrnn import update

HIGHWAY_WEIGHTS = 0.001  # the largest at the start


class Memory(NamedTuple):
    cells: list[tuple[Tensor, Tensor]]
    """h and c of each layer."""
    m: Tensor
    z: Tensor
    """The highway's state."""


class CausalLSTM(nn.Module):
    """The two memories in a cascade: the new c enters the gates of m."""

    def __init__(self, inputs: int, width: int, kernel: int) -> None:
        super().__init__()
        self.temporal_gates = Conv([inputs, width], 4 * width, kernel)  # i, f, g and o from x and h
        self.of_c = Conv([width], 3 * width, kernel)  # i, f and g from the old c
        self.spatial_gates = Conv([inputs, width], 3 * width, kernel)  # i', f' and g' from x and the new c
        self.of_m = Conv([width], 3 * width, kernel)  # i', f', and what is kept of the old m
        self.output_gate = Conv([width, width], width, kernel)
        self.fuse = Conv([2 * width], width, 1)

    def forward(self, x: Tensor, h: Tensor, c: Tensor, m: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        of_x_and_h, o = self.temporal_gates(x, h).split(3 * c.shape[1], 1)
        c, _ = update(c, *(of_x_and_h + self.of_c(c)).chunk(3, 1))
        i, f, g = self.spatial_gates(x, c).chunk(3, 1)
        i_m, f_m, kept = self.of_m(m).chunk(3, 1)
        m, _ = update(kept.tanh(), i + i_m, f + f_m, g)
        return (o + self.output_gate(c, m)).tanh() * self.fuse(c, m).tanh(), c, m


class PredRNNpp(PatchedModel):
    unused_in_openstl = r"cell_list\.\d+\.conv_o\."

    def __init__(self, task: Task, options: RecurrentOptions) -> None:
        super().__init__(task, options)
        width = options.width
        self.cells = nn.ModuleList(CausalLSTM(n, width, options.kernel) for n in self.input_widths)
        self.highway = Conv([width, width], 2 * width, options.kernel)
        self.finish()
        if options.separate_init:
            nn.init.uniform_(self.highway.weight, -HIGHWAY_WEIGHTS, HIGHWAY_WEIGHTS)

    def first_memory(self, zeros: Tensor) -> Memory:
        return Memory([(zeros, zeros)] * len(self.cells), zeros, zeros)

    def advance(self, x: Tensor, memory: Memory) -> tuple[Tensor, Memory, None]:
        before, m, z = memory
        after = []
        for layer, (cell, (h, c)) in enumerate(zip(self.cells, before, strict=True)):
            if layer == 1:  # the highway lies between the first two cells
                p, switch = self.highway(x, z).chunk(2, 1)
                x = z = z + switch.sigmoid() * (p.tanh() - z)
            x, c, m = cell(x, h, c, m)
            after.append((x, c))
        return x, Memory(after, m, z), None

    def cell_sources(self) -> dict[str, Source]:
        """Capitals are the gates of m."""
        sources = {"highway.weight": gates("ps", {f"gradient_highway.{part}_concat.0.weight": "ps" for part in "xz"})}
        for n in range(len(self.cells)):
            x, h, c, m, new_c, new_m = (f"cell_list.{n}.conv_{p}.0.weight" for p in ("x", "h", "c", "m", "c2m", "om"))
            sources |= {
                f"cells.{n}.temporal_gates.weight": gates("ifgo", {x: "ifgIFGo", h: "ifgo"}),
                f"cells.{n}.of_c.weight": Source((c,)),
                f"cells.{n}.spatial_gates.weight": gates("IFG", {x: "ifgIFGo", new_c: "IGFo"}),
                f"cells.{n}.of_m.weight": Source((m,)),
                f"cells.{n}.output_gate.weight": gates("o", {new_c: "IGFo", new_m: "o"}),
                f"cells.{n}.fuse.weight": Source((f"cell_list.{n}.conv_last.weight",)),
            }
        return sources
