"""Running every row's search, wave by wave. A trial is an ordinary run that is scored on validation clips alone."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vpbench.errors import RunsFailedError, UserError
from vpbench.launch.carry_out import Launch, carry_out
from vpbench.plan.entries import Entry
from vpbench.plan.grid import Block
from vpbench.plan.metrics import MetricPlan, applicable
from vpbench.plan.planner import Planner, Tell, plan_evaluation
from vpbench.plan.runs import EvaluationPlan, Reuse, Run
from vpbench.plan.spaces import Range
from vpbench.plan.study import MAX_RUNS
from vpbench.records.identity import RowIdentity, Settings
from vpbench.records.schema import Search, Trial
from vpbench.records.scores import mean_score
from vpbench.records.store import TRIALS
from vpbench.tuning.search import SHORT_SHARE, Wave, edges, search
from vpbench.tuning.terms import settle

SEED = MAX_RUNS  # a study's own seeds stay below it


@dataclass
class PlannedTrial:
    trial: Trial
    run: Run
    evaluation: EvaluationPlan


@dataclass
class Tuner:
    """One row's search. `wave` is what it waits for, and `winner` its result."""

    block: Block
    entry: Entry
    scale: str
    wave: Wave | None = None
    winner: Entry | None = None
    short_done: int = 0
    waves: Generator[Wave, None, tuple[list[Trial], int]] = field(init=False)

    def __post_init__(self) -> None:
        self.protocol = self.block.protocol("val", self.entry.conditioning)
        self.metric = _metric(self.block)
        own = {key: self.entry.value_of(key) for key in self.entry.space}
        sign = 1 if self.metric.plugin.spec.better == "lower" else -1
        if self.metric.plugin.spec.min_samples > self.entry.predict.samples:
            raise UserError(f"{self.entry.title} draws too few samples to be tuned on {self.metric.name}.")
        for key, dimension in self.entry.space.items():
            for value in dimension.extremes():
                self._check({key: value})
        self.waves = search(self.entry.space, own, self.block.trials, sign, self._allowed)
        self.advance()

    def _check(self, values: Settings) -> None:
        task = self.protocol.task(self.entry.conditioning)
        self.entry.with_keys(values).check(task, self.protocol.info.dataset)

    def _allowed(self, values: Settings) -> bool:
        try:
            self._check(values)
        except UserError:
            return False
        return True

    def _entry(self, values: Settings) -> Entry:
        return settle(self.entry.with_keys(values), self.protocol, self.scale, self.block.entries)

    def plan(self, planner: Planner) -> Iterator[PlannedTrial]:
        assert self.wave is not None
        for trial in self.wave.trials:
            entry = self._entry(trial.values)
            if entry.train.select == "last":
                entry = entry.with_keys({"train.validations": 0})
            if isinstance(entry.train.init_from, tuple):
                entry = entry.with_keys({"train.init_from": entry.train.init_from[0]})
            if self.wave.short:
                entry = replace(entry, settled_steps=math.ceil(SHORT_SHARE * entry.steps))
            values = ", ".join(f"{key}={value}" for key, value in trial.values.items())
            kind = "short trial" if self.wave.short else "full trial"
            entry = replace(entry, name=f"{entry.row_name} ({kind}: {values})", swept={})
            evaluation = plan_evaluation(entry, self.protocol, self.block.data.settings(), [self.metric])
            run = planner.run_of(entry, self.block, self.protocol, self.scale, SEED)
            run.ask(evaluation)
            yield PlannedTrial(trial, run, evaluation)

    def take(self, planned: Sequence[PlannedTrial]) -> None:
        """Read the scores of the wave, which has ended, and go on."""
        assert self.wave is not None
        for one in planned:
            score = _score(one.run, one.evaluation)
            one.trial.diverged |= score is None
            if self.wave.short:
                one.trial.short = score
            else:
                one.trial.full = score
        if self.wave.short:
            self.short_done += len(planned)
        self.advance()

    def advance(self) -> None:
        try:
            self.wave = next(self.waves)
        except StopIteration as end:
            trials, winner = end.value
            space, spec = self.entry.space, self.metric.plugin.spec
            assert spec.better is not None
            found = Search(
                metric=spec.name,
                better=spec.better,
                trials=trials,
                winner=winner,
                edges=edges(space, trials, winner),
                logarithmic=[key for key, dimension in space.items() if isinstance(dimension, Range) and dimension.log],
            )
            entry = self._entry(trials[winner].values)
            self.wave = None
            self.winner = replace(entry, treatment=entry.treatment.model_copy(update={"search": found}))


def _metric(block: Block) -> MetricPlan:
    protocol = block.protocol("val")
    metric = next(metric for metric in block.metrics if metric.name == block.tune_on)
    applicable([replace(metric, asked=True)], protocol.task(), protocol.info.clips)
    return metric


def _score(run: Run, plan: EvaluationPlan) -> float | None:
    """Of a metric with several columns, the first. None for a trial that diverged, or whose score is undefined."""
    record = run.folder.read()
    evaluation = record.evaluation(plan.planned.id) if record else None
    if evaluation is None or not (scores := run.stored_scores(evaluation, plan.metrics[0])):
        return None
    return mean_score(run.folder, evaluation, scores[0])


def tuners_of(block: Block, scale: str) -> dict[int, Tuner]:
    """By the entries' places in the block."""
    tuners: dict[int, Tuner] = {}
    first: dict[str, Entry] = {}
    for i, entry in enumerate(block.entries):
        if not entry.space:
            continue
        row = RowIdentity(
            entry.training_identity(block.protocol("val", entry.conditioning)), entry.prediction_identity()
        )
        key = row.without(entry.space).key
        other = first.setdefault(key, entry)
        if entry.name and other.name and entry.name != other.name:
            raise UserError(
                f"The entries '{other.name}' and '{entry.name}' differ only in what --tune searches, "
                "so they would become one row. Keep one of them."
            )
        if entry.name and not other.name:
            first[key] = entry
        tuners[i] = Tuner(block, entry, scale)
    return tuners


def has_ended(planned: Sequence[PlannedTrial]) -> bool:
    return all(one.run.is_finished() for one in planned)


def follow_stored(tuner: Tuner, out: Path, reuse: Reuse) -> None:
    """Take the search as far as the trials that have ended allow. It runs and writes nothing."""
    planner = Planner(out / TRIALS, reuse, lambda message: None)
    while tuner.wave and has_ended(planned := list(tuner.plan(planner))):
        tuner.take(planned)


def tune_rows(blocks: Sequence[Block], scale: str, out: Path, reuse: Reuse, launch: Launch, tell: Tell) -> str | None:
    """Put each row's winner in its place. If trials went to Slurm instead, returns what was submitted."""
    by_block = [tuners_of(block, scale) for block in blocks]
    tuners = [tuner for some in by_block for tuner in some.values()]
    failures: list[str] = []
    waiting = tuners
    while waiting:
        planner = Planner(out / TRIALS, reuse, tell)
        waves = [(tuner, list(tuner.plan(planner))) for tuner in waiting]
        result = carry_out(planner.plan, launch, tell, what="trials")
        if result.submitted:
            return f"The search is not over; each time that its trials have ended, run this again.\n{result.submitted}"
        waiting = []
        for tuner, planned in waves:
            if not has_ended(planned):
                titles = tuple(one.run.title for one in planned if not one.run.is_finished())
                failures += [failure for failure in result.failures if failure.startswith(titles)] or titles
                continue
            tuner.take(planned)
            if tuner.wave:
                waiting.append(tuner)
    if failures:
        advice = "No row has been scored on the test clips. Fix the cause or narrow --space, and run this again."
        raise RunsFailedError("\n".join([*failures, advice]), None)
    for block, some in zip(blocks, by_block, strict=True):
        for i, tuner in some.items():
            assert tuner.winner is not None
            block.entries[i] = tuner.winner
    return None
