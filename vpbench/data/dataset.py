"""From a plugin's listing to decoded, split footage."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from vpbench.api.dataset import ClipGenerator, DataOptions, Listing, Split, Video
from vpbench.api.fields import FieldInfo
from vpbench.api.task import ConditionKind
from vpbench.conditioning import TIME
from vpbench.data import conditions, field_datasets, scaling
from vpbench.data.cache import Stored
from vpbench.data.clips import Cutter, Generated
from vpbench.data.conditions import StoredSeries
from vpbench.data.duplicates import links_between
from vpbench.data.fingerprints import content_digests
from vpbench.data.footage import describes_field
from vpbench.data.names import Origin, origins, readable
from vpbench.data.recordings import Positions, positions_of
from vpbench.data.segments import Segment, segments_of
from vpbench.data.sources import Sources, check_frames, check_names, find_sources
from vpbench.data.splits import complete_split, make_split
from vpbench.errors import UserError, first_lines
from vpbench.hashing import digest

SPLITS: tuple[Split, ...] = get_args(Split)
SHOWN_FAULTS = 10


@dataclass
class Dataset:
    options: DataOptions
    generator: ClipGenerator | None
    recipe: str
    segments: list[Segment] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason, for each video or range that was left out as damaged or short."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The same for what the listing left out."""
    sources: Sources = field(default_factory=Sources)
    positions: Positions = field(default_factory=dict)
    offered: Mapping[str, ConditionKind] = field(default_factory=dict)
    """Its conditions besides the label."""
    videos: dict[str, Video] = field(default_factory=dict)
    """The video behind each segment's name."""
    _series: dict[str, StoredSeries] = field(default_factory=dict)
    dated: bool = False
    """Whether its frames have dates, from which the harness makes the condition `time`."""
    field_info: FieldInfo | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty unless every clip has a label, and they are not all the same."""
        if self.generator:
            return () if self.segments else self.generator.classes
        labels = {segment.label for segment in self.segments}
        return () if None in labels or len(labels) < 2 else tuple(sorted(map(str, labels)))

    def part(self, split: Split, series: Sequence[str] = ()) -> Cutter | Generated:
        """Its clips come with the conditions that `series` names. Only those are ever read."""
        # In the order of their content, so that neither names nor folders matter.
        segments = [segment for segment in self.segments if segment.split == split]
        segments.sort(key=lambda s: (s.stored.id, s.clip, s.frames[0], s.name))
        if segments:
            for name in series:
                if name not in self._series:
                    self._series[name] = conditions.store(name, self.offered[name], self.segments, self.videos)
            stored = {name: self._series[name] for name in series}
            return Cutter(
                segments, self.options, self.classes, self.sources.of_group, self.positions, stored, self.field_info
            )
        assert self.generator is not None
        return Generated(
            self.generator, split, self.options, self.recipe, {name: self.offered[name] for name in series}
        )


def prepare(
    listing: Listing,
    root: Path | None,
    options: DataOptions,
    recipe: object,
    *,
    decode: bool = True,
    test_only: bool = False,
    trained: FieldInfo | None = None,
) -> Dataset:
    """Fill the cache and make the splits. `recipe` is what identifies a generator, besides its files.

    With `test_only`, only the test part is made, and footage with no split of its own is all test.
    A field is scaled as `trained` says, or else by its training split.
    """
    generator = listing.generator
    recipe = digest([recipe, content_digests(generator.files)]) if generator else ""
    dataset = Dataset(options, generator, recipe, notes=list(listing.notes), left_out=dict(listing.left_out))
    dataset.offered = listing.conditions
    if generator and describes_field(options):
        raise UserError(
            "Generated clips are no field: they take no fill value, units, dates or range for each channel."
        )
    if not listing.videos:
        if generator is None:
            raise UserError(f"There are no videos in {root}.")
        return dataset

    named = _with_test_part([(_name(video, root), video) for video in listing.videos], dataset)
    origin = origins(named, options.group)
    check_names(named, origin)
    given = named[0][1].split is not None
    if test_only:
        named = [(name, replace(video, split="test")) for name, video in named if video.split in ("test", None)]
    if not named:
        return dataset  # the generator makes the test clips
    as_field = bool(trained and not trained.bounded)
    segments, origin = _read(_subset(named, dataset), origin, dataset, decode, as_field)
    if given and options.test_from:
        raise UserError("The data has a split of its own, so data.test_from does not apply.")

    # A plugin that states every video's split and source follows a published protocol, which is not ours to refuse.
    stated = given and all(video.group or video.independent for _, video in named)
    links = links_between(segments) if options.match_frames and not stated else None
    if not options.match_frames:
        dataset.notes.append("Videos were not checked for shared frames (data.match_frames=false).")
    if given:
        check_frames(segments, links or [])
    dataset.sources = sources = find_sources(segments, origin, links or [])
    positions = None if links is None else positions_of(segments, links)
    if given and not options.group:
        segments = _join_copies(segments)
    else:
        segments = sources.regroup(segments)
        dataset.positions = positions or {}
    by_dates = None
    if options.test_from:
        by_dates = field_datasets.split_at_dates(segments, options)
    elif dataset.dated and not (given or test_only):
        by_dates = field_datasets.split_along_time(segments, options)
    if by_dates:
        segments = [segment for segment in by_dates if segment.split == "test" or not test_only]
    if test_only or (given and generator):
        dataset.segments = segments
    elif given or by_dates:
        dataset.segments = complete_split(segments, sources, positions, options)
    else:
        dataset.segments = make_split(segments, sources, positions, options, validation=generator is None)
    dataset.field_info = field_datasets.field_of(dataset.segments, options, listing.channels, trained)
    if dataset.field_info and not dataset.field_info.bounded:
        dataset.notes.append(scaling.note(dataset.field_info))
    return dataset


def _with_test_part(named: list[tuple[str, Video]], dataset: Dataset) -> list[tuple[str, Video]]:
    """Where the data's own split has no test part, its validation part stands in. Training alone is no split."""
    given = {video.split for _, video in named}
    if None in given and len(given) > 1:
        raise UserError("The dataset gives a split for some of its videos only; it must for all or for none.")
    if dataset.generator or given & {None, "test"}:
        return named
    if "val" in given:
        dataset.notes.append("The data has no test part: its val is the test, and validation is cut from train.")
        return [(name, replace(video, split="test" if video.split == "val" else "train")) for name, video in named]
    dataset.notes.append("The data has only a train part: validation and test are cut from it.")
    return [(name, replace(video, split=None)) for name, video in named]


def _read(
    named: list[tuple[str, Video]], origin: dict[str, Origin], dataset: Dataset, decode: bool, as_field: bool
) -> tuple[list[Segment], dict[str, Origin]]:
    """The usable segments, and the origin of each of their groups."""
    options = dataset.options
    results = field_datasets.decoded(
        [video for _, video in named], options, decode, as_field, dataset.generator is None
    )
    damaged = {
        name: str(result) for (name, _), result in zip(named, results, strict=True) if isinstance(result, UserError)
    }
    if damaged and (not options.skip_bad or len(damaged) == len(named)):
        remedy = ["To go on without them, add --set data.skip_bad=true."] if len(damaged) < len(named) else []
        raise UserError("\n".join(first_lines(list(damaged.values()), SHOWN_FAULTS) + remedy))
    if damaged:
        dataset.skipped |= damaged
        dataset.notes.append(f"Damaged files left out: {len(damaged)}.")
    good = [(*pair, result) for pair, result in zip(named, results, strict=True) if isinstance(result, Stored)]
    if grids := [(name, stored.grid) for name, _, stored in good if stored.grid]:
        field_datasets.check_same_fields(grids)
    _check_alike(good)
    if TIME not in dataset.offered and all(field_datasets.is_dated(stored) for _, _, stored in good):
        dataset.dated, dataset.offered = True, {**dataset.offered, TIME: "frame"}
        good = [(name, field_datasets.with_time(video, stored), stored) for name, video, stored in good]
    segments, of_group = [], {}
    for name, video, stored in good:
        for segment in segments_of(name, video, stored):
            segments.append(segment)
            dataset.videos[segment.name] = video
            # A file may hold several videos, which are one source only if its name says so.
            follows_file = segment.group == name or origin[name].reason
            of_group[segment.group] = origin[name] if follows_file else Origin(segment.group, None)
    return _long_enough(segments, dataset), of_group


def _join_copies(segments: list[Segment]) -> list[Segment]:
    first: dict[tuple[str, int, int], str] = {}
    return [replace(s, group=first.setdefault((s.stored.id, s.clip, s.frames[0]), s.group)) for s in segments]


def _name(video: Video, root: Path | None) -> str:
    inside = root is not None and video.path != root and video.path.is_relative_to(root)
    name = video.path.relative_to(root).as_posix() if root and inside else video.path.name
    name = readable(name) + "".join(f":{key}" for key in video.keys[:1])
    if video.clips:
        name += f" from clip {video.clips[0]}"
    return f"{name}#{video.episode}" if video.episode else name


def _subset(named: list[tuple[str, Video]], dataset: Dataset) -> list[tuple[str, Video]]:
    by_split = defaultdict(list)
    for name, video in sorted(named, key=lambda pair: digest(["subset", pair[0]])):
        by_split[video.split].append((name, video))
    kept = [pair for pairs in by_split.values() for pair in pairs[: dataset.options.max_videos]]
    if len(kept) < len(named):
        dataset.notes.append(f"A fixed subset: {len(kept)} of {len(named)} videos (data.max_videos=all uses them all).")
    return sorted(kept, key=lambda pair: pair[0])


def _check_alike(videos: list[tuple[str, Video, Stored]]) -> None:
    first, _, (height, width, channels) = *videos[0][:2], videos[0][2].shape
    for name, _, stored in videos:
        if stored.shape[:2] != (height, width):
            raise UserError(f"{first} and {name} have frames of different sizes. Set data.size.")
        if stored.shape[2] != channels:
            raise UserError(
                f"{first} has {channels} channels and {name} {stored.shape[2]}. Set data.colour to grey or rgb."
            )


def _long_enough(segments: list[Segment], dataset: Dataset) -> list[Segment]:
    length = dataset.options.span
    kept = [segment for segment in segments if len(segment.frames) >= length]
    short = [segment for segment in segments if len(segment.frames) < length]
    # An instrument's record has many outages, and some of them close together.
    usable = {segment.name for segment in kept if segment.stored.grid}
    if between_gaps := [segment for segment in short if segment.name in usable]:
        dataset.notes.append(f"Stretches between gaps that are shorter than a clip: {len(between_gaps)}.")
        short = [segment for segment in short if segment.name not in usable]
    reasons = {s.name: f"{s.name}: {len(s.frames)} frames are too short for a clip of {length}." for s in short}
    if short and not (dataset.options.skip_short and kept):
        remedy = "Lower data.horizon, data.context or data.stride"
        remedy += ", or leave them out with --set data.skip_short=true." if kept else "."
        raise UserError("\n".join([*first_lines(list(reasons.values()), SHOWN_FAULTS), remedy]))
    if short:
        dataset.skipped |= reasons
        dataset.notes.append(f"Videos or ranges left out as shorter than a clip: {len(short)}.")
    return kept
