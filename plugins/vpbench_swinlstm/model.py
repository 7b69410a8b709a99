"""SwinLSTM-D and SwinLSTM-B (Tang et al. 2023): a patch embedding, cells, and a head."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import FrameChange, RecurrentModel, StepEncoder, Task, frame_coding, modulate
from vpbench_swinlstm import SwinBOptions, SwinDOptions, SwinOptions
from vpbench_swinlstm.authors import rename
from vpbench_swinlstm.cell import Block, Cell, CellState, Reorder
from vpbench_swinlstm.grid import Grid, covering_grid


class State(NamedTuple):
    cells: list[CellState]
    label: Tensor | None
    """Its embedding."""
    steering: list[list[Tensor]]
    """What the other conditions say for this step and the later ones. Empty without them."""
    previous: Tensor | None = None
    """The frame before."""


class Merge(nn.Module):
    """(B L, C) on `grid` -> (B L/4, 2C)"""

    def __init__(self, grid: Grid, width: int) -> None:
        super().__init__()
        self.quads = Reorder(grid.quad_order("c r"))
        self.norm = nn.LayerNorm(4 * width)
        self.linear = nn.Linear(4 * width, 2 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(self.norm(self.quads(x).view(-1, 4 * x.shape[1])))


class Expand(nn.Module):
    """(B L/4, 2C) -> (B L, C) on `grid`"""

    def __init__(self, grid: Grid, width: int) -> None:
        super().__init__()
        self.quads = Reorder(grid.quad_order("r c"))
        self.linear = nn.Linear(2 * width, 4 * width, bias=False)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.quads.undo(self.linear(x).view(-1, x.shape[1] // 2)))


class SwinLSTM(RecurrentModel):
    """Each cell is followed by a change of resolution."""

    def __init__(
        self, task: Task, options: SwinOptions, grid: Grid, cells: Iterable[Cell], resamplers: Iterable[nn.Module]
    ) -> None:
        super().__init__(task, options)
        self.grid, p, width = grid, options.patch, options.width
        self.cells: Any = nn.ModuleList(cells)
        for module in self.modules():
            if isinstance(module, Block):
                module.look_nearby(options.locality)
        self.resamplers = nn.ModuleList(resamplers)
        self.coding = frame_coding(task, options.change)
        self.embed = nn.Conv2d(self.coding.inputs, width, p, stride=p)
        self.embed_norm = nn.LayerNorm(width)
        self.head = nn.ConvTranspose2d(width, self.coding.outputs * (p // 2) ** 2, 3, 2, padding=1, output_padding=1)
        if options.change:
            FrameChange.start_at_zero(self.head)
        elif options.head_bias is not None and self.head.bias is not None:
            nn.init.constant_(self.head.bias, options.head_bias)
        # Made last, so that one seed gives the other weights the same values with and without the label.
        self.label = nn.Parameter(0.5 * torch.randn(task.classes, width)) if task.classes else None
        self.encoder = StepEncoder(replace(task, classes=0), [2 * width] * 2) if task.conditions else None

    def initial_state(self, batch: int, device: torch.device, label: Tensor | None, **conditions: Tensor) -> State:
        embedded = None if self.label is None else self.label[label].repeat_interleave(self.cells[0].tokens, 0)
        steering = self.encoder(None, conditions) if self.encoder else []
        return State([cell.initial_state(batch) for cell in self.cells], embedded, steering)

    def step(self, frame: Tensor, state: State) -> tuple[Tensor, State]:
        previous = frame if state.previous is None else state.previous
        output, cells = self._network(self.coding.features(frame, previous), state)
        following = self.coding.apply(frame, previous, output if self.options.change else output.sigmoid())
        return following, State(cells, state.label, state.steering[1:] or state.steering, frame)

    def _network(self, frame: Tensor, state: State) -> tuple[Tensor, list[CellState]]:
        height, width = frame.shape[-2:]
        rows, cols, w, p = self.grid.rows, self.grid.cols, self.grid.window, self.options.patch
        x = F.pad(frame, (0, cols * p - width, 0, rows * p - height))
        x = rearrange(x, "b ch (R r y) (C c x) -> (b R C r c) (ch y x)", r=w, c=w, y=p, x=p)
        x = self.embed_norm(F.linear(x, self.embed.weight.flatten(1), self.embed.bias))  # (B L, E)
        if state.label is not None:
            x = x + state.label
        if state.steering:
            x = modulate(x, state.steering[0][0].repeat_interleave(rows * cols, 0))
        after = []
        for cell, resample, cell_state in zip(self.cells, self.resamplers, state.cells, strict=True):
            x, cell_state = cell(x, cell_state)
            x = resample(x)
            after.append(cell_state)
        x = rearrange(x, "(b R C r c) e -> b (R r) (C c) e", b=len(frame), C=cols // w, r=w, c=w).movedim(3, 1)
        if state.steering:
            x = modulate(x, state.steering[0][1])
        output = F.pixel_shuffle(self.head(self.options.head_gain * x), p // 2)
        return output[..., :height, :width], after

    def import_weights(self, state: dict[str, Tensor]) -> None:
        state = rename(state, self.options.head_gain)
        if self.label is not None:
            state.setdefault("label", torch.zeros_like(self.label))
        self.load_state_dict(state)


class SwinLSTMD(SwinLSTM):
    def __init__(self, task: Task, options: SwinDOptions) -> None:
        grid = covering_grid(task.height, task.width, options.patch, options.window, levels=3)
        e, depths = options.width, options.depths
        down = torch.linspace(0, options.drop_path, sum(depths[:2])).split(list(depths[:2]))
        up = torch.linspace(options.drop_path, 0, sum(depths[2:])).split(list(depths[2:]))
        cells = [
            Cell(grid.halved(level), e << level, heads, rates.tolist())
            for level, heads, rates in zip((0, 1, 2, 1), options.heads, down + up, strict=True)
        ]
        resamplers = [Merge(grid, e), Merge(grid.halved(), 2 * e), Expand(grid.halved(), 2 * e), Expand(grid, e)]
        super().__init__(task, options, grid, cells, resamplers)


class SwinLSTMB(SwinLSTM):
    def __init__(self, task: Task, options: SwinBOptions) -> None:
        grid = covering_grid(task.height, task.width, options.patch, options.window, levels=1)
        cell = Cell(grid, options.width, options.heads, [options.drop_path] * options.depth)
        super().__init__(task, options, grid, [cell], [nn.Identity()])
