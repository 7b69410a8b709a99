"""Clips: drawn at random for training, and fixed for evaluation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vpbench.api.dataset import ClipGenerator, DataOptions, Split
from vpbench.api.fields import FieldInfo
from vpbench.api.task import Condition, ConditionKind
from vpbench.conditioning import TIME
from vpbench.data import conditions, scaling
from vpbench.data.conditions import StoredSeries
from vpbench.data.duplicates import content_of
from vpbench.data.recordings import Position, Positions, hop_of, track
from vpbench.data.segments import Segment
from vpbench.data.shaping import Shaping
from vpbench.errors import UserError
from vpbench.hashing import bytes_digest, digest, stream


class Clip(NamedTuple):
    frames: np.ndarray
    """(T, H, W, C). A field's are scaled, and have NaN for missing values."""
    label: int = -1
    conditions: Mapping[str, np.ndarray] = {}
    """By name, as they are in the data: (T, width), or (T - 1, width) with one row for each step."""


GENERATED_CLIPS = 10_000  # what "all" means for an endless generator
FINGERPRINT_CLIPS = 16
STATISTICS_CLIPS = 256


@dataclass(frozen=True)
class TrainingClips:
    id: str
    labels_id: str
    draw: Callable[[np.random.Generator], Clip]
    count: int | None
    """None if endless."""
    in_order: Callable[[], Iterator[Clip]] = lambda: iter(())
    """Each frame once, in blocks, with its `time` if the clips come with that. Of endless clips, a fixed sample."""


@dataclass(frozen=True)
class FixedClips:
    id: str
    get: Callable[[int], Clip]
    locations: np.ndarray
    """(N, 4): each clip's source group and recording, and where in the recording it starts and stops."""

    def __len__(self) -> int:
        return len(self.locations)


@dataclass(frozen=True)
class Cutter:
    """Cuts clips from one split's segments."""

    segments: Sequence[Segment]
    options: DataOptions
    classes: Sequence[str]
    sources: Mapping[str, str] = field(default_factory=dict)
    """The source of each group that is part of a larger one."""
    positions: Positions = field(default_factory=dict)
    series: Mapping[str, StoredSeries] = field(default_factory=dict)
    """The conditions that its clips come with."""
    field_info: FieldInfo | None = None

    def read(self, segment: Segment, frames: Sequence[int]) -> np.ndarray:
        values = segment.stored.read(segment.clip, frames)
        return self.field_info.scaled(values) if self.field_info and segment.stored.grid else values

    def _scaled_id(self, content: str) -> str:
        """Pictures are scaled as they are read, so their scale is in their content's id already."""
        if self.field_info is None or self.field_info.bounded:
            return content
        return digest([content, [(channel.low, channel.high) for channel in self.field_info.channels]])

    def has_missing(self) -> bool:
        return self.segments[0].stored.grid is not None and bool(scaling.summarise(self.segments).missing.any())

    def in_order(self) -> Iterator[Clip]:
        time = self.series.get(TIME)
        for segment, frames in scaling.blocks(self.segments):
            values = {TIME: time.rows(segment, frames[0], frames[-1] + 1)} if time and time.kind == "frame" else {}
            yield Clip(self.read(segment, frames), conditions=values)

    def source(self, segment: Segment) -> str:
        return self.sources.get(segment.group, segment.group)

    def frames(self, segment: Segment, start: int) -> Sequence[int]:
        return segment.frames[start : start + self.options.span : self.options.stride]

    def cut(self, segment: Segment, start: int) -> Clip:
        label = self.classes.index(str(segment.label)) if self.classes else -1
        frames = self.frames(segment, start)
        values = {name: series.of_clip(segment, frames) for name, series in self.series.items()}
        return Clip(self.read(segment, frames), label, values)

    def condition(self, name: str) -> Condition:
        series = self.series[name]
        repeats = self.options.stride if series.kind == "step" else 1
        # A video's last observations are in no context, so they must not reach a model by way of the scale.
        stop = -self.options.horizon * self.options.stride if series.kind == "observed" else None
        blocks = (series.of_segment(segment)[:stop] for segment in self.segments)
        return conditions.describe(name, series.kind, blocks, repeats)

    def condition_id(self, name: str) -> str:
        return self.series[name].id

    def training(self) -> TrainingClips:
        """Every window of every segment is equally likely."""
        segments = self.segments
        ends = np.cumsum([len(segment.frames) - self.options.span + 1 for segment in segments])

        def draw(rng: np.random.Generator) -> Clip:
            window = int(rng.integers(ends[-1]))
            i = int(np.searchsorted(ends, window, "right"))
            return self.cut(segments[i], window - (int(ends[i - 1]) if i else 0))

        content = self._scaled_id(digest([content_of(segment) for segment in segments]))
        labels = digest([self.classes, [segment.label for segment in segments]])
        return TrainingClips(content, labels, draw, int(ends[-1]), self.in_order)

    def fixed(self, limit: int | None, overlap: bool) -> FixedClips:
        """A fixed shuffle of the windows. Unless they may overlap, no frame is in two of them."""
        groups: dict[str, int] = {}
        recordings: dict[str, int] = {}
        free_from: dict[str, int] = {}
        length = self.options.span
        windows, locations = [], []
        for (recording, offset), segment in self._placed():
            latest, hop = len(segment.frames) - length, segment.hop if overlap and segment.hop else 1
            for start in range(latest % hop, latest + 1, hop):
                first, last = offset + segment.frames[start], offset + segment.frames[start + length - 1]
                if overlap or first >= free_from.get(recording, 0):
                    free_from[recording] = last + 1
                    windows.append((segment, start))
                    group = groups.setdefault(segment.group, len(groups))
                    locations.append((group, recordings.setdefault(recording, len(recordings)), first, last + 1))
        order = stream("fixed clips").permutation(len(windows))[:limit]
        chosen, where = [windows[i] for i in order], np.array(locations, np.int64)[order]
        content = [(s.stored.id, s.clip, list(self.frames(s, start)), s.label) for s, start in chosen]
        identity = self._scaled_id(digest([content, where.tolist()]))
        # Joining groups into sources widens the error bars. It changes no clip and no score, and so no id.
        numbers: dict[str, int] = {}
        source_of = [numbers.setdefault(self.sources.get(group, group), len(numbers)) for group in groups]
        where[:, 0] = np.array(source_of)[where[:, 0]]
        return FixedClips(identity, lambda i: self.cut(*chosen[i]), where)

    def _placed(self) -> list[tuple[Position, Segment]]:
        """The segments in the order of time, recording by recording."""
        hops = {stored: hop_of(stored) for stored in {s.stored for s in self.segments} if stored.clips > 1}
        placed = []
        for segment in self.segments:
            stored = segment.stored
            hop = hops.get(stored, stored.frames)
            position = Position(stored.id, segment.clip * hop)
            if hop == stored.frames:
                position = self.positions.get(track(segment), position)
            placed.append((position, segment))
        return sorted(placed, key=lambda pair: (pair[0].recording, pair[0].offset + pair[1].frames[0]))


@dataclass(frozen=True)
class Generated:
    """Makes one split's clips with a generator."""

    generator: ClipGenerator
    split: Split
    options: DataOptions
    recipe: str
    """A digest of the plugin's name, revision, options and files."""
    kinds: Mapping[str, ConditionKind] = field(default_factory=dict)
    """The conditions that its clips come with."""

    def draw(self, rng: np.random.Generator) -> Clip:
        frames, label, *more = self.generator.make(rng, self.split)
        if frames.ndim != 4 or len(frames) != self.options.frames:
            raise UserError(f"The dataset made a clip of shape {frames.shape}, not ({self.options.frames}, H, W, C).")
        options = self.options
        frames = frames if frames.dtype == np.uint8 else frames.astype(np.float32)
        if options.colour != "keep" or options.size not in (None, frames.shape[1:3]):
            frames = Shaping(options.size, options.fit, options.colour).of_clip(frames)
        values = {name: self._checked(name, more[0] if more else {}) for name in self.kinds}
        return Clip(frames, -1 if label is None else int(label), values)

    def _checked(self, name: str, made: Mapping[str, np.ndarray]) -> np.ndarray:
        rows = self.options.frames - 1 if self.kinds[name] == "step" else self.options.frames
        if name not in made or np.ndim(made[name]) != 2 or len(made[name]) != rows:
            raise UserError(f"The dataset must make each clip's {name}, with the shape ({rows}, width).")
        try:
            return conditions.checked(name, np.asarray(made[name]))
        except UserError as error:
            raise UserError(f"The dataset made a clip, and {error}.") from None

    def _sample(self, name: str, count: int) -> Iterator[np.ndarray]:
        return (self.get(i).conditions[name] for i in range(count))

    def condition(self, name: str) -> Condition:
        stop = self.options.context if self.kinds[name] == "observed" else None
        blocks = (values[:stop] for values in self._sample(name, STATISTICS_CLIPS))
        return conditions.describe(name, self.kinds[name], blocks)

    def condition_id(self, name: str) -> str:
        return digest([bytes_digest(values.tobytes()) for values in self._sample(name, FINGERPRINT_CLIPS)])

    def get(self, i: int) -> Clip:
        return self.draw(stream("fixed clips", self.split, i))

    def _id(self) -> str:
        """Some real clips count too, so that a change in numpy's random streams cannot pass unseen."""
        return digest(
            [self.recipe, self.split, [bytes_digest(self.get(i).frames.tobytes()) for i in range(FINGERPRINT_CLIPS)]]
        )

    def training(self) -> TrainingClips:
        return TrainingClips(self._id(), digest(self.generator.classes), self.draw, None, self.in_order)

    def in_order(self) -> Iterator[Clip]:
        return map(self.get, range(STATISTICS_CLIPS))

    def has_missing(self) -> bool:
        return False

    def fixed(self, limit: int | None, overlap: bool) -> FixedClips:
        own = np.arange(limit or GENERATED_CLIPS)
        locations = np.stack([own, own, 0 * own, 0 * own + self.options.frames], 1)
        return FixedClips(digest([self._id(), len(own)]), self.get, locations)
