"""What the generated datasets share: discs and squares. Places are complex numbers, x + iy, with y pointing down."""

import numpy as np

from vpbench.api import UserError
from vpbench_datasets import DrawnOptions


def frame_size(options: DrawnOptions) -> tuple[int, int]:
    if options.size is None:
        raise UserError("Generated frames have no native size. Set data.size to a number.")
    return options.size


def frame_times(options: DrawnOptions) -> np.ndarray:
    """(T, 1), with 0 at the context's end."""
    return (np.arange(options.frames)[:, None] - (options.context - 1)) * options.stride


def random_radii(rng: np.random.Generator, options: DrawnOptions) -> np.ndarray:
    return min(frame_size(options)) * options.radius * rng.uniform(0.85, 1.15, options.shapes)


def draw(centres: np.ndarray, radius: np.ndarray, square: np.ndarray, height: int, width: int) -> np.ndarray:
    """A uint8 video (T, H, W, 1) of shapes with the centres (T, shapes)."""
    x, y = np.arange(width, dtype=np.float32) + 0.5, np.arange(height, dtype=np.float32)[:, None] + 0.5
    video = np.zeros((len(centres), height, width), np.float32)
    for i in range(len(radius)):
        centre = centres[:, i, None, None].astype(np.complex64)
        dx, dy = np.abs(x - centre.real), np.abs(y - centre.imag)
        distance = np.maximum(dx, dy) / 0.89 if square[i] else np.sqrt(dx**2 + dy**2)  # equal areas
        np.maximum(video, float(radius[i]) + 0.5 - distance, out=video)  # an edge one pixel wide
    return (255 * video.clip(0, 1)).round().astype(np.uint8)[..., None]


def bounce(place: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Fold a free path between walls at 0 and `room`."""
    return room - np.abs(place % (2 * room) - room)
