"""`run`, for a study of distortions."""

import time
from pathlib import Path
from threading import Event

from filelock import FileLock

from vpbench import console
from vpbench.commands.conclusion import conclude
from vpbench.errors import UserError
from vpbench.launch.carry_out import Launch
from vpbench.machine import world_size
from vpbench.plan.distortions import DistortionPlan
from vpbench.plan.planner import Plan, Tell
from vpbench.records import distortions
from vpbench.records.distortions import Distortion, DistortionRecord
from vpbench.records.store import DamagedError, read_json
from vpbench.tables.leaderboard import Leaderboard

REVISION = 1
"""Raise it whenever the same distortion would give other scores."""


def run_distortions(
    plans: list[DistortionPlan], description: str, out: Path, launch: Launch, tell: Tell, *, again: bool
) -> Leaderboard:
    """It scores what `out` lacks, or with `again` everything."""
    if launch.launcher != "local" or world_size() > 1:
        raise UserError("A study of distortions runs in one process: without Slurm or torchrun.")
    out.mkdir(parents=True, exist_ok=True)
    for plan in plans:
        with FileLock(out / f".distortions-{plan.data.info.id}.lock"):
            record = _record(plan, out, again)
            record.description = description
            _complete(record, plan, out, launch.device, tell)
            distortions.write(out, record)
    return conclude(Plan(out), [], tell, [plan.data.info.id for plan in plans])


def preview(plans: list[DistortionPlan]) -> str:
    return "".join(
        f"{plan.data.info.dataset}: {len(plan.distortions)} rows of {plan.data.info.clips} clips, scored by "
        f"{', '.join(metric.name for metric in plan.metrics)}. Nothing is trained.\n"
        for plan in plans
    )


def _record(plan: DistortionPlan, out: Path, again: bool) -> DistortionRecord:
    path = distortions.place(out, plan.data.info)
    try:
        if path.exists() and not again and (record := read_json(path, DistortionRecord)).revision == REVISION:
            return record
    except DamagedError as error:
        raise UserError(f"{error} Restore it, or add --retrain to score it again.") from None
    return DistortionRecord(revision=REVISION, protocol=plan.data.info)


def _complete(record: DistortionRecord, plan: DistortionPlan, out: Path, device: str, tell: Tell) -> None:
    """The record is written after each row, so a command that is stopped goes on from there."""

    def lacks(distortion: Distortion, definition: str) -> bool:
        scores = record.scores_of(distortion)
        return not any(metric.is_of(definition) and metric.definition in scores for metric in record.metrics)

    metrics = [m for m in plan.metrics if any(lacks(one, m.score().definition) for one in plan.distortions)]
    left = [one for one in plan.distortions if any(lacks(one, m.score().definition) for m in metrics)]
    total = len(plan.distortions)
    tell(f"{total - len(left)} of {total} rows on {plan.data.info.dataset} are finished already.")
    if not left:
        return

    import torch

    from vpbench.evaluation.distortions import score_distortions
    from vpbench.runtime.callbacks import Callbacks
    from vpbench.runtime.devices import devices

    with console.bars() as bars:
        first, callbacks = torch.device(devices(device)[0]), Callbacks(bars.update, Event())
        for distortion, scores in score_distortions(left, plan.data, metrics, first, callbacks):
            record.add(distortion, scores)
            record.time = round(time.time(), 3)
            distortions.write(out, record)
