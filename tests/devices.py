"""Every plugin of ours, and a tiny training of any model on any device."""

from dataclasses import replace

import numpy as np
import torch

from vpbench.api import Channel, Condition, DatasetSpec, FieldInfo, ModelSpec, SamplerSpec, Task
from vpbench.data.clips import Clip, TrainingClips
from vpbench.evaluation.predicting import Predictor
from vpbench.plan.entries import plan_entry
from vpbench.plan.overrides import Layer
from vpbench.registry.installed import find, installed
from vpbench.registry.unpackaged import resolve
from vpbench.runtime.batches import collate
from vpbench.train.loop import Trainer
from vpbench.train.models import new_model

STEPS = 1000
TASKS = [Task(1, 16, 16, 2, 3), Task(1, 32, 32, 3, 3), Task(1, 64, 64, 10, 10)]
ACTIONS = Condition("actions", "step", (0.0, 0.0), (1.0, 1.0))


def ours(kind):
    return [item.name for item in installed() if item.kind == kind and item.provider == "vpbench"]


TRAINED = [name for name in ours("model") if find(ModelSpec, name).spec.trained]


def at_scale(name, scale, task, dataset=None, **options):
    """A built-in model's entry, with its own sampler, and the model."""
    plugin = find(ModelSpec, name)
    sampler = find(SamplerSpec, plugin.spec.sampler) if plugin.spec.recurrent else None
    keys = Layer({f"model.{key}": value for key, value in options.items()}, "test")
    entry = plan_entry(plugin, sampler, "frames", scale, dataset and find(DatasetSpec, dataset).spec, [keys])
    return entry, new_model(plugin, entry.model_options, task, 0)


@torch.no_grad()
def shake(model):
    """Layers that start at zero would hide all the others."""
    for parameter in model.parameters():
        parameter.add_(torch.randn_like(parameter), alpha=0.02)
    return model


class Training:
    """At the quick size, on the smallest task that the model takes. `rich` adds all that the model can be given."""

    def __init__(self, model, device="cpu", keys=None, sampler=None, *, rich=False, holes=False):
        plugin = find(ModelSpec, model) if isinstance(model, str) else resolve(ModelSpec, model)
        spec, self.device = plugin.spec, torch.device(device)
        keys = {"train.steps": STEPS, "train.batch_size": 2, "train.precision": "float32"} | (keys or {})
        if rich and "change" in spec.options.model_fields:
            keys["model.change"] = True
        sampler = find(SamplerSpec, sampler or spec.sampler) if spec.recurrent else None
        self.entry = entry = plan_entry(plugin, sampler, "frames", "quick", None, [Layer(keys, "test")])
        task = next(task for task in TASKS if not (spec.check and spec.check(task, entry.model_options)))
        if rich:
            task = replace(task, classes=2 * spec.labels, conditions=(ACTIONS,) if spec.conditions else ())
        self.task = replace(task, field=FieldInfo((Channel("t"),))) if holes else task
        self.holes = holes
        self.model = new_model(plugin, entry.model_options, self.task, 0)
        self.trainer = Trainer(self.model, entry, TrainingClips("", "", self.draw, None), 0, self.device)

    def draw(self, rng):
        task = self.task
        frames = rng.random((task.context + task.horizon, task.height, task.width, task.channels), np.float32)
        if self.holes:
            frames[:, 0, 0] = np.nan
        return Clip(frames, 1, {c.name: rng.random((len(frames) - 1, c.width), np.float32) for c in task.conditions})

    def step(self, progress=0.0):
        """Returns the loss."""
        self.trainer.done = int(progress * STEPS)
        self.trainer.log._sums.clear()
        self.trainer.step()
        return self.trainer.log._sums["loss"]

    def predict(self, precision="float32"):
        batch = collate([self.draw(np.random.default_rng(i)) for i in range(2)], self.device)
        return Predictor(self.model, self.device, 0, precision)(batch, range(2), self.task.horizon)
