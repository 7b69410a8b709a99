"""Predicted frames beside the truth: strips, and the frames of animations."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from vpbench.errors import UserError
from vpbench.records.store import DamagedError, exists, read_arrays
from vpbench.tables.colour_maps import Colours
from vpbench.tables.markup import printable
from vpbench.tables.rows import Row, Table

MOST_ROWS = 10
USUAL_CLIPS = 3
LONGEST_LABEL = 48
TILE, FIELD_TILE, GAP, HEADER = 64, 100, 2, 18
NO_ERROR = 238  # a light grey, which shows against a white page

Line = tuple[str, Sequence[np.ndarray | None]]
"""A label and RGB frames. A line with no frames is a space."""
Legend = Image.Image | None


@dataclass(frozen=True)
class Samples:
    """A row's kept clips, as RGB videos (clips, T, H, W, 3). The last of several is its own worst."""

    name: str
    clips: np.ndarray
    context: np.ndarray
    truth: np.ndarray
    pred: np.ndarray
    colours: Colours | None = None
    """Only a field has them, and its errors with them."""
    errors: np.ndarray | None = None

    def legend(self, *, errors: bool) -> Legend:
        return self.colours.legend(errors=errors) if self.colours else None

    def by_motion(self) -> list[int]:
        """The places of the shared clips, liveliest first. The median step counts, so that one cut is no motion."""
        videos = _shared(np.concatenate([self.context[:, -1:], self.truth], 1)).astype(np.int16)
        motion = np.median(np.abs(np.diff(videos, axis=1)).mean((2, 3, 4)), 1)
        return np.argsort(-motion, kind="stable").tolist()

    def places_of(self, clips: Sequence[int]) -> list[int]:
        """Of the clips with these numbers, or by default of the liveliest."""
        kept = _shared(self.clips).tolist()
        if lacking := [clip for clip in clips if clip not in kept]:
            raise UserError(f"Clip {lacking[0]} is not kept. Choose from: {', '.join(map(str, sorted(kept)))}.")
        return [kept.index(clip) for clip in clips] or self.by_motion()[:USUAL_CLIPS]

    def error(self, i: int) -> np.ndarray:
        """Red where the prediction is too bright, and blue where it is too dark."""
        if self.errors is not None:
            return self.errors[i]
        gap = (self.pred[i].astype(float) - self.truth[i]).mean(-1)
        return (NO_ERROR * (1 - np.stack([(-gap).clip(0), np.abs(gap), gap.clip(0)], -1) / 255)).astype(np.uint8)


def _shared(kept: np.ndarray) -> np.ndarray:
    """The clips that every row keeps. A published run has only the first."""
    return kept[:-1] if len(kept) > 1 else kept


def _rendered(table: Table, name: str, clips: np.ndarray, *videos: np.ndarray) -> Samples:
    field = table.protocol.field
    if field is None or videos[0].dtype == np.uint8:
        context, truth, pred = map(enlarged, videos)
        return Samples(name, clips, context, truth, pred)
    context, truth, pred = (zoomed(video.astype(np.float32)) for video in videos)
    # From the clips that all rows share, so that a colour means the same in each.
    colours = Colours.of(field, _shared(videos[1]).astype(np.float32))
    shown = [colours.values(video) for video in (context, truth, np.where(np.isnan(truth), np.nan, pred))]
    return Samples(name, clips, shown[0], shown[1], shown[2], colours, colours.errors(pred - truth))


def drawn(table: Table, rows: Sequence[Row]) -> list[Row]:
    """As many of these rows as a figure has room for. The best trivial baseline keeps a place, as the one to beat."""
    floor = [row for row in rows[MOST_ROWS:] if row is table.best_trivial()]
    return [*rows[: MOST_ROWS - len(floor)], *floor]


def samples(table: Table) -> list[Samples]:
    """Of the best rows' first seeds."""
    found: list[tuple[str, list[np.ndarray]]] = []
    for row in drawn(table, [row for row in table.shown if exists(row.first.folder.samples(row.first.evaluation))]):
        with suppress(DamagedError):
            path = row.first.folder.samples(row.first.evaluation)
            found.append((row.name, read_arrays(path, "clips", "context", "truth", "pred")))
    stop = 1 if any(len(arrays[0]) == 1 for _, arrays in found) else None  # published runs beside others
    return [_rendered(table, name, *(array[:stop] for array in arrays)) for name, arrays in found]


def steered(table: Table) -> list[list[Samples]]:
    """For each row that takes actions, its first clip under its own actions and under other clips'."""
    found = []
    for row in table.shown[:MOST_ROWS]:
        with suppress(DamagedError):
            path = row.first.folder.samples(row.first.evaluation)
            clips, *videos = read_arrays(path, "clips", "context", "truth", "pred", "steered")
            context, truth, pred, others = videos
            named = {row.name: pred} | {f"other actions {i}": other[None] for i, other in enumerate(others, 1)}
            if not row.trivial:
                found.append([_rendered(table, name, clips, context, truth, one) for name, one in named.items()])
    return found


def zoomed(videos: np.ndarray, tile: int = FIELD_TILE) -> np.ndarray:
    zoom = max(tile // max(videos.shape[-3:-1]), 1)
    return videos.repeat(zoom, -3).repeat(zoom, -2)


def enlarged(videos: np.ndarray) -> np.ndarray:
    return zoomed(videos, TILE).repeat(3 // videos.shape[-1], -1)


def with_legend(image: Image.Image, legend: Legend) -> Image.Image:
    if legend is None:
        return image
    both = Image.new("RGB", (max(image.width, legend.width), image.height + legend.height), "white")
    both.paste(image)
    both.paste(legend, (both.width - legend.width, image.height))
    return both


def sheet(lines: Sequence[Line], legend: Legend = None, headings: Sequence[str] = ()) -> Image.Image:
    height, width = next(frame.shape[:2] for _, frames in lines for frame in frames if frame is not None)
    font = ImageFont.load_default(13)
    labels = [printable(label)[:LONGEST_LABEL] for label, _ in lines]
    left = int(max(font.getlength(label) for label in labels)) + 16
    heights = [max(height, 16) + GAP if len(frames) else 12 for _, frames in lines]
    tops = np.cumsum([HEADER if headings else 0, *heights]).tolist()
    image = Image.new("RGB", (left + max(len(frames) for _, frames in lines) * (width + GAP), tops[-1]), "white")
    draw = ImageDraw.Draw(image)
    for i, heading in enumerate(headings):
        draw.text((left + i * (width + GAP) + width / 2, HEADER / 2), heading, "black", font, anchor="mm")
    for label, (_, frames), top in zip(labels, lines, tops, strict=False):
        draw.text((left - 8, top + max(height, 16) / 2), label, "black", font, anchor="rm")
        for i, frame in enumerate(frames):
            if frame is not None:
                image.paste(Image.fromarray(frame), (left + i * (width + GAP), top))
    return with_legend(image, legend)


def side_by_side(rows: Sequence[Samples], i: int) -> np.ndarray:
    """A video of clip `i`: the truth and then each row, with its error below. All begin with the context."""
    context = rows[0].context[i]
    blank = np.full_like(np.concatenate([context, rows[0].truth[i]]), NO_ERROR)
    top = [np.concatenate([context, video]) for video in (rows[0].truth[i], *(row.pred[i] for row in rows))]
    below = [blank, *(np.concatenate([blank[: len(context)], row.error(i)]) for row in rows)]
    padding = ((0, 0), (GAP, GAP), (GAP, GAP), (0, 0))
    video = np.concatenate(
        [np.concatenate([np.pad(v, padding, constant_values=255) for v in line], 2) for line in (top, below)], 1
    )
    if (colours := rows[0].colours) is None:
        return video
    legend = colours.legend(errors=True, width=video.shape[2])
    return np.stack([np.asarray(with_legend(Image.fromarray(frame), legend)) for frame in video])


def animation(rows: Sequence[Samples], clips: list[int]) -> bytes:
    """A GIF with a line for the truth and for each row: the clips at these places, then their errors."""
    known = rows[0].context.shape[1]
    errors = [[row.error(i) for i in clips] for row in rows]
    legend = rows[0].legend(errors=True)

    def picture(t: int) -> Image.Image:
        if t < 0:
            lines = [
                (name, [*rows[0].context[clips, t], *[None] * len(clips)])
                for name in ("truth", *(r.name for r in rows))
            ]
        else:
            lines = [("truth", list(rows[0].truth[clips, t]))]
            lines += [
                (row.name, [*row.pred[clips, t], *(e[t] for e in own)]) for row, own in zip(rows, errors, strict=True)
            ]
        return sheet(lines, legend)

    first, *others = map(picture, range(-known, rows[0].truth.shape[1]))
    return encode(first, "GIF", save_all=True, append_images=others, duration=200, loop=0)


def encode(image: Image.Image, kind: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()
