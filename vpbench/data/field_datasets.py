"""What a dataset of fields needs beyond one of videos: dates, splits by date, and a scale."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import get_args

import numpy as np

from vpbench.api.dataset import DataOptions, Split, Video
from vpbench.api.fields import Channel, FieldInfo
from vpbench.conditioning import TIME
from vpbench.data import cache, scaling, times
from vpbench.data.cache import Stored
from vpbench.data.file_series import holds_fields
from vpbench.data.footage import describes_field, reading_for
from vpbench.data.grids import Grid, same_coordinates
from vpbench.data.levels import NotPicturesError
from vpbench.data.reading import is_array
from vpbench.data.segments import Segment
from vpbench.errors import UserError


def decoded(
    videos: Sequence[Video], options: DataOptions, decode: bool, as_field: bool, may_be_field: bool
) -> list[Stored | UserError]:
    """All as fields, or all as pictures. Arrays that cannot be pictures make all a field, unless they are strays."""

    def read(as_field: bool) -> list[Stored | UserError]:
        return cache.fill([(v.path, reading_for(options, v, as_field=as_field)) for v in videos], decode=decode)

    if as_field or describes_field(options) or any(video.parts or holds_fields(video.path) for video in videos):
        return read(as_field=True)
    results = read(as_field=False)
    if not (may_be_field and any(isinstance(result, NotPicturesError) for result in results)):
        return results
    others = [(video, result) for video, result in zip(videos, results, strict=True) if isinstance(result, Stored)]
    if any(options.skip_bad or stored.dtype == "u1" or not is_array(video.path) for video, stored in others):
        return results
    return read(as_field=True)


def check_same_fields(grids: Sequence[tuple[str, Grid]]) -> None:
    first, one = grids[0]
    for name, other in grids:
        if (one.names, one.units) != (other.names, other.units):
            raise UserError(f"{first} holds {_contents(one)}, and {name} {_contents(other)}. Choose with data.key.")


def _contents(grid: Grid) -> str:
    return ", ".join(f"{name} [{unit}]" if unit else name for name, unit in zip(grid.names, grid.units, strict=False))


def is_dated(stored: Stored) -> bool:
    return bool(stored.grid and stored.grid.times)


def with_time(video: Video, stored: Stored) -> Video:
    return replace(video, conditions={TIME: partial(_time_condition, stored), **video.conditions})


def _dates(stored: Stored) -> np.ndarray:
    assert stored.grid is not None
    return np.reshape(stored.grid.times, (stored.clips, stored.frames))


def _time_condition(stored: Stored) -> np.ndarray:
    return times.time_condition(_dates(stored))


def split_at_dates(segments: list[Segment], options: DataOptions) -> list[Segment]:
    if not all(is_dated(segment.stored) for segment in segments):
        raise UserError("data.test_from needs frames with dates. Give a plain array's with data.start and data.step.")
    assert options.test_from is not None
    test_from = int(times.seconds(options.test_from))
    val_from = int(times.seconds(options.val_from)) if options.val_from else test_from
    dates = _dates_of(segments)
    pieces = _cut(segments, dates, val_from, test_from, options.span)
    for split in ("train", "val", "test") if options.val_from else ("train", "test"):
        if all(piece.split != split for piece in pieces):
            first, last = min(own[0] for own in dates), max(own[-1] for own in dates)
            raise UserError(
                f"The dates leave no clip for {split}: the data reaches from {times.spelled(first)} to "
                f"{times.spelled(last)}. Change data.test_from or data.val_from."
            )
    return pieces


def split_along_time(segments: list[Segment], options: DataOptions) -> list[Segment] | None:
    """For several recordings that follow one another, such as a folder for each day. None for any others."""
    dates = _dates_of(segments)
    several = len({(segment.stored, segment.clip) for segment in segments}) > 1
    if not several or any(one[-1] >= following[0] for one, following in pairwise(sorted(dates, key=min))):
        return None
    before_test = 1 - options.test_share
    shares = [before_test * (1 - options.val_share), before_test]
    val_from, test_from = map(int, np.quantile(np.concatenate(dates), shares, method="higher"))
    pieces = _cut(segments, dates, val_from, test_from, options.span)
    return pieces if len({piece.split for piece in pieces}) == 3 else None


def _dates_of(segments: list[Segment]) -> list[np.ndarray]:
    dates = {stored: _dates(stored) for stored in {segment.stored for segment in segments}}
    return [dates[segment.stored][segment.clip, np.asarray(segment.frames)] for segment in segments]


def _cut(segments: list[Segment], dates: list[np.ndarray], val_from: int, test_from: int, length: int) -> list[Segment]:
    pieces = []
    for segment, own in zip(segments, dates, strict=True):
        cuts = [0, *np.searchsorted(own, [val_from, test_from]).tolist(), len(own)]
        for split, (start, stop) in zip(get_args(Split), pairwise(cuts), strict=True):
            if stop - start >= length:
                pieces.append(replace(segment, frames=segment.frames[start:stop], split=split))
    return pieces


def field_of(
    segments: Sequence[Segment], options: DataOptions, stated: Sequence[Channel], trained: FieldInfo | None
) -> FieldInfo | None:
    """`stated` is the listing's word. `trained` is a finished training's, whose scale then holds."""
    grid, count = segments[0].stored.grid, segments[0].stored.shape[2]
    if grid is None:
        if stated and len(stated) == count:
            return FieldInfo(tuple(stated), bounded=True)
        eight_bit = all(segment.stored.dtype == "u1" for segment in segments)
        if options.ranges and (not eight_bit or options.range == (0, 255)):
            return scaling.describe_pictures(count, *options.ranges[0])
        return None
    if not all(same_coordinates(grid.y, stored.grid.y) for stored in {s.stored for s in segments} if stored.grid):
        grid = replace(grid, y=None)  # patches from several latitudes
    if trained:
        check_as_trained(grid, count, options, trained)
        return FieldInfo(trained.channels, grid.latitudes)
    training = [segment for segment in segments if segment.split == "train"]
    if not training and not options.range:
        raise UserError("These frames are in units of their own, and the training's were not. Give data.range.")
    return scaling.describe_field(grid, training or segments, options)


def check_as_trained(grid: Grid, count: int, options: DataOptions, trained: FieldInfo) -> None:
    check_channels(scaling.named_channels(grid, count, options.units), trained)
    ranges = [(channel.low, channel.high) for channel in trained.channels]
    if scaling.stated_ranges(options, count) not in ([], ranges):
        raise UserError("data.range cannot be set: a model is evaluated on the scale that it was trained on.")


def check_channels(named: Sequence[tuple[str, str | None]], trained: FieldInfo) -> None:
    """A variable may go by another name, but not in another's place or in other units."""
    if len(named) != len(trained.channels):
        raise UserError(f"The data has {len(named)} channels, and the training's had {len(trained.channels)}.")
    names = [channel.name for channel in trained.channels]
    for (name, unit), channel in zip(named, trained.channels, strict=True):
        if name != channel.name and name in names:
            raise UserError(f"The channels are in another order than in training. Set data.key={','.join(names)}.")
        if unit and channel.unit and unit != channel.unit:
            raise UserError(
                f"{name or 'The data'} is in {unit}, and the training's {channel.name} was in {channel.unit}. "
                f"Convert it, or if those are the same, say so with --set 'data.units={channel.unit}'."
            )
