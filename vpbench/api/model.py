"""What a model implements. Videos are float tensors (B, T, C, H, W) in [0, 1]."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from vpbench.api.calling import call
from vpbench.api.encoders import at, step_by_step
from vpbench.api.task import Task
from vpbench.api.update import Loss, Update

Generators = Sequence[torch.Generator] | None


class Model(nn.Module):
    """`label` is a tensor (B,) of class indices where the conditioning holds it, and otherwise None.

    A method gets the arguments that it names. It may leave out those that it does not need, and a loss may add
    `progress`, which goes from 0 to 1 over the training: a float, or in a compiled or CUDA graph a tensor with no axes.

    Other conditions arrive by name too, such as `actions`, as `task.conditions` describes them, or as None under a
    conditioning that withholds them. `**conditions` gets all that are given.

    A field's missing values come as their channel's training mean. `mask` is True where a value is valid, and None if
    all in the batch are. It covers the context, and in a loss the future too. A loss that does not name it gets the
    model's own prediction in place of missing truth, which leaves nothing to learn there.

    A part that `__init__` leaves in evaluation mode, with no parameter that requires a gradient, stays in that mode.
    """

    any_horizon = False
    """Whether `predict` takes a horizon other than the task's. If not, a longer one is made block by block."""
    training_only: tuple[str, ...] = ()
    """The names of parts that prediction never uses, such as a discriminator. Tables do not count their parameters."""

    def __init__(self, task: Task, options: Any) -> None:
        super().__init__()
        self.task = task
        self.options = options

    def loss(
        self,
        context: Tensor,
        future: Tensor,
        label: Tensor | None = None,
        *,
        mask: Tensor | None = None,
        **conditions: Tensor,
    ) -> Loss:
        """The training loss, as a mean over the batch. Random draws come from torch's global generator."""
        standard = {"context": context, "horizon": future.shape[1], "label": label, "generators": None}
        seen, valid = (None, None) if mask is None else mask.tensor_split([context.shape[1]], 1)
        return masked_mse(call(self.predict, standard, conditions, mask=seen).float(), future, valid)

    def predict(self, context: Tensor, horizon: int, label: Tensor | None, generators: Generators) -> Tensor:
        """The next `horizon` frames. A stochastic model draws each clip's noise from that clip's (CPU) generator."""
        raise NotImplementedError(f"{type(self).__name__} must define predict(context, horizon, label, generators)")

    def predict_from(
        self,
        first: int,
        context: Tensor,
        horizon: int,
        label: Tensor | None,
        generators: Generators,
        *,
        mask: Tensor | None = None,
        **conditions: Tensor,
    ) -> Tensor:
        """The future from frame `first` on. Override it if far frames can be had without the near ones."""
        standard = {"context": context, "horizon": horizon, "label": label, "generators": generators}
        return call(self.predict, standard, conditions, mask=mask)[:, first:]

    def configure_updates(self) -> Sequence[Update]:
        """Override it for an optimiser or schedule of your own, for a GAN's two players, or for stages."""
        return [Update()]

    def uses_batch_statistics(self) -> bool:
        """Whether, in training, a clip's loss depends on the rest of its batch. Then `train.accumulate` matters."""
        return any(isinstance(module, _BatchNorm) for module in self.modules())

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Called once, with batches of training clips, for a model whose spec says `trained=False`.

        With a parameter `training`, it also gets every training frame once, as `TrainingFrames`.
        """

    def import_weights(self, state: dict[str, Tensor]) -> None:
        """Load the file that `train.init_from` names. Override it to take other people's key names."""
        self.load_state_dict(state)


class RecurrentModel(Model):
    """A model that goes frame by frame. The harness owns the rollout, so every sampler works with it."""

    any_horizon = True

    def initial_state(self, batch: int, device: torch.device, label: Tensor | None) -> Any:
        """The state before the first frame: tensors, in tuples, lists or dicts if need be."""
        raise NotImplementedError(f"{type(self).__name__} must define initial_state(batch, device, label)")

    def step(self, frame: Tensor, state: Any) -> tuple[Any, ...]:
        """From a frame (B, C, H, W): the next frame, the next state, and optionally a loss to add to the rollout's.

        With a parameter `progress`, it gets that in training and 1 in prediction. A condition that it names comes as
        (B, width): the action that leads on from this frame, or the time of the next. `initial_state` gets them whole.
        `mask` is that of a context frame, and None afterwards.
        """
        raise NotImplementedError(f"{type(self).__name__} must define step(frame, state)")

    def rollout_error(self, pred: Tensor, truth: Tensor) -> Loss:
        """The loss on a training rollout's N + T - 1 frames. Where the truth is missing, the two are equal."""
        return nn.functional.mse_loss(pred, truth)

    def predict(
        self,
        context: Tensor,
        horizon: int,
        label: Tensor | None,
        generators: Generators,
        *,
        mask: Tensor | None = None,
        **conditions: Tensor,
    ) -> Tensor:
        start = {"batch": len(context), "device": context.device, "label": label}
        state = call(self.initial_state, start, conditions, mask=mask)
        ahead = step_by_step(self.task, conditions)
        for t, frame in enumerate(context.unbind(1)):
            given, valid = {"frame": frame, "state": state}, None if mask is None else mask[:, t]
            output, state, *_ = call(self.step, given, at(ahead, t), progress=1.0, mask=valid)
        standard = {"first": output, "state": state, "frames": horizon}
        return call(self.free_run, standard, at(ahead, slice(context.shape[1], None)))

    def free_run(self, first: Tensor, state: Any, frames: int, **ahead: Tensor) -> Tensor:
        """`frames` frames from `first` on, each fed back to make the next. `ahead` has the conditions of each step."""
        outputs = [first]
        for t in range(frames - 1):
            output, state, *_ = call(self.step, {"frame": outputs[-1], "state": state}, at(ahead, t), progress=1.0)
            outputs.append(output)
        return torch.stack(outputs, 1)


def masked_mse(pred: Tensor, truth: Tensor, mask: Tensor | None) -> Tensor:
    """Missing values add nothing. They stay in the count, so that a value's weight does not depend on its batch."""
    return nn.functional.mse_loss(pred if mask is None else pred.where(mask, truth), truth)
