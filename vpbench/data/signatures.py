"""A few bytes for each decoded frame, by which the same footage is known again."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from imagecodecs import deflate_crc32

from vpbench.data.cache import Stored
from vpbench.data.remembering import remembered
from vpbench.data.segments import Segment
from vpbench.data.shaping import LUMA, as_float
from vpbench.hashing import derive_seed

REVISION = 3
"""Of signatures and of how they are matched."""

GRID = 8
SKETCH = 24
SIGNATURE = np.dtype([("checksum", "<u4"), ("sketch", "<f2", SKETCH)])
"""`checksum` is of the frame's bytes, and 0 for a blank frame.

`sketch` is a random projection of its brightness on a coarse grid, less the mean. It keeps distances between frames
roughly, and changes little when they are encoded again.
"""
BLOCK_BYTES = 1 << 22
PART_VALUES = 1 << 16  # as floats at a time, which then stay in the processor's cache
SMALL_VIDEO = 1 << 18  # values, up to which signing a video again is quicker than keeping a file of its signatures
FRAMES_IN_MEMORY = 1 << 19


def sign(frames: np.ndarray, *, pictures: bool = True) -> np.ndarray:
    """The signatures of frames (T, H, W, C)."""
    count, height, width, channels = frames.shape
    signatures = np.zeros(count, SIGNATURE)
    flat = np.ascontiguousarray(frames).reshape(count, -1)
    contents: Any = flat.view(np.uint8)
    signatures["checksum"] = list(map(deflate_crc32, contents))
    if not pictures:  # fields match only exactly
        signatures["checksum"][~(np.fmin.reduce(flat, 1) < np.fmax.reduce(flat, 1))] = 0
        return signatures
    signatures["checksum"][flat.min(1) == flat.max(1)] = 0
    parts = np.array_split(frames.reshape(count, height, -1), min(frames.size // PART_VALUES + 1, count))
    rows = np.concatenate([_pooling(height) @ as_float(part) for part in parts])
    weights = LUMA if channels == 3 else np.full(channels, 1 / channels, np.float32)
    grid = ((rows.reshape(count, GRID, width, channels) @ weights) @ _pooling(width).T).reshape(count, -1)
    signatures["sketch"] = np.nan_to_num((grid - grid.mean(1, keepdims=True)) @ _projection())
    return signatures


@cache
def _pooling(side: int) -> np.ndarray:
    """(GRID, side): each pixel's share of each cell."""
    return np.eye(GRID, dtype=np.float32).repeat(side, 1).reshape(GRID, side, GRID).sum(2) / side


@cache
def _projection() -> np.ndarray:
    """From digests, as sketches are stored with runs and numpy's random streams may change."""
    uniform = [[derive_seed("sketch", cell, i) / 2**63 for i in range(SKETCH)] for cell in range(GRID**2)]
    return np.array(uniform, np.float32) * 2 - 1


def _of_stored(stored: Stored) -> np.ndarray:
    def make() -> np.ndarray:
        signatures = np.empty((stored.clips, stored.frames), SIGNATURE)
        step = max(BLOCK_BYTES // math.prod(stored.shape), 1)
        for clip in range(stored.clips):
            for start in range(0, stored.frames, step):
                block = range(start, min(start + step, stored.frames))
                signatures[clip, start : block.stop] = sign(stored.read(clip, block), pictures=stored.grid is None)
        return signatures

    if stored.clips * stored.frames * math.prod(stored.shape) <= SMALL_VIDEO:
        return make()
    return remembered("signatures", f"{stored.id}-{REVISION}", make)


def reader(segments: Sequence[Segment]) -> Callable[[int], np.ndarray]:
    """Gives the signatures of segment i. Only a limited number of files' are in memory at a time."""
    longest = max((segment.stored.clips * segment.stored.frames for segment in segments), default=1)
    of_stored = lru_cache(max(FRAMES_IN_MEMORY // longest, 256))(_of_stored)

    def read(i: int) -> np.ndarray:
        segment = segments[i]
        return of_stored(segment.stored)[segment.clip, np.asarray(segment.frames)]

    return read
