"""How long runs would take here: timed where a step is short, and worked out from operation counts where it is not."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch

from vpbench.api import Task
from vpbench.data.clips import TrainingClips
from vpbench.evaluation.cost import count_gflop
from vpbench.evaluation.predicting import Predictor
from vpbench.evaluation.scoring import MetricRunner
from vpbench.evaluation.validation import affordable
from vpbench.launch.local import default_jobs
from vpbench.machine import threads
from vpbench.plan.entries import Entry
from vpbench.plan.metrics import MetricPlan
from vpbench.runtime.batches import collate, zero_clip
from vpbench.runtime.devices import devices, training_precision
from vpbench.train import models
from vpbench.train.loop import Trainer

LARGE = 5_000_000  # parameters, from which operations are counted instead of run
LARGE_CLIP = 1 << 19  # or values in a clip
EFFICIENCY = 0.5  # the share of the matrix-product rate that a whole model is assumed to reach


class _PerClip(NamedTuple):
    to_train: float
    to_predict: float
    parameters: int
    gflop: tuple[float, float]
    """Of training and of prediction, where they were needed."""


class Estimator:
    def __init__(self, device: str, jobs: int | None, scale: str) -> None:
        available = devices(device)
        self.device = torch.device(available[0])
        self.jobs = jobs or default_jobs(available, scale)
        self.known: dict[str, Any] = {}
        self.rates: dict[str, float] = {}

    def seconds(
        self, entry: Entry, task: Task, trainings: float, clips: int, metrics: Sequence[MetricPlan]
    ) -> float | None:
        """To train so many times, and to score so many clips in all. None for a model that cannot be estimated."""
        if (rates := self._rates(entry, task)) is None:
            return None
        to_train, to_predict, validated = rates
        train, to_validate = entry.train, to_predict
        if entry.selector:
            to_validate += self._to_score(entry, task, to_predict, [entry.selector])
        training = entry.steps * train.batch_size * to_train + validated * to_validate
        return trainings * training + clips * self._to_score(entry, task, to_predict, metrics)

    def _to_score(self, entry: Entry, task: Task, to_predict: float, metrics: Sequence[MetricPlan]) -> float:
        """One clip, with all its samples. A metric that must first be fitted to the training data is left out."""
        samples = entry.predict.samples
        seconds = samples * to_predict
        for metric in metrics:
            spec = metric.plugin.spec
            if spec.min_samples <= samples and not spec.needs_training:
                key = repr((metric.name, metric.options, samples, replace(task, classes=0)))
                seconds += self._measured(key, partial(self._metric_per_clip, metric, task, samples)) or 0
        return seconds

    def _rates(self, entry: Entry, task: Task) -> tuple[float, float, int] | None:
        """Seconds to train on a clip and to predict one, and the clips that a training validates on in all."""
        if not entry.model.spec.trained:
            return 0, 0, 0
        how = entry.train.batch_size, entry.train.precision, entry.predict.precision
        key = repr((entry.model.name, entry.model_options, how, replace(task, classes=0)))
        if (rates := self._measured(key, partial(self._per_clip, entry, task))) is None:
            return None
        precision = training_precision(entry.train.precision, self.device, rates.parameters)
        validation = affordable(entry, self.device, precision, lambda: rates.gflop)
        return rates.to_train, rates.to_predict, math.prod(validation)

    def _measured[T](self, key: str, measure: Callable[[], T]) -> T | None:
        """Once, with the threads that a run would get."""
        if key not in self.known:
            before = torch.get_num_threads()
            torch.set_num_threads(threads(self.jobs))
            try:
                self.known[key] = measure()
            except Exception:
                self.known[key] = None
            finally:
                torch.set_num_threads(before)
        return self.known[key]

    def _metric_per_clip(self, metric: MetricPlan, task: Task, samples: int) -> float:
        count = 1 if metric.plugin.spec.weights else 4
        shape = count, task.context + task.horizon, task.channels, task.height, task.width
        context, truth = torch.full(shape, 0.5, device=self.device).split([task.context, task.horizon], 1)
        predicted = (truth / 2).expand(samples, *truth.shape)
        runner = MetricRunner([metric], self.device, task, lambda: iter([(truth[0], None)]))
        return self._time(lambda: runner.add(predicted, truth, context)) / count

    def _per_clip(self, entry: Entry, task: Task) -> _PerClip:
        model = models.new_model(entry.model, entry.model_options, task, 0)
        parameters = sum(p.numel() for p in model.parameters())
        shape = task.context + task.horizon, task.height, task.width, task.channels
        if parameters > LARGE or math.prod(shape) > LARGE_CLIP:
            training, prediction = count_gflop(entry, task)
            precision = training_precision(entry.train.precision, self.device, parameters)
            rates = self._rate(precision), self._rate(entry.predict.precision)
            return _PerClip(training / rates[0], prediction / rates[1], parameters, (training, prediction))
        blank = zero_clip(task)
        trainer = Trainer(
            model,
            replace(entry, settled_steps=100, train=entry.train.model_copy(update={"compile": False})),
            TrainingClips("", "", lambda rng: blank, None),
            0,
            self.device,
        )
        predict = Predictor(model, self.device, 0)
        clips = collate([blank] * 8, self.device)
        step, batch = self._time(trainer.step), self._time(lambda: predict(clips, range(8), task.horizon))
        gflop = count_gflop(entry, task, str(self.device), clips=2) if entry.model.spec.stochastic else (0, 0)
        return _PerClip(step / entry.train.batch_size, batch / 8, parameters, gflop)

    def _rate(self, precision: str) -> float:
        """GFLOP a second."""
        if precision not in self.rates:
            side, kind = (8192, getattr(torch, precision)) if self.device.type == "cuda" else (1024, torch.float32)
            matrix = torch.ones(side, side, device=self.device, dtype=kind)
            self.rates[precision] = EFFICIENCY * 2 * side**3 / 1e9 / self._time(lambda: matrix @ matrix)
        return self.rates[precision]

    def _time(self, work: Callable[[], object]) -> float:
        times = []
        for _ in range(3):
            started = time.perf_counter()
            work()
            torch.get_device_module(self.device).synchronize()
            times.append(time.perf_counter() - started)
        return min(times)
