"""`score`: metrics for predictions made elsewhere, streamed."""

from dataclasses import replace
from typing import Any, get_args

import torch

from vpbench.api import PooledMetric, SetMetric, UserError
from vpbench.data.file_series import holds_fields
from vpbench.data.footage import Reading
from vpbench.data.levels import NotPicturesError
from vpbench.data.reading import is_array
from vpbench.data.shaping import Colour, Shaping
from vpbench.errors import choose
from vpbench.evaluation.field_pairs import History, as_field, is_field
from vpbench.evaluation.pairs import TRUTH_FLAGS, Pairs, named_sources, pair_sources
from vpbench.evaluation.ranges import range_of_truth
from vpbench.evaluation.streaming import score_streamed
from vpbench.evaluation.unpaired import Unpaired, score_sets
from vpbench.plan.metrics import MetricPlan, plan_for_files
from vpbench.plan.overrides import Keys
from vpbench.plan.study import listed
from vpbench.registry.versions import one_version
from vpbench.runtime.devices import devices

Range = tuple[float, float] | None


@one_version()
def score(
    pred: Any,
    truth: Any,
    *,
    metric: Any = None,
    range: Range = None,
    layout: str | None = None,
    key: str | None = None,
    truth_range: Range = None,
    truth_layout: str | None = None,
    truth_key: str | None = None,
    fill: float | str | None = None,
    train: Any = None,
    context: int = 0,
    colour: Colour = "keep",
    unpaired: bool = False,
    set: Keys = None,
    device: str = "auto",
) -> dict[str, Any]:
    """`pred` and `truth` are paths, arrays or tensors. `range` and `layout` hold for the truth too, if they fit."""
    if context < 0:
        raise UserError("--context is a number of frames, and cannot be negative.")
    shaping = Shaping(colour=choose("colour", colour, get_args(Colour)))
    plans = plan_for_files(listed(metric), set)
    of_sets = [plan for plan in plans if issubclass(plan.plugin.load(), SetMetric)]
    preds, truths = named_sources(pred, key), named_sources(truth, truth_key or key)
    sources = [*preds.values(), *truths.values()]
    if (layout or key or truth_layout or truth_key) and not any(map(is_array, sources)):
        raise UserError("--layout and --key are for arrays, and neither input is one.")
    if train is not None and not any(plan.plugin.spec.needs_training for plan in plans):
        raise UserError("--train is for a metric that needs a climatology, such as --metric acc.")
    if all(map(holds_fields, sources)):
        truth_key = truth_key or key
    pred_reading = Reading(shaping, layout, (key,) if key else (), range, predicted=True)
    truth_keys = (truth_key,) if truth_key else ()
    truth_reading = Reading(shaping, truth_layout or layout, truth_keys, truth_range, layout_is_hint=not truth_layout)
    place = torch.device(devices(device)[0])

    def score_pairs(readings: tuple[Reading, Reading]) -> dict[str, Any]:
        pairs = Pairs(pair_sources(preds, truths, pred, truth), readings, context, whole=bool(of_sets))
        earlier = [] if train is None else list(named_sources(train, truth_key).values())
        history = History(earlier, readings[1], TRUTH_FLAGS) if earlier else None
        return score_streamed(plans, pairs, history, place) | {"layouts": pairs.inferred}

    if unpaired or (fill is None and not any(map(holds_fields, sources))):
        if (given := pred_reading.range) and not truth_range:
            truth_reading = replace(truth_reading, range=range_of_truth(list(truths.values()), truth_reading, given))
        if unpaired:
            _check_unpaired(plans, of_sets)
            sets = Unpaired(list(preds.values()), list(truths.values()), (pred_reading, truth_reading), context)
            return score_sets(of_sets, sets, place) | {"layouts": sets.inferred}
        try:
            return score_pairs((pred_reading, truth_reading))
        except NotPicturesError:
            in_units = any(plan.asked and issubclass(plan.plugin.load(), PooledMetric) for plan in plans)
            if not is_field(list(truths.values()), truth_reading, TRUTH_FLAGS, in_units):
                raise
    truth_reading = replace(truth_reading, range=truth_range or range)
    missing = _read_fill(fill)
    return score_pairs((as_field(pred_reading, missing), as_field(truth_reading, missing)))


def _read_fill(fill: float | str | None) -> float | str | None:
    try:
        return fill if fill in (None, "none") else float(fill or 0)
    except ValueError:
        raise UserError(f"--fill is a number, or none, but this is '{fill}'.") from None


def _check_unpaired(plans: list[MetricPlan], of_sets: list[MetricPlan]) -> None:
    for plan in plans:
        if plan.asked and (plan not in of_sets or plan.plugin.spec.needs_context):
            raise UserError(f"{plan.name} needs each prediction's own truth, so it cannot go with --unpaired.")
    if not of_sets:
        raise UserError("--unpaired needs a metric that compares sets, such as --metric fvd.")
