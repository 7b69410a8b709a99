"""ConvLSTM and its descendants work on frames whose patches are folded into channels."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from vpbench.api import FrameChange, Task, channels_last
from vpbench_baselines.openstl import Source
from vpbench_baselines.recurrent import RecurrentOptions
from vpbench_baselines.recurrent.base import ConvRNN, Steering
from vpbench_baselines.recurrent.conv import Conv


class PatchedModel(ConvRNN):
    """A subclass has the cells, which lie between folding a frame and reading the next one out."""

    window = 1
    """The frames in a hidden state."""
    first_in_openstl = "cell_list.0.conv_x.0.weight"

    def __init__(self, task: Task, options: RecurrentOptions) -> None:
        super().__init__(task, options)
        self.input_widths = [self.coding.inputs * options.patch**2] + [options.width] * (options.layers - 1)
        self.readout = Conv([self.window * options.width], self.coding.outputs * options.patch**2, 1)
        if options.change:
            FrameChange.start_at_zero(self.readout)

    def finish(self) -> None:
        """A subclass calls it once it has made its cells."""
        for module in self.modules():
            if self.options.separate_init and isinstance(module, Conv):
                module.scale_separately()
        self.add_conditions(self.input_widths[0], self.window * self.options.width)

    def first_memory(self, zeros: Tensor) -> Any:
        raise NotImplementedError

    def advance(self, x: Tensor, memory: Any) -> tuple[Tensor, Any, Tensor | None]:
        """The last cell's h, the next memory, and a term of the loss if there is one."""
        raise NotImplementedError

    def cell_sources(self) -> dict[str, Source]:
        raise NotImplementedError

    def initial_memory(self, batch: int, device: torch.device) -> Any:
        return self.first_memory(self.zeros(batch, self.window * self.options.width, device))

    def forward(self, x: Tensor, memory: Any, steering: Steering) -> tuple[Tensor, Any, Tensor | None]:
        x = channels_last(F.pixel_unshuffle(x, self.options.patch))
        h, memory, loss = self.advance(steering.input(x), memory)
        return F.pixel_shuffle(self.readout(steering.output(h)), self.options.patch), memory, loss

    def openstl_sources(self) -> dict[str, Source]:
        sources = {"readout.weight": Source(("conv_last.weight",), lambda w: self._refolded(w, 0).flatten(1, -3))}
        for name, source in self.cell_sources().items():
            reads_frames = source.keys[0] == self.first_in_openstl
            sources[name] = Source(source.keys, partial(self._join_first, source)) if reads_frames else source
        return sources

    def _join_first(self, source: Source, of_frames: Tensor, *others: Tensor) -> Tensor:
        return source.join(self._refolded(of_frames, 1), *others)

    def _refolded(self, weight: Tensor, axis: int) -> Tensor:
        """OpenSTL orders a patch's values by place and then by colour, and `pixel_unshuffle` by colour first."""
        places = self.options.patch**2
        if weight.shape[axis] % places:
            return weight  # loading it will name the sizes that differ
        return weight.unflatten(axis, (places, -1)).transpose(axis, axis + 1).flatten(axis, axis + 1)
