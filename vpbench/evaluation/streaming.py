"""Scoring pairs of prediction and truth as they are read."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vpbench import console
from vpbench.api import PooledMetric, Task, TrainingFrames, UserError
from vpbench.data.scaling import describe_pictures
from vpbench.evaluation.batching import BATCH_VALUES
from vpbench.evaluation.field_pairs import History, field_info
from vpbench.evaluation.pairs import Pairs, Piece
from vpbench.evaluation.ranges import Overshoot
from vpbench.evaluation.scoring import MetricRunner
from vpbench.plan.metrics import MetricPlan, applicable, check_samples
from vpbench.runtime.batches import to_tensor


def _batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """The pieces of a long clip come alone."""
    batch: list[Piece] = []
    for piece in pieces:
        kinds = {
            (p.pred.shape, p.pred.dtype, p.truth.dtype, p.start, p.goes_on, id(p.grid)) for p in (*batch[:1], piece)
        }
        if batch and (len(kinds) > 1 or piece.goes_on or (len(batch) + 1) * piece.pred.size > BATCH_VALUES):
            yield batch
            batch = []
        batch.append(piece)
    yield batch


def _task(piece: Piece, pairs: Pairs, missing: bool) -> Task:
    frames, height, width, channels = piece.truth.shape
    stated, field = pairs.readings[1].range, None
    if piece.grid:
        field = field_info(piece.grid, channels, stated)
    elif stated:
        field = describe_pictures(channels, *stated)
    return Task(channels, height, width, pairs.context, frames, field=field, missing=missing)


def _training(history: History, like: Piece, device: torch.device) -> TrainingFrames:
    def blocks() -> Iterator[tuple[Tensor, Tensor | None]]:
        for frames, time in history.blocks(like.grid, like.truth[0]):
            yield to_tensor(frames, device), None if time is None else torch.from_numpy(time).to(device)

    return blocks


def score_streamed(
    plans: list[MetricPlan], pairs: Pairs, history: History | None, device: torch.device
) -> dict[str, Any]:
    runner, overshoot, missing = None, Overshoot(), False
    clips = frames = samples = 0
    with console.bars() as bars:
        for batch in _batches(pairs):
            first = batch[0]
            first_hole = bool(first.grid) and not missing and any(np.isnan(piece.truth.min()) for piece in batch)
            missing |= first_hole
            if not first.start or first_hole:
                task = _task(first, pairs, missing)
                plans, reasons = applicable(plans, task, pairs.total, has_training=history is not None)
                for reason in reasons:
                    console.say(reason)
            if runner is None:
                samples = len(first.pred)
                check_samples(plans, samples)
                runner = MetricRunner(plans, device, task, _training(history, first, device) if history else None)
            _check_alike(runner, task, samples, first)
            runner.keep(plans, task)
            if pairs.whole and frames not in (0, len(first.truth)):
                raise UserError(
                    "A metric of whole clips needs them all of one length, "
                    f"but there are {frames} and {len(first.truth)} frames."
                )
            _add(runner, batch, device)
            if not first.grid:
                for piece in batch:
                    overshoot.add(piece.pred[:, 1:] if piece.start else piece.pred)
            clips, frames = batch[-1].clip + 1, max(frames, first.start + len(first.truth))
            bars.update("scoring", clips, pairs.total)
    assert runner is not None
    return {"clips": clips, "frames": frames, "metrics": summary(runner, clips, samples), "clamped": overshoot.tell()}


def _check_alike(runner: MetricRunner, task: Task, samples: int, piece: Piece) -> None:
    if len(piece.pred) != samples:
        raise UserError(f"Some predictions have {samples} samples, and others {len(piece.pred)}.")
    by_channel = any(isinstance(metric, PooledMetric) for _, metric in runner.metrics)
    channels = [(one.channels, one.field.channels if one.field else None) for one in (runner.task, task)]
    if by_channel and channels[0] != channels[1]:
        raise UserError("The true clips differ in their channels or units, so their scores cannot be pooled.")


def _add(runner: MetricRunner, batch: list[Piece], device: torch.device) -> None:
    def joined(part: str, axis: int = 0) -> np.ndarray:
        arrays = [getattr(piece, part) for piece in batch]
        return np.stack(arrays, axis) if len(arrays) > 1 else np.expand_dims(arrays[0], axis)

    pred = to_tensor(joined("pred", 1), device)
    truth, context = (to_tensor(joined(part), device) for part in ("truth", "context"))
    time = None if batch[0].time is None else torch.from_numpy(joined("time")).to(device)
    if batch[0].start:
        runner.extend(pred, truth, context, time)
    else:
        runner.add(pred, truth, context, time=time)


def summary(runner: MetricRunner, clips: int, samples: int = 1) -> dict[str, dict[str, Any]]:
    """A metric of one column goes by its name alone."""
    results, found = runner.results(samples), {}
    for plan, _ in runner.metrics:
        own = [result for result in results if result.score.name in (plan.name, plan.score(samples).name)]
        for result in own:
            score = result.score
            entry: dict[str, Any] = {"mean": result.mean(), "per_frame": result.per_frame()}
            if score.unit:
                entry["unit"] = score.unit
            if clips < (enough := plan.plugin.spec.reliable_clips):
                entry["note"] = f"unreliable on {clips} clips (fewer than {enough}); compare only at equal n"
            found[f"{score.name} {score.part}" if score.part and len(own) > 1 else score.name] = entry
    return found
