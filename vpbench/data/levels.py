"""From stored values to frames: uint8 from 0 to 255, or float32 from 0 to 1. A field's stay as they are."""

from dataclasses import dataclass

import numpy as np

from vpbench.errors import UserError

OVERSHOOT = 0.05  # how far values may stray from their range, as a share of it

USUAL_FILLS = 65535, -32768, -32767, -9999, -999
HUGE = 1e20  # the smallest of the fill values that are usual for floats

Range = tuple[float, float]


class NotPicturesError(UserError):
    """Values that have no black and white, and may be read as a field."""


class MissingValuesError(NotPicturesError):
    pass


@dataclass(frozen=True)
class AsField:
    """Values are kept in their units, as float32 with NaN for those that are missing."""

    fill: float | str | None = None
    """None refuses what looks like a fill value, and `none` takes it for a value."""
    start: str | None = None
    step: int | None = None
    north_up: bool = True

    def values(self, stored: np.ndarray, fill_flag: str) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = stored.astype(np.float32, copy=False)
        if isinstance(self.fill, float | int):
            values = np.where(values == np.float32(self.fill), np.float32(np.nan), values)
        least, most = float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))
        if np.isinf([least, most]).any():
            values = np.where(np.isinf(values), np.float32(np.nan), values)  # as the logarithm of no rain is
        for extreme in (least, most):
            if self.fill is None and (extreme in USUAL_FILLS or HUGE <= abs(extreme) < np.inf):
                raise UserError(
                    f"it holds {extreme:.9g}, which usually stands for a missing value; "
                    f"say so with {fill_flag}{extreme:.9g}, or otherwise give {fill_flag}none"
                )
        return values


@dataclass
class Levels:
    """The black and white of one source. It notes what it meets."""

    stated: Range | None
    flag: str
    predicted: bool = False
    """Predictions may overshoot a stated range by any amount, and are not clamped here."""
    field: AsField | None = None
    fill_flag: str = ""
    white: int = 1
    """What the source's own format takes for white."""
    overruled: bool = False
    """Whether the stated range took the place of the format's own."""

    def of_array(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8 and not self.field:
            return self.of_picture(values)
        if values.dtype.kind not in "fiub":
            raise UserError(f"its values are of type {values.dtype}, not real numbers")
        if self.field:
            return self.field.values(values, self.fill_flag)
        if self.stated is None and values.dtype.kind in "iu":
            raise NotPicturesError(
                f"its values are {values.dtype} with no stated range; give black and white with {self.flag}"
            )
        return self._scale(values, self.stated or (0, 1), any_overshoot=self.predicted and self.stated is not None)

    def of_picture(self, pixels: np.ndarray, white: int | None = None) -> np.ndarray:
        """`white` is the file's own, where a decoder has stretched its values to fill uint8 or uint16."""
        if self.field or pixels.dtype.kind != "u" or pixels.itemsize > 2:
            return self.of_array(pixels)
        full = 256**pixels.itemsize - 1
        self.white = white or full
        if self.stated is None or self.stated == (0, self.white) or is_signed_unit(self.stated):
            return pixels if full == 255 else pixels / np.float32(full)
        self.overruled = True
        values = pixels if self.white == full else (pixels * (self.white / full)).round()
        # Under a range of 0 to 1, integers are masks. Larger ones are a picture under the wrong range.
        return self._scale(values, self.stated, any_overshoot=self.predicted and self.stated[1] > 1)

    def _scale(self, values: np.ndarray, black_and_white: Range, *, any_overshoot: bool) -> np.ndarray:
        low, high = black_and_white
        least, most = float(values.min()), float(values.max())
        if not np.isfinite([least, most]).all():
            raise MissingValuesError("it holds values that are not finite (NaN or infinity)")
        slack = OVERSHOOT * (high - low)
        if (least < low - slack or most > high + slack) and not any_overshoot:
            # A stated range that does not fit is a mistake, and no reason to find another.
            raise (UserError if self.stated else NotPicturesError)(
                f"its values reach from {least:.4g} to {most:.4g}, outside the range {low:g} to {high:g}; "
                f"give black and white with {self.flag}"
            )
        if (low, high) != (0, 1):
            values = (values.astype(np.float64) - low) / (high - low)
        values = values.astype(np.float32)
        return values if self.predicted else values.clip(0, 1)


def is_signed_unit(stated: Range) -> bool:
    """A range such as -1 to 1, which describes floats and cannot be meant for unsigned integers."""
    return stated[0] < 0 and stated[1] <= 1
