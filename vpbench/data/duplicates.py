"""Finding the videos that share frames, exactly or after being encoded again, from their signatures.

Only change counts, so blank frames, a still scene and a common background match nothing. Each video gives a few keys a
frame. Sorting the keys proposes pairs of videos and their shift in time, and each proposal is then checked frame by
frame. So the work grows with the number of frames, not with the number of pairs.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from vpbench.api.folders import ARRAY_SUFFIXES
from vpbench.data import signatures
from vpbench.data.remembering import remembered
from vpbench.data.segments import Segment
from vpbench.hashing import digest

LAGS = 1, 3, 6, 12  # frames over which change is measured: short for fast footage, long for slow
FEWEST_FRAMES = 5  # that a re-encoded copy must overlap by
SHARED_RUN = 8  # equal frames that join two videos which differ elsewhere; simulated episodes often begin alike
STAGES = 16  # equal parts of a video, whose means are the same at any frame rate
PROPOSALS = 4  # checked for each video, of those that are not exact
STILL = 1e-3  # a sketch's change, root mean square, below which nothing moves
# Squared differences, as shares of the squared size of what is compared.
SCENE_ERROR = 0.01
MOTION_ERROR = 0.08
MOTION_ERROR_A_FRAME = 0.001

Read = Callable[[int], np.ndarray]
Wanted = Callable[[int, int], bool]
Index = slice | np.ndarray
Pairing = Callable[[np.ndarray], tuple[Index, Index]]
"""Given the video of each key in sorted order, which keys to compare with which."""


class Match(IntEnum):
    EXACT = 0
    ENCODED = 1
    RETIMED = 2
    """The whole video at another frame rate."""


class Link(NamedTuple):
    """Frame t of video `second` is frame t + shift of video `first`, unless it is retimed."""

    first: int
    second: int
    shift: int
    match: Match


class Keys(NamedTuple):
    values: np.ndarray
    frames: np.ndarray


def links_between(segments: Sequence[Segment]) -> list[Link]:
    """Enough links to connect all segments that share frames."""
    if len(segments) < 2:
        return []
    arrays = [is_array(segment) for segment in segments]
    content = digest([arrays, [content_of(segment) for segment in segments]])

    def may_be_encoded(first: int, second: int) -> bool:
        return not (arrays[first] and arrays[second])

    def find() -> np.ndarray:
        return np.array(find_links(signatures.reader(segments), len(segments), may_be_encoded), np.int64)

    rows = remembered("signatures", f"links-{content}-{signatures.REVISION}", find).tolist()
    return [Link(first, second, shift, Match(match)) for first, second, shift, match in rows]


def is_array(segment: Segment) -> bool:
    """Two arrays match only exactly: they lose nothing, and a simulator's clips are often nearly alike by chance."""
    stored = segment.stored
    return stored.clips > 1 or stored.grid is not None or segment.name.lower().endswith(tuple(ARRAY_SUFFIXES))


def content_of(segment: Segment) -> tuple[str, int, int, int, int]:
    return segment.stored.id, segment.clip, segment.frames[0], segment.frames[-1], len(segment.frames)


def find_links(read: Read, count: int, may_be_encoded: Wanted) -> list[Link]:
    from scipy.cluster.hierarchy import DisjointSet

    joined, links = DisjointSet(range(count)), []
    for link in _proposals(read, count, may_be_encoded, _neighbours):
        if not joined.connected(link.first, link.second) and _holds(link, read):
            joined.merge(link.first, link.second)
            links.append(link)
    return links


def links_across(read: Read, count: int, others: int, may_be_encoded: Wanted) -> list[Link]:
    """A link for each of the first `count` videos that shares frames with one of the `others` after them."""
    links: dict[int, Link] = {}
    for link in _proposals(read, count + others, may_be_encoded, partial(_nearest_others, count=count)):
        if link.first not in links and _holds(link, read):
            links[link.first] = link
    return list(links.values())


def exact_keys(video: np.ndarray) -> Keys:
    """One for each step from a frame to a different one, unless either is blank."""
    before, after = video["checksum"][:-1].astype(np.uint64), video["checksum"][1:]
    frames = np.flatnonzero((before != after) & (before != 0) & (after != 0))
    return Keys((before << 32 | after)[frames], frames.astype(np.int32))


def _stages(sketch: np.ndarray) -> np.ndarray:
    if len(sketch) < STAGES:
        return sketch[:0]
    bounds = np.arange(STAGES + 1) * len(sketch) // STAGES
    return np.add.reduceat(sketch, bounds[:-1]) / np.diff(bounds)[:, None]


def _motion_keys(sketch: np.ndarray) -> Keys:
    """The lag, the direction in which the sketch moves, and one of its values, which sorts copies side by side."""
    look = ((sketch[:, 0] + 64) * 2**24).astype(np.uint64)
    bits = 2 ** np.arange(signatures.SKETCH, dtype=np.float32)
    values, frames = [], []
    for lag in LAGS:
        change = sketch[lag:] - sketch[:-lag]
        moving = np.flatnonzero(np.einsum("ij,ij->i", change, change) > STILL**2 * signatures.SKETCH)
        direction = ((change[moving] > 0) @ bits).astype(np.uint64)
        values.append(lag << 56 | direction << 32 | look[moving])
        frames.append(moving.astype(np.int32))
    keys = Keys(np.concatenate(values), np.concatenate(frames))
    # A long video can spare most keys. Choosing by a hash of the direction makes its copies spare the same ones.
    kept = np.argsort((keys.values >> 32) * 2654435761 % 2**32)[: max(len(sketch) // 2, 96)]
    return Keys(keys.values[kept], keys.frames[kept])


def _proposals(read: Read, count: int, may_be_encoded: Wanted, pairing: Pairing) -> Iterator[Link]:
    exact, motion, course = [], [], []
    for i in range(count):
        video = read(i)
        sketch = video["sketch"].astype(np.float32)
        exact.append(exact_keys(video))
        motion.append(_motion_keys(sketch))
        course.append(_motion_keys(_stages(sketch)))
    for first, second, shift, _ in _votes(exact, 0, pairing).tolist():
        yield Link(first, second, shift, Match.EXACT)
    for match, keys in ((Match.ENCODED, motion), (Match.RETIMED, course)):
        votes, made = _votes(keys, 32, pairing), [0] * count
        if match is Match.RETIMED:
            votes = votes[votes[:, 2] == 0]
        for first, second, shift, _ in votes[votes[:, 3] > 1].tolist():
            if min(made[first], made[second]) < PROPOSALS and may_be_encoded(first, second):
                made[first] += 1
                made[second] += 1
                yield Link(first, second, shift, match)


def _neighbours(videos: np.ndarray) -> tuple[Index, Index]:
    return slice(None, -1), slice(1, None)


def _nearest_others(videos: np.ndarray, count: int) -> tuple[Index, Index]:
    own, others = np.flatnonzero(videos < count), np.flatnonzero(videos >= count)
    if not len(others):
        return others, others
    after = np.searchsorted(others, own)
    return np.tile(own, 2), others[np.concatenate([after - 1, after]) % len(others)]


def _votes(keys: Sequence[Keys], ignored_bits: int, pairing: Pairing) -> np.ndarray:
    """Rows of (first, second, shift, votes), most votes first. A vote is a pair of equal keys."""
    values = np.concatenate([own.values for own in keys])
    video = np.arange(len(keys), dtype=np.int32).repeat([len(own.values) for own in keys])
    frame = np.concatenate([own.frames for own in keys])
    order = np.argsort(values, kind="stable")
    values = values[order] >> ignored_bits
    one, other = pairing(video[order])
    equal = values[one] == values[other]
    first, second = np.sort([order[one][equal], order[other][equal]], axis=0)
    rows = np.stack([video[first], video[second], frame[first] - frame[second]], 1)
    rows = rows[rows[:, 0] != rows[:, 1]]
    rows = rows[np.lexsort(rows.T[::-1])]
    starts = np.flatnonzero(np.diff(rows, axis=0, prepend=-1).any(1))
    votes = np.diff(starts, append=len(rows))
    return np.column_stack([rows[starts], votes])[np.argsort(-votes, kind="stable")]


def _holds(link: Link, read: Read) -> bool:
    one, other = read(link.first)[max(link.shift, 0) :], read(link.second)[max(-link.shift, 0) :]
    if link.match is Match.RETIMED:
        fewer, more = sorted((one["sketch"].astype(np.float32), other["sketch"].astype(np.float32)), key=len)
        return len(fewer) < len(more) and _alike(fewer, _thinned(more, fewer))
    length = min(len(one), len(other))
    one, other = one[:length], other[:length]
    if link.match is Match.EXACT:
        equal = one["checksum"] == other["checksum"]
        shared = len(np.unique(one["checksum"][equal]))
        # On a grid, one simulated video may well end with the step that another begins with.
        enough = shared > 2 or min(len(read(link.first)), len(read(link.second))) <= 4 * length
        return shared >= SHARED_RUN or (bool(equal.all()) and enough)
    return length >= FEWEST_FRAMES and _alike(one["sketch"].astype(np.float32), other["sketch"].astype(np.float32))


def _thinned(more: np.ndarray, fewer: np.ndarray) -> np.ndarray:
    """For each of `fewer`, the nearest of `more` at about the same share of the way."""
    rate = len(more) / len(fewer)
    reach = min(int(rate) + 1, STAGES)
    expected = (np.arange(len(fewer)) * rate).astype(int)
    near = more[(expected[:, None] + np.arange(-reach, reach + 1)).clip(0, len(more) - 1)]
    return near[np.arange(len(fewer)), np.square(near - fewer[:, None]).sum(2).argmin(1)]


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two runs of sketches agree both in what stands still and in what moves."""
    scene, other_scene = one.mean(0), other.mean(0)
    if np.square(scene - other_scene).sum() > SCENE_ERROR * np.square(one).sum(1).mean():
        return False
    motion = (one - scene).astype(np.float64)
    energy = np.square(motion).sum()
    if energy < STILL**2 * len(one):
        return False
    # A short, straight movement is easily repeated by chance, so it has to agree more closely than a long, varied one.
    directions = energy**2 / np.square(motion.T @ motion).sum()
    allowed = min(MOTION_ERROR_A_FRAME * len(one) * directions, MOTION_ERROR)
    return bool(np.square(motion - (other - other_scene)).sum() < allowed * energy)
