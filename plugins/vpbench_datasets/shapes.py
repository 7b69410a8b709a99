"""Discs and squares that bounce, and whose class says what they do once the context has ended."""

import numpy as np

from vpbench.api import ClipGenerator, Listing, Split
from vpbench_datasets import ShapesOptions
from vpbench_datasets.drawing import bounce, draw, frame_size, frame_times, random_radii

# Places and velocities are complex numbers, x + iy with y pointing down, so a turn is a factor on the velocity.
TURNS = {"go_on": 1, "reverse": -1, "turn_left": -1j, "turn_right": 1j, "speed_up": 2}


def listing(root: None, options: ShapesOptions) -> Listing:
    height, width = frame_size(options)
    side, count = min(height, width), options.shapes
    time = frame_times(options)

    def make(rng: np.random.Generator, split: Split) -> tuple[np.ndarray, int]:
        radius = random_radii(rng, options)
        square = rng.random(count) < 0.5
        room_x, room_y = width - 2 * radius, height - 2 * radius
        pivot = room_x * rng.random(count) + 1j * room_y * rng.random(count)
        velocity = side * options.speed * np.exp(1j * np.radians(options.headings) * (rng.random(count) - 0.5))
        label, turn = _draw_class(rng, options.turning)
        free = pivot + time * velocity * np.where(time > 0, turn, 1)  # as if there were no walls
        places = bounce(free.real, room_x) + 1j * bounce(free.imag, room_y)
        return draw(places + radius * (1 + 1j), radius, square, height, width), label

    return Listing(generator=ClipGenerator(make, classes=tuple(TURNS), shareable=True))


def _draw_class(rng: np.random.Generator, turning: float) -> tuple[int, complex]:
    """A clip's class and its effect. Where no clip turns, the class is still drawn, and means nothing."""
    if turning == 0:
        return int(rng.integers(len(TURNS))), 1
    label = int(rng.integers(1, len(TURNS))) if rng.random() < turning else 0
    return label, list(TURNS.values())[label]
