"""A study of the metrics themselves: which distortions of the true future to score, and on which clips."""

from dataclasses import dataclass

from vpbench.data.protocol import Protocol
from vpbench.errors import UserError, located
from vpbench.plan.datasets import DataPlan, plan_data
from vpbench.plan.metrics import MetricPlan, check_samples, plan_metrics
from vpbench.plan.overrides import Layer
from vpbench.plan.planner import Tell, usable_metrics
from vpbench.plan.study import Study
from vpbench.records.distortions import Distortion
from vpbench.records.identity import Settings

APPLY = {"description", "scale", "split", "metrics", "set", "protocols", "distortions"}
IN_TIME = "frozen", "shuffled", "reversed"


@dataclass(frozen=True)
class DistortionPlan:
    source: DataPlan
    data: Protocol
    metrics: list[MetricPlan]
    distortions: list[Distortion]


def plan_distortions(study: Study, overrides: Settings, file: str, tell: Tell) -> list[DistortionPlan]:
    """One for each protocol. Every name and key is checked before any data is read."""
    assert study.distortions is not None
    stated = study.model_dump(exclude=APPLY, exclude_defaults=True)
    if unused := [*stated, *("seeds" for part in study.protocols if part.seeds)]:
        raise UserError(f"{file}: a study of distortions runs no model, so it takes no {unused[0]}.")
    asked = [Distortion(kind, strength) for kind, strengths in study.distortions for strength in strengths]  # type: ignore[arg-type]
    distortions = list(dict.fromkeys([Distortion("unchanged"), *asked]))
    general, last = Layer(study.set, f"{file}: set"), Layer(overrides, "--set")
    planned = []
    for i, part in enumerate(study.protocols, 1):
        own = Layer(part.set, f"{file}: protocols[{i}].set")
        with located(f"{file}: protocols[{i}]"):
            source = plan_data(part.dataset, part.data_root, study.scale, [general, own, last])
        with located(f"{file}: metrics"):
            metrics = plan_metrics(study.metrics, [general, own, last])
            check_samples(metrics, 1)
        own.check_all_taken()
        planned.append((source, metrics))
    general.check_all_taken()
    last.check_all_taken()
    plans = []
    for source, metrics in planned:
        data = source.protocol(source.dataset(), study.split)
        with located(file):
            _check_fit(distortions, data)
        plans.append(DistortionPlan(source, data, usable_metrics(metrics, data, "mse", tell), distortions))
    return plans


def _check_fit(distortions: list[Distortion], data: Protocol) -> None:
    info = data.info
    if info.missing:
        raise UserError(f"{info.dataset} has missing values, which a distortion would spread to the valid ones.")
    for one in distortions:
        if one.kind in IN_TIME and one.strength > info.horizon:
            raise UserError(f"'{one}' counts frames, and the horizon of {info.dataset} is only {info.horizon}.")
        if one.kind in ("blurred", "shifted") and one.strength >= info.width:
            raise UserError(f"'{one}' counts pixels, and the frames of {info.dataset} are only {info.width} wide.")
