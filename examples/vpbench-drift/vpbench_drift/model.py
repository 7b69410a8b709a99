import torch
from torch import Tensor, nn

from vpbench.api import RecurrentModel, Task
from vpbench_drift import DriftOptions


class Drift(RecurrentModel):
    """Its state is the frame before the one that it is fed."""

    def __init__(self, task: Task, options: DriftOptions) -> None:
        super().__init__(task, options)
        self.change = nn.Sequential(
            nn.Conv2d(2 * task.channels, options.width, 5, padding=2),
            nn.GELU(),
            nn.Conv2d(options.width, task.channels, 3, padding=1),
        )

    def initial_state(self, batch: int, device: torch.device, label: Tensor | None) -> None:
        return None

    def step(self, frame: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        before = frame if state is None else state
        return frame + self.change(torch.cat([frame, frame - before], 1)), frame
