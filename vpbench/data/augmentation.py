"""Random changes to a training clip (T, H, W, C) of 8-bit pictures. All of its frames change alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
from PIL import Image
from pydantic import field_validator

from vpbench.api import Options, UserError
from vpbench.data.clips import Clip, TrainingClips
from vpbench.data.shaping import as_bytes, as_picture
from vpbench.hashing import digest

REVISION = 1
"""Raise it whenever the same steps would give other clips."""

Step = Literal["flip", "reverse", "crop", "light"]
STEPS: tuple[Step, ...] = get_args(Step)
DIRECTIONAL = "flip", "reverse"  # these can turn one class into another: left into right, opening into closing
WORDS = {"flip": "left-right flips", "reverse": "reversed time", "crop": "crops", "light": "brightness and contrast"}

SHARE = 0.25  # of the clips. Where the test clips show the training scene, a model must also see that scene as it is.
SMALLEST_CROP = 0.6  # of each side
CONTRAST = 0.3
BRIGHTNESS = 0.15
LEVELS = np.linspace(0, 1, 256)


class Augmentation(Options):
    """The `data.*` key that belongs to the harness and not to a dataset."""

    augment: Literal["auto"] | tuple[Step, ...] = ()
    """Random changes to the training clips of every row: `none`, `auto`, or some of `flip,reverse,crop,light`.

    `auto` is the default for recorded footage at quick and small. It takes all four for 8-bit pictures, and only
    `crop,light` if they have labels or other conditions.
    """

    @field_validator("augment", mode="before")
    @classmethod
    def _read_steps(cls, given: Any) -> Any:
        if given == "auto":
            return given
        if given == "none":
            return ()
        names = [name.strip() for name in given.split(",")] if isinstance(given, str) else given
        if not isinstance(names, list | tuple) or any(name not in STEPS for name in names):
            raise ValueError(f"write none, auto, or some of {','.join(STEPS)}")
        return tuple(step for step in STEPS if step in names)

    def steps(self, *, pictures: bool, conditioned: bool) -> tuple[Step, ...]:
        if self.augment != "auto":
            if self.augment and not pictures:
                raise UserError("data.augment needs 8-bit grey or RGB frames. Set data.augment=none.")
            return self.augment
        if not pictures:
            return ()
        return tuple(step for step in STEPS if not (conditioned and step in DIRECTIONAL))


def note(steps: Sequence[Step]) -> str:
    words = ", ".join(WORDS[step] for step in steps)
    return f"For every row, {SHARE:.0%} of the training clips are augmented (data.augment): {words}."


def augmented(clips: TrainingClips, steps: Sequence[Step]) -> TrainingClips:
    """A clip is drawn before its changes are, so one random stream gives the same clip with and without them."""
    if not steps:
        return clips

    def draw(rng: np.random.Generator) -> Clip:
        clip = clips.draw(rng)
        return clip._replace(frames=augment(clip.frames, steps, rng)) if rng.random() < SHARE else clip

    return replace(clips, id=digest([clips.id, list(steps), REVISION]), draw=draw)


def augment(video: np.ndarray, steps: Sequence[Step], rng: np.random.Generator) -> np.ndarray:
    shape = video.shape
    if "reverse" in steps and rng.random() < 0.5:
        video = video[::-1]
    if "crop" in steps:
        video = _crop(video, rng)
    if "flip" in steps and rng.random() < 0.5:
        column = as_picture(video.reshape(-1, *shape[2:]))
        video = np.asarray(column.transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    pixels = bytearray(np.ascontiguousarray(video).data)
    if "light" in steps:
        pixels = pixels.translate(_new_levels(rng))
    return np.frombuffer(pixels, np.uint8).reshape(shape)


def _crop(video: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A window of the frame's shape, enlarged to the frame's size.

    The frames lie side by side while their height is stretched, and in a column while their width is. So none bleeds
    into the next, and a clip takes two calls instead of one for each frame.
    """
    frames, height, width, channels = video.shape
    share = rng.uniform(SMALLEST_CROP, 1)
    top, left = rng.uniform(0, 1 - share, 2)
    row = as_picture(video.swapaxes(0, 1).reshape(height, frames * width, channels))
    row = row.resize(row.size, Image.Resampling.BILINEAR, (0, top * height, row.width, (top + share) * height))
    taller = np.asarray(row).reshape(height, frames, width, channels).swapaxes(0, 1)
    column = as_picture(taller.reshape(frames * height, width, channels))
    window = left * width, 0, (left + share) * width, column.height
    return np.asarray(column.resize(column.size, Image.Resampling.BILINEAR, window)).reshape(video.shape)


def _new_levels(rng: np.random.Generator) -> bytes:
    """Contrast turns about a fixed grey: about the clip's own mean, the context would tell of the future."""
    contrast = 1 + rng.uniform(-CONTRAST, CONTRAST)
    brightness = rng.uniform(-BRIGHTNESS, BRIGHTNESS)
    levels = 0.5 + contrast * (LEVELS - 0.5) + brightness
    return as_bytes(levels).tobytes()
