"""MAU, the motion-aware unit (Chang et al. 2021)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import FrameChange, Task, channels_last
from vpbench_baselines import openstl
from vpbench_baselines.openstl import Source
from vpbench_baselines.recurrent import MAUOptions
from vpbench_baselines.recurrent.base import ConvRNN, Steering
from vpbench_baselines.recurrent.conv import Conv

SLOPE = 0.2


class History(NamedTuple):
    """The last τ states of a cell, oldest first. Here and in the cell, tensors are (B, H, W, C)."""

    temporal: list[Tensor]
    spatial: list[Tensor]


class Unit(nn.Module):
    def __init__(self, width: int, kernel: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.of_spatial = Conv([width], 4 * width, kernel, bias=True)  # the query, and three parts of the fusion
        self.of_temporal = Conv([width], width, kernel, bias=True)
        self.of_motion = Conv([width], 3 * width, kernel, bias=True)
        self.query_norm, self.gate_norm = (nn.LayerNorm([*grid, width]) for _ in range(2))
        self.spatial_norm, self.motion_norm = (nn.LayerNorm([*grid, 3 * width]) for _ in range(2))

    def forward(self, s: Tensor, history: History) -> tuple[Tensor, History]:
        t, width = history.temporal[-1], s.shape[3]
        query, of_s = _convolved(self.of_spatial, s).split([width, 3 * width], 3)
        query = self.query_norm(query)
        # Attention: an earlier temporal state counts by how much its frame looks like this one.
        likeness = torch.stack([(earlier * query).sum((1, 2, 3)) for earlier in history.spatial])
        weights = (likeness / query[0].numel() ** 0.5).softmax(0)[..., None, None, None]
        trend = weights[0] * history.temporal[0]
        for weight, earlier in zip(weights[1:], history.temporal[1:], strict=True):
            trend = trend.addcmul(weight, earlier)
        motion = _mixed(self.gate_norm(_convolved(self.of_temporal, t)), t, trend)
        # Fusion: each new state is a gated mix of motion and appearance.
        t_gate, t_to_t, t_to_s = self.motion_norm(_convolved(self.of_motion, motion)).chunk(3, 3)
        s_gate, s_to_t, s_to_s = self.spatial_norm(of_s).chunk(3, 3)
        after = History([*history.temporal[1:], _mixed(t_gate, t_to_t, s_to_t)], [*history.spatial[1:], s])
        return _mixed(s_gate, s_to_s, t_to_s), after


def _convolved(conv: Conv, x: Tensor) -> Tensor:
    return conv(x.movedim(3, 1)).movedim(1, 3)


def _mixed(gate: Tensor, opened: Tensor, closed: Tensor) -> Tensor:
    return closed.addcmul(gate.sigmoid(), opened - closed)


class MAU(ConvRNN):
    unused_in_openstl = r"^(merge|conv_last_sr)\."

    def __init__(self, task: Task, options: MAUOptions) -> None:
        super().__init__(task, options)
        width, levels = options.width, range(options.patch.bit_length() - 1)
        self.down = nn.ModuleList(
            [nn.Conv2d(self.coding.inputs, width, 1)] + [nn.Conv2d(width, width, 3, 2, 1) for _ in levels]
        )
        self.cells = nn.ModuleList(Unit(width, options.kernel, self.grid) for _ in range(options.layers))
        self.up: Any = nn.ModuleList(nn.ConvTranspose2d(width, width, 3, 2, 1, output_padding=1) for _ in levels)
        self.readout = nn.Conv2d(width, self.coding.outputs, 1)
        if options.change:
            FrameChange.start_at_zero(self.readout)
        self.add_conditions(width, width)

    def initial_memory(self, batch: int, device: torch.device) -> list[History]:
        zeros = [torch.zeros(batch, *self.grid, self.options.width, device=device)] * self.options.recall
        return [History(zeros, zeros)] * len(self.cells)

    def forward(self, x: Tensor, memory: list[History], steering: Steering) -> tuple[Tensor, list[History], None]:
        features, after = [], []
        for layer in self.down:
            x = F.leaky_relu(layer(channels_last(x)), SLOPE, inplace=True)
            features.append(x)
        s = steering.input(x).movedim(1, 3)
        for cell, history in zip(self.cells, memory, strict=True):
            output, history = cell(s, history)
            s = output + s if self.options.residual else output
            after.append(history)
        x = steering.output(s.movedim(3, 1))
        for layer, skip in zip(self.up[:-1], features[-2:0:-1], strict=True):
            x = F.leaky_relu(layer(x), SLOPE)
            if self.options.skips:
                x = x + skip
        return self._read_out(x, features[0]), after, None

    def _read_out(self, x: Tensor, skip: Tensor) -> Tensor:
        """The last two layers are both linear, so they run as one, and the wide frame between them is never made."""
        last, mix = self.up[-1], self.readout.weight.flatten(1)
        weight = torch.einsum("ijyx,oj->ioyx", last.weight, mix)
        output = F.conv_transpose2d(x, weight, F.linear(last.bias, mix, self.readout.bias), 2, 1, output_padding=1)
        return output + F.conv2d(skip, self.readout.weight) if self.options.skips else output

    def openstl_sources(self) -> dict[str, Source]:
        names = {r"down\.0": "encoders.0.encoder_t_conv-1", r"up\.(\d+)": r"decoders.\1.c_decoder\1"}
        names |= {rf"down\.{n + 1}": f"encoders.{n + 1}.encoder_t{n}" for n in range(len(self.up))}
        names |= {r"cells\.(\d+)\.of_temporal": r"cell_list.\1.conv_t_next.0", "readout": "srcnn.0"}
        sources = openstl.renamed(self, names | {r"cells\.(\d+)\.of_motion": r"cell_list.\1.conv_t.0"})
        norms = {"query": "s_next", "gate": "t_next", "spatial": "s", "motion": "t"}
        for n in range(len(self.cells)):
            for kind in ("weight", "bias"):
                both = f"cell_list.{n}.conv_s_next.0.{kind}", f"cell_list.{n}.conv_s.0.{kind}"
                sources[f"cells.{n}.of_spatial.{kind}"] = Source(both, lambda *parts: torch.cat(parts))
                for ours, theirs in norms.items():
                    key = f"cell_list.{n}.conv_{theirs}.1.{kind}"
                    sources[f"cells.{n}.{ours}_norm.{kind}"] = Source((key,), lambda tensor: tensor.movedim(0, 2))
        return sources
