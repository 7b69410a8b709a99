"""One architecture on one dataset, as we train it and as its peer does."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from jobs.common import Setting
from jobs.trainings import PEERS
from vpbench.api import ModelSpec, SamplerSpec, Task
from vpbench.data.clips import FixedClips
from vpbench.data.protocol import Protocol
from vpbench.evaluation.predicting import Predictor
from vpbench.plan.datasets import plan_one
from vpbench.plan.entries import Entry, plan_entry
from vpbench.plan.overrides import Layer, read_overrides
from vpbench.plan.settings import Train
from vpbench.registry.installed import find
from vpbench.runtime.batches import Batch, collate
from vpbench.train.loop import Trainer
from vpbench.train.models import new_model
from vpbench.train.passes import Passes

# Equal lengths, as OpenSTL's SimVP needs. Augmenting would change the data, and predicting changes the architecture.
DATA = ["data.context=6", "data.horizon=6", "data.augment=none", "eval.clips=64"]
SAME_NETWORK = {"model.change": False}


class Learner(NamedTuple):
    batch: int
    step: Callable[[], None]
    predict: Callable[[Batch], Tensor]


@cache
def _protocol(dataset: str, split: Literal["val", "test"]) -> Protocol:
    name, *keys = dataset.split(",")
    plan = plan_one(name, None, "quick", DATA + keys)
    return plan.protocol(plan.dataset(), split)


@dataclass(frozen=True)
class Contest:
    model: str
    dataset: str
    checkouts: Path
    split: Literal["val", "test"]
    keys: tuple[str, ...]
    most_scored: int
    """Clips, of validation and of the test."""

    @property
    def title(self) -> str:
        return Path(self.dataset.split(",")[0]).name

    @property
    def protocol(self) -> Protocol:
        return _protocol(self.dataset, self.split)

    @property
    def task(self) -> Task:
        return self.protocol.task("frames")

    def ours(self, device: torch.device, clips: int, seed: int) -> Learner:
        entry = self._entry(clips)
        model = new_model(entry.model, entry.model_options, self.task, seed)
        trainer = Trainer(model, entry, self.protocol.train, seed, device)

        def predict(batch: Batch) -> Tensor:
            model.load_state_dict(trainer.average or model.state_dict())
            return Predictor(model, device, seed)(batch, range(len(batch.frames)), self.task.horizon)

        return Learner(entry.train.batch_size, trainer.step, predict)

    def theirs(self, device: torch.device, clips: int, seed: int, rate: float) -> Learner:
        """In float32, and with our prefetching of the same clips."""
        peer, options, task = PEERS[self.model], self._entry(clips).model_options, self.task
        steps, done = clips // peer.batch, count()
        torch.manual_seed(seed)
        training = peer.start(Setting(self.checkouts, device, "float32"), task, options, rate, steps)
        passes = Passes(self.protocol.train, task, Train(batch_size=peer.batch), seed, device)

        def step() -> None:
            number = next(done)
            (part,) = passes.of_step(number)
            training.optimiser.zero_grad()
            training.loss(part.batch.frames, number / steps).backward()
            if training.clip_norm:
                torch.nn.utils.clip_grad_norm_(training.optimiser.param_groups[0]["params"], training.clip_norm)
            training.optimiser.step()
            training.after_step()

        return Learner(peer.batch, step, lambda batch: training.predict(batch.frames[:, : task.context]))

    def error(self, predict: Callable[[Batch], Tensor], clips: FixedClips, device: str) -> float:
        batch = collate([clips.get(i) for i in range(min(len(clips), self.most_scored))], torch.device(device))
        with torch.no_grad():
            pred = predict(batch).nan_to_num().clamp(0, 1)
        return (pred - batch.frames[:, self.task.context :]).square().mean().item()

    def error_of_copying(self) -> float:
        last = [self.task.context - 1] * self.task.horizon
        return self.error(lambda batch: batch.frames[:, last], self.protocol.scored, "cpu")

    def _entry(self, clips: int) -> Entry:
        plugin = find(ModelSpec, self.model)
        sampler = find(SamplerSpec, plugin.spec.sampler) if plugin.spec.recurrent else None
        keys = SAME_NETWORK | PEERS[self.model].same_network | {"train.cuda_graphs": True}
        keys |= read_overrides(list(self.keys)) | {"train.clips": clips}
        # Without the dataset's spec, so that the keys that were tuned for model.change stay out.
        return plan_entry(plugin, sampler, "frames", "quick", None, [Layer(keys, "benchmark")])
