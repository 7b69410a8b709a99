"""The learning-rate schedule and the average of the weights."""

import math

import torch
from torch import Tensor, nn

from vpbench.plan.settings import Train


def learning_rate(settings: Train, step: int, steps: int) -> float:
    """A function of the step alone, so that resuming needs no scheduler's state."""
    rising = settings.warmup * steps
    if step + 1 < rising:
        share = (step + 1) / rising
        # One cycle rises as torch's OneCycleLR does: along a cosine, from a twenty-fifth of the peak.
        return settings.lr * (1 - 0.96 * _cosine(share) if settings.schedule == "one_cycle" else share)
    past = max(step - rising, 0) / (steps - rising)
    return settings.lr * {"constant": 1.0, "linear": 1 - past}.get(settings.schedule, _cosine(past))


def _cosine(share: float) -> float:
    return (1 + math.cos(math.pi * share)) / 2


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    return {
        key: value.detach().clone(memory_format=torch.contiguous_format) for key, value in model.state_dict().items()
    }


@torch.no_grad()
def update_average(average: dict[str, Tensor], model: nn.Module, decay: float, updates: int) -> None:
    """The decay starts low, so that a short run's average forgets the random start."""
    weight = 1 - min(decay, updates / (updates + 9))
    for key, value in model.state_dict().items():
        if value.is_floating_point():
            average[key].lerp_(value, weight)
        else:
            average[key].copy_(value)
