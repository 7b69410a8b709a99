"""The runs of frames in a decoded video that clips may be cut from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vpbench.api.dataset import Split, Video
from vpbench.data.cache import Stored


@dataclass(frozen=True, slots=True)
class Segment:
    """A run of frames that clips may be cut from."""

    name: str
    stored: Stored
    clip: int
    frames: Sequence[int]
    split: Split
    label: str | None
    group: str
    hop: int | None = None


def segments_of(name: str, video: Video, stored: Stored) -> Iterator[Segment]:
    """No segment crosses a gap, or the end of one of the sequences that a source holds."""
    for suffix, frames in _usable(video, stored):
        if video.thin_to and len(frames) > video.thin_to:
            frames = tuple(frames[i] for i in np.linspace(0, len(frames) - 1, video.thin_to, dtype=int))
        for clip in range(stored.clips):
            group = f"{name}{suffix}#{clip}" if video.independent else video.group or name + suffix
            yield Segment(name + suffix, stored, clip, frames, video.split or "train", video.label, group, video.hop)


def _usable(video: Video, stored: Stored) -> Iterator[tuple[str, Sequence[int]]]:
    for start, stop in ((0, stored.frames),) if video.ranges is None else video.ranges:
        if not stored.sequences:
            yield "", range(max(start, 0), min(stop, stored.frames))
        for sequence in stored.sequences:
            if frames := range(max(start, sequence.start), min(stop, sequence.stop)):
                yield sequence.suffix, frames
