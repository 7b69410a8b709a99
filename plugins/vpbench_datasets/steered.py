"""Discs and squares that move as the actions say. An action is a velocity (x, y), which all shapes of a clip take."""

import numpy as np

from vpbench.api import ClipGenerator, Listing, Split
from vpbench_datasets import SteeredOptions
from vpbench_datasets.drawing import draw, frame_size, random_radii


def listing(root: None, options: SteeredOptions) -> Listing:
    height, width = frame_size(options)
    side, stride = min(height, width), options.stride

    def steering(rng: np.random.Generator) -> np.ndarray:
        """A velocity for each step between frames. The future's first is always new, so the context cannot tell it."""
        steps = options.span - 1
        headings, turns = rng.random((steps, 2)).T
        new = turns < options.turning
        new[[0, (options.context - 1) * stride]] = True
        latest = np.maximum.accumulate(np.where(new, np.arange(steps), 0))
        return options.speed * np.exp(2j * np.pi * headings[latest])

    def make(rng: np.random.Generator, split: Split) -> tuple[np.ndarray, None, dict[str, np.ndarray]]:
        radius = random_radii(rng, options)
        square = rng.random(options.shapes) < 0.5
        room = np.array([width, height]) - 2 * radius[:, None]
        corners = [room * rng.random((options.shapes, 2))]
        own, unrelated = rng.spawn(2)
        actions = steering(own)
        for velocity in side * (actions if options.effect else steering(unrelated)):
            corners.append((corners[-1] + (velocity.real, velocity.imag)).clip(0, room))  # a wall stops a shape
        centres = (np.array(corners[::stride]) + radius[:, None]) @ (1, 1j)
        rows = np.stack([actions.real, actions.imag], 1).reshape(options.frames - 1, -1)
        return draw(centres, radius, square, height, width), None, {"actions": rows}

    return Listing(generator=ClipGenerator(make, shareable=True), conditions={"actions": "step"})
