"""Scoring a run's finished weights on an evaluation's clips."""

import time
from dataclasses import replace

import torch

from vpbench.conditioning import LABEL
from vpbench.evaluation import cost
from vpbench.evaluation.batching import default_batch_size, own_share
from vpbench.evaluation.bookmarks import Bookmark
from vpbench.evaluation.loop import evaluate
from vpbench.evaluation.predicting import Predictor
from vpbench.evaluation.storing import store
from vpbench.hashing import digest
from vpbench.machine import rank
from vpbench.plan.metrics import MetricPlan
from vpbench.plan.runs import EvaluationPlan, Run
from vpbench.records.schema import EvaluationRecord, Record
from vpbench.runtime import process_group
from vpbench.runtime.batches import Batch, collate
from vpbench.runtime.callbacks import Callbacks
from vpbench.train import models


def score_weights(
    run: Run,
    record: Record,
    plan: EvaluationPlan,
    evaluation: EvaluationRecord,
    metrics: list[MetricPlan],
    device: torch.device,
    callbacks: Callbacks,
) -> None:
    """Store the scores, and fill in `evaluation`."""
    started, entry, data = time.monotonic(), plan.entry, plan.data
    model = models.new_model(entry.model, entry.model_options, run.task, record.seed).to(device)
    run.check_files_unchanged()
    models.load_trained(model, run.folder.weights, record.weights)
    predictor = Predictor(model, device, record.seed, entry.predict.precision)

    def predict(batch: Batch, clips: range, horizon: int, sample: int) -> torch.Tensor:
        return predictor(_with_trained_classes(batch, data.info.classes, run), clips, horizon, sample)

    size = entry.predict.batch_size or default_batch_size(data, device, entry.predict.samples)
    share = own_share(data.info.clips)
    subject = digest([record.weights, [metric.score().definition for metric in metrics], share.start, share.stop])
    bookmark = Bookmark(run.folder.bookmark(evaluation, rank()), subject, entry.train.checkpoint_seconds)
    try:
        measured = evaluate(predict, data, metrics, entry.predict.samples, size, device, callbacks, bookmark)
        if evaluation.gflop is None:
            one = collate([data.scored.get(0)], device)
            evaluation.gflop = cost.gflop(lambda: predict(one, range(1), data.info.horizon, 0))
        process_group.on_rank_zero(lambda: store(run.folder, evaluation, data, measured))
    finally:
        evaluation.seconds = round(evaluation.seconds + time.monotonic() - started, 1)


def _with_trained_classes(batch: Batch, classes: list[str], run: Run) -> Batch:
    """Another dataset may number the same classes otherwise."""
    assert run.planned.trained_on is not None
    trained = run.planned.trained_on.classes
    if batch.label is None or not run.task.classes or classes == trained:
        return batch
    numbers = batch.label.new_tensor([trained.index(name) for name in classes])
    return replace(batch, conditions={**batch.conditions, LABEL: numbers[batch.label]})
