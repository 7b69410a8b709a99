"""What a dataset plugin hands over: a list of videos, or a generator of clips."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from vpbench.api.options import Options
from vpbench.errors import UserError

if TYPE_CHECKING:
    import numpy as np

Split = Literal["train", "val", "test"]

MAX_SIDE = 4096
MAX_FRAMES = 1000

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".gif", ".wmv", ".flv"}
    | {".ogv", ".3gp", ".y4m", ".mxf"}
)
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
ARRAY_SUFFIXES = frozenset({".npy", ".npz", ".h5", ".hdf5", ".pt", ".pth"})


class DataOptions(Options):
    """The `data.*` keys of every dataset. Subclass it to add more."""

    context: int = Field(4, ge=1, le=MAX_FRAMES)
    """Frames that a model sees."""
    horizon: int = Field(10, ge=1, le=MAX_FRAMES)
    """Frames that it predicts."""
    size: tuple[int, int] | None = None
    """`64`, `320x224` (width x height), `[224, 320]` (height, width) or `native`."""
    fit: Literal["squash", "crop", "pad"] = "squash"
    """How a frame of another aspect ratio gets to that size."""
    colour: Literal["keep", "grey", "rgb"] = "keep"
    """Convert to one or three channels."""
    stride: int = Field(1, ge=1, le=MAX_FRAMES)
    """Use every n-th frame."""
    range: tuple[float, float] | None = None
    """The values that stand for black and white in arrays other than uint8."""
    layout: str | None = None
    """An array's axes, such as `NTHWC`."""
    key: str | None = None
    """The array to read from an npz, h5 or pt file that holds several."""
    test_share: float = Field(0.2, gt=0, lt=1)
    """The share of the sources that is held out for test, where the data has no split."""
    val_share: float = Field(0.1, gt=0, lt=1)
    """The share of the training sources that is held out for validation, where the data has none."""
    max_videos: int | None = Field(None, ge=3)
    """Use a fixed subset of at most this many videos of each split; `all` lifts a scale's limit."""
    skip_bad: bool = False
    """Leave out damaged files instead of stopping."""
    skip_short: bool = False
    """Leave out videos that are shorter than a clip instead of stopping."""

    @field_validator("size", mode="before")
    @classmethod
    def _read_size(cls, size: Any) -> Any:
        if isinstance(size, str) and (sides := re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+))?\s*", size)):
            return sides[2] or sides[1], sides[1]
        if isinstance(size, str) and size != "native":
            raise ValueError("write 64, 320x224 (width x height) or native")
        return None if size == "native" else (size, size) if isinstance(size, int) else size

    @field_validator("max_videos", mode="before")
    @classmethod
    def _read_limit(cls, limit: Any) -> Any:
        return None if limit == "all" else limit

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.size and not all(1 <= side <= MAX_SIDE for side in self.size):
            raise ValueError(f"each side of data.size must be from 1 to {MAX_SIDE}")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("data.range is [low, high], with low below high")
        return self

    @property
    def frames(self) -> int:
        return self.context + self.horizon


@dataclass(frozen=True)
class Video:
    """A video file, a folder of frames, or an array file of one or many clips."""

    path: Path
    split: Split | None = None
    """None, for all videos of a listing, lets the harness split them."""
    label: str | None = None
    group: str | None = None
    """The person, drive or scene that it comes from. By default each video is a source of its own."""
    ranges: tuple[tuple[int, int], ...] | None = None
    """The frames that clips may be cut from, as (start, stop) from 0 with `stop` left out. By default all."""
    thin_to: int | None = None
    """Thin each range evenly to this many frames, and leave out the shorter ones."""
    crop: tuple[int, int, int, int] | None = None
    """(top, bottom, left, right), cut out before resizing."""
    keys: tuple[str, ...] = ()
    """The arrays to read from the file; several are joined along time."""
    independent: bool = False
    """Each clip of the array is a source of its own."""
    ends_early: bool = False
    """The published file is known to be cut short: use the frames that are there."""


@dataclass(frozen=True)
class ClipGenerator:
    """Endless training clips, and fixed ones for every split that has no videos."""

    make: Callable[["np.random.Generator", Split], tuple["np.ndarray", int | None]]
    """Returns context + horizon frames (T, H, W, C; uint8, or floats in [0, 1]) and the index of their class.

    The harness brings them to `data.size` and `data.colour`.
    """
    classes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    """The files that it draws on."""
    shareable: bool = False
    """Whether its frames may be published with the records."""


@dataclass(frozen=True)
class Listing:
    videos: Sequence[Video] = ()
    generator: ClipGenerator | None = None
    notes: Sequence[str] = ()
    """What a reader of the table should know, such as that the copy is partial."""


@dataclass(frozen=True)
class Download:
    """A public file that `vpbench data prepare --download` fetches, and unpacks if it is an archive."""

    url: str
    checksum: str | None
    """`sha256:...`, `sha1:...` or `md5:...`."""


def visible(folder: Path) -> list[Path]:
    """A folder's entries, without what operating systems and archivers leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "@eaDir")))


def find_videos(root: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every video file, array file and folder of frames at or below `root`."""
    if not root.is_dir():
        yield root
        return
    if (real := root.resolve()) in _above:
        return
    entries = visible(root)
    if _above and any(path.name in ("record.json", "leaderboard.md") for path in entries):
        return  # our own output, as when the data is the working directory
    pictures = [path for path in entries if path.suffix.lower() in IMAGE_SUFFIXES]
    others = [
        p
        for p in entries
        if p.suffix.lower() in VIDEO_SUFFIXES | ARRAY_SUFFIXES
        or (p.suffix.lower() not in IMAGE_SUFFIXES and p.is_dir())
    ]
    found = [video for path in others for video in find_videos(path, _above | {real})]
    if pictures and not found:
        yield root
        return
    # Beside videos, a cover picture or a thumbnail named after one is no footage. A numbered sequence would be.
    named = tuple(path.stem for path in others)
    frames = [path for path in pictures if re.search(r"\d", path.stem) and not path.stem.startswith(named)]
    if len(frames) > 2:
        raise UserError(f"{root} holds both numbered frames and {found[0].name}. Move the one that is not meant.")
    yield from found
