"""The one evaluation loop."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

import numpy as np
import torch
from torch import Tensor

from vpbench import files
from vpbench.conditioning import ACTIONS, LABEL, TIME
from vpbench.data.protocol import EvaluationSet
from vpbench.errors import UserError
from vpbench.evaluation.batching import in_batches, own_share
from vpbench.evaluation.bookmarks import Bookmark, Scored
from vpbench.evaluation.gallery import Gallery
from vpbench.evaluation.results import Result
from vpbench.evaluation.scoring import MetricRunner, Parts
from vpbench.machine import world_size
from vpbench.plan.metrics import MetricPlan
from vpbench.records.store import DamagedError, read_arrays, write_arrays
from vpbench.runtime import process_group
from vpbench.runtime.batches import Batch, collate, training_frames
from vpbench.runtime.callbacks import Callbacks, InterruptedRunError

OTHER_ACTIONS = 3  # sequences under which the first clip is shown

Predict = Callable[[Batch, range, int, int], Tensor]
"""(batch, clip numbers, horizon, sample) -> (B, T, C, H, W), not clamped"""


@dataclass(frozen=True)
class Measurements:
    results: list[Result]
    labels: np.ndarray
    gallery: Gallery


def runner_for(metrics: Sequence[MetricPlan], data: EvaluationSet, device: torch.device) -> MetricRunner:
    for metric in metrics:
        if metric.plugin.spec.needs_training and data.history is None:
            raise UserError(f"{metric.name} needs the data that the run was trained on, which has moved or changed.")
    training = training_frames(data.history, device) if data.history else None
    return MetricRunner(metrics, device, data.task(), training)


def evaluate(
    predict: Predict,
    data: EvaluationSet,
    metrics: Sequence[MetricPlan],
    samples: int,
    size: int,
    device: torch.device,
    callbacks: Callbacks,
    bookmark: Bookmark | None = None,
) -> Measurements:
    runner = runner_for(metrics, data, device)
    kept = {key: files.cache_root() / "features" / f"{data.info.id}-{key}.npz" for key in runner.features}
    runner.true_features = process_group.on_rank_zero(lambda: _kept_features(kept))
    new = kept.keys() - runner.true_features.keys()

    share = _Share(predict, data, runner, samples, device)
    (parts, labels, gallery), *others = process_group.on_every_rank(lambda: share.score(size, callbacks, bookmark))
    for more_parts, more_labels, more_pictures in others:
        for key, arrays in more_parts.items():
            parts[key] += arrays
        labels += more_labels
        gallery = gallery.merged(more_pictures)
    runner.parts = parts
    results = runner.results(samples)
    for name in new:
        with suppress(OSError):  # the scores must not be lost for a cache that is read-only or full
            write_arrays(kept[name], features=runner.true_features[name])
    return Measurements(results, np.array(labels), gallery)


class _Share:
    """Scoring this process's clips."""

    def __init__(
        self, predict: Predict, data: EvaluationSet, runner: MetricRunner, samples: int, device: torch.device
    ) -> None:
        self.predict, self.data, self.runner, self.samples, self.device = predict, data, runner, samples, device
        self.swaps = {plan.plugin.spec.swaps for plan, _ in runner.metrics if plan.plugin.spec.swaps}
        self.gallery = Gallery(physical=bool(data.info.field and data.info.field.physical))
        self.labels: list[int] = []

    def score(self, size: int, callbacks: Callbacks, bookmark: Bookmark | None) -> tuple[Parts, list[int], Gallery]:
        clips = self.data.info.clips
        if bookmark and (earlier := bookmark.read()):
            self._resume(earlier, callbacks.stop)
        left, saved = own_share(clips)[len(self.labels) :], time.monotonic()
        try:
            for _ in in_batches(self._add, self.data.scored, left, size, self.device, callbacks.stop):
                callbacks.progress("scoring", min(len(self.labels) * world_size(), clips), clips)
                if bookmark and time.monotonic() - saved >= bookmark.seconds:
                    self._save(bookmark)
                    saved = time.monotonic()
        except InterruptedRunError:
            if bookmark and self.labels:
                self._save(bookmark)
            raise
        return self.runner.parts, self.labels, self.gallery

    def _add(self, numbers: range, batch: Batch) -> None:
        """A batch counts whole or not at all, since memory may run out, or a stop come, at any point of it."""
        known = self.data.info.context
        drawn = self._draw(batch, numbers)
        given = self.swaps & batch.conditions.keys()
        swapped = {name: self._draw(with_anothers(name, batch, self.data, numbers), numbers) for name in given}
        context, truth = batch.split(known)
        times = batch.conditions[TIME][:, known:] if TIME in batch.conditions else None
        gallery = self._gallery_with(numbers, batch, drawn[0])
        self.runner.add(drawn, truth, context, swapped, times)
        self.gallery = gallery
        self.labels += batch.conditions[LABEL].tolist()

    def _draw(self, batch: Batch, numbers: range) -> Tensor:
        return torch.stack([self.predict(batch, numbers, self.data.info.horizon, k) for k in range(self.samples)])

    def _gallery_with(self, numbers: range, batch: Batch, pred: Tensor) -> Gallery:
        info = self.data.info
        gallery = self.gallery.with_clips(numbers, *batch.split(info.context), self.runner.clamp(pred))
        if numbers.start == 0 and ACTIONS in batch.conditions:
            first = collate([self.data.scored.get(0)], self.device)
            others = [with_anothers(ACTIONS, first, self.data, [0], shift) for shift in range(1, OTHER_ACTIONS + 1)]
            steered = torch.cat([self.predict(one, range(1), info.horizon, 0) for one in others])
            gallery = gallery.with_steered(self.runner.clamp(steered))
        return gallery

    def _save(self, bookmark: Bookmark) -> None:
        bookmark.write(Scored(self.runner.parts, self.labels, self.gallery.arrays()["clips"].tolist()))

    def _resume(self, earlier: Scored, stop: Event) -> None:
        """The gallery's few clips are predicted again, so that a bookmark holds no frames."""
        unknown = self.runner.features.keys() - self.runner.true_features.keys()
        if any((key, "truth") not in earlier.parts for key in unknown):
            return  # the truth's features were in the cache then, and are gone

        def show(numbers: range, batch: Batch) -> Gallery:
            return self._gallery_with(numbers, batch, self.predict(batch, numbers, self.data.info.horizon, 0))

        for clip in sorted(set(earlier.shown)):
            (self.gallery,) = in_batches(show, self.data.scored, range(clip, clip + 1), 1, self.device, stop)
        self.runner.parts.update(earlier.parts)
        self.labels = earlier.labels


def with_anothers(name: str, batch: Batch, data: EvaluationSet, numbers: Sequence[int], shift: int = 1) -> Batch:
    """Each clip gets a later clip's future values of a condition. As the clips are shuffled, that is any other's."""
    own = batch.conditions[name]
    others = np.stack([data.scored.get((i + shift) % data.info.clips).conditions[name] for i in numbers])
    future = torch.from_numpy(others[:, -data.info.horizon :]).to(own.device)
    return replace(batch, conditions={**batch.conditions, name: torch.cat([own[:, : -data.info.horizon], future], 1)})


def _kept_features(paths: dict[str, Path]) -> dict[str, np.ndarray]:
    found = {}
    for key, path in paths.items():
        with suppress(DamagedError):
            found[key] = read_arrays(path, "features")[0]
    return found
