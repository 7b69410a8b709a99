"""Running metrics over batches of predictions, whoever made them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from vpbench.api import FrameMetric, PooledMetric, SampleMetric, SetMetric, SwapMetric, Task, TrainingFrames, UserError
from vpbench.api.calling import asks_for
from vpbench.api.fields import is_clamped
from vpbench.evaluation.results import Result
from vpbench.hashing import digest
from vpbench.plan.metrics import MetricPlan
from vpbench.records.schema import MetricRecord
from vpbench.runtime.devices import full_precision
from vpbench.stats.pooled import TERMS

AnyMetric = FrameMetric | PooledMetric | SampleMetric | SetMetric | SwapMetric
Side = Literal["pred", "truth"]
Parts = dict[tuple[str, str], list[np.ndarray]]
"""What has been computed so far. Every array's first axis is the clip."""
VALID = "", "valid"  # the part with each frame's number of valid values


def build_metric(plan: MetricPlan) -> AnyMetric:
    metric = plan.plugin.load()(plan.options)
    if not isinstance(metric, AnyMetric):
        raise UserError(
            f"The target of the metric {plan.name} must subclass FrameMetric, SetMetric or one of their kin."
        )
    return metric.eval()


class MetricRunner:
    def __init__(
        self, plans: Sequence[MetricPlan], device: torch.device, task: Task, training: TrainingFrames | None = None
    ) -> None:
        self.task, self.bounded = task, is_clamped(task.field)
        self.metrics = [(plan, build_metric(plan).to(device)) for plan in plans]
        for plan, metric in self.metrics:
            if isinstance(metric, PooledMetric):
                metric.task = task
                if plan.plugin.spec.needs_training:
                    assert training is not None
                    with full_precision():
                        metric.fit(training)
        self.features = {_features_key(plan, m): (plan, m) for plan, m in self.metrics if isinstance(m, SetMetric)}
        self.true_features: dict[str, np.ndarray] = {}
        """Those that are known already, and so are not computed."""
        self.parts: Parts = defaultdict(list)

    def keep(self, plans: Sequence[MetricPlan], task: Task) -> None:
        """For clips that differ from those before."""
        self.metrics, self.task = [(plan, metric) for plan, metric in self.metrics if plan in plans], task
        for _, metric in self.metrics:
            if isinstance(metric, PooledMetric):
                metric.task = task

    def add(
        self,
        samples: Tensor,
        truth: Tensor,
        context: Tensor,
        swapped: Mapping[str, Tensor] | None = None,
        time: Tensor | None = None,
    ) -> None:
        """`samples` is (K, B, T, C, H, W), as predicted. They are clamped here, for the metrics that want that.

        `swapped` has the same again for each condition that a metric swaps, if the model is given it.
        `truth` has NaN for missing values, and `time` is its `time` condition.
        """
        found = self._frame_values(samples, truth, context, swapped or {}, time)
        found |= self._features("pred", samples, context) | self._features("truth", truth[None], context)
        self._append(found)

    def extend(self, samples: Tensor, truth: Tensor, context: Tensor, time: Tensor | None = None) -> None:
        """More frames of the last clip, which was added alone. They begin by repeating its last frame."""
        for key, values in self._frame_values(samples, truth, context, {}, time).items():
            self.parts[key][-1] = np.concatenate([self.parts[key][-1], values[:, 1:]], 1)

    def add_to_set(self, side: Side, samples: Tensor, context: Tensor) -> None:
        """For set metrics alone, whose two sets need not be pairs."""
        self._append(self._features(side, samples, context))

    def _append(self, found: dict[tuple[str, str], np.ndarray]) -> None:
        for key, values in found.items():
            self.parts[key].append(values)

    def _features(self, side: Side, samples: Tensor, context: Tensor) -> dict[tuple[str, str], np.ndarray]:
        found: dict[tuple[str, str], np.ndarray] = {}
        for key, (plan, metric) in self.features.items():
            if side == "truth" and key in self.true_features:
                continue
            front = context if plan.plugin.spec.needs_context else context[:, :0]
            videos = self.clamp(samples) if metric.clamped and side == "pred" else samples
            with full_precision():
                features = [metric.features(torch.cat([front, video], 1)).cpu().numpy() for video in videos]
            found[key, side] = np.stack(features, 1) if side == "pred" else features[0]
        return found

    def _frame_values(
        self, unclamped: Tensor, truth: Tensor, context: Tensor, swapped: Mapping[str, Tensor], time: Tensor | None
    ) -> dict[tuple[str, str], np.ndarray]:
        found, mask = {}, None
        if not self.bounded:
            if truth.sum().isnan():
                mask = ~truth.isnan()
                unclamped, truth = unclamped.where(mask, 0), truth.where(mask, 0)
                swapped = {name: videos.where(mask, 0) for name, videos in swapped.items()}
            valid = (
                np.full(truth.shape[:2], truth[0, 0].numel())
                if mask is None
                else mask.sum((2, 3, 4), dtype=torch.int32).cpu().numpy()
            )
            found[VALID] = valid.astype(float)
        clamped = self.clamp(unclamped)
        for plan, metric in self.metrics:
            samples = clamped if metric.clamped else unclamped
            with full_precision():
                if isinstance(metric, PooledMetric):
                    found[plan.name, "sums"] = _checked_sums(
                        plan, metric, metric.sums(samples, truth, mask, time), truth
                    )
                    continue
                if isinstance(metric, FrameMetric):
                    each = [_score(metric, mask, sample, truth, context) for sample in samples]
                elif isinstance(metric, SwapMetric):
                    others = swapped.get(plan.plugin.spec.swaps or "", unclamped)
                    others = self.clamp(others) if metric.clamped else others
                    each = [_score(metric, mask, *pair, truth) for pair in zip(samples, others, strict=True)]
                else:
                    each = [_score(metric, mask, samples, truth)] if isinstance(metric, SampleMetric) else []
            if not each:
                continue
            values = torch.stack(each).cpu().double().numpy()  # (K, B, T)
            scored = values if mask is None else np.nan_to_num(values, posinf=np.inf, neginf=np.inf)
            if values.shape[1:] != truth.shape[:2] or not np.isfinite(scored).all():
                raise UserError(f"The metric {plan.name} must give a finite value for each clip and frame.")
            found[plan.name, "mean"] = values.mean(0)
            if len(values) > 1 and (better := plan.plugin.spec.better):
                best = (np.argmin if better == "lower" else np.argmax)(scored.mean(2), 0)
                found[plan.name, "best"] = values[best, np.arange(len(best))]
        return found

    def clamp(self, videos: Tensor) -> Tensor:
        return videos.clamp(0, 1) if self.bounded else videos

    def sets(self) -> Iterator[tuple[MetricPlan, SetMetric, np.ndarray, np.ndarray]]:
        """For each set metric, the features of the predictions (K, N, D) and of the truth (N, D)."""
        for key in self.features.keys() - self.true_features.keys():
            self.true_features[key] = np.concatenate(self.parts[key, "truth"])
        for plan, metric in self.metrics:
            if isinstance(metric, SetMetric):
                key = _features_key(plan, metric)
                pred = np.concatenate(self.parts[key, "pred"]).astype(float).swapaxes(0, 1)
                yield plan, metric, pred, self.true_features[key].astype(float)

    def _distances(self) -> Iterator[Result]:
        for plan, metric, pred, truth in self.sets():
            # One set for each sample, so that n is the same for every model.
            value = float(np.mean([metric.distance(one, truth) for one in pred]))
            if not np.isfinite(value):
                raise UserError(f"The metric {plan.name} gave a distance that is not finite.")
            yield Result(plan.score().model_copy(update={"value": value}))

    def results(self, samples: int) -> list[Result]:
        results = list(self._distances())
        for plan, metric in self.metrics:
            if isinstance(metric, PooledMetric):
                results += _columns(plan, metric, self.parts[plan.name, "sums"])
            for kind, best_of in (("mean", None), ("best", samples)):
                if values := self.parts.get((plan.name, kind)):
                    results.append(self._over_valid(plan.score(best_of), values))
        return results

    def _over_valid(self, score: MetricRecord, blocks: list[np.ndarray]) -> Result:
        """Where values are missing, each frame counts by how many it has. One that has none counts for nothing."""
        if not self.task.missing:
            return Result(score, blocks)
        sums = []
        for values, valid in zip(blocks, self.parts[VALID], strict=True):
            weights = np.where(np.isnan(values), 0, valid)
            sums.append(np.stack([np.nan_to_num(values) * weights, weights], -1))
        return Result(score.model_copy(update={"pooling": "ratio"}), sums)


def _score(metric: FrameMetric | SampleMetric | SwapMetric, mask: Tensor | None, *videos: Tensor) -> Tensor:
    score: Callable[..., Tensor] = metric.score
    return score(*videos, mask=mask) if asks_for(score, "mask") else score(*videos)


def _checked_sums(plan: MetricPlan, metric: PooledMetric, sums: Tensor, truth: Tensor) -> np.ndarray:
    expected = *truth.shape[:2], len(metric.columns()), TERMS[metric.pooling]
    if sums.shape != expected or not sums.isfinite().all():
        raise UserError(f"The metric {plan.name} must give finite sums with the shape {expected}.")
    return sums.cpu().double().numpy()


def _columns(plan: MetricPlan, metric: PooledMetric, blocks: list[np.ndarray]) -> Iterator[Result]:
    whole = plan.score()
    options = {key: value for key, value in whole.options.items() if key not in metric.in_column_names}
    for number, column in enumerate(metric.columns()):
        own: dict[str, Any] = {
            "definition": digest([whole.definition, number]),
            "part_of": whole.definition,
            "options": options,
        }
        own |= {"pooling": metric.pooling, "part": column.name or None, "unit": column.unit}
        yield Result(whole.model_copy(update=own), [block[:, :, number] for block in blocks])


def _features_key(plan: MetricPlan, metric: SetMetric) -> str:
    plugin, spec = plan.plugin, plan.plugin.spec
    name = metric.shares or spec.name
    if not metric.clamped:
        name += " unclamped"
    return digest(
        [plugin.provider, name, spec.revision, plugin.code, spec.needs_context, plan.weights, plan.score().options]
    )
