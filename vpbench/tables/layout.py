"""What a user asks of the tables' form: which of them, their rows and columns, and how numbers are written."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from vpbench.errors import UserError, choose
from vpbench.records.schema import Breakdown
from vpbench.tables.grids import Kind
from vpbench.tables.notation import MOST_DECIMALS

Names = str | Sequence[str] | None
ByName = Mapping[str, Any] | Sequence[str] | str | float | None
"""`{"mse": 2}` or `["mse=2"]`."""
EVERY = ""
"""The name under which a value for all columns is kept."""
LARGEST_EXPONENT = 30


@dataclass(frozen=True)
class Layout:
    datasets: Sequence[str] = ()
    conditionings: Sequence[str] = ()
    split: str | None = None
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    by: Sequence[str] = ()
    show: Sequence[str] = ()
    side_by_side: bool = False
    spread: str = "ci"
    digits: Mapping[str, int] = field(default_factory=dict)
    exponents: Mapping[str, int] = field(default_factory=dict)
    caption: str | None = None
    label: str | None = None
    wide: bool | None = None
    paper: bool = False
    """Whether it is for LaTeX, which by default has less: the scores on test clips."""

    def __post_init__(self) -> None:
        choose("spread", self.spread, ("ci", "std"))
        choose("split", self.split or "test", ("test", "val"))
        for kind in self.by:
            choose("breakdown", kind, get_args(Breakdown))
        for kind in self.show:
            choose("kind of table", kind, get_args(Kind))
        if self.label is not None and not re.fullmatch(r"[A-Za-z0-9:._+-]+", self.label):
            raise UserError(f"--label takes letters, digits and :._+-, as in tab:kth, but got '{self.label}'.")

    def check_applies_to(self, format: str) -> None:
        """A flag that the format would ignore is a mistake."""
        of_latex = {"--caption": self.caption, "--label": self.label, "--wide": self.wide is not None}
        of_pages: dict[str, object] = {"--digits": self.digits, "--scale": self.exponents, "--show": self.show}
        of_pages["--side-by-side"] = self.side_by_side
        if format != "latex" and (given := [flag for flag, value in of_latex.items() if value]):
            raise UserError(f"{given[0]} is for LaTeX. Add --format latex, or --output table.tex.")
        if format not in ("latex", "markdown", "text") and (given := [flag for flag, v in of_pages.items() if v]):
            raise UserError(f"{given[0]} is for markdown, latex and text, and does not apply to {format}.")

    def shows(self, kind: Kind) -> bool:
        if kind == "breakdowns" and self.by:
            return True
        if self.show:
            return kind in self.show
        return kind == "scores" or not (self.paper or self.side_by_side)


def names(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given or ()))


def read_digits(given: ByName) -> dict[str, int]:
    def decimals(text: str) -> int:
        if not 0 <= int(text) <= MOST_DECIMALS:
            raise ValueError
        return int(text)

    return _by_name(given, decimals, f"--digits takes 0 to {MOST_DECIMALS} decimals, as in 3 or psnr=2")


def read_scale(given: ByName) -> dict[str, int]:
    def exponent(text: str) -> int:
        power = math.log10(float(text))
        if not (abs(power) <= LARGEST_EXPONENT and math.isclose(power, round(power), abs_tol=1e-9)):
            raise ValueError
        return round(power)

    return _by_name(given, exponent, "--scale takes a column and a power of ten, as in mse=1e-3")


def read_rename(given: ByName) -> dict[str, str]:
    """A row's name may hold `=`, but only within brackets."""
    if isinstance(given, Mapping):
        return {old: str(new) for old, new in given.items()}
    pairs = {}
    for text in _texts(given):
        parts = re.fullmatch(r"((?:[^=()]|\([^()]*\))+)=(.+)", text)
        if parts is None:
            raise UserError(f"--rename takes OLD=NEW, as in simvp=SimVP, but got '{text}'.")
        pairs[parts[1].strip()] = parts[2].strip()
    return pairs


def _texts(given: ByName) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{name}={value}" for name, value in given.items()]
    return [str(given)] if isinstance(given, str | int | float) else list(map(str, given or ()))


def _by_name[T](given: ByName, read: Callable[[str], T], usage: str) -> dict[str, T]:
    found = {}
    for text in _texts(given):
        name, _, value = text.rpartition("=")
        try:
            found[name.strip()] = read(value)
        except ValueError:
            raise UserError(f"{usage}, but got '{text}'.") from None
    return found
