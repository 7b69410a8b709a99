"""The optimisers, the learning-rate schedule and the average of the weights."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from vpbench.plan.settings import Train
from vpbench.train.muon import Muon, matrices


def default_optimisers(model: nn.Module, parameters: Sequence[Tensor], settings: Train) -> list[Optimizer]:
    for_muon = set(matrices(model)) if settings.muon else set()
    found: list[Optimizer] = []
    if some := [p for p in parameters if p in for_muon]:
        found.append(Muon(some, settings.muon * settings.lr, settings.momentum, settings.weight_decay))
    if rest := [p for p in parameters if p not in for_muon]:
        fused = all(p.is_floating_point() for p in rest)
        found.append(AdamW(rest, settings.lr, settings.betas, weight_decay=settings.weight_decay, fused=fused))
    return found


class Optimisers:
    """Optimisers that step as one, so that an overflow in float16 makes all of them skip the step."""

    def __init__(self, model: nn.Module, members: Sequence[Optimizer]) -> None:
        self.members = members
        self.names: dict[Tensor, str] = {parameter: name for name, parameter in model.named_parameters()}
        self.highest_rates = [float(group["lr"]) for group in self.param_groups]
        # With this, GradScaler sets `found_inf` and leaves the skipping to the device, instead of waiting to read it.
        self._step_supports_amp_scaling = all(getattr(one, "_step_supports_amp_scaling", False) for one in members)

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for member in self.members for group in member.param_groups]

    def set_rate(self, share: float | Tensor) -> None:
        for group, highest in zip(self.param_groups, self.highest_rates, strict=True):
            group["lr"] = highest * share

    def step(self) -> None:
        for member in self.members:
            if (overflow := getattr(self, "found_inf", None)) is not None:
                member.found_inf = overflow  # type: ignore[attr-defined]
            member.step()

    def state(self) -> dict[str, Any]:
        """By the parameters' names, so that a later release may order a model's parameters differently."""
        moments = {self.names[p]: dict(state) for member in self.members for p, state in member.state.items()}
        groups = [{key: value for key, value in group.items() if key != "params"} for group in self.param_groups]
        return {"moments": moments, "groups": groups}

    def restore(self, state: dict[str, Any]) -> None:
        for member in self.members:
            names = [self.names[p] for group in member.param_groups for p in group["params"]]
            own = {i: state["moments"][name] for i, name in enumerate(names) if name in state["moments"]}
            member.load_state_dict(member.state_dict() | {"state": own})
        # Some optimisers count their steps, or adapt their rate, in their groups.
        for group, saved in zip(self.param_groups, state["groups"], strict=False):
            group.update(saved)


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
    state = model.state_dict()
    floating = [key for key, value in state.items() if value.is_floating_point()]
    if floating:
        torch._foreach_lerp_([average[key] for key in floating], [state[key] for key in floating], weight)
    for key in state.keys() - floating:
        average[key].copy_(state[key])
