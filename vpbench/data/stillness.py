"""Noticing footage whose frames hardly differ, where every model comes out close to a copy of the last frame."""

import numpy as np

from vpbench.api.dataset import MAX_FRAMES
from vpbench.data.clips import TrainingClips
from vpbench.data.dataset import Dataset
from vpbench.data.shaping import as_float
from vpbench.hashing import stream

CLIPS = 32
SIDE = 32  # larger frames are sampled on about this many rows and columns
# The root mean square of the difference between two frames, as a share of the spread of the values within a frame.
STILL = 0.13
LIVELY = 0.25


def stride_advice(train: TrainingClips, dataset: Dataset) -> str | None:
    """It looks at training clips only, since the advice leads to a choice."""
    clips = np.stack([_thinned(train.draw(stream("stillness", i)).frames) for i in range(CLIPS)])
    spread = np.sqrt(clips.var((2, 3)).mean())

    def difference(gap: int) -> float:
        return float(np.sqrt(np.square(clips[:, gap:] - clips[:, :-gap]).mean()))

    if difference(1) >= STILL * spread:
        return None
    options = dataset.options
    gap = 2
    while gap < options.frames - 1 and difference(gap) < LIVELY * spread:
        gap += 1
    shortest = min(len(segment.frames) for segment in dataset.segments)
    stride = min(gap * options.stride, (shortest - 1) // (options.frames - 1), MAX_FRAMES)
    finding = f"Neighbouring frames hardly differ (by {difference(1) / spread:.0%} of a frame's contrast)"
    if stride <= options.stride:
        return f"{finding}, so there is little to predict. The shortest video leaves no room for a larger data.stride."
    return f"{finding}, so there is little to predict. Try --set data.stride={stride}."


def _thinned(video: np.ndarray) -> np.ndarray:
    step = -(-max(video.shape[1:3]) // SIDE)
    return as_float(video[:, ::step, ::step])
