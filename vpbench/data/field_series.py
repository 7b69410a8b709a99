"""Variables of one or many field files, joined along time and as channels."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vpbench.data import times
from vpbench.data.array_files import SLICE_BYTES
from vpbench.data.field_files import Variable, open_variables
from vpbench.data.frame_names import clock_times, stretches
from vpbench.data.grids import Grid, same_coordinates
from vpbench.errors import UserError, first_few, nearest


class Step(NamedTuple):
    time: float
    file: Path
    position: int


@dataclass
class Track:
    """One variable, through all the files that hold it."""

    name: str
    levels: list[int]
    grid: Grid
    sizes: dict[str, int]
    steps: list[Step] = field(default_factory=list)


class Series:
    """A key is a variable's name, or with one of its levels as in `z@500`. It is valid until `stack` closes."""

    def __init__(self, files: Sequence[Path], keys: Sequence[str], key_flag: str, stack: ExitStack) -> None:
        self._stack = stack
        self._open: dict[str, tuple[Path, Variable, ExitStack]] = {}
        self._only = stack.enter_context(open_variables(files[0])) if len(files) == 1 else None
        self._files = files
        self._clip_times: np.ndarray | None = None
        self.dated = True
        self.tracks = self._index(keys, key_flag)
        self.sizes = self.tracks[0].sizes
        self.times = np.array([step.time for step in self.tracks[0].steps])
        self._check_alike()

    def grid(self) -> Grid:
        first = self.tracks[0].grid
        dates = self.times if self._clip_times is None else self._clip_times.ravel()
        return Grid(
            names=[name for track in self.tracks for name in track.grid.names],
            units=[unit for track in self.tracks for unit in track.grid.units],
            y=first.y,
            x=first.x,
            times=dates.astype(np.int64).tolist() if self.dated else [],
        )

    def frames(self, clip: int, member: int, span: range) -> Iterator[np.ndarray]:
        """Each (H, W, C), in the files' units."""
        for planes in zip(*(self._frames_of(track, clip, member, span) for track in self.tracks), strict=True):
            yield np.concatenate(planes, -1) if len(planes) > 1 else planes[0]

    def when(self, index: int) -> str:
        return times.spelled(self.times[index]) if self.dated else f"time {self.times[index]:g}"

    def _frames_of(self, track: Track, clip: int, member: int, span: range) -> Iterator[np.ndarray]:
        count = max(SLICE_BYTES // (8 * self.sizes["y"] * self.sizes["x"] * len(track.levels)), 1)
        for file, steps in groupby(track.steps[span.start : span.stop], lambda step: step.file):
            positions = [step.position for step in steps]
            for start in range(0, len(positions), count):
                variable = self._variable(track.name, file)
                yield from variable.read(clip, member, positions[start : start + count], track.levels)

    def _variable(self, name: str, file: Path) -> Variable:
        """Only one file of each variable is open at a time."""
        if self._only:
            return self._only[name]
        if name not in self._open or self._open[name][0] != file:
            closer = self._open[name][2] if name in self._open else self._stack.enter_context(ExitStack())
            closer.close()
            self._open[name] = file, closer.enter_context(open_variables(file))[name], closer
        return self._open[name][1]

    def _contents(self) -> Iterator[tuple[Path, dict[str, Variable]]]:
        if self._only is not None:
            yield self._files[0], self._only
            return
        for file in self._files:
            with open_variables(file) as variables:
                yield file, variables

    def _index(self, keys: Sequence[str], key_flag: str) -> list[Track]:
        wanted: dict[str, list[str]] = {}
        for name, _, level in (key.partition("@") for key in keys):
            wanted.setdefault(name, []).extend([level] if level else [])
        held: dict[str, str] = {}
        tracks: dict[str, Track] = {}
        named_times: dict[Path, float] = {}
        for file, variables in self._contents():
            held |= {name: str(variable) for name, variable in variables.items()}
            for name in wanted or _meant(variables):
                if name not in variables:
                    continue
                variable = variables[name]
                track = tracks.setdefault(name, _track(name, variable, wanted.get(name, [])))
                if track.steps:
                    _check_same_grid(track, _track(name, variable, wanted.get(name, [])), file)
                values, dated = variable.times()
                if "time" not in variable.roles and len(self._files) == 1:
                    raise UserError(f"{name} has no time axis, or none that is named as one. It holds {_list(held)}")
                if values is None and len(self._files) > 1 and variable.size("time") == 1:
                    if not named_times:
                        named_times, self.dated = times_by_name(self._files)
                    track.steps.append(Step(named_times[file], file, 0))
                    continue
                self.dated &= dated
                if variable.size("clip") > 1:
                    self._clip_times, values = values, None
                own = np.arange(variable.size("time")) if values is None else values[0]
                track.steps += [Step(time, file, position) for position, time in enumerate(own.tolist())]
        if not held:
            raise UserError("it holds no variable with rows and columns")
        if absent := [name for name in wanted if name not in tracks]:
            raise UserError(f"it has no variable '{absent[0]}'. It holds {_list(held)}")
        if not wanted and len(tracks) > 1:
            raise UserError(f"it holds several variables: {_list(held)}. Choose one or more with {key_flag}NAME,NAME")
        for track in tracks.values():
            track.steps.sort()
        return [tracks[name] for name in wanted or tracks]

    def _check_alike(self) -> None:
        first = self.tracks[0]
        if not first.steps:
            raise UserError(f"{first.name} has no time steps")
        for i, (before, after) in enumerate(pairwise(first.steps)):
            if before.time == after.time:
                where = " and in ".join(dict.fromkeys([before.file.name, after.file.name]))
                raise UserError(f"{self.when(i)} comes twice, in {where}")
        for track in self.tracks[1:]:
            _check_same_grid(first, track, track.steps[0].file)
            if [step.time for step in track.steps] != self.times.tolist():
                raise UserError(
                    f"{first.name} and {track.name} are not given at the same times "
                    f"({len(first.steps)} and {len(track.steps)} steps)"
                )


def times_by_name(files: Sequence[Path]) -> tuple[dict[Path, float], bool]:
    """For files of one step each, and whether those times are dates. If not, they count on and skip at each gap."""
    found = stretches(files)
    ordered = [file for stretch in found for file in stretch.files]
    if dates := clock_times(ordered):
        return dict(zip(ordered, dates, strict=True)), True
    gaps = [number for number, stretch in enumerate(found) for _ in stretch.files]
    return {file: count + gaps[count] for count, file in enumerate(ordered)}, False


def _meant(variables: dict[str, Variable]) -> list[str]:
    """Beside a variable that changes in time, a land mask or the height of the ground is not."""
    return [name for name, variable in variables.items() if "time" in variable.roles] or list(variables)


def _list(held: dict[str, str]) -> str:
    return first_few(list(held.values()), 12)


def _track(name: str, variable: Variable, wanted: list[str]) -> Track:
    variable.check_axes()
    levels = variable.levels()
    for level in wanted:
        if level not in levels:
            raise UserError(f"{name} has no level {level}. {nearest(level, levels)}")
    chosen = wanted or levels
    names = [f"{name}@{level}" for level in chosen] if len(levels) > 1 else [name]
    unit = str(variable.array.attrs.get("units", "")).strip() or None
    grid = Grid(names, [unit] * len(names), variable.axis("y"), variable.axis("x"))
    sizes = {role: variable.size(role) for role in ("clip", "member", "y", "x")}
    return Track(name, [levels.index(level) for level in chosen] or [0], grid, sizes)


def _check_same_grid(first: Track, other: Track, file: Path) -> None:
    one, two = first.grid, other.grid
    if first.sizes != other.sizes or not (same_coordinates(one.y, two.y) and same_coordinates(one.x, two.x)):
        raise UserError(
            f"{other.name} in {file.name} lies on another grid than {first.name} in {first.steps[0].file.name}"
        )
    if first.name == other.name and (one.names, one.units, first.levels) != (two.names, two.units, other.levels):
        raise UserError(f"{other.name} has other levels or units in {file.name} than in {first.steps[0].file.name}")
