"""The decode-once cache: one file of raw frames for each source and way of reading it."""

import os
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from threading import Event

import numpy as np

from vpbench import console, files
from vpbench.data.fingerprints import content_digests, source_files
from vpbench.data.reading import Flags, Reading, open_footage
from vpbench.errors import UserError
from vpbench.hashing import digest
from vpbench.machine import cores

REVISION = 1
"""Of the data stage. Raise it whenever the same files and options would give other clips."""

LONG = 2000  # frames, from which a source has a progress bar of its own
HEADER = 48  # six int64: clips, frames, height, width, channels, bytes a value


class NotPreparedError(UserError):
    """Decoding was needed but not allowed."""


@dataclass(frozen=True)
class Stored:
    id: str
    """Covers the source's content and how it was read."""
    file: str
    clips: int
    frames: int
    shape: tuple[int, int, int]
    dtype: str

    def read(self, clip: int, frames: Sequence[int]) -> np.ndarray:
        """Plain reads, not a memory map: a long training's resident memory stays that of one batch."""
        video = np.empty((len(frames), *self.shape), self.dtype)
        with open(self.file, "rb", buffering=0) as file:  # noqa: PTH123
            for frame, index in zip(video, frames, strict=True):
                file.seek(HEADER + (clip * self.frames + index) * frame.nbytes)
                file.readinto(frame.data)
        return video


@dataclass(frozen=True)
class _Source:
    path: Path
    reading: Reading
    id: str

    def stored(self, folder: Path) -> Stored | None:
        file = folder / f"{self.id}.frames"
        try:
            with file.open("rb", buffering=0) as opened:
                header, size = opened.read(HEADER), os.fstat(opened.fileno()).st_size
        except FileNotFoundError:
            return None
        clips, frames, h, w, c, width = np.frombuffer(header.ljust(HEADER, b"\0"), "<i8").tolist()
        if size == HEADER or size != HEADER + clips * frames * h * w * c * width:
            return None
        return Stored(self.id, str(file), clips, frames, (h, w, c), "u1" if width == 1 else "f4")


def fill(sources: Sequence[tuple[Path, Reading]], *, decode: bool = True) -> list[Stored | UserError]:
    """Each source's place in the cache, or what is wrong with it."""
    folder = files.cache_root() / "frames"
    ways = {reading: _settings(reading) for reading in {reading for _, reading in sources}}
    wanted = [
        _Source(path, reading, digest([content, ways[reading], REVISION]))
        for (path, reading), content in zip(sources, content_digests([path for path, _ in sources]), strict=True)
    ]
    found = {source: source.stored(folder) for source in wanted}
    errors = {}
    if missing := [source for source, stored in found.items() if stored is None]:
        if not decode:
            raise NotPreparedError(f"{len(missing)} of {len(wanted)} videos are not decoded yet.")
        errors = _decode_all(missing, folder)
    return [found[source] or source.stored(folder) or errors[source] for source in wanted]


def _settings(reading: Reading) -> dict[str, object]:
    given, default = (asdict(r) | asdict(r.shaping) | {"shaping": None} for r in (reading, Reading()))
    return {key: value for key, value in given.items() if value != default[key]}


def _decode_all(sources: list[_Source], folder: Path) -> dict[_Source, UserError]:
    folder.mkdir(parents=True, exist_ok=True)
    for leftover in folder.glob(files.PARTIAL):  # of a killed command; a live one's keeps being written to
        if leftover.exists() and time.time() - leftover.stat().st_mtime > 3600:
            leftover.unlink(missing_ok=True)
    workers = min(cores(), len(sources))
    _check_room(sources, folder, workers)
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
                bars.update("decoding", done, len(sources))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
    return errors


def _decode(source: _Source, folder: Path, threads: int, stop: Event, bars: console.Bars) -> None:
    with (
        open_footage(source.path, source.reading, Flags(), threads=threads) as footage,
        files.atomic(folder / f"{source.id}.frames") as scratch,
        scratch.open("wb") as file,
    ):
        file.seek(HEADER)
        count, expected = 0, footage.clips * footage.expected_frames
        for clip in range(footage.clips):
            for frame in footage.frames(clip):
                if stop.is_set():
                    raise KeyboardInterrupt
                file.write(np.ascontiguousarray(frame).data)
                count += 1
                if expected > LONG:
                    bars.update(source.path.name, min(count, expected), expected)
        file.seek(0)
        file.write(np.array([footage.clips, count // footage.clips, *frame.shape, frame.itemsize], "<i8").tobytes())


def _check_room(sources: list[_Source], folder: Path, workers: int) -> None:
    """Estimate disk and time from the first frames of a few sources, in proportion to the files' sizes."""
    sizes = [sum(file.stat().st_size for file in source_files(source.path)) for source in sources]
    sampled = needed = seconds = 0.0
    for i in range(0, len(sources), -(-len(sources) // 4)):
        try:
            with open_footage(sources[i].path, sources[i].reading, Flags()) as footage:
                started = time.perf_counter()
                frames = list(islice(footage.frames(0), 8))
                seconds += (time.perf_counter() - started) / len(frames) * footage.clips * footage.expected_frames
                needed += frames[0].nbytes * footage.clips * footage.expected_frames
                sampled += sizes[i]
        except UserError:
            continue  # reported with the others, once all have been tried
    if not sampled:
        return
    needed, seconds = needed * sum(sizes) / sampled, seconds * sum(sizes) / sampled / workers
    if needed > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"Decoding needs about {console.size(needed)}, and {folder} has {console.size(free)} free. "
            "Lower data.size, point VPBENCH_CACHE at a larger disk, or run `vpbench data cache --clear`."
        )
    count = f"{len(sources)} videos" if len(sources) > 1 else sources[0].path.name
    console.say(
        f"Decoding {count} once: about {console.size(needed)} of cache and at most {console.duration(seconds + 1)}."
    )
