"""The one training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from vpbench.api import Model
from vpbench.data.clips import TrainingClips
from vpbench.machine import rank, world_size
from vpbench.plan.entries import Entry
from vpbench.records.store import RunFolder
from vpbench.runtime import process_group
from vpbench.runtime.callbacks import Callbacks, InterruptedRunError
from vpbench.runtime.devices import training_precision, tuned_convolutions
from vpbench.runtime.seeding import seed_globals
from vpbench.train import batch_norm, checkpoints, modes
from vpbench.train.log import Line, Log
from vpbench.train.optimisation import snapshot, update_average
from vpbench.train.passes import Pass, Passes
from vpbench.train.replayed import ReplayedUpdater, is_replayed
from vpbench.train.updates import Updater, updates_of

LOG_POINTS = 100
CHECK_EVERY = 50  # steps; reading a loss makes the host wait for the device
AGREE_EVERY = 10  # so does hearing from the other processes


@dataclass(frozen=True)
class Validation:
    count: int
    clips: int
    scores: Callable[[], Line]


class Trainer:
    def __init__(self, model: Model, entry: Entry, clips: TrainingClips, seed: int, device: torch.device) -> None:
        self.model, self.seed, self.device = model.to(device), seed, device
        self.passes = Passes(clips, model.task, entry.train, seed, device)
        self.settings, self.steps, self.selector = entry.train, entry.steps, entry.selector
        self.size = sum(parameter.numel() for parameter in model.parameters())
        self.precision = training_precision(entry.train.precision, device, self.size)
        self.frozen = modes.frozen_parts(model)
        if world_size() > 1:
            batch_norm.synchronise(model)
        if entry.train.compile:
            torch.compiler.reset()  # earlier runs' graphs count towards the limit past which torch stops compiling
        self.updaters: list[Updater] = []
        for update, parameters in updates_of(model):
            kind = ReplayedUpdater if is_replayed(entry, update, device) else Updater
            self.updaters.append(kind(model, update, parameters, entry, device, self.precision))
        self.active: list[Updater] = []
        self.average = snapshot(model) if self.settings.average_decay else {}
        self.best: dict[str, Tensor] = {}
        self.done = 0
        self.seconds = 0.0
        self.log = Log(device)

    def run(self, folder: RunFolder, validation: Validation, callbacks: Callbacks) -> dict[str, Tensor]:
        """Train from the latest checkpoint to the end, and return the weights to evaluate."""
        self._resume(folder)
        validations = {self.steps * i // validation.count for i in range(1, validation.count + 1)}
        log_every = math.ceil(self.steps / LOG_POINTS)

        def finish_line(line: Line) -> None:
            if line["step"] in validations:
                try:
                    line |= self._validate(validation.scores)
                except InterruptedRunError:
                    self._save(folder)
                    raise
            callbacks.log(line)

        for line in self.log.lines[-1:]:
            if line["step"] == self.done and self.done in validations and "val_mse" not in line:
                finish_line(line)  # the run was stopped in this validation
        saved = last = time.monotonic()
        while self.done < self.steps:
            self.step()
            now = time.monotonic()
            self.seconds += now - last
            last = now
            logging = self.done in validations or self.done % log_every == 0 or self.done == self.steps
            stopping, saving = self._agree(callbacks.stop.is_set(), now - saved >= self.settings.checkpoint_seconds)
            if logging or saving or stopping or self.done % CHECK_EVERY == 0:
                self.log.check_finite(self.done)
            if logging:
                finish_line(self.log.end_line(self.done))
            callbacks.progress("training", self.done, self.steps)
            if saving or stopping:
                self._save(folder)
                saved = time.monotonic()
            if stopping:
                raise InterruptedRunError
        return self.best or self.average or snapshot(self.model)

    def step(self) -> None:
        self._activate([updater for updater in self.updaters if self.done in updater.steps])
        passes = self.passes.of_step(self.done)
        logged: dict[str, Tensor] = {}
        for updater in self.active:
            with tuned_convolutions(self.size):
                losses = updater.step(self.done, passes, partial(self._seed_noise, self.updaters.index(updater)))
            for part, (total, terms) in zip(passes, losses, strict=True):
                for name, value in (terms | {"loss": total}).items():
                    logged[name] = logged.get(name, 0) + part.share * value.float().reshape(())
        self.log.add_step(logged)
        self.done += 1
        settings = self.settings
        if self.average and (self.done % settings.average_every == 0 or self.done == self.steps):
            update_average(self.average, self.model, settings.average_decay, (self.done - 1) // settings.average_every)

    def _activate(self, updaters: list[Updater]) -> None:
        """What none of them trains goes into evaluation mode."""
        if updaters == self.active:
            return
        self.active = updaters
        idle = set.intersection(*(set(updater.others) for updater in updaters))
        self.model.train()
        for part in [*self.frozen, *modes.idle_parts(self.model, idle)]:
            part.eval()
        for updater in self.updaters:
            updater.modes_changed()

    def _seed_noise(self, update: int, part: Pass) -> None:
        purpose = f"noise of update {update}" if update else "noise"
        seed_globals(self.device, self.seed, purpose, self.done, part.first_clip)

    def _agree(self, *wishes: bool) -> list[bool]:
        """What any process wants, all do."""
        if world_size() == 1:
            return list(wishes)
        if self.device.type != "cpu" and self.done % AGREE_EVERY:
            return [False] * len(wishes)
        return process_group.total(torch.tensor(wishes, dtype=torch.float32, device=self.device)).bool().tolist()

    def _validate(self, validate: Callable[[], Line]) -> Line:
        """Score the weights that would be evaluated, and keep them if they are the best so far."""
        self.passes.wait()
        live = snapshot(self.model)
        self.model.load_state_dict(self.average or live)
        try:
            with modes.evaluation_mode(self.model):
                scores = validate()
        finally:
            self.model.load_state_dict(live)
        key, sign = "val_mse", 1
        if self.selector:
            key, sign = f"val_{self.selector.name}", 1 if self.selector.plugin.spec.better == "lower" else -1
        earlier = [sign * line[key] for line in self.log.lines if key in line]
        if self.settings.select != "last" and key in scores and sign * scores[key] < min(earlier, default=math.inf):
            self.best = {name: value.clone() for name, value in (self.average or live).items()}
        return scores

    def _save(self, folder: RunFolder) -> None:
        state: dict[str, Any] = {
            "step": self.done,
            "seconds": self.seconds,
            "log": self.log.state(),
            "model": self.model.state_dict(),
            "average": self.average,
            "best": self.best,
            "updates": [updater.state() for updater in self.updaters],
        }
        process_group.on_rank_zero(lambda: checkpoints.write(folder, state))

    def _resume(self, folder: RunFolder) -> None:
        if (path := process_group.on_rank_zero(lambda: checkpoints.latest(folder))) is None:
            return
        state = checkpoints.read(path)
        self.done, self.seconds = state["step"], state["seconds"]
        self.log.restore(state["log"], rank())
        self.model.load_state_dict(state["model"])
        self.average = {key: value.to(self.device) for key, value in state["average"].items()}
        self.best = {key: value.to(self.device) for key, value in state["best"].items()}
        for updater, own in zip(self.updaters, state["updates"], strict=True):
            updater.restore(own)
