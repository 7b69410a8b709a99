"""The training rollout of every recurrent model under every sampler."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

from vpbench.api import Probe, RecurrentModel, Sampler


def rollout_loss(
    model: RecurrentModel,
    sampler: Sampler,
    clips: Tensor,
    label: Tensor | None,
    progress: float,
    draws: Tensor,
    recompute: bool = False,
) -> tuple[Tensor, Tensor]:
    """The MSE of all N + T - 1 predictions plus the model's own terms, and the mean ε of context and future.

    `draws`, (B, N + T - 2), are uniform numbers: a slot gets the true frame where its number is below its ε.
    """
    context = model.task.context
    step: Callable[..., Any] = model.step
    if recompute:
        step = lambda frame, state: checkpoint(model.step, frame, state, use_reentrant=False)  # noqa: E731
    state = model.initial_state(len(clips), clips.device, label)
    outputs: list[Tensor] = []
    extras: list[Tensor] = []

    def advance(frame: Tensor) -> None:
        nonlocal state
        output, state, *extra = step(frame, state)
        outputs.append(output.float())
        extras.extend(term for term in extra if term is not None)

    def feed(first: int, slots: int, epsilon: float | Tensor) -> Tensor:
        chances = torch.as_tensor(epsilon, dtype=torch.float32, device=clips.device).expand(len(clips), slots)
        true = (draws[:, first - 1 : first - 1 + slots] < chances)[..., None, None, None]
        always = not isinstance(epsilon, Tensor) and epsilon >= 1
        for slot, frame in enumerate(clips[:, first : first + slots].unbind(1)):
            advance(frame if always else torch.where(true[:, slot], frame, outputs[-1]))
        return chances.mean()

    advance(clips[:, 0])
    context_mean = feed(1, context - 1, sampler.context(progress))
    slots = clips.shape[1] - context - 1
    probe = Probe(clips[:, context:-1], lambda: _free_run(model, outputs[-1], state, slots))
    future_mean = feed(context, slots, sampler.future(progress, probe) if slots else 0.0)

    loss = torch.nn.functional.mse_loss(torch.stack(outputs, 1), clips[:, 1:])
    if extras:
        loss = loss + torch.stack(extras).mean()
    return loss, torch.stack([context_mean, future_mean])


@torch.no_grad()
def _free_run(model: RecurrentModel, first: Tensor, state: Any, frames: int) -> Tensor:
    """Go on from the training pass, so that the context is not read twice."""
    model.eval()
    try:
        # New containers, in case the model's step changes its state in place.
        return model.free_run(first, tree_map_only(Tensor, Tensor.detach, state), frames)
    finally:
        model.train()
