"""Scoring a run's weights on validation clips while it trains, at a cost in proportion to the training."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from threading import Event

import torch

from vpbench.api import Model
from vpbench.api.fields import is_clamped
from vpbench.data.protocol import Protocol
from vpbench.evaluation.batching import default_batch_size, in_batches, own_share
from vpbench.evaluation.cost import count_gflop
from vpbench.evaluation.loop import Predict, evaluate
from vpbench.evaluation.predicting import Predictor
from vpbench.hashing import digest
from vpbench.plan.entries import Entry
from vpbench.plan.runs import Run
from vpbench.runtime import process_group
from vpbench.runtime.batches import Batch
from vpbench.runtime.callbacks import Callbacks
from vpbench.train.loop import Validation

SHARE = 0.1  # of the training's cost
FEWEST = 4  # validations; only below this many are their clips cut
FLOAT32_COST = 8  # of an operation on a GPU, against one in mixed precision; an A100's peak rates differ by 16


def affordable(
    entry: Entry, device: torch.device, precision: str, gflop: Callable[[], tuple[float, float]]
) -> tuple[int, int]:
    """How many validations, and on how many clips, for a training in this precision.

    They are as the settings say if the user gave them, or if they select the weights. Nothing is timed:
    `gflop` counts the operations of training and of prediction, as `count_gflop` does.
    """
    count, clips = min(entry.train.validations, entry.steps), entry.train.validation_clips
    if entry.validation_given or entry.train.select != "last" or not count:
        return count, clips
    cost = 1 / 3  # of predicting a clip, against training on it: a forward pass without the backward pass
    if entry.model.spec.stochastic:
        training, prediction = gflop()
        cost = prediction / training if training and prediction else cost
    if device.type == "cuda" and entry.predict.precision == "float32" != precision:
        cost *= FLOAT32_COST
    budget = max(int(SHARE * entry.steps * entry.train.batch_size / cost), 1)  # in clips, over all validations
    count = min(count, max(budget // clips, FEWEST), budget)
    return count, min(clips, budget // count)


def plan_validation(run: Run, device: torch.device, stop: Event, model: Model, precision: str) -> Validation:
    gflop = partial(count_gflop, run.entry, run.task, str(device), clips=2)  # batch norm may refuse one
    count, clips = process_group.on_rank_zero(lambda: affordable(run.entry, device, precision, gflop))
    return Validation(count, clips, partial(_scores, run, model, clips, device, stop))


def _scores(run: Run, model: Model, clips: int, device: torch.device, stop: Event) -> dict[str, float]:
    """The MSE, and the metric that selects the weights, under their names in the log."""
    entry, data = run.entry, run.training_data
    assert data is not None
    predict = Predictor(model, device, run.planned.seed, entry.predict.precision)
    count, size = min(clips, len(data.validation)), entry.predict.batch_size or default_batch_size(data, device)
    scores = {"val_mse": _mse(predict, data, count, size, device, stop)}
    if entry.selector:
        info = data.info.model_copy(update={"id": digest([data.validation.id, count]), "split": "val", "clips": count})
        scored, unwatched = replace(data, info=info, scored=data.validation), Callbacks(lambda *_: None, stop)
        measured = evaluate(predict, scored, [entry.selector], entry.predict.samples, size, device, unwatched)
        score = next(result.mean() for result in measured.results if result.score.name == entry.selector.name)
        if score is not None and math.isfinite(score):  # a pooled score may be undefined on these clips
            scores[f"val_{entry.selector.name}"] = score
    return scores


def _mse(predict: Predict, protocol: Protocol, count: int, size: int, device: torch.device, stop: Event) -> float:
    known, horizon = protocol.info.context, protocol.info.horizon

    def error_and_weight(numbers: range, batch: Batch) -> tuple[float, float]:
        pred = predict(batch, numbers, horizon, 0)
        error = (pred.clamp(0, 1) if is_clamped(protocol.info.field) else pred) - batch.split(known)[1]
        valid = 1 if batch.mask is None else float(batch.mask[:, known:].float().mean())
        return float(error.nan_to_num().square().mean()) * len(numbers), len(numbers) * valid

    shares = process_group.on_every_rank(
        lambda: list(in_batches(error_and_weight, protocol.validation, own_share(count), size, device, stop))
    )
    total, weight = (sum(batch[i] for share in shares for batch in share) for i in (0, 1))
    return total / weight if weight else 0.0
