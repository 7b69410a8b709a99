"""What the recurrent baselines share: all that lies between a frame and their own network."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional as F

from vpbench.api import RecurrentModel, StepEncoder, Task, channels_last, frame_coding, modulate
from vpbench_baselines import openstl
from vpbench_baselines.recurrent.conv import rollout_weights
from vpbench_baselines.standardised import Standardised

FORGET_BIAS = 1.0


class Steering(NamedTuple):
    """What the conditions say at one step, of the cells' input and of their output."""

    before: Tensor | None = None
    after: Tensor | None = None

    def input(self, x: Tensor) -> Tensor:
        return x if self.before is None else modulate(x, self.before)

    def output(self, h: Tensor) -> Tensor:
        return h if self.after is None else modulate(h, self.after)


class State(NamedTuple):
    memory: Any
    steering: list[list[Tensor]]
    """What the conditions say for this step and the later ones. Empty without conditions."""
    weights: dict[str, Tensor]
    """Those that stand in for the model's own during this rollout."""
    previous: Tensor | None = None
    """The frame before."""


class ConvRNN(RecurrentModel):
    """Its cells work on a grid that is `options.patch` times smaller than the frame."""

    unused_in_openstl = openstl.NO_KEYS
    """A pattern for the keys of OpenSTL's state dict that never reach its output."""

    def __init__(self, task: Task, options: Any) -> None:
        super().__init__(task, options)
        self.grid = -(-task.height // options.patch), -(-task.width // options.patch)
        self.coding = frame_coding(task, options.change)
        self.standardised = Standardised(task) if options.standardise else None

    def add_conditions(self, before: int, after: int) -> None:
        """A subclass calls it last, so that one seed gives the other weights the same values with and without them."""
        conditioned = self.task.classes or self.task.conditions
        self.encoder = StepEncoder(self.task, (2 * before, 2 * after)) if conditioned else None

    def zeros(self, batch: int, width: int, device: torch.device) -> Tensor:
        return channels_last(torch.zeros(batch, width, *self.grid, device=device))

    def initial_memory(self, batch: int, device: torch.device) -> Any:
        raise NotImplementedError

    def forward(self, x: Tensor, memory: Any, steering: Steering) -> tuple[Tensor, Any, Tensor | None]:
        """From a padded frame: an output of its size, the next memory, and a term of the loss if there is one."""
        raise NotImplementedError

    def openstl_sources(self) -> dict[str, openstl.Source]:
        raise NotImplementedError

    def initial_state(self, batch: int, device: torch.device, label: Tensor | None, **conditions: Tensor) -> State:
        steering = self.encoder(label, conditions) if self.encoder else []
        return State(self.initial_memory(batch, device), steering, rollout_weights(self))

    def step(self, frame: Tensor, state: State) -> tuple[Tensor, State, Tensor | None]:
        height, width, p = self.task.height, self.task.width, self.options.patch
        previous = frame if state.previous is None else state.previous
        x = self.coding.features(frame, previous)
        if self.standardised:
            x = self.standardised(x)
        steering = Steering(*state.steering[0]) if state.steering else Steering()
        given = F.pad(x, (0, -width % p, 0, -height % p)), state.memory, steering
        if state.weights:
            output, memory, loss = functional_call(self, state.weights, given, tie_weights=False)
        else:
            output, memory, loss = self(*given)
        output = self.coding.apply(frame, previous, output[..., :height, :width])
        after = State(memory, state.steering[1:] or state.steering, state.weights, frame)
        return self.standardised.undo(output) if self.standardised else output, after, loss

    def import_weights(self, state: dict[str, Tensor]) -> None:
        openstl.load(self, state, self.openstl_sources(), self.unused_in_openstl)
