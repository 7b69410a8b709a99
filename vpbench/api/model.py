"""What a model implements. Videos are float tensors (B, T, C, H, W) in [0, 1]."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from vpbench.api.specs import Task


class Model(nn.Module):
    """`label` is a tensor (B,) of class indices under `frames+label`, and None under `frames`."""

    def __init__(self, task: Task, options: Any) -> None:
        super().__init__()
        self.task = task
        self.options = options

    def loss(self, context: Tensor, future: Tensor, label: Tensor | None) -> Tensor:
        """The training loss, as a mean over the batch. Random draws come from torch's global generator."""
        return nn.functional.mse_loss(self.predict(context, future.shape[1], label, None).float(), future)

    def predict(
        self, context: Tensor, horizon: int, label: Tensor | None, generators: Sequence[torch.Generator] | None
    ) -> Tensor:
        """The next `horizon` frames. A stochastic model draws each clip's noise from that clip's (CPU) generator."""
        raise NotImplementedError(f"{type(self).__name__} must define predict(context, horizon, label, generators)")

    def predict_from(
        self,
        first: int,
        context: Tensor,
        horizon: int,
        label: Tensor | None,
        generators: Sequence[torch.Generator] | None,
    ) -> Tensor:
        """The future from frame `first` on. Override it if far frames can be had without the near ones."""
        return self.predict(context, horizon, label, generators)[:, first:]

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Called once, with batches of training clips, for a model whose spec says `trained=False`."""

    def import_weights(self, state: dict[str, Tensor]) -> None:
        """Load the file that `train.init_from` names. Override it to take other people's key names."""
        self.load_state_dict(state)


class RecurrentModel(Model):
    """A model that goes frame by frame. The harness owns the rollout, so every sampler works with it."""

    def initial_state(self, batch: int, device: torch.device, label: Tensor | None) -> Any:
        """The state before the first frame: tensors, in tuples, lists or dicts if need be."""
        raise NotImplementedError(f"{type(self).__name__} must define initial_state(batch, device, label)")

    def step(self, frame: Tensor, state: Any) -> tuple[Any, ...]:
        """From a frame (B, C, H, W): the next frame, the next state, and optionally a scalar to add to the loss."""
        raise NotImplementedError(f"{type(self).__name__} must define step(frame, state)")

    def predict(
        self, context: Tensor, horizon: int, label: Tensor | None, generators: Sequence[torch.Generator] | None
    ) -> Tensor:
        state = self.initial_state(len(context), context.device, label)
        for frame in context.unbind(1):
            output, state, *_ = self.step(frame, state)
        return self.free_run(output, state, horizon)

    def free_run(self, first: Tensor, state: Any, frames: int) -> Tensor:
        """`frames` frames from `first` on, each fed back to make the next."""
        outputs = [first]
        while len(outputs) < frames:
            output, state, *_ = self.step(outputs[-1], state)
            outputs.append(output)
        return torch.stack(outputs, 1)
