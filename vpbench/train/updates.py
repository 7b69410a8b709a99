"""Carrying out one of a model's updates: its loss, its gradients and its optimiser's step."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from vpbench.api import Model, Update, UserError
from vpbench.machine import world_size
from vpbench.plan.entries import Entry
from vpbench.runtime.devices import autocast
from vpbench.train.modes import without_gradients
from vpbench.train.objective import Losses, Objective, Stage
from vpbench.train.optimisation import Optimisers, default_optimisers, rate_share
from vpbench.train.passes import Pass
from vpbench.train.static import StaticObjective

OPTIMISER_KEYS = "betas", "weight_decay", "muon", "momentum"
SCHEDULE_KEYS = "schedule", "warmup"


def updates_of(model: Model) -> list[tuple[Update, list[Tensor]]]:
    """Each with the parameters that it trains."""
    name, found = type(model).__name__, []
    trainable: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for update in model.configure_updates():
        given = model if update.parameters is None else update.parameters
        chosen = set(given.parameters() if isinstance(given, nn.Module) else given)
        if not chosen <= set(model.parameters()):
            raise UserError(f"An update of {name} trains parameters that are no part of it. Make them attributes.")
        if not (parameters := [parameter for parameter in trainable if parameter in chosen]):
            remedy = "Check its updates." if trainable else "Give its spec trained=False."
            raise UserError(f"{name} has no parameters to train. {remedy}")
        found.append((update, parameters))
    if not _cover_the_training([update.span for update, _ in found]):
        raise UserError(f"The spans of {name}'s updates must cover the training from 0 to 1, with no gap.")
    return found


def _cover_the_training(spans: Sequence[tuple[float, float]]) -> bool:
    reached = 0.0
    for start, stop in sorted(spans):
        if not 0 <= start <= reached or stop <= start:
            return False
        reached = max(reached, stop)
    return reached == 1


def ignored_keys(updates: Sequence[Update]) -> list[str]:
    """The `train.*` keys that have no effect, since every update brings its own."""
    keys: list[str] = []
    if all(update.optimiser for update in updates):
        keys += OPTIMISER_KEYS
    if all(update.schedule for update in updates):
        keys += SCHEDULE_KEYS
    return keys


class Updater:
    static = False
    """Whether the loss must be the same operations in every step, even without `train.compile`."""

    def __init__(
        self, model: Model, update: Update, parameters: list[Tensor], entry: Entry, device: torch.device, precision: str
    ) -> None:
        self.model, self.update, self.parameters = model, update, parameters
        self.settings, self.all_steps, self.device, self.precision = entry.train, entry.steps, device, precision
        self.steps = range(*(round(share * entry.steps) for share in update.span))
        own = set(parameters)
        self.others = [p for p in model.parameters() if p.requires_grad and p not in own]
        self.objective = (StaticObjective if self.static or entry.train.compile else Objective)(model, entry, update)
        self.forward: nn.Module = self.objective
        if world_size() > 1:
            with without_gradients(self.others):
                self.forward = DistributedDataParallel(self.objective, find_unused_parameters=True)
        if update.optimiser:
            self.optimisers = Optimisers(model, [update.optimiser(list(parameters), entry.train.lr)])
        else:
            self.optimisers = Optimisers(model, default_optimisers(model, parameters, entry.train))
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == "float16")

    def modes_changed(self) -> None:
        """Other parts of the model are now in training mode than before."""

    def step(self, done: int, passes: Sequence[Pass], seed: Callable[[Pass], None]) -> list[Losses]:
        """`done` steps came before this one. Returns each pass's losses."""
        self.model.zero_grad()
        losses = []
        for part in passes:
            seed(part)
            stage = self.objective.stage(part.batch, done / self.all_steps, part.draws, self._in_precision)
            postponing = isinstance(self.forward, DistributedDataParallel) and part is not passes[-1]
            with self.forward.no_sync() if postponing else nullcontext():  # type: ignore[operator]
                losses.append(self._backward(part, stage))
        self._apply_gradients(self._rate_share(done))
        return losses

    def _in_precision(self, function: Callable[..., Any], *inputs: Any) -> Any:
        with autocast(self.device, self.precision):
            return function(*inputs)

    def _backward(self, part: Pass, stage: Stage) -> Losses:
        with without_gradients(self.others):
            total, logged = self._in_precision(self.forward, part.batch, stage, part.draws)
            self.scaler.scale(total * (part.share * world_size())).backward()  # DDP then divides by the world size
        return Losses(total.detach(), logged)

    def _apply_gradients(self, rate_share: float | Tensor) -> None:
        optimisers: Any = self.optimisers  # the scaler needs only `param_groups` and `step`
        self.scaler.unscale_(optimisers)
        if self.settings.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm)
        self.optimisers.set_rate(rate_share)
        self.scaler.step(optimisers)
        self.scaler.update()

    def _rate_share(self, done: int) -> float:
        step = done - self.steps.start
        if self.update.schedule:
            return self.update.schedule(step / len(self.steps))
        return rate_share(self.settings, step, len(self.steps))

    def state(self) -> dict[str, Any]:
        return self.optimisers.state() | {"scaler": self.scaler.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self.optimisers.restore(state)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
