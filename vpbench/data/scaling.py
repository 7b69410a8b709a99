"""Bringing a field's channels to the scale of 0 to 1, by what the training split holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vpbench.api.dataset import DataOptions
from vpbench.api.fields import Channel, FieldInfo
from vpbench.data.duplicates import content_of
from vpbench.data.grids import Grid
from vpbench.data.remembering import remembered
from vpbench.data.segments import Segment
from vpbench.errors import UserError
from vpbench.hashing import digest

BLOCK_VALUES = 1 << 20
NOTED = 4  # channels


@dataclass(frozen=True)
class Summary:
    """Of each channel's valid values."""

    least: np.ndarray
    most: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    count: np.ndarray
    missing: np.ndarray


def blocks(segments: Sequence[Segment]) -> Iterator[tuple[Segment, Sequence[int]]]:
    """Their frames in order, a few megabytes at a time."""
    for segment in segments:
        step = max(BLOCK_VALUES // int(np.prod(segment.stored.shape)), 1)
        for start in range(0, len(segment.frames), step):
            yield segment, segment.frames[start : start + step]


def summarise(segments: Sequence[Segment]) -> Summary:
    segments = sorted(segments, key=content_of)
    channels = segments[0].stored.shape[2]

    def make() -> np.ndarray:
        least, most, total, squares, count, missing = np.full((6, channels), [[np.inf], [-np.inf], *[[0]] * 4])
        for segment, frames in blocks(segments):
            values = segment.stored.read(segment.clip, frames).reshape(-1, channels).T.copy()
            holes = np.isnan(values).sum(1)
            least, most = np.fmin(least, np.fmin.reduce(values, 1)), np.fmax(most, np.fmax.reduce(values, 1))
            total += np.nansum(values, 1, float)
            squares += np.nansum(np.square(values, dtype=float), 1)
            count += values.shape[1] - holes
            missing += holes
        return np.stack([least, most, total, squares, count, missing])

    content = digest([content_of(segment) for segment in segments])
    return Summary(*remembered("signatures", f"moments-{content}", make))


def named_channels(grid: Grid, count: int, units: str | None) -> list[tuple[str, str | None]]:
    """Each channel's name and unit. The one channel of a plain array needs no name."""
    names = grid.names or ([f"channel {number}" for number in range(count)] if count > 1 else [""])
    if units is None:
        return list(zip(names, grid.units or [None] * count, strict=True))
    return list(zip(names, _for_each([unit.strip() for unit in units.split(",")], count, "data.units"), strict=True))


def stated_ranges(options: DataOptions, count: int) -> list[tuple[float, float]]:
    return _for_each(options.ranges, count, "data.range") if options.ranges else []


def _for_each(given: list[Any], count: int, key: str) -> list[Any]:
    if len(given) not in (1, count):
        raise UserError(
            f"{key} has {len(given)} entries, and the data has {count} channels. Give one, or one for each."
        )
    return given * (count // len(given))


def describe_field(grid: Grid, training: Sequence[Segment], options: DataOptions) -> FieldInfo:
    summary = summarise(training)
    count = len(summary.count)
    ranges = stated_ranges(options, count) or list(zip(summary.least.tolist(), summary.most.tolist(), strict=True))
    channels = []
    for i, (name, unit) in enumerate(named_channels(grid, count, options.units)):
        if not summary.count[i]:
            raise UserError(f"All the training values of {name or 'the data'} are missing.")
        low, high = ranges[i]
        if high == low:
            high = low + max(abs(low), 1)
        mean = float(summary.total[i] / summary.count[i])
        deviation = max(float(summary.squares[i] / summary.count[i]) - mean**2, 0) ** 0.5
        channels.append(Channel(name, unit, low, high, (mean - low) / (high - low), deviation / (high - low)))
    return FieldInfo(tuple(channels), grid.latitudes)


def describe_pictures(count: int, low: float, high: float) -> FieldInfo:
    """Frames that were brought to [0, 1] as they were read."""
    return FieldInfo(tuple(Channel(*named, low, high) for named in named_channels(Grid(), count, None)), bounded=True)


def note(field: FieldInfo) -> str:
    def span(channel: Channel) -> str:
        values = f"{channel.low:.5g} to {channel.high:.5g} {channel.unit or ''}".strip()
        return f"{values} in {channel.name}" if channel.name else values

    ranges = map(span, field.channels[:NOTED])
    more = f", and {len(field.channels) - NOTED} more channels" if len(field.channels) > NOTED else ""
    return f"Models, mse and mae take values on a scale where 0 to 1 stands for {', '.join(ranges)}{more}."
