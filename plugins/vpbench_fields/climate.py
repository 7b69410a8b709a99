"""The training mean for each time of the day, the week or the year."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from vpbench.api import Model, Task, TrainingFrames
from vpbench_fields import ClimateOptions

CYCLES = "none", "day", "week", "year"
DAYS = {"day": 1, "week": 7, "year": 365}
TIMES_OF_DAY = 48
SEASONS = 24


def _part(time: Tensor, column: int, parts: int, slack: float) -> Tensor:
    """Which of so many equal parts of its cycle a time lies in. `slack` takes up the rounding of one that begins it."""
    phase = torch.atan2(time[..., column].double(), time[..., column + 1].double()) / (2 * math.pi)
    return ((phase + slack) % 1 * parts).long()


def _weekday(time: Tensor) -> Tensor:
    return _part(time, 2, 7, 0.5 / 604_800)


def _season(time: Tensor) -> Tensor:
    return _part(time, 4, SEASONS, 1e-6)


def _slot(time: Tensor, cycle: str) -> Tensor:
    of_day = _part(time, 0, TIMES_OF_DAY, 0.5 / 86_400)
    if cycle == "week":
        return _weekday(time) * TIMES_OF_DAY + of_day
    if cycle == "year":
        return _season(time) * TIMES_OF_DAY + of_day
    return of_day


class Climate(nn.Module):
    """A pixel's mean over all times stands in for a time that training never saw it at."""

    mean: Tensor
    anomalies: Tensor
    """From the mean, for each slot that training saw, and last a row of zeros."""
    rows: Tensor
    """Each slot's row there."""
    cycle_number: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("anomalies", torch.zeros(()))
        self.register_buffer("rows", torch.zeros(SEASONS * TIMES_OF_DAY, dtype=torch.long))
        self.register_buffer("cycle_number", torch.tensor(0))
        self.cycle = CYCLES[0]  # the same by name, since reading a buffer makes the host wait for a GPU
        self.register_load_state_dict_pre_hook(_take_shapes)

    def forward(self, time: Tensor | None) -> Tensor:
        if time is None or self.cycle == "none":
            return self.mean
        return self.mean + self.anomalies[self.rows[_slot(time, self.cycle)]]

    def fit(self, training: TrainingFrames, cycle: str) -> None:
        days, least_error = self._fit_mean(training)
        if not days or cycle == "none":
            return
        # Within one turn of a cycle, a slot's frames are neighbours in time, which agree whether or not it repeats.
        candidates = [name for name, length in DAYS.items() if days > 2 * length] if cycle == "auto" else [cycle]
        for candidate in candidates:
            rows, anomalies, error = self._fit_cycle(training, candidate)
            if error < least_error or cycle != "auto":
                self.cycle, self.rows, self.anomalies, least_error = candidate, rows, anomalies, error
                self.cycle_number.fill_(CYCLES.index(candidate))

    def _fit_mean(self, training: TrainingFrames) -> tuple[int, float]:
        """Returns the number of days that the frames touch, and the mean's squared error on them."""
        sums: Any = 0
        days, last = 0, None
        for frames, time in training():
            sums += torch.stack([(~frames.isnan()).sum(0), *(frames.double().pow(n).nansum(0) for n in (1, 2))])
            if time is not None:
                # The weekday alone would miss steps of whole weeks.
                for day in torch.stack([_weekday(time), _season(time)], 1).tolist():
                    days, last = days + _days_between(last, day), day
        count, total, squares = sums
        of_channel = total.sum((1, 2), keepdim=True) / count.sum((1, 2), keepdim=True).clamp(min=1)
        self.mean = torch.where(count > 0, total / count, of_channel).float()
        return days, _left_out_error(count, total - count * self.mean, squares - total**2 / count.clamp(min=1))

    def _fit_cycle(self, training: TrainingFrames, cycle: str) -> tuple[Tensor, Tensor, float]:
        sums: dict[int, Tensor] = {}
        for frames, time in training():
            assert time is not None
            anomalies = (frames - self.mean).nan_to_num()
            terms = torch.stack([~frames.isnan(), anomalies, anomalies.square()], 1)
            for slot, own in zip(_slot(time, cycle).tolist(), terms, strict=True):
                sums[slot] = sums[slot].add_(own) if slot in sums else own.clone()
        rows = torch.full_like(self.rows, len(sums))
        rows[list(sums)] = torch.arange(len(sums), device=rows.device)
        means = [total / count.clamp(min=1) for count, total, _ in sums.values()]
        error = sum(_left_out_error(*terms) for terms in sums.values())
        return rows, torch.stack([*means, torch.zeros_like(self.mean)]), error


def _days_between(last: list[int] | None, day: list[int]) -> int:
    """Roughly, from two pairs of weekday and season."""
    if last is None:
        return 1
    seasons = (day[1] - last[1]) % SEASONS
    return round(seasons * 365 / SEASONS) if seasons > 1 else (day[0] - last[0]) % 7 or 15 * seasons


def _left_out_error(count: Tensor, total: Tensor, squares: Tensor) -> float:
    """The squared error of predicting each anomaly by the mean of the others, or by 0 if it is the only one."""
    within = squares - total**2 / count.clamp(min=1)
    return float(torch.where(count > 1, within * (count / (count - 1)) ** 2, squares).sum())


def _take_shapes(climate: Climate, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """They depend on the training data, as the cycle does."""
    climate.cycle = CYCLES[int(state[prefix + "cycle_number"])]
    for name in ("mean", "anomalies"):
        setattr(climate, name, climate.mean.new_empty(state[prefix + name].shape))


class Climatology(Model):
    any_horizon = True

    def __init__(self, task: Task, options: ClimateOptions) -> None:
        super().__init__(task, options)
        self.climate = Climate()

    def fit(self, batches: Iterable[Tensor], training: TrainingFrames) -> None:
        self.climate.fit(training, self.options.cycle)

    def predict(self, context: Tensor, horizon: int, time: Tensor) -> Tensor:
        future = time[:, context.shape[1] : context.shape[1] + horizon]
        return self.climate(future).expand(len(context), horizon, *context.shape[2:])
