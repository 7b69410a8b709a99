"""The decode-once cache: one file for each source and way of reading it.

A file holds raw frames, each followed by its checksum; then a description in JSON, its checksum, and its length.
"""

import io
import json
import math
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from imagecodecs import deflate_crc32

from vpbench import console, files
from vpbench.data.cache_room import check_room
from vpbench.data.fingerprints import content_digests
from vpbench.data.footage import Flags, Reading
from vpbench.data.grids import Grid
from vpbench.data.levels import NotPicturesError
from vpbench.data.reading import open_footage
from vpbench.errors import UserError
from vpbench.hashing import digest
from vpbench.machine import cores

REVISION = 1
"""Of the data stage. Raise it whenever all files would give other clips for the same options.

Where only some would, name the new step in `Footage.steps` and raise `FORMAT`: the others then keep their ids.
"""
FORMAT = 2
"""Of the cache's files. Those of another format are decoded again."""

LONG = 2000  # frames, from which a source has a progress bar of its own
WRITE_BUFFER = 1 << 18
WORD = 4  # bytes of a checksum or a length


class NotPreparedError(UserError):
    """Decoding was needed but not allowed."""


class Stretch(NamedTuple):
    """Frames that follow one another, in a source that holds several sequences or has gaps."""

    suffix: str
    """What it adds to the source's name."""
    start: int
    stop: int


@dataclass(frozen=True)
class Stored:
    id: str
    """Covers the source's content and how it was read."""
    file: str
    clips: int
    frames: int
    shape: tuple[int, int, int]
    dtype: str
    sequences: tuple[Stretch, ...] = field(default=(), compare=False, repr=False)
    first_gap: str | None = field(default=None, compare=False, repr=False)
    source: _Source | None = field(default=None, compare=False, repr=False)
    grid: Grid | None = field(default=None, compare=False, repr=False)
    """Only a field has one. Its frames are in its own units, with NaN for missing values."""

    def read(self, clip: int, frames: Sequence[int]) -> np.ndarray:
        """A damaged file shows when its frames are read, and is then decoded again."""
        video = self._read(clip, frames)
        if video is None and self.source:
            self.source.decode_again(Path(self.file))
            video = self._read(clip, frames)
        if video is None:
            raise UserError(f"{self.file} is damaged. Check its disk, and run `vpbench data cache --clear`.")
        return video

    def _read(self, clip: int, frames: Sequence[int]) -> np.ndarray | None:
        """Plain reads, not a memory map: a long training's resident memory stays that of one batch."""
        size = np.dtype(self.dtype).itemsize * math.prod(self.shape)
        numbers = [clip * self.frames + int(index) for index in frames]
        records = np.empty((len(frames), size + WORD), np.uint8)
        unbroken = isinstance(frames, range) and frames.step == 1  # one read will do
        try:
            with io.BufferedReader(io.FileIO(self.file), WORD) as file:  # it reads on until the target is full
                for number, target in zip(numbers, [records] if unbroken else records, strict=False):
                    file.seek(number * (size + WORD))
                    if file.readinto(target.data) != target.size:
                        return None
        except FileNotFoundError:
            return None
        contents, checksums = records[:, :size], records[:, size:]
        if checksums.tobytes() != b"".join(map(_checksum, contents, numbers, strict=True)):
            return None
        return contents.copy().view(self.dtype).reshape(len(frames), *self.shape)


def _checksum(content: Any, number: int = 0) -> bytes:
    """Of a flat buffer. It starts from the frame's number, so a sound frame in the wrong place fails too."""
    # libdeflate's is several times faster than zlib's, and training checks every frame that it reads.
    return deflate_crc32(content, number).to_bytes(WORD, "little")


@dataclass(frozen=True)
class _Source:
    path: Path
    reading: Reading
    key: str

    def file(self, folder: Path) -> Path:
        """Releases that share a cache must not replace one another's files, so the name holds the format."""
        return folder / f"{self.key}-{FORMAT}.frames"

    def stored(self, folder: Path) -> Stored | None:
        file = self.file(folder)
        try:
            with file.open("rb", buffering=0) as opened:
                end = opened.seek(-2 * WORD, os.SEEK_END)
                checksum, length = opened.read(WORD), int.from_bytes(opened.read(WORD), "little")
                if length > min(end, 1 << 26):
                    return None
                size = opened.seek(end - length)
                text = opened.read(length)
        except OSError:
            return None
        if not text or checksum != _checksum(text):
            return None
        told = json.loads(text)
        if (told["format"], told["key"], told["size"]) != (FORMAT, self.key, size):
            return None
        return Stored(
            id=digest([self.key, told["steps"]]) if told["steps"] else self.key,
            file=str(file),
            clips=told["clips"],
            frames=told["frames"],
            shape=tuple(told["shape"]),
            dtype=told["dtype"],
            sequences=tuple(Stretch(*sequence) for sequence in told["sequences"]),
            first_gap=told["first_gap"],
            source=self,
            grid=Grid.from_json(told["grid"]) if told.get("grid") else None,
        )

    def refusal(self, folder: Path) -> NotPicturesError | None:
        """Why it holds no pictures, if that has turned out before. A field is not read in vain at each start."""
        try:
            return NotPicturesError(f"{self.path}: {(folder / f'{self.key}.refused').read_text('utf-8')}")
        except OSError:
            return None

    def keep_refusal(self, folder: Path, error: NotPicturesError) -> None:
        files.write(folder / f"{self.key}.refused", str(error).removeprefix(f"{self.path}: "))

    def decode_again(self, file: Path) -> None:
        if _key(_contents([(self.path, self.reading)])[0], _settings(self.reading)) != self.key:
            raise UserError(f"The cache's copy of {self.path} is damaged, and the file has changed since. Start again.")
        console.say(f"The cache's copy of {self.path} is damaged or gone, so it is decoded again.")
        files.make_writable(file.parent)
        _decode(self, file.parent, 1, Event(), console.Bars(None))


def fill(sources: Sequence[tuple[Path, Reading]], *, decode: bool = True) -> list[Stored | UserError]:
    """Each source's place in the cache, or what is wrong with it."""
    folder = files.cache_root() / "frames"
    ways = {reading: _settings(reading) for reading in {reading for _, reading in sources}}
    wanted = [
        _Source(path, reading, _key(content, ways[reading]))
        for (path, reading), content in zip(sources, _contents(sources), strict=True)
    ]
    found = {source: source.stored(folder) for source in wanted}
    absent = [source for source, stored in found.items() if stored is None]
    errors: dict[_Source, UserError] = {source: error for source in absent if (error := source.refusal(folder))}
    if missing := [source for source in absent if source not in errors]:
        if not decode:
            raise NotPreparedError(f"{len(missing)} of {len(wanted)} videos are not decoded yet.")
        errors |= _decode_all(missing, folder)
        found |= {source: source.stored(folder) for source in missing}
    if gapped := [(source.path, stored.first_gap) for source, stored in found.items() if stored and stored.first_gap]:
        path, gap = gapped[0]
        console.say(f"Recordings with gaps, which no clip crosses: {len(gapped)}. In {path}, {gap}.")
    return [found[source] or errors[source] for source in wanted]


def _contents(sources: Sequence[tuple[Path, Reading]]) -> list[str]:
    whole = iter(content_digests([path for path, reading in sources if not reading.parts]))
    return [digest(content_digests(reading.parts)) if reading.parts else next(whole) for _, reading in sources]


def _key(content: str, settings: dict[str, object]) -> str:
    return digest([content, settings, REVISION])


def _settings(reading: Reading) -> dict[str, object]:
    given, default = (asdict(r) | asdict(r.shaping) | {"shaping": None, "parts": ()} for r in (reading, Reading()))
    return {key: value for key, value in given.items() if value != default[key]}


def _decode_all(sources: list[_Source], folder: Path) -> dict[_Source, UserError]:
    files.make_writable(folder)
    for leftover in folder.glob(files.PARTIAL):  # of a killed command; a live one's keeps being written to
        with suppress(FileNotFoundError):  # or has just been finished
            if time.time() - leftover.stat().st_mtime > 3600:
                leftover.unlink()
    # The NetCDF library is not safe in threads.
    workers = 1 if any(source.reading.as_field for source in sources) else min(cores(), len(sources))
    check_room([(source.path, source.reading) for source in sources], folder, workers)
    errors, stop = {}, Event()
    pool = ThreadPoolExecutor(workers)
    try:
        with console.bars() as bars:
            jobs = {pool.submit(_decode, source, folder, cores() // workers, stop, bars): source for source in sources}
            for done, job in enumerate(as_completed(jobs), 1):
                try:
                    job.result()
                except UserError as error:
                    errors[jobs[job]] = error
                    if isinstance(error, NotPicturesError):
                        jobs[job].keep_refusal(folder, error)
                bars.update("decoding", done, len(sources))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    return errors


def _decode(source: _Source, folder: Path, threads: int, stop: Event, bars: console.Bars) -> None:
    with (
        open_footage(source.path, source.reading, Flags(), threads=threads, snippets=True, gaps=True) as footage,
        files.atomic(source.file(folder), durable=False) as scratch,  # what a power cut loses fails its checksum
        scratch.open("wb", WRITE_BUFFER) as file,
    ):
        if footage.samples > 1:
            raise UserError(f"{source.path} holds an ensemble of {footage.samples}. A dataset takes one member.")
        count, expected = 0, footage.clips * footage.expected_frames
        sequences, kinds = [], set()
        for clip in range(footage.clips):
            start = count
            for frame in footage.frames(clip):
                if stop.is_set():
                    raise KeyboardInterrupt
                content = np.ascontiguousarray(frame).data.cast("B")
                file.write(content)
                file.write(_checksum(content, count))
                count += 1
                if expected > LONG:
                    bars.update(source.path.name, min(count, expected), expected)
            kinds.add((frame.shape, frame.dtype))
            if footage.names:
                sequences.append(Stretch(footage.names[clip], start, count))
        if len(kinds) > 1:
            raise UserError(f"{source.path}: its frames differ in size, channels or bit depth.")
        steps = set(footage.steps)
        if footage.levels.overruled:
            steps.add("stated range")
        if sequences:
            steps.add("sequences")
        clips = 1 if sequences else footage.clips
        description = {
            "format": FORMAT,
            "key": source.key,
            "size": file.tell(),
            "clips": clips,
            "frames": count // clips,
            "shape": frame.shape,
            "dtype": frame.dtype.str[1:],
            "sequences": sequences,
            "first_gap": footage.first_gap,
            "steps": sorted(steps),
            "grid": footage.grid.to_json() if footage.grid else None,
        }
        text = json.dumps(description).encode()
        file.write(text + _checksum(text) + len(text).to_bytes(WORD, "little"))
