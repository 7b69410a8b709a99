"""What the jobs share: our models as a run would build them, and a way into a peer's checkout."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vpbench.api import ModelSpec, SamplerSpec, Task
from vpbench.data.clips import Clip, TrainingClips
from vpbench.evaluation.predicting import Predictor
from vpbench.plan.entries import Entry, plan_entry
from vpbench.plan.overrides import Layer
from vpbench.registry.installed import find
from vpbench.runtime.batches import collate
from vpbench.runtime.devices import LARGE_MODEL, autocast, training_precision
from vpbench.train.loop import Trainer
from vpbench.train.models import new_model

Work = Callable[[], object]

TRAINING_STEP = ", training step"
"""How the names of those jobs end that the GPU benchmarks take."""


@dataclass(frozen=True)
class Setting:
    checkouts: Path
    device: torch.device
    precision: str
    compile: bool = False

    def peer(self, repository: str, module: str) -> Any:
        sys.path.insert(0, str(self.checkouts / repository))
        return importlib.import_module(module)

    def batch(self, on_cpu: int, on_gpu: int) -> int:
        return on_cpu if self.device.type == "cpu" else on_gpu

    def random(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self.device)


Jobs = dict[str, tuple[Callable[[Setting], Work], ...]]


def paper_entry(model: str, sampler: str | None = None, keys: dict[str, Any] | None = None) -> Entry:
    plugin = find(SamplerSpec, sampler) if sampler else None
    return plan_entry(find(ModelSpec, model), plugin, "frames", "paper", None, [Layer(keys or {}, "benchmark")])


def _noise(task: Task) -> np.ndarray:
    shape = task.context + task.horizon, task.height, task.width, task.channels
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def our_step(setting: Setting, model: str, sampler: str | None, task: Task, batch: int, progress: float = 0) -> Work:
    keys = {"train.batch_size": batch, "train.accumulate": 1, "train.precision": setting.precision}
    keys |= {"train.compile": setting.compile, "train.cuda_graphs": True}
    entry, clip = paper_entry(model, sampler, keys), _noise(task)
    network = new_model(entry.model, entry.model_options, task, 0)
    trainer = Trainer(network, entry, TrainingClips("", "", lambda rng: Clip(clip, 0), None), 0, setting.device)
    trainer.done = int(progress * entry.steps)
    return trainer.step


def our_prediction(setting: Setting, entry: Entry, task: Task, batch: int, horizon: int) -> Work:
    model = new_model(entry.model, entry.model_options, task, 0).to(setting.device)
    predict = Predictor(model, setting.device, 0, entry.predict.precision)
    clips = [Clip(_noise(task)[: task.context], 0)] * batch
    return lambda: predict(collate(clips, setting.device), range(batch), horizon)


def our_sampling(setting: Setting, model: str, solver_steps: int, task: Task, batch: int) -> Work:
    precision = training_precision(setting.precision, setting.device, LARGE_MODEL)
    entry = paper_entry(model, keys={"model.solver_steps": solver_steps, "eval.precision": precision})
    return our_prediction(setting, entry, task, batch, task.horizon)


def their_step(model: nn.Module, loss: Callable[[], Tensor], optimiser: Any = torch.optim.Adam) -> Work:
    """On CUDA in the mixed precision that vpbench would choose."""
    adam, device = optimiser(model.parameters(), lr=1e-4), next(model.parameters()).device
    precision = training_precision("auto", device, 0)
    scaler = torch.amp.GradScaler(device.type, enabled=precision == "float16")

    def step() -> None:
        adam.zero_grad()
        with autocast(device, precision):
            value = loss()
        scaler.scale(value).backward()
        scaler.step(adam)
        scaler.update()

    return step
