"""What a dataset plugin hands over: a list of videos, or a generator of clips."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from vpbench.api.fields import Channel
from vpbench.api.options import Options
from vpbench.api.task import ConditionKind

if TYPE_CHECKING:
    import numpy as np

Split = Literal["train", "val", "test"]

MAX_SIDE = 4096
MAX_FRAMES = 1000
STEP = re.compile(r"\s*([1-9]\d{0,8})\s*(s|min|h|d)\s*")
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400}


class DataOptions(Options):
    """The `data.*` keys of every dataset. Subclass it to add more."""

    context: int = Field(4, ge=1, le=MAX_FRAMES)
    """How many frames a model is given."""
    horizon: int = Field(10, ge=1, le=MAX_FRAMES)
    """How many frames it predicts."""
    size: tuple[int, int] | None = None
    """The frame size: `64`, `320x224` (width x height), `[224, 320]` (height, width) or `native`."""
    max_side: int | None = Field(None, ge=1, le=MAX_SIDE)
    """For fields, instead of `data.size`: larger frames are downsampled to this side, and keep their aspect ratio."""
    fit: Literal["squash", "crop", "pad"] = "squash"
    """How a frame with another aspect ratio is fitted to `data.size`: `squash`, `crop` or `pad`."""
    colour: Literal["keep", "grey", "rgb"] = "keep"
    """Convert to `grey` or `rgb`, or `keep` the channels."""
    stride: int = Field(1, ge=1, le=MAX_FRAMES)
    """Use every n-th frame."""
    range: tuple[float, float] | tuple[tuple[float, float], ...] | None = None
    """The values that stand for black and white, or a pair for each channel. For a field, the default is the training
    split's minimum and maximum."""
    fill: float | Literal["none"] | None = None
    """The value that marks missing data, besides NaN and the file's own fill value; or `none`."""
    units: str | None = None
    """The units of a field that states none, such as `mm`; or one for each channel, as in `K,m/s`."""
    start: str | None = None
    """The date of a plain array's first frame, such as `2015-10-24` or `2015-10-24T06:00`."""
    step: str | None = None
    """The time between a plain array's frames, such as `30min`, `1h` or `1d`."""
    layout: str | None = None
    """An array's axes, such as `NTHWC`."""
    key: str | None = None
    """The array to read from an npz, h5, mat or pt file that holds several. A field may have several, which
    become channels: `t2m,u10,z@500`."""
    test_from: str | None = None
    """The date on which the test split begins, for frames that have dates."""
    val_from: str | None = None
    """The date on which validation begins. By default it is the last `data.val_share` before the test."""
    camera: str | None = None
    """Which camera of a LeRobot folder or of BAIR; by default the first."""
    actions: str | None = None
    """The array or LeRobot column that holds the actions, if it is not named `actions` or `action`."""
    test_share: float = Field(0.2, gt=0, lt=1)
    """The share of the sources that is held out for test, where the data has no split."""
    val_share: float = Field(0.1, gt=0, lt=1)
    """The share of the training sources that is held out for validation, where the data has none."""
    split_lists: str | None = None
    """The folder with `train.txt`, `val.txt` and `test.txt` for your own footage, if it is not the data's own."""
    group: str | None = None
    """A regular expression that replaces the usual naming patterns: videos whose paths give the same match, or the same
    capture groups, are one source."""
    match_frames: bool = True
    """Group videos into one source if they share frames or are re-encoded copies."""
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

    @field_validator("start", "test_from", "val_from", mode="before")
    @classmethod
    def _read_date(cls, given: Any) -> Any:
        if given is None:
            return None
        try:
            moment = datetime.fromisoformat(given.isoformat() if isinstance(given, date) else str(given).strip())
        except ValueError:
            raise ValueError("write a date as 2015-10-24 or 2015-10-24T06:00") from None
        return (moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment).isoformat()

    @field_validator("step")
    @classmethod
    def _check_step(cls, step: str | None) -> str | None:
        if step is not None and not STEP.fullmatch(step):
            raise ValueError("write a whole number and its unit, as in 10s, 30min, 6h or 1d")
        return step

    @field_validator("group")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.PatternError as error:
            raise ValueError(f"It is not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.size and not all(1 <= side <= MAX_SIDE for side in self.size):
            raise ValueError(f"each side of data.size must be from 1 to {MAX_SIDE}")
        if any(low >= high for low, high in self.ranges):
            raise ValueError("data.range is [low, high], with low below high")
        if (self.start is None) != (self.step is None):
            raise ValueError("data.start and data.step go together")
        if self.val_from and not (self.test_from and self.val_from < self.test_from):
            raise ValueError("data.val_from needs a later data.test_from")
        return self

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """None, one for all channels, or one for each."""
        stated: Any = self.range or ()
        return [stated] if stated and not isinstance(stated[0], tuple) else list(stated)

    @property
    def step_seconds(self) -> int | None:
        step = STEP.fullmatch(self.step or "")
        return int(step[1]) * SECONDS[step[2]] if step else None

    @property
    def frames(self) -> int:
        return self.context + self.horizon

    @property
    def span(self) -> int:
        """How many frames of a video a clip reaches over, with those that the stride skips."""
        return (self.frames - 1) * self.stride + 1


@dataclass(frozen=True)
class Video:
    """A video file, a folder of frames, or an array file of one or many clips."""

    path: Path
    split: Split | None = None
    """None, for all videos of a listing, lets the harness split them."""
    label: str | None = None
    group: str | None = None
    """The person, drive or scene that it comes from. By default that is inferred from names and shared frames."""
    ranges: tuple[tuple[int, int], ...] | None = None
    """The frames that clips may be cut from, as (start, stop) from 0 with `stop` left out. By default all."""
    thin_to: int | None = None
    """Thin each longer range evenly to this many frames, rounding the indices down."""
    crop: tuple[int, int, int, int] | None = None
    """(top, bottom, left, right), cut out before resizing."""
    keys: tuple[str, ...] = ()
    """The arrays to read from the file; several are joined along time. A field's variables become channels."""
    independent: bool = False
    """Each clip of the array is a source of its own."""
    ends_early: bool = False
    """The published file is known to be cut short: use the frames that are there."""
    conditions: Mapping[str, Callable[[], np.ndarray] | str] = field(default_factory=dict, compare=False)
    """For each of the listing's conditions, a function that reads its values: (frames, width), or with the clips in
    front for an array of clips. Row t of a `step` condition leads from frame t to t + 1, so its last row may be absent.
    A string in place of the function is their key in the video's own file.
    """
    episode: str | None = None
    """Its name, if it is one of several videos in the file. It then has one range, which its conditions cover."""
    parts: tuple[Path, ...] = ()
    """The NetCDF, Zarr or GRIB files that make up this recording. `path` then only names it."""
    clips: tuple[int, ...] = ()
    """The clips to take from an array of clips. By default all."""
    every: int = 1
    """Keep the last of every n frames, to bring it to the others' frame rate. Ranges and conditions count those."""
    hop: int | None = None
    """With `eval.overlap`, its scored clips start this many frames apart, counted back from the end of each range."""


@dataclass(frozen=True)
class ClipGenerator:
    """Endless training clips, and fixed ones for every split that has no videos."""

    make: Callable[[np.random.Generator, Split], tuple[Any, ...]]
    """Returns context + horizon frames (T, H, W, C; uint8, or floats in [0, 1]) and the index of their class.

    The harness brings them to `data.size` and `data.colour`. If the listing has conditions, a third item holds them by
    name: (T, width), or (T - 1, width) for a `step` condition.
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
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The reason, by name, for each file that looks like footage and is not listed."""
    conditions: Mapping[str, ConditionKind] = field(default_factory=dict)
    """What it offers besides frames and labels, such as `{"actions": "step"}`."""
    channels: Sequence[Channel] = ()
    """For frames that are read as pictures: what each channel is, and what its black and white stand for."""


@dataclass(frozen=True)
class Download:
    """A public file that `vpbench data prepare --download` fetches, and unpacks if it is an archive."""

    url: str
    checksum: str | None
    """`sha256:...`, `sha1:...` or `md5:...`."""
