"""Bringing a frame (H, W, C) to a protocol's size and colours. 8-bit frames stay 8-bit; the rest are float32."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from vpbench.errors import UserError

LUMA = np.array([0.299, 0.587, 0.114], np.float32)

Colour = Literal["keep", "grey", "rgb"]


@dataclass(frozen=True)
class Shaping:
    size: tuple[int, int] | None = None
    fit: Literal["squash", "crop", "pad"] = "squash"
    colour: Colour = "keep"
    crop: tuple[int, int, int, int] | None = None
    max_side: int | None = None
    """In place of a size."""
    pad_missing: bool = False
    """Pad with NaN, as zero is a value like any other in a field."""

    def scaled(self, height: int, width: int, aspect: float = 1) -> tuple[int, int]:
        """The size that a frame is resized to, before it is cropped or padded. `aspect` is a pixel's width / height."""
        if self.max_side and (shrink := max(height, width) / self.max_side) > 1:
            return max(round(height / shrink), 1), max(round(width / shrink), 1)
        if self.size is None or self.fit == "squash":
            return self.size or (height, width)
        ratios = self.size[0] / height, self.size[1] / (width * aspect)
        ratio = max(ratios) if self.fit == "crop" else min(ratios)
        return max(int(height * ratio + 1e-6), 1), max(int(width * aspect * ratio + 1e-6), 1)

    def __call__(self, frame: np.ndarray, *, resized: bool = False, aspect: float = 1) -> np.ndarray:
        if self.crop:
            top, bottom, left, right = self.crop
            if bottom > frame.shape[0] or right > frame.shape[1]:
                raise UserError(f"its frames, {frame.shape[1]}x{frame.shape[0]}, are smaller than the dataset's crop")
            frame = frame[top:bottom, left:right]
        if not resized:
            frame = _resize(frame, *self.scaled(frame.shape[0], frame.shape[1], aspect))
        if self.size and frame.shape[:2] != self.size:
            frame = _centre(frame, *self.size, np.nan if self.pad_missing else 0)
        return self._recolour(frame)

    def of_clip(self, video: np.ndarray) -> np.ndarray:
        """What each frame of (T, H, W, C) gives alone. Halving, as of Moving MNIST, is done for all frames at once."""
        frames, height, width, channels = video.shape
        halved = self.size == (height / 2, width / 2) and not (self.crop or self.max_side)
        if halved and video.dtype == np.uint8 and channels in (1, 3):
            # One axis after the other, which rounds as `resize` does.
            column = as_picture(video.reshape(-1, width, channels)).reduce((2, 1)).reduce((1, 2))
            return self._recolour(np.array(column).reshape(frames, height // 2, width // 2, channels))
        return np.stack([self(frame) for frame in video])

    def _recolour(self, frame: np.ndarray) -> np.ndarray:
        channels = frame.shape[-1]
        if self.colour == "keep" or channels == (1 if self.colour == "grey" else 3):
            return frame
        if channels == 1:
            return frame.repeat(3, -1)
        if channels != 3:
            raise UserError(f"its {channels} channels cannot be made {self.colour}; set the colour to keep")
        grey = (frame @ LUMA)[..., None]
        return grey.round().astype(np.uint8) if frame.dtype == np.uint8 else grey


def _resize(frame: np.ndarray, height: int, width: int) -> np.ndarray:
    """The mean over the valid values in each new pixel's area when shrinking, and bilinear when enlarging."""
    if frame.shape[:2] == (height, width):
        return frame
    if frame.dtype != np.uint8 and (holes := np.isnan(frame)).any():
        share = _resize((~holes).astype(np.float32), height, width)
        total = _resize(np.where(holes, np.float32(0), frame), height, width)
        return np.divide(total, share, out=np.full_like(total, np.nan), where=share > 0)
    shrinking = height <= frame.shape[0] and width <= frame.shape[1]
    method = Image.Resampling.BOX if shrinking else Image.Resampling.BILINEAR
    planes = [frame] if frame.shape[2] == 3 and frame.dtype == np.uint8 else list(np.moveaxis(frame, 2, 0))
    return np.dstack([np.asarray(Image.fromarray(plane).resize((width, height), method)) for plane in planes])


def _centre(frame: np.ndarray, height: int, width: int, padding: float) -> np.ndarray:
    top, left = max(frame.shape[0] - height, 0) // 2, max(frame.shape[1] - width, 0) // 2
    frame = frame[top : top + height, left : left + width]
    rows, cols = height - frame.shape[0], width - frame.shape[1]
    return np.pad(
        frame, ((rows // 2, rows - rows // 2), (cols // 2, cols - cols // 2), (0, 0)), constant_values=padding
    )


def colour_with(channels: int) -> Colour:
    """The one that gives frames so many channels, if any does."""
    colours: dict[int, Colour] = {1: "grey", 3: "rgb"}
    return colours.get(channels, "keep")


def as_picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def as_float(frames: np.ndarray) -> np.ndarray:
    return frames / np.float32(255) if frames.dtype == np.uint8 else frames.astype(np.float32, copy=False)


def as_bytes(frames: np.ndarray) -> np.ndarray:
    return frames if frames.dtype == np.uint8 else (frames.clip(0, 1) * 255).round().astype(np.uint8)
