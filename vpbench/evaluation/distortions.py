"""Scoring distorted true futures, to show what each metric notices."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch

from vpbench.conditioning import TIME
from vpbench.data.protocol import EvaluationSet
from vpbench.evaluation.batching import default_batch_size, in_batches
from vpbench.evaluation.distorting import distort
from vpbench.evaluation.loop import runner_for
from vpbench.evaluation.results import Result
from vpbench.evaluation.scoring import MetricRunner
from vpbench.plan.metrics import MetricPlan
from vpbench.records.distortions import Distortion, OnFewerClips, Score
from vpbench.records.schema import MetricRecord
from vpbench.runtime.batches import Batch
from vpbench.runtime.callbacks import Callbacks
from vpbench.runtime.devices import full_precision
from vpbench.stats.clusters import FEWEST, Clusters, clusters, variance_of_mean
from vpbench.stats.intervals import t_quantile
from vpbench.stats.set_sizes import by_size


def score_distortions(
    distortions: Sequence[Distortion],
    data: EvaluationSet,
    metrics: Sequence[MetricPlan],
    device: torch.device,
    callbacks: Callbacks,
) -> Iterator[tuple[Distortion, list[tuple[MetricRecord, Score]]]]:
    runner, clustering = runner_for(metrics, data, device), clusters(data.scored.locations)
    known, clips, size = data.info.context, range(data.info.clips), default_batch_size(data, device)
    names = [metric.name for metric in metrics]

    @full_precision()
    def add(distortion: Distortion, numbers: range, batch: Batch) -> int:
        context, truth = batch.split(known)
        time = batch.conditions[TIME][:, known:] if TIME in batch.conditions else None
        runner.add(distort(distortion, context, truth, numbers)[None], truth, context, time=time)
        return numbers.stop

    for number, distortion in enumerate(distortions):
        runner.parts.clear()  # it keeps the features of the true clips
        for done in in_batches(partial(add, distortion), data.scored, clips, size, device, callbacks.stop):
            callbacks.progress(data.info.dataset, number * len(clips) + done, len(distortions) * len(clips))
        results = sorted(runner.results(1), key=lambda result: names.index(result.score.name))
        scores = [(result.score, _score(result, clustering)) for result in results]
        _add_fewer_clips({metric.name: score for metric, score in scores}, runner, distortion)
        yield distortion, scores


def _score(result: Result, clustering: Clusters) -> Score:
    score = Score(mean=result.mean())
    if (values := result.values) is not None and not result.score.pooling and clustering.count >= FEWEST:
        score.half_width = t_quantile(clustering.count - 1) * variance_of_mean(values.mean(1), clustering) ** 0.5
    return score


def _add_fewer_clips(scores: dict[str, Score], runner: MetricRunner, distortion: Distortion) -> None:
    for plan, metric, (pred,), truth in runner.sets():
        measure = partial(by_size, metric.distance, pred, truth, max(plan.plugin.spec.min_clips, 2))
        scores[plan.name].by_clips = _stored(measure(paired=True))
        if distortion.kind == "unchanged":
            scores[plan.name].against_others = _stored(measure(paired=False))


def _stored(found: dict[int, tuple[float, float | None]]) -> dict[int, OnFewerClips]:
    return {size: OnFewerClips(mean=mean, std=std) for size, (mean, std) in found.items() if np.isfinite(mean)}
