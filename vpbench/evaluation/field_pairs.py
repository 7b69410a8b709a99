"""Scoring fields that were predicted elsewhere: when inputs are fields, and how the two sides are lined up."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np

from vpbench import console
from vpbench.api import Channel, FieldInfo, UserError
from vpbench.data import scaling, times
from vpbench.data.footage import Flags, Footage, Reading
from vpbench.data.grids import Grid, same_coordinates
from vpbench.data.levels import AsField, MissingValuesError, NotPicturesError, Range
from vpbench.data.reading import open_footage


def is_field(truths: Sequence[Any], reading: Reading, flags: Flags, in_units: bool) -> bool:
    """For inputs that could not be read as pictures. `in_units` says that a metric in the data's units is asked for."""
    try:
        for source in truths:
            with open_footage(source, reading, flags, snippets=True) as footage:
                if next(footage.frames(0)).dtype == np.uint8:
                    return False
                if in_units:
                    return True
                for clip in range(footage.clips):
                    deque(footage.frames(clip), 0)
    except MissingValuesError:
        return True
    except NotPicturesError:
        return in_units
    return False


def as_field(reading: Reading, fill: float | str | None) -> Reading:
    """Rows stay in the file's order, which a prediction with no coordinates is taken to have too."""
    return replace(reading, as_field=AsField(fill, north_up=False))


def field_info(grid: Grid, channels: int, stated: Range | None) -> FieldInfo:
    low, high = stated or (0, 1)
    named = scaling.named_channels(grid, channels, None)
    return FieldInfo(tuple(Channel(*one, low, high) for one in named), grid.latitudes, has_range=stated is not None)


def scaled(frames: np.ndarray, stated: Range | None) -> np.ndarray:
    return FieldInfo((Channel("", None, *stated),)).scaled(frames) if stated else frames


def dates_of(footage: Footage) -> np.ndarray | None:
    """(clips, frames)"""
    if footage.grid is None or not footage.grid.times:
        return None
    return np.reshape(footage.grid.times, (footage.clips // footage.samples, -1))


def lined_up(footage: Footage, truth: Grid, name: str, truth_name: str) -> Footage:
    """With its rows in the truth's order. Whatever both say of themselves must agree."""
    grid = footage.grid
    assert grid is not None
    upside_down = bool(grid.y and truth.y and grid.y.rises != truth.y.rises)
    y = grid.y.reversed() if grid.y and upside_down else grid.y
    if not (same_coordinates(y, truth.y) and same_coordinates(grid.x, truth.x)):
        raise UserError(f"{name} lies on another grid than {truth_name}. Nothing is interpolated to fit.")
    if grid.names != truth.names and sorted(grid.names) == sorted(truth.names):
        raise UserError(f"{name} has its channels in another order than {truth_name}: {', '.join(grid.names)}.")
    for own, true in zip(grid.units, truth.units, strict=False):
        if own and true and own != true:
            console.say(f"{name} is in {own}, and {truth_name} in {true}. They are taken to be the same.")
    if not upside_down:
        return footage
    return replace(footage, frames=lambda clip: (frame[::-1] for frame in footage.frames(clip)))


def check_dates(pred: Footage, truth: Footage, context: int, names: Sequence[str]) -> None:
    ours, theirs = dates_of(pred), dates_of(truth)
    if ours is None or theirs is None or ours.shape != theirs[:, context:].shape:
        return
    if (differ := ours != theirs[:, context:]).any():
        one, other = times.spelled(ours[differ][0]), times.spelled(theirs[:, context:][differ][0])
        raise UserError(f"{names[0]} is for {one} where {names[1]} is for {other}.")


@dataclass(frozen=True)
class History:
    """The training period, read as the truth is."""

    sources: Sequence[Any]
    reading: Reading
    flags: Flags

    def blocks(self, truth: Grid | None, like: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """Frames of the shape of `like`, with their `time` condition."""
        count = max(scaling.BLOCK_VALUES // like.size, 1)
        for source in self.sources:
            with open_footage(source, self.reading, self.flags, name="train", snippets=True) as opened:
                footage = lined_up(opened, truth, "--train", "the truth") if truth else opened
                dates = dates_of(footage)
                for clip in range(footage.clips):
                    start = 0
                    for some in batched(footage.frames(clip), count, strict=False):
                        if some[0].shape != like.shape:
                            raise UserError(f"--train has frames of {some[0].shape}, and the truth of {like.shape}.")
                        when = None if dates is None else dates[clip // footage.samples, start : start + len(some)]
                        block = scaled(np.stack(some), self.reading.range) if truth else np.stack(some)
                        yield block, None if when is None else times.time_condition(when)
                        start += len(some)
