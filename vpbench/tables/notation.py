"""Columns of numbers, with one precision from top to bottom."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

from vpbench.stats.intervals import Estimate

MOST_DECIMALS = 12
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Measured(NamedTuple):
    mean: float
    spread: float | None

    @classmethod
    def of(cls, found: Estimate, spread: str) -> Measured:
        return cls(found.mean, found.std if spread == "std" else found.half_width)


@dataclass(frozen=True)
class Notation:
    decimals: int | None = None
    """By default they follow from the column."""
    exponent: int = 0
    """Values are shown in units of this power of ten."""

    def heading(self, text: str) -> str:
        return f"{text} (×10{str(self.exponent).translate(SUPERSCRIPTS)})" if self.exponent else text

    def written(self, column: Sequence[Measured], sign: str = "") -> list[tuple[str, str]]:
        """Each mean, and what follows it."""
        unit = 10.0**self.exponent
        scaled = [Measured(mean / unit, spread and spread / unit) for mean, spread in column]
        decimals = _decimals(scaled) if self.decimals is None else self.decimals
        return [
            (f"{mean:{sign}z.{decimals}f}", "" if spread is None else f" ± {spread:.{decimals}f}")
            for mean, spread in scaled
        ]


def _decimals(column: Sequence[Measured]) -> int:
    """Enough for two digits of the median spread, and of the median mean. Without spreads, for four of that mean."""
    spreads, means = [one.spread for one in column if one.spread], [abs(one.mean) for one in column if one.mean]
    wanted = [_for_digits(median_low(spreads), 2)] if spreads else []
    if means:
        wanted.append(_for_digits(median_low(means), 2 if spreads else 4))
    return min(max([0, *wanted]), MOST_DECIMALS)


def _for_digits(value: float, digits: int) -> int:
    rounded = float(f"{value:.{digits - 1}e}")
    return digits - 1 - math.floor(math.log10(rounded))
