"""Pairing predictions made elsewhere with their truth, a piece at a time. Nothing is resized or trimmed to fit."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from vpbench import console
from vpbench.api import UserError
from vpbench.api.dataset import MAX_FRAMES
from vpbench.data.file_series import as_recordings
from vpbench.data.footage import Flags, Footage, Reading
from vpbench.data.grids import Grid
from vpbench.data.reading import open_footage
from vpbench.data.times import time_condition
from vpbench.evaluation import field_pairs
from vpbench.machine import cores

PIECE_VALUES = 1 << 24  # a clip with more is scored in pieces

PRED_FLAGS = Flags("--layout ", "--key ", "--range LO HI", "--fill ")
TRUTH_FLAGS = Flags("--truth-layout ", "--truth-key ", "--truth-range LO HI", "--fill ")
UNPAIRED = "To compare them as sets, with fvd or kvd, add --unpaired."


@dataclass(frozen=True)
class Piece:
    """Frames (T, H, W, C) of one clip from `start` on. A piece that goes on from another repeats its last frame."""

    clip: int
    start: int
    pred: np.ndarray
    """With its samples in front."""
    truth: np.ndarray
    context: np.ndarray
    goes_on: bool
    """Whether another piece of the clip may follow."""
    grid: Grid | None = None
    """The truth's, if it is a field."""
    time: np.ndarray | None = None


def pair_sources(preds: dict[str, Any], truths: dict[str, Any], pred: Any, truth: Any) -> list[tuple[Any, Any]]:
    """`preds` and `truths` are the named sources of `pred` and `truth`."""
    if len(preds) == len(truths) == 1 and "" in (*preds, *truths):
        return [(*preds.values(), *truths.values())]
    for have, lack, folder in ((preds, truths, truth), (truths, preds, pred)):
        if "" in lack:
            raise UserError(
                f"One side is a folder of {len(have)} videos and the other is not. Folders are paired by name. "
                + UNPAIRED
            )
        if alone := sorted(have.keys() - lack.keys() - {""}):
            raise UserError(
                f"{have[alone[0]]} has no partner of that name in {folder} ({len(alone)} without one). {UNPAIRED}"
            )
    return [(preds[name], truths[name]) for name in sorted(preds)]


def named_sources(given: Any, key: str | None = None) -> dict[str, Any]:
    """By name, less the suffix. Something that is not a folder of videos has the name ""."""
    if not isinstance(given, str | Path):
        return {"": given}
    root = Path(given).expanduser()
    found: dict[str, Path] = {}
    for path in as_recordings(root, key):
        inside = path.relative_to(root)
        name = (
            ""
            if path == root
            else unicodedata.normalize(
                "NFC", str(inside if path.is_dir() and path.suffix != ".zarr" else inside.with_suffix(""))
            )
        )
        if name in found:
            raise UserError(f"{found[name]} and {path} have the same name, so they cannot be paired by it.")
        found[name] = path
    if not found:
        raise UserError(f"{root} holds no videos, arrays or frames.")
    return found


class Pairs:
    def __init__(
        self, sources: list[tuple[Any, Any]], readings: tuple[Reading, Reading], context: int, whole: bool
    ) -> None:
        """With `whole`, a clip is never cut into pieces."""
        self.sources, self.readings, self.context, self.whole = sources, readings, context, whole
        self.total = len(sources)
        """The number of clips, as far as it is known yet."""
        self.inferred: dict[str, str] = {}

    def __iter__(self) -> Iterator[Piece]:
        number, threads = 0, max(cores() // 2, 1)
        for pred, truth in self.sources:
            names = [str(s) if isinstance(s, Path) else name for s, name in ((pred, "pred"), (truth, "truth"))]
            with (
                open_footage(pred, self.readings[0], PRED_FLAGS, name=names[0], threads=threads, snippets=True) as ours,
                open_footage(
                    truth, self.readings[1], TRUTH_FLAGS, name=names[1], threads=threads, snippets=True
                ) as theirs,
            ):
                tell_layout(self.inferred, "pred", ours, names[0])
                tell_layout(self.inferred, "truth", theirs, names[1])
                if theirs.samples > 1:
                    raise UserError(f"{names[1]} holds {theirs.samples} samples of each clip, and the truth is one.")
                if (clips := ours.clips // ours.samples) != theirs.clips:
                    raise UserError(f"{names[0]} has {clips} clips, but {names[1]} has {theirs.clips}. {UNPAIRED}")
                if theirs.grid:
                    field_pairs.check_dates(ours, theirs, self.context, names)
                    ours = field_pairs.lined_up(ours, theirs.grid, *names)
                dates = field_pairs.dates_of(theirs)
                self.total += clips - 1
                for clip in range(clips):
                    for piece in self._pieces(number, ours, theirs, clip, names):
                        own = None if dates is None else dates[clip, self.context + piece.start :][: len(piece.truth)]
                        yield self._of_field(piece, theirs.grid, own, names[0]) if theirs.grid else piece
                    number += 1

    def _of_field(self, piece: Piece, grid: Grid, dates: np.ndarray | None, name: str) -> Piece:
        if np.isnan(piece.pred.min()) and (np.isnan(piece.pred) & ~np.isnan(piece.truth)).any():
            raise UserError(f"{name} has missing values (NaN) where the truth has none. Fill them in: each one counts.")
        ours, theirs = (reading.range for reading in self.readings)
        return replace(
            piece,
            pred=field_pairs.scaled(piece.pred, ours),
            truth=field_pairs.scaled(piece.truth, theirs),
            context=field_pairs.scaled(piece.context, theirs),
            grid=grid,
            time=None if dates is None else time_condition(dates),
        )

    def _pieces(self, number: int, ours: Footage, theirs: Footage, clip: int, names: list[str]) -> Iterator[Piece]:
        samples = [ours.frames(clip * ours.samples + sample) for sample in range(ours.samples)]
        preds, truths = zip(*samples, strict=True), theirs.frames(clip)
        context, start = list(islice(truths, self.context)), 0
        pred, truth = [next(preds)], list(islice(truths, 1))
        if truth and pred[0][0].shape != truth[0].shape:
            sizes = [
                f"{name} has frames of {f.shape[1]}x{f.shape[0]} with {f.shape[2]} channels"
                for name, f in zip(names, (pred[0][0], truth[0]), strict=True)
            ]
            advice = " Use --colour grey or --colour rgb." if pred[0][0].shape[:2] == truth[0].shape[:2] else ""
            raise UserError(f"{sizes[0]}, but {sizes[1]}.{advice}")
        room = MAX_FRAMES if self.whole else max(PIECE_VALUES // (pred[0][0].size * ours.samples), 2)
        while True:
            pred += islice(preds, room)
            truth += islice(truths, room)
            if len(pred) != len(truth):
                counts = [start + len(some) + sum(1 for _ in rest) for some, rest in ((pred, preds), (truth, truths))]
                after = f" after its {self.context} of context" if self.context else ""
                raise UserError(f"{names[0]} has {counts[0]} frames, but {names[1]} has {counts[1]}{after}.")
            if self.whole and len(pred) > MAX_FRAMES:
                raise UserError(
                    f"{names[0]} is longer than {MAX_FRAMES} frames, the limit for a metric of whole clips."
                )
            if len(pred) > 1 or start == 0:
                before = np.stack(context or truth[:1])[: len(context)]
                drawn = np.array(list(zip(*pred, strict=True)))
                yield Piece(number, start, drawn, np.stack(truth), before, goes_on=len(pred) > room)
            if len(pred) <= room:
                return
            start += len(pred) - 1
            pred, truth = pred[-1:], truth[-1:]


def tell_layout(inferred: dict[str, str], side: str, footage: Footage, name: str) -> None:
    """Say what was inferred, once for each side."""
    if footage.inferred and inferred.get(side) != footage.inferred:
        inferred[side] = footage.inferred
        console.say(f"{name}: read as {footage.inferred}.")
