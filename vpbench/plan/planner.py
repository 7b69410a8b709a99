"""From blocks of entries to runs, each with its identity and its folder. Planning writes nothing to the runs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from vpbench.data.dataset import Dataset
from vpbench.data.protocol import EvaluationSet, Protocol
from vpbench.errors import UserError, choose
from vpbench.plan.claims import PlannedRow, claims_of
from vpbench.plan.entries import Entry
from vpbench.plan.grid import Block
from vpbench.plan.horizons import OtherHorizon, other_horizons
from vpbench.plan.metrics import MetricPlan, applicable
from vpbench.plan.pretraining import Pretrainings
from vpbench.plan.runs import EvaluationPlan, Reuse, Run
from vpbench.plan.study import Study
from vpbench.plan.training_data import DataTrace, Footprint, read_footprints, refuse_seen, trace_of
from vpbench.records.claims import read_claims
from vpbench.records.identity import VERSION_DIGITS, RowIdentity, Settings, TrainingIdentity, evaluation_id, run_id
from vpbench.records.schema import Claims, EvaluationRecord, Origin, Record
from vpbench.records.store import RunFolder, existing_runs, folder_for

Tell = Callable[[str], None]


@dataclass
class Plan:
    out: Path
    runs: dict[str, Run] = field(default_factory=dict)
    """By their ids."""
    claims: list[Claims] = field(default_factory=list)
    traces: dict[str, DataTrace] = field(default_factory=dict)
    """What to keep beside each run of the data that it trains on."""
    copies: dict[RunFolder, RunFolder] = field(default_factory=dict)
    """For each folder under `out` whose training lies elsewhere, the folder to copy it from."""


def usable_metrics(asked: list[MetricPlan], data: EvaluationSet, primary: str, tell: Tell) -> list[MetricPlan]:
    metrics, reasons = applicable(asked, data.task(), data.info.clips)
    for reason in reasons:
        tell(reason)
    choose("primary metric", primary, (metric.name for metric in metrics))
    for metric in metrics:
        if (swapped := metric.plugin.spec.swaps) and swapped not in data.offered:
            raise UserError(f"{metric.name} needs {swapped}, and {data.info.dataset} has none.")
        metric.score()  # makes sure of its pretrained weights, before anything slower is done
    return metrics


def plan_evaluation(
    entry: Entry, data: EvaluationSet, data_settings: Settings, metrics: list[MetricPlan]
) -> EvaluationPlan:
    prediction = entry.prediction_identity()
    planned = EvaluationRecord(
        id=evaluation_id(data.info.id, prediction),
        protocol=data.info,
        identity=prediction,
        settings=data_settings | entry.prediction_settings(),
    )
    own = [metric for metric in metrics if metric.plugin.spec.min_samples <= entry.predict.samples]
    return EvaluationPlan(entry, data, own, planned)


class Planner:
    """`add` each block, and take `plan`."""

    def __init__(self, out: Path, reuse: Reuse, tell: Tell) -> None:
        self.plan, self.reuse, self.tell = Plan(out), reuse, tell
        self.existing = existing_runs(out)
        self.earlier_claims = read_claims(out)
        self.pretrainings = Pretrainings(self.existing.values())

    def add(self, block: Block, study: Study, file: str | None) -> Protocol:
        """`file` is the study's, if it has one."""
        protocol, trace = block.protocol(study.split), trace_of(block.data, block.dataset)
        self._add_table(block, study, file, trace, None)
        for other in other_horizons(block, study, trace.footage):
            self._add_table(block, study, file, trace, other)
        return protocol

    def _add_table(
        self, block: Block, study: Study, file: str | None, trace: DataTrace, other: OtherHorizon | None
    ) -> None:
        clips = other.clips if other else block.protocol(study.split)
        for note in clips.info.notes:
            self.tell(f"{clips.info.dataset}: {note}")
        metrics = usable_metrics(block.metrics, clips, study.primary, self.tell)
        settings = other.settings if other else block.data.settings()
        rows: dict[str, PlannedRow] = {}
        for entry in block.entries:
            own = block.protocol(study.split, entry.conditioning)
            entry.check(own.task(entry.conditioning), clips.info.dataset)
            if entry.selector:
                applicable([entry.selector], own.task(), min(entry.train.validation_clips, len(own.validation)))
            evaluation = plan_evaluation(entry, other.clips if other else own, settings, metrics)
            for run in self._runs(entry, block, own, study.scale, range(entry.seeds(block.seeds))):
                run.ask(evaluation)
                self.plan.traces[run.planned.id] = trace.of_run(run.files, self._seen_before(run, block.dataset))
                identity = RowIdentity(run.planned.identity, evaluation.planned.identity)
                row = rows.setdefault(identity.key, PlannedRow(identity, entry))
                if entry.name and row.entry.name not in (None, entry.name):
                    raise UserError(
                        f"{file}: the entries '{row.entry.name}' and '{entry.name}' have the same settings."
                    )
                if entry.name:
                    row.entry = entry
                row.folders.append(run.folder)
        primary = next(metric for metric in metrics if metric.name == study.primary).score()
        self.plan.claims.append(claims_of(rows, block.seeds, clips.info, primary, study, file, self.earlier_claims))

    def run_of(self, entry: Entry, block: Block, protocol: Protocol, scale: str, seed: int) -> Run:
        """It joins the plan, with no evaluation yet."""
        return next(self._runs(entry, block, protocol, scale, [seed]))

    def _runs(self, entry: Entry, block: Block, protocol: Protocol, scale: str, seeds: Iterable[int]) -> Iterator[Run]:
        training = self._as_stored(entry.training_identity(protocol))
        data_settings = {key: value for key, value in block.data.settings().items() if key.startswith("data.")}
        settings = entry.training_settings() | data_settings
        files = entry.files()
        for seed in seeds:
            planned = Record(
                id=run_id(training, seed),
                seed=seed,
                model=entry.model.name,
                sampler=entry.sampler.name if entry.sampler else None,
                conditioning=entry.conditioning,
                scale=scale,
                origin=_origin(entry),
                stochastic=entry.model.spec.stochastic,
                identity=training,
                trained_on=protocol.clip_format(),
                settings=settings,
                pretraining_clips=self.pretrainings.clips(entry, seed),
            )
            planned = self._or_stale(planned)
            folder = self.existing.get(planned.id) or folder_for(self.plan.out, protocol.info.dataset, planned)
            yield self.plan.runs.setdefault(planned.id, Run(folder, planned, entry, protocol, self.reuse, files))

    def _seen_before(self, run: Run, dataset: Dataset) -> list[Footprint]:
        """The footage that the weights it starts from were trained on, as far as that is known."""
        start = run.entry.start_file(run.planned.seed)
        earlier = self.pretrainings.run_behind(start)
        footprints = read_footprints(earlier) if earlier else None
        refuse_seen(footprints or [], dataset, f"The training that made {start}")
        return footprints or []

    def _as_stored(self, training: TrainingIdentity) -> TrainingIdentity:
        """Runs of format 1 have `train.accumulate` in their settings alone, and keep their ids."""
        train = dict(training.train)
        if (passes := train.pop("train.accumulate", None)) is None:
            return training
        without = replace(training, train=train)
        folder = self.existing.get(run_id(without, 0))
        record = folder.read() if folder else None
        return without if record and record.settings["train.accumulate"] == passes else training

    def _or_stale(self, planned: Record) -> Record:
        """The latest run that differs only in code that has since been edited, if the user wants it."""
        if planned.id in self.existing:
            return planned
        stale = [folder for key, folder in self.existing.items() if key.startswith(planned.id[:VERSION_DIGITS])]
        if not stale:
            return planned
        old = max(stale, key=RunFolder.modified).read()
        assert old is not None
        if self.reuse.stale:
            return planned.model_copy(update={"id": old.id, "identity": old.identity})
        edited = [kind for kind, code in planned.identity.code().items() if code != old.identity.code()[kind]]
        self.tell(
            f"{planned.model} runs again: the code of its {' and '.join(edited)} has changed. "
            "--reuse-stale keeps the old runs."
        )
        return planned


def _origin(entry: Entry) -> Origin:
    if not entry.model.spec.trained:
        return "trivial"
    return "imported" if entry.train.init_from and not entry.steps else "trained"
