"""Counting a model's floating-point operations: those of its matrix products, convolutions and attention."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from vpbench.api import Task
from vpbench.api.calling import call
from vpbench.plan.entries import Entry
from vpbench.runtime.batches import collate, zero_clip
from vpbench.runtime.meta import autocast_on_meta
from vpbench.runtime.seeding import seed_globals
from vpbench.train.models import new_model
from vpbench.train.objective import Objective, Stage
from vpbench.train.updates import updates_of


def _attention(query: torch.Size, key: torch.Size, value: torch.Size, *_: Any, **__: Any) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def gflop(work: Callable[[], object]) -> float:
    uncounted = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention}  # torch knows the GPU kernels
    with FlopCounterMode(display=False, custom_mapping=uncounted) as counter:
        work()
    return counter.get_total_flops() / 1e9


def count_gflop(entry: Entry, task: Task, device: str = "meta", clips: int = 1) -> tuple[float, float]:
    """For so many clips: a training step (three times its forward pass) and a prediction. `meta` does no arithmetic."""
    model = new_model(entry.model, entry.model_options, task, 0).to(device)
    if device != "cpu":
        seed_globals(torch.device(device), "operations")
    batch = collate([zero_clip(task)] * clips, torch.device(device)).for_training(task)
    draws = torch.zeros(clips, task.context + task.horizon - 2, device=device)
    standard = {"context": batch.split(task.context)[0], "horizon": task.horizon, "label": batch.label}
    standard["generators"] = [torch.Generator().manual_seed(i) for i in range(clips)]
    training = 0.0
    with torch.no_grad(), autocast_on_meta() if device == "meta" else nullcontext():
        for update, _ in updates_of(model):
            start, stop = update.span
            training += (stop - start) * gflop(partial(Objective(model, entry, update), batch, Stage(0.0), draws))
        return 3 * training, gflop(lambda: call(model.eval().predict, standard, batch.other_conditions))
