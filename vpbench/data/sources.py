"""Which videos are one source, and whether a split that came with the data keeps each source whole."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from vpbench.api.dataset import Video
from vpbench.data.duplicates import Link, Match
from vpbench.data.names import Origin
from vpbench.data.segments import Segment
from vpbench.errors import UserError, first_lines

SHOWN_LEAKS = 5
REASONS = {
    Match.EXACT: "shared frames",
    Match.ENCODED: "a re-encoded copy",
    Match.RETIMED: "a copy at another frame rate",
}


class Joined(NamedTuple):
    videos: list[str]
    reasons: list[str]


@dataclass(frozen=True)
class Sources:
    of_group: dict[str, str] = field(default_factory=dict)
    joined: dict[str, Joined] = field(default_factory=dict)
    """The sources of more than one video."""

    def regroup(self, segments: Sequence[Segment]) -> list[Segment]:
        """With its source as each segment's group."""
        return [replace(segment, group=self.of_group.get(segment.group, segment.group)) for segment in segments]


def find_sources(segments: Sequence[Segment], origin: dict[str, Origin], links: Sequence[Link]) -> Sources:
    """`origin` is by group."""
    from scipy.cluster.hierarchy import DisjointSet

    keys = [origin[segment.group].key for segment in segments]
    joins = [(link.first, link.second, REASONS[link.match]) for link in links]
    first_copy: dict[tuple[str, int, int], int] = {}
    first_of_key: dict[str, int] = {}
    for i, segment in enumerate(segments):
        joins.append((first_copy.setdefault((segment.stored.id, segment.clip, segment.frames[0]), i), i, "a copy"))
        joins.append((first_of_key.setdefault(keys[i], i), i, _reason(segment, origin[segment.group])))
    joins = [
        (first, second, reason) for first, second, reason in joins if segments[first].name != segments[second].name
    ]
    sets = DisjointSet(keys)
    for first, second, _ in joins:
        sets.merge(keys[first], keys[second])
    source_of_key: dict[str, str] = {}
    for members in sets.subsets():
        # The shortest, as a copy's name is mostly the original's and more: the original then keeps its split.
        source_of_key |= dict.fromkeys(members, min(members, key=lambda key: (len(key), key)))
    videos: dict[str, set[str]] = defaultdict(set)
    reasons: dict[str, set[str]] = defaultdict(set)
    for first, second, reason in joins:
        videos[source_of_key[keys[first]]] |= {segments[first].name, segments[second].name}
        reasons[source_of_key[keys[first]]].add(reason)
    of_group = {segment.group: source_of_key[key] for segment, key in zip(segments, keys, strict=True)}
    return Sources(of_group, {source: Joined(sorted(videos[source]), sorted(reasons[source])) for source in videos})


def _reason(segment: Segment, origin: Origin) -> str:
    if origin.reason:
        return origin.reason
    return "the same name" if segment.group == segment.name else "one source, as the dataset states"


def check_names(named: Sequence[tuple[str, Video]], origin: dict[str, Origin]) -> None:
    """For all videos, also those that are not decoded."""
    first: dict[str, tuple[str, Video]] = {}
    leaks, inferred = [], False
    for name, video in named:
        other_name, other = first.setdefault(origin[name].key, (name, video))
        if other.split != video.split:
            why = origin[name].reason or origin[other_name].reason or origin[name].key
            leaks.append(f"{other_name} ({other.split}) and {name} ({video.split}) have the same source ({why}).")
            inferred |= video.group is None
    _refuse(leaks, ", or if they are unrelated add --set 'data.group=.*'" if inferred else "")


def check_frames(segments: Sequence[Segment], links: Sequence[Link]) -> None:
    """One array file may hold several splits, under different keys."""
    first: dict[str, Segment] = {}
    copies = []
    for segment in segments:
        other = first.setdefault(segment.stored.id, segment)
        if other.split != segment.split:
            copies.append(f"{other.name} ({other.split}) and {segment.name} ({segment.split}) have the same content.")
    _refuse(list(dict.fromkeys(copies)), "")
    _refuse(shared_across_splits(segments, links), ", or to allow it add --set data.match_frames=false")


def shared_across_splits(segments: Sequence[Segment], links: Sequence[Link]) -> list[str]:
    leaks = []
    for link in links:
        one, other = segments[link.first], segments[link.second]
        if one.split != other.split:
            how = "share frames" if link.match is Match.EXACT else "are the same footage, encoded twice"
            leaks.append(f"{_called(one)} and {_called(other)} {how}.")
    return leaks


def _called(segment: Segment) -> str:
    clip = f"clip {segment.clip} of " if segment.stored.clips > 1 else ""
    return f"{clip}{segment.name} ({segment.split})"


def _refuse(leaks: list[str], other_remedy: str) -> None:
    if not leaks:
        return
    remedy = f"The split leaks. Remove one of each pair or move it to the other's split{other_remedy}."
    raise UserError("\n".join([*first_lines(leaks, SHOWN_LEAKS), remedy]))
