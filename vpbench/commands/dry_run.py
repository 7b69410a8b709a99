"""`run --dry-run`: what is done, what would run, and about how long it would take. It writes and downloads nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tabulate import tabulate

from vpbench import console
from vpbench.api import Task, UserError
from vpbench.commands.resolution import resolutions
from vpbench.conditioning import LABEL, conditions_of
from vpbench.data.cache import NotPreparedError
from vpbench.launch.carry_out import Launch
from vpbench.plan.datasets import MissingDataError
from vpbench.plan.entries import Entry
from vpbench.plan.grid import Block
from vpbench.plan.planner import Planner
from vpbench.plan.study import Study
from vpbench.tables.markup import printable
from vpbench.tuning.search import SHORT_SHARE, finalists
from vpbench.tuning.terms import settle_all
from vpbench.tuning.trials import follow_stored, tuners_of

if TYPE_CHECKING:
    from vpbench.launch.estimate import Estimator


WORDS = {"train": "to run", "restart": "to run again", "score": "to score", "done": "done", "diverged": "diverged"}


@dataclass
class Work:
    """What one entry still needs."""

    entry: Entry
    task: Task | None
    clips: int
    steps: list[str]
    """One for each seed."""
    trials: int = 0
    """Those that have not ended."""
    finalists: int = 0

    def words(self) -> str:
        said = [f"{count} {WORDS[step]}" for step, count in sorted(Counter(self.steps).items())]
        if self.finalists:
            said.insert(0, f"{self.trials} short and {self.finalists} full trials")
        return ", ".join(said)

    def seconds(self, estimator: Estimator, block: Block) -> float:
        left = Counter(self.steps)
        trainings = left["train"] + left["restart"]
        if self.task is None or not (trainings or left["score"]):
            return 0
        scored = (trainings + left["score"]) * self.clips
        seconds = estimator.seconds(self.entry, self.task, trainings, scored, block.metrics) or 0
        if self.finalists:
            metrics = [metric for metric in block.metrics if metric.name == block.tune_on]
            budgets, scored = SHORT_SHARE * self.trials + self.finalists, (self.trials + self.finalists) * self.clips
            seconds += estimator.seconds(self.entry, self.task, budgets, scored, metrics) or 0
        return seconds


def preview(blocks: list[Block], planner: Planner, study: Study, file: str | None, launch: Launch) -> str:
    from vpbench.launch.estimate import Estimator

    estimator, lines, seconds = Estimator(launch.device, launch.jobs, study.scale), [], 0.0
    remarks: list[str] = []
    for block in blocks:
        for work in _states(block, planner, study, file, remarks):
            cost = work.seconds(estimator, block)
            seconds += cost
            time = console.duration(cost) if cost and work.entry.model.spec.trained else ""
            lines.append([block.data.plugin.name, work.entry.title, work.words(), time])
    table = tabulate(
        [list(map(printable, line)) for line in lines], ["dataset", "entry", "runs", "time"], disable_numparse=True
    )
    total = (
        f"In all about {console.duration(seconds / estimator.jobs)} on this machine, "
        f"{estimator.jobs} at a time (an estimate)."
    )
    if planner.plan.claims and study.split == "test":
        remarks += map(printable, resolutions(planner.plan))
    return "\n".join([table, "", *dict.fromkeys(remarks), total if seconds else "There is nothing to time."]) + "\n"


def _with_search(work: Work, block: Block, short_done: int = 0) -> Work:
    """Until a search has ended, nobody knows which runs its row will need."""
    full = finalists(block.trials)
    short = block.trials - short_done if full < block.trials else 0
    return replace(work, steps=["train"] * len(work.steps), trials=short, finalists=full)


def _distinct(entries: list[Entry]) -> Iterable[Entry]:
    """Without the data there are no identities. A control that is also a named entry counts once, by that name."""
    found: dict[str, Entry] = {}
    for entry in entries:
        key = repr(replace(entry, name=None))
        if entry.name or key not in found:
            found[key] = entry
    return found.values()


def _states(block: Block, planner: Planner, study: Study, file: str | None, remarks: list[str]) -> Iterator[Work]:
    """Each entry, with what its seeds still need."""
    absent = [weights for metric in block.metrics for weights in metric.plugin.spec.weights if not weights.present()]
    for entry in list(block.entries):
        if missing := [weights.file for weights in entry.model.spec.weights if not weights.present()]:
            remarks.append(f"Would download {', '.join(missing)} for {entry.title}, whose runs are not counted.")
            block.entries.remove(entry)
    remarks += [
        f"Would download {weights.file} from {weights.url}; the scores that need it are not counted."
        for weights in absent
    ]
    block.metrics = [metric for metric in block.metrics if not set(metric.plugin.spec.weights) & set(absent)]
    primary = study.primary if any(metric.name == study.primary for metric in block.metrics) else "mse"
    try:
        block.decode = False
        settle_all(block, study)
        if block.trials and all(metric.name != block.tune_on for metric in block.metrics):
            block.tune_on = primary
        tuners = tuners_of(block, study.scale)
        for i, tuner in tuners.items():
            follow_stored(tuner, planner.plan.out, planner.reuse)
            block.entries[i] = tuner.winner or tuner.entry
        protocol = planner.add(block, study.model_copy(update={"primary": primary}), file)
    except (MissingDataError, NotPreparedError) as error:
        remarks.append(f"{block.data.plugin.name}: {error}")
        options = block.data.options
        for entry in _distinct(block.entries):
            classes = 2 if LABEL in conditions_of(entry.conditioning) else 0
            channels = 1 if options.colour == "grey" else 3
            task = options.size and Task(channels, *options.size, options.context, options.horizon, classes)
            work = Work(entry, task, block.data.selection.clips or 0, ["train"] * entry.seeds(block.seeds))
            yield _with_search(work, block) if entry.space else work
        return
    trainings, runs_of = set(), defaultdict(list)
    for run in planner.plan.runs.values():
        for evaluation in run.evaluations:
            runs_of[id(evaluation.entry)].append(run)
    for i, entry in enumerate(block.entries):
        steps = []
        for run in runs_of[id(entry)]:
            try:
                step: str = run.next_step()
            except UserError as error:
                remarks.append(str(error))
                step = "restart"
            steps.append("score" if step in ("train", "restart") and run.planned.id in trainings else step)
            trainings.add(run.planned.id)
        if steps:
            work = Work(entry, protocol.task(entry.conditioning), protocol.info.clips, steps)
            yield _with_search(work, block, tuners[i].short_done) if i in tuners and not tuners[i].winner else work
