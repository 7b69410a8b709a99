"""Conditions along time, such as actions: checked video by video, kept on disk, and cut to fit each clip."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np

from vpbench import files
from vpbench.api.dataset import Video
from vpbench.api.task import Condition, ConditionKind
from vpbench.conditioning import TIME
from vpbench.data.action_files import read_values
from vpbench.data.segments import Segment
from vpbench.errors import UserError, sentence

MAX_WIDTH = 4096
CONSTANT = 1e-6  # a deviation below this share of the mean is rounding noise

Track = tuple[str, int]
"""A segment's name and clip."""


@dataclass(frozen=True)
class StoredSeries:
    """One condition's values for all videos, in a file of float32 rows."""

    id: str
    file: str
    kind: ConditionKind
    width: int
    starts: Mapping[Track, int]
    """The row that the first frame of each video's file has, or would have."""

    def rows(self, segment: Segment, start: int, stop: int) -> np.ndarray:
        offset = 4 * self.width * (self.starts[segment.name, segment.clip] + start)
        return np.fromfile(self.file, np.float32, (stop - start) * self.width, offset=offset).reshape(-1, self.width)

    def of_clip(self, segment: Segment, frames: Sequence[int]) -> np.ndarray:
        """`frames` are evenly spaced. A step gets all the values from its frame up to the next."""
        if self.kind == "step":
            return self.rows(segment, frames[0], frames[-1]).reshape(len(frames) - 1, -1)
        return self.rows(segment, frames[0], frames[-1] + 1)[:: frames[1] - frames[0]]

    def of_segment(self, segment: Segment) -> np.ndarray:
        last = segment.frames[-1]
        return self.rows(segment, segment.frames[0], last if self.kind == "step" else last + 1)


def store(name: str, kind: ConditionKind, segments: Sequence[Segment], videos: Mapping[str, Video]) -> StoredSeries:
    """`videos` has the video behind each segment's name. They are read one at a time, and afresh for each command."""
    folder = files.cache_root() / "conditions"
    files.make_writable(folder)
    scratch, content = folder / f".{uuid4().hex}.partial", hashlib.sha256()
    starts: dict[Track, int] = {}
    first: tuple[str, int] | None = None
    rows = 0
    try:
        with scratch.open("wb") as file:
            for names, values in _read_all(name, kind, segments, videos):
                first = first or (names[0], values.shape[2])
                if values.shape[2] != first[1]:
                    raise UserError(
                        f"{names[0]}: its {name} have {values.shape[2]} columns, and {first[0]}'s {first[1]}."
                    )
                video = videos[names[0]]
                before = video.ranges[0][0] if video.episode and video.ranges else 0
                for clip, own in enumerate(values):
                    starts |= {(one, clip): rows - before for one in names}
                    rows += len(own)
                file.write(values.data)
                content.update(values.data)
        assert first is not None
        key = content.hexdigest()[:16]
        scratch.replace(target := Path(folder, f"{key}.f32"))
    finally:
        scratch.unlink(missing_ok=True)
    return StoredSeries(key, str(target), kind, first[1], starts)


def _read_all(
    name: str, kind: ConditionKind, segments: Sequence[Segment], videos: Mapping[str, Video]
) -> Iterator[tuple[list[str], np.ndarray]]:
    """For each video, the names of its segments and its values (clips, rows, width). The order is that of content."""
    by_video: dict[int, list[Segment]] = {}
    for segment in sorted(segments, key=lambda segment: (segment.stored.id, segment.frames[0], segment.name)):
        by_video.setdefault(id(videos[segment.name]), []).append(segment)
    for own in by_video.values():
        try:
            values = _read(name, kind, videos[own[0].name], own[0])
        except UserError as error:
            raise UserError(f"{own[0].name}: {sentence(error)}") from None
        yield list(dict.fromkeys(segment.name for segment in own)), values


def _read(name: str, kind: ConditionKind, video: Video, segment: Segment) -> np.ndarray:
    if name not in video.conditions:
        raise UserError(f"it has no {name}")
    if video.thin_to:
        raise UserError(f"its frames are thinned unevenly, so its {name} cannot be cut to fit")
    clips, frames = segment.stored.clips, segment.stored.frames
    if video.episode and video.ranges:
        ((start, stop),) = video.ranges
        frames = max(min(stop, frames) - start, 0)
    source = video.conditions[name]
    values = read_values(video.path, source) if isinstance(source, str) else np.asarray(source())
    shape = values.shape
    if values.ndim <= 2 and clips == 1:
        values = values[None]
    if values.ndim == 2:
        values = values[..., None]
    if values.ndim != 3 or len(values) != clips:
        raise UserError(f"its {name} have the shape {shape}, and it has {clips} clips of {frames} frames")
    if values.shape[1] not in ((frames, frames - 1) if kind == "step" else (frames,)):
        raise UserError(f"its {name} have {values.shape[1]} rows, and it has {frames} frames")
    # What follows the last frame leads nowhere, and is often left empty.
    return checked(name, values[:, : frames - 1] if kind == "step" else values)


def checked(name: str, values: np.ndarray) -> np.ndarray:
    """Values (..., rows, width) as float32."""
    if values.dtype.kind not in "fiub":
        raise UserError(f"its {name} are of type {values.dtype}, not numbers")
    if not 1 <= values.shape[-1] <= MAX_WIDTH:
        raise UserError(f"its {name} have {values.shape[-1]} columns, and the limit is {MAX_WIDTH}")
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(values, np.float32)
    if not (finite := np.isfinite(values)).all():
        *clip, row, _ = np.argwhere(~finite)[0]
        of_clip = f" of clip {clip[0] + 1}" if clip and len(values) > 1 else ""
        raise UserError(f"its {name} are not finite in row {row + 1}{of_clip}")
    return values


def describe(name: str, kind: ConditionKind, blocks: Iterator[np.ndarray], repeats: int = 1) -> Condition:
    """From the training split's values, in blocks (rows, width). A step holds `repeats` rows."""
    first = next(blocks).astype(float)
    origin = first[0]  # sums about a value of the data lose no digits to a large mean
    count, total, squares = len(first), (first - origin).sum(0), ((first - origin) ** 2).sum(0)
    for block in blocks:
        count += len(block)
        total += (block - origin).sum(0)
        squares += ((block - origin) ** 2).sum(0)
    mean = origin + total / count
    deviation = np.sqrt((squares / count - (total / count) ** 2).clip(0))
    deviation[deviation <= CONSTANT * np.abs(mean)] = 0
    if name == TIME:  # sines and cosines, of which a short recording sees too little to scale them by
        mean, deviation = np.zeros_like(mean), np.ones_like(mean)
    return Condition(name, kind, tuple(mean.tolist()) * repeats, tuple(deviation.tolist()) * repeats)
