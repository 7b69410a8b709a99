"""Splitting by source."""

import re
from collections.abc import Collection
from dataclasses import replace

from vpbench.api.dataset import DataOptions, Split
from vpbench.data.names import ONE_RECORDING
from vpbench.data.one_source import OneSource
from vpbench.data.recordings import Positions
from vpbench.data.segments import Segment
from vpbench.data.sources import Sources
from vpbench.errors import UserError
from vpbench.hashing import derive_seed, digest

BLOCK = 5


def lot(source: str) -> float:
    """A number in [0, 1) that depends on the source's name alone, uniform over names.

    Names that differ only in their last number are dealt in blocks (0-4, 5-9, ...), one into each fifth of the range,
    so that a small folder of numbered videos gets its shares too.
    """
    chance = derive_seed("split", source) / 2**63
    match = re.fullmatch(r"(.*?)([0-9]{1,18})([^0-9]*)", source)
    if match is None:
        return chance
    block, position = divmod(int(match[2]), BLOCK)
    dealt = sorted(range(BLOCK), key=lambda i: derive_seed("split", match[1], match[3], block, i))
    return (dealt[position] + chance) / BLOCK


def assign(sources: Collection[str], test_share: float, val_share: float) -> dict[str, Split]:
    """Each of two or more sources' split: low lots are test, the next validation, and the rest training.

    Only a split that would be empty takes a source against its lot. Two sources leave validation empty.
    """
    lots = {source: lot(source) for source in sources}
    ranked = sorted(lots, key=lambda source: (lots[source], source))
    tests = sum(value < test_share for value in lots.values())
    held = sum(value < test_share + val_share * (1 - test_share) for value in lots.values())
    tests = max(min(tests, len(ranked) - 2), 1)
    held = min(max(held, tests + 1), len(ranked) - 1)
    splits: dict[str, Split] = dict.fromkeys(ranked, "train")
    splits.update(dict.fromkeys(ranked[:held], "val"))
    splits.update(dict.fromkeys(ranked[:tests], "test"))
    return splits


def make_split(
    segments: list[Segment], sources: Sources, positions: Positions | None, options: DataOptions, *, validation: bool
) -> list[Segment]:
    """For footage that has no split. Each segment's group is its source."""
    groups = {segment.group for segment in segments}
    if len(groups) > 1:
        splits = assign(groups, options.test_share, options.val_share)
        if not validation:
            splits = {group: "test" if split == "test" else "train" for group, split in splits.items()}
        segments = [replace(segment, split=splits[segment.group]) for segment in segments]
        if len(groups) > 2:
            return segments
    source = _one_source(segments, sources, positions, options, given=False)
    if len(groups) == 1:
        segments = source.hold_out(segments, "test", options.test_share)
    return source.hold_out(segments, "val", options.val_share) if validation else segments


def complete_split(
    segments: list[Segment], sources: Sources, positions: Positions | None, options: DataOptions
) -> list[Segment]:
    """For footage that came with a split: cut validation from training, if it has none."""
    present = {segment.split for segment in segments}
    if missing := [split for split in ("train", "test") if split not in present]:
        raise UserError(f"The data has no {missing[0]} videos that are long enough; it needs both train and test.")
    if "val" in present:
        return segments
    groups = {segment.group for segment in segments if segment.split == "train"}
    source_of = {group: sources.of_group.get(group, group) for group in groups}
    if len(set(source_of.values())) == 1:
        source = _one_source(segments, sources, positions, options, given=True)
        return source.hold_out(segments, "val", options.val_share)
    # Stored runs depend on which videos these are, so sources take over only where a video would leave its own.
    held = _validation_share(groups, options.val_share)
    if {source_of[group] for group in held} & {source_of[group] for group in groups - held}:
        held_sources = _validation_share(set(source_of.values()), options.val_share)
        held = {group for group in groups if source_of[group] in held_sources}
    return [replace(segment, split="val") if segment.group in held else segment for segment in segments]


def _validation_share(groups: set[str], share: float) -> set[str]:
    ranked = sorted(groups, key=lambda group: digest(["val", group]))
    return set(ranked[: min(max(round(share * len(ranked)), 1), len(ranked) - 1)])


def _one_source(
    segments: list[Segment], sources: Sources, positions: Positions | None, options: DataOptions, *, given: bool
) -> OneSource:
    group = next(segment.group for segment in segments if segment.split == "train")
    joined = sources.joined.get(sources.of_group.get(group, group))
    return OneSource(options.span, positions, given, in_parts=joined is not None and ONE_RECORDING in joined.reasons)
