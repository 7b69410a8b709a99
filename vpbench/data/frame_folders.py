"""Folders of numbered pictures, and single pictures wherever they lie."""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from vpbench.api.folders import IMAGE_SUFFIXES, visible
from vpbench.data.levels import Levels
from vpbench.data.shaping import Shaping
from vpbench.errors import UserError


class Picture(io.BytesIO):
    """An encoded picture that lies within another file. It answers as its own file's path would."""

    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self.name = name

    def read_bytes(self) -> bytes:
        return self.getvalue()


def frame_files(folder: Path) -> list[Path]:
    return [path for path in visible(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def read_frames(
    files: list[Path], levels: Levels, shaping: Shaping, steps: set[str], threads: int = 1
) -> Iterator[np.ndarray]:
    def load(path: Path) -> tuple[tuple[int, ...], np.ndarray]:
        pixels = read_picture(path, levels, steps)
        return pixels.shape, shaping(pixels)

    first = None
    with ThreadPoolExecutor(threads) as pool:
        for some in batched(files, 8 * threads, strict=False):
            for path, (shape, frame) in zip(some, (pool.map if threads > 1 else map)(load, some), strict=True):
                first = first or shape
                if shape[:2] != first[:2]:
                    raise UserError(
                        f"{path.name} has another size ({shape[1]}x{shape[0]}) than {files[0].name} "
                        f"({first[1]}x{first[0]})"
                    )
                yield frame


def read_picture(path: Path | Picture, levels: Levels, steps: set[str]) -> np.ndarray:
    try:
        with Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM"]) as image:
            if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
                raise UserError(f"{path.name} holds several pages; save one picture a frame, or one array")
            white = _stated_white(image)
            if image.mode in ("RGB", "RGBA") and (white or 0) > 255:
                steps.add("deep colour")
                return levels.of_picture(_deep_colour(path, image), white)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode == "I" and image.format == "PPM":
                pixels = np.asarray(image).astype(np.uint16)
            elif image.mode.startswith(("I", "F")):
                pixels = np.asarray(image)
            else:
                pixels = np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
            return levels.of_picture(np.atleast_3d(pixels), white)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"{path.name} is not a readable picture ({type(error).__name__})") from None


def _stated_white(image: Any) -> int | None:
    """From the header, where that is not 255. Pillow's mode does not show it."""
    if image.format == "PNG":
        return 65535 if ";16" in image.tile[0].args else None
    if image.format == "TIFF":
        return 65535 if 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ()) else None
    if image.format == "PPM" and image.mode in ("L", "I", "RGB") and image.tile[0].codec_name != "raw":
        return image.tile[0].args[-1]
    return None


def _deep_colour(path: Path | Picture, image: Image.Image) -> np.ndarray:
    """Through FFmpeg, as Pillow cuts colour to 8 bits."""
    import av

    decoder: Any = av.CodecContext.create(str(image.format).lower(), "r")
    decoder.thread_count = 1
    try:
        [frame] = decoder.decode(av.Packet(path.read_bytes()))
    except av.FFmpegError as error:
        raise ValueError from error
    target = "gray16le" if frame.format.name.startswith("ya") else "gbrp16le"
    planes = []
    for values in np.moveaxis(np.atleast_3d(frame.to_ndarray(format=target)), 2, 0):
        plane = Image.fromarray(values)
        plane.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
        planes.append(np.asarray(ImageOps.exif_transpose(plane)))
    return np.dstack(planes)
