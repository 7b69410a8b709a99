"""ConvLSTM (Shi et al. 2015), without peepholes, as the field uses it."""

import torch
from torch import Tensor, nn

from vpbench.api import Task
from vpbench_baselines import RecurrentOptions
from vpbench_baselines.patched import Conv, PatchedModel

State = list[tuple[Tensor, Tensor]]  # h and c of each layer


class ConvLSTM(PatchedModel):
    """OpenSTL counts 15.0M parameters where this has 11.7M: its cells hold two more convolutions that are never run."""

    def __init__(self, task: Task, options: RecurrentOptions) -> None:
        super().__init__(task, options)
        width = options.width
        self.gates = nn.ModuleList(Conv(inputs + width, 4 * width, options.kernel) for inputs in self.input_widths)

    def initial_state(self, batch: int, device: torch.device, label: Tensor | None) -> State:
        return [(self.zeros(batch, device),) * 2] * len(self.gates)

    def step(self, frame: Tensor, state: State) -> tuple[Tensor, State]:
        x, after = self.fold(frame), []
        for gates, (h, c) in zip(self.gates, state, strict=True):
            i, f, g, o = gates(x, h).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            x = o.sigmoid() * c.tanh()
            after.append((x, c))
        return self.read_out(x), after
