"""Where and when the values of a field lie, and what they are called."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from vpbench.data.shaping import Shaping


@dataclass(frozen=True)
class Axis:
    name: str
    values: list[float]
    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def is_latitude(self) -> bool:
        named = self.name.lower() in ("lat", "latitude") or self.attributes.get("standard_name") == "latitude"
        return named or self.attributes.get("units", "").lower() in ("degrees_north", "degree_north", "degrees_n")

    @property
    def rises(self) -> bool:
        return self.values[0] < self.values[-1]

    def reversed(self) -> Axis:
        return replace(self, values=self.values[::-1])

    def resampled(self, start: int, stop: int, scaled: int, final: int) -> Axis:
        """The centres of the pixels, once those from `start` to `stop` are `scaled` and cropped or padded."""
        offset = (scaled - final) // 2 if scaled >= final else -((final - scaled) // 2)
        centres = start + (np.arange(final) + offset + 0.5) * (stop - start) / scaled - 0.5
        return replace(self, values=np.interp(centres, np.arange(len(self.values)), self.values).tolist())


@dataclass(frozen=True)
class Grid:
    names: list[str] = field(default_factory=list)
    """Of the channels, if they have any. One level of a variable is `z@500`."""
    units: list[str | None] = field(default_factory=list)
    y: Axis | None = None
    x: Axis | None = None
    times: list[int] = field(default_factory=list)
    """Seconds since 1970, for each frame of each clip in turn. Empty if the frames have no dates."""
    flipped: bool = False
    """Whether the rows were turned round to put north at the top."""

    @property
    def latitudes(self) -> tuple[float, ...]:
        return tuple(self.y.values) if self.y and self.y.is_latitude else ()

    def north_up(self) -> Grid:
        """A coordinate that only counts the rows says nothing of north."""
        if self.y and self.y.rises and (self.y.is_latitude or self.y.attributes):
            return replace(self, y=self.y.reversed(), flipped=True)
        return self

    def shaped(self, shaping: Shaping, height: int, width: int) -> Grid:
        top, bottom, left, right = shaping.crop or (0, height, 0, width)
        rows, columns = shaping.scaled(bottom - top, right - left)
        final = shaping.size or (rows, columns)
        y = self.y.resampled(top, bottom, rows, final[0]) if self.y else None
        x = self.x.resampled(left, right, columns, final[1]) if self.x else None
        return replace(self, y=y, x=x)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {name: asdict(axis) for name, axis in (("y", self.y), ("x", self.x)) if axis}

    @classmethod
    def from_json(cls, told: dict[str, Any]) -> Grid:
        axes: dict[str, Any] = {name: Axis(**told[name]) for name in "yx" if told[name]}
        return cls(**told | axes)


def same_coordinates(one: Axis | None, other: Axis | None) -> bool:
    """Whether they differ by less than a tenth of a pixel. What has no coordinates may lie anywhere."""
    if one is None or other is None:
        return True
    if len(one.values) != len(other.values):
        return False
    pixel = np.ptp(one.values) / len(one.values)
    return np.allclose(one.values, other.values, rtol=1e-6, atol=pixel / 10)
