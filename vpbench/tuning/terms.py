"""Settling the terms that need the data or the model itself: the default optimiser, the size and the budget."""

import math
from collections.abc import Sequence
from dataclasses import replace

from vpbench.api import Task
from vpbench.data.protocol import Protocol
from vpbench.errors import UserError, summary
from vpbench.plan.entries import Entry
from vpbench.plan.grid import Block
from vpbench.plan.overrides import BUDGET
from vpbench.plan.settings import DEFAULT_MUON
from vpbench.plan.study import Study
from vpbench.tuning.sizes import sized


def settle_all(block: Block, study: Study) -> None:
    for i, entry in enumerate(block.entries):
        block.entries[i] = settle(entry, block.protocol(study.split, entry.conditioning), study.scale, block.entries)


def settle(entry: Entry, protocol: Protocol, scale: str, others: Sequence[Entry]) -> Entry:
    """torch is loaded only for an entry that leaves one of them open. `others` train on the same data."""
    if not entry.trains:
        return entry
    task = protocol.task(entry.conditioning)
    entry.check(task, protocol.info.dataset)
    if entry.train.parameters:
        entry = sized(entry, task)
    if scale in DEFAULT_MUON and "muon" not in entry.train.model_fields_set and _muon_applies(entry, task):
        entry = entry.with_keys({"train.muon": DEFAULT_MUON[scale]})
    if entry.train.flop or any(key.removeprefix("train.") in BUDGET for key in entry.swept):
        known = {"flop": entry.train.flop, "flop_per_clip": _counted(entry, others) or _flop_per_clip(entry, task)}
        entry = replace(entry, treatment=entry.treatment.model_copy(update=known))
    if entry.train.flop:
        return _with_clips(entry, _clips_for(entry.train.flop, entry))
    if entry.train.epochs:
        if protocol.train.count is None:
            raise UserError(f"{protocol.info.dataset} is endless, so it has no epochs. Give train.clips instead.")
        return _with_clips(entry, entry.train.epochs * protocol.train.count)
    return entry


def _muon_applies(entry: Entry, task: Task) -> bool:
    """Where it would train nothing, the key stays out of the run's identity."""
    from vpbench.train import models, muon, updates

    try:
        model = models.new_model(entry.model, entry.model_options, task, 0)
        ours = {p for update, parameters in updates.updates_of(model) if not update.optimiser for p in parameters}
    except UserError:
        raise
    except Exception:
        return False  # its own runs will fail, with a traceback, and stop no others
    return not ours.isdisjoint(muon.matrices(model))


def _counted(entry: Entry, others: Sequence[Entry]) -> float | None:
    """Counting takes a forward pass, and a network costs the same at every budget and learning rate."""

    def network(one: Entry) -> tuple[object, ...]:
        return one.model, one.model_options, one.sampler, one.sampler_options, one.conditioning

    counts = (other.treatment.flop_per_clip for other in others if network(other) == network(entry))
    return next(filter(None, counts), None)


def _flop_per_clip(entry: Entry, task: Task) -> float:
    from vpbench.evaluation.cost import count_gflop

    try:
        return 1e9 * count_gflop(entry, task, "cpu")[0]  # real tensors, since a model may branch on their values
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The operations of {entry.title} cannot be counted: {summary(error)}") from error


def _clips_for(flop: float, entry: Entry) -> float:
    if not (cost := entry.treatment.flop_per_clip):
        raise UserError(f"{entry.title} has no matrix products or convolutions to count. Give train.clips instead.")
    if flop < (step := cost * entry.train.batch_size):
        raise UserError(f"train.flop={flop:g} is less than one step of {entry.title}, which takes {step:.2g}.")
    return flop // step * entry.train.batch_size


def _with_clips(entry: Entry, clips: float) -> Entry:
    return replace(entry, settled_steps=math.ceil(clips / entry.train.batch_size))
