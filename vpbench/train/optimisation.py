"""The optimisers, the learning-rate schedule and the average of the weights."""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from vpbench.errors import UserError
from vpbench.plan.settings import Train
from vpbench.train.muon import Muon, matrices


def optimisers(model: nn.Module, settings: Train) -> dict[Optimizer, float]:
    """Each with its highest learning rate."""
    muon = matrices(model) if settings.muon else []
    found: dict[Optimizer, float] = {}
    if muon:
        found[Muon(muon, settings.weight_decay)] = settings.muon * settings.lr
    taken = set(muon)
    if rest := [p for p in model.parameters() if p not in taken]:
        fused = all(p.is_floating_point() for p in rest)
        adam = torch.optim.AdamW(rest, betas=settings.betas, weight_decay=settings.weight_decay, fused=fused)
        found[adam] = settings.lr
    if not found:
        raise UserError(f"{type(model).__name__} has no parameters to train. Give its spec trained=False.")
    return found


def named_moments(all_optimisers: Iterable[Optimizer], model: nn.Module) -> dict[str, Tensor]:
    """The optimisers' state by name, so that a later release may order a model's parameters differently."""
    return {
        f"{name}/{key}": value
        for optimiser in all_optimisers
        for name, parameter in model.named_parameters()
        for key, value in optimiser.state.get(parameter, {}).items()
    }


def restore_moments(all_optimisers: Iterable[Optimizer], model: nn.Module, moments: dict[str, Tensor]) -> None:
    states: dict[Tensor, dict[str, Tensor]] = defaultdict(dict)
    for key, value in moments.items():
        name, _, moment = key.rpartition("/")
        states[model.get_parameter(name)][moment] = value
    for optimiser in all_optimisers:
        own = {i: states[p] for i, p in enumerate(optimiser.param_groups[0]["params"]) if p in states}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": own})


def rate_share(settings: Train, step: int, steps: int) -> float:
    """The share of the highest learning rate. It depends on the step alone, so resuming needs no scheduler."""
    rising = settings.warmup * steps
    if step + 1 < rising:
        share = (step + 1) / rising
        # One cycle rises as torch's OneCycleLR does: along a cosine, from a twenty-fifth of the peak.
        return 1 - 0.96 * _cosine(share) if settings.schedule == "one_cycle" else share
    past = max(step - rising, 0) / (steps - rising)
    return {"constant": 1.0, "linear": 1 - past}.get(settings.schedule, _cosine(past))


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
