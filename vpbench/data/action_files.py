"""Actions in a file of their own (an array or CSV), or under a key in the file of the frames."""

import csv
import os
import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from vpbench.data import array_files, robots
from vpbench.data.array_files import ACTION_KEYS
from vpbench.errors import UserError, nearest

SUFFIXES = ".npy", ".npz", ".csv", ".tsv", ".h5", ".hdf5", ".pt"
KEYED_SUFFIXES = ".npz", ".h5", ".hdf5", ".pt", ".pth", ".mat"
NAMED_AFTER = "_actions", "_action", ".actions", "-actions", ""
KEY_FLAG = "--set data.actions="
NOT_ACTIONS = re.compile(r"|unnamed: \d+|(frame|step|episode|task)?[ _]?(index|idx|id|number)?|t|time(stamp|step)?")

Headers = dict[tuple[str, ...], Path]
"""The columns' names that a dataset's files have had so far, each with the first such file."""


@dataclass(frozen=True)
class Actions:
    """Reads them when it is called."""

    file: Path
    key: str | None
    with_frames: bool = False
    headers: Headers | None = None

    def __call__(self) -> np.ndarray:
        if self.with_frames:
            return _read_array(self.file, self.key, alone=False)
        return read_values(self.file, self.key, self.headers)


def find_actions(paths: Sequence[Path], key: str | None) -> dict[Path, Actions]:
    """For each video that has any: in its own file, as `a.npy` or `a_actions.csv` beside `a.mp4`, or as `actions.csv`
    among its frames.
    """
    headers: Headers = {}
    footage, found = set(paths), {}
    entries = cache(lambda folder: set(os.listdir(folder)))  # noqa: PTH208

    def first_in(folder: Path, stems: Sequence[str]) -> Path | None:
        # By name, as making a Path of each candidate takes a millisecond a video.
        present = entries(folder)
        files = (folder / (stem + suffix) for stem in stems for suffix in SUFFIXES if stem + suffix in present)
        return next((file for file in files if file not in footage), None)

    keyed = [path for path in paths if path.suffix.lower() in KEYED_SUFFIXES]
    if keyed and _holds(keyed[0], [key] if key else ACTION_KEYS):
        found = {path: Actions(path, key, with_frames=True) for path in keyed}
    for path in footage - found.keys():
        is_folder = path.is_dir()
        stem = path.name if is_folder else path.stem
        file = first_in(path.parent, [stem + ending for ending in NAMED_AFTER])
        if file is None and is_folder:
            file = first_in(path, ACTION_KEYS)
        if file:
            found[path] = Actions(file, key, headers=headers)
    if key and not found:  # reading them then tells what the files do hold
        found = {path: Actions(path, key, with_frames=True) for path in keyed}
    return found


class _NamesSeen(Exception):
    pass


def _holds(path: Path, keys: Collection[str]) -> bool:
    """Without reading any array."""

    def stop(names: Collection[str]) -> str:
        raise _NamesSeen(any(name in keys for name in names))

    try:
        with ExitStack() as stack, suppress(UserError):  # a damaged file is reported when its frames are read
            array_files.open_chosen(path, stop, stack)
    except _NamesSeen as seen:
        return seen.args[0]
    return False


def read_values(path: Path, key: str | None = None, headers: Headers | None = None) -> np.ndarray:
    """`key` is the array's name, in a file with several."""
    suffix = path.suffix.lower()
    if suffix in (".tfrecord", ".tfrecords") and key:
        return robots.record_numbers(path, key)
    try:
        if not path.is_file():
            raise UserError("there is no such file")
        if suffix in array_files.FORMATS:
            return _read_array(path, key, alone=True)
        return _read_csv(path, {} if headers is None else headers)
    except UserError as error:
        raise UserError(f"{path.name}: {error}") from None


def _read_array(path: Path, key: str | None, *, alone: bool) -> np.ndarray:
    """`alone` says that the file is there for these values, so that its only array must be them."""

    def choose(names: Collection[str]) -> str:
        for name in [key] if key else ACTION_KEYS:
            if name in names:
                return name
        if alone and key is None and len(names) == 1:
            return next(iter(names))
        raise UserError(
            f"it has no array '{key or ACTION_KEYS[0]}'; name one with {KEY_FLAG}NAME. {nearest('', names)}"
        )

    with ExitStack() as stack:
        values = array_files.open_chosen(path, choose, stack).values
        return np.array(values[(slice(None),) * len(values.shape)])


def _read_csv(path: Path, headers: Headers) -> np.ndarray:
    """A row for each step. With a header, the columns named action* are taken, or else all but counters and times."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError("it is not UTF-8 text; save it as CSV in UTF-8") from None
    numbered = [(i, line) for i, line in enumerate(lines, 1) if line.strip(' \t,;"')]
    # numpy's savetxt writes its header as a comment, and spaces between its values.
    numbered = [(i, line.lstrip("# ").rstrip()) for i, line in numbered]
    if not numbered:
        raise UserError("it is empty")
    delimiter = next((mark for mark in "\t;," if mark in numbered[-1][1]), " ")
    cells = csv.reader((line for _, line in numbered), delimiter=delimiter, skipinitialspace=True)
    rows = [(i, [cell.strip() for cell in row]) for (i, _), row in zip(numbered, cells, strict=False)]
    width = len(rows[0][1])
    columns: Sequence[int] = range(width)
    if _is_header(rows[0][1], delimiter):
        names = [name.lower() for name in rows.pop(0)[1]]
        columns = _action_columns(names)
        _check_header(tuple(names[i] for i in columns), path, headers)
    values = np.empty((len(rows), len(columns)))
    for own, (number, row) in zip(values, rows, strict=True):
        if len(row) != width:
            raise UserError(f"line {number} has {len(row)} values, and line {numbered[0][0]} has {width}")
        for i, column in enumerate(columns):
            if (value := _number(row[column], delimiter)) is None:
                raise UserError(f"'{row[column]}' in line {number} is not a number")
            own[i] = value
    return values


def _check_header(names: tuple[str, ...], path: Path, headers: Headers) -> None:
    """Columns go by their position, so the same names in another order would be misread."""
    for other, file in headers.items():
        if other != names and sorted(other) == sorted(names):
            raise UserError(f"its columns are {', '.join(names)}, and those of {file.name} {', '.join(other)}")
    headers.setdefault(names, path)


def _number(text: str, delimiter: str) -> float | None:
    """Where commas do not divide the values, they are decimal commas. An empty cell is NaN."""
    try:
        return float((text if delimiter == "," else text.replace(",", ".")) or "nan")
    except ValueError:
        return None


def _is_header(row: list[str], delimiter: str) -> bool:
    """pandas heads unnamed columns with an empty cell over its index, and then their numbers."""
    numbered = row == ["", *map(str, range(len(row) - 1))]
    return numbered or all(_number(cell, delimiter) is None for cell in row if cell)


def _action_columns(names: list[str]) -> list[int]:
    actions = [i for i, name in enumerate(names) if name.startswith("action")]
    if actions:
        return actions
    if observed := next((name for name in names if name.startswith(("obs", "state", "reward"))), None):
        raise UserError(f"its column '{observed}' would give the future away; begin the actions' names with 'action'")
    return [i for i, name in enumerate(names) if not NOT_ACTIONS.fullmatch(name)]
