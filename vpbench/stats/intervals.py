"""A table's cell: the mean over seeds, and its Student-t interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    mean: float
    std: float | None = None
    half_width: float | None = None
    """Of the 95% interval. One seed gives none."""

    @property
    def ci95(self) -> list[float] | None:
        return None if self.half_width is None else [self.mean - self.half_width, self.mean + self.half_width]


def t_quantile(df: float, probability: float = 1 - ALPHA / 2) -> float:
    return float(stdtrit(df, probability))


def estimate(values: Sequence[float] | np.ndarray) -> Estimate:
    n, mean = len(values), float(np.mean(values))
    if n < 2:
        return Estimate(mean)
    std = float(np.std(values, ddof=1))
    return Estimate(mean, std, t_quantile(n - 1) * std / math.sqrt(n))
