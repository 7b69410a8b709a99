"""Tables of rows. One table is one protocol and one conditioning; one row is one entry."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from vpbench.conditioning import conditions_of
from vpbench.files import slug
from vpbench.records.identity import RowIdentity, Settings
from vpbench.records.protocols import ProtocolInfo
from vpbench.records.schema import Claims, EvaluationRecord, LatexLabel, MetricRecord, Record, Treatment
from vpbench.records.store import RunFolder
from vpbench.stats import pooled
from vpbench.stats.clusters import Clusters, clusters
from vpbench.stats.intervals import Estimate, estimate
from vpbench.stats.pooled import Pooling
from vpbench.tables.notation import Notation

UNFINISHED = "queued", "running", "interrupted"


@dataclass(frozen=True)
class Seed:
    folder: RunFolder
    record: Record
    evaluation: EvaluationRecord

    @property
    def status(self) -> str:
        return self.evaluation.status if self.record.status == "done" else self.record.status


@dataclass
class Cell:
    """One score of one row, seed by seed."""

    seeds: list[int] = field(default_factory=list)
    per_clip: list[np.ndarray] = field(default_factory=list)
    """A set metric has one value here, and no frames."""
    per_frame: list[np.ndarray] = field(default_factory=list)
    pooling: Pooling | None = None
    """If set, `per_clip` holds sums (clips, frames, terms)."""

    def over(self, clips: np.ndarray | slice) -> list[float]:
        """Each seed's score on some of the clips."""
        if self.pooling:
            return [float(pooled.score(self.pooling, sums[clips].sum(0, dtype=float))) for sums in self.per_clip]
        return [float(values[clips].mean()) for values in self.per_clip]

    @cached_property
    def per_seed(self) -> list[float]:
        return self.over(slice(None))

    @cached_property
    def estimate(self) -> Estimate:
        return estimate(self.per_seed)


class Budget(NamedTuple):
    unit: Literal["clips", "FLOP"]
    amount: float

    def __str__(self) -> str:
        return f"{self.amount:g} FLOP" if self.unit == "FLOP" else f"{self.amount:,.0f} clips"


@dataclass
class Row:
    key: str
    runs: dict[int, Seed] = field(default_factory=dict)
    cells: dict[str, Cell] = field(default_factory=dict)
    """By score definition."""
    name: str = ""
    family: str = ""
    """Its name without its budget."""
    latex: LatexLabel | None = None
    superseded: bool = False
    """A later version of its code has been run."""
    treatment: Treatment = field(default_factory=Treatment)

    @cached_property
    def first(self) -> Seed:
        return min(self.runs.values(), key=lambda run: (run.status != "done", run.record.seed))

    @property
    def record(self) -> Record:
        return self.first.record

    @property
    def names(self) -> list[str]:
        """What a flag may call it."""
        return list(filter(None, (self.name, self.record.model, self.record.sampler)))

    @cached_property
    def identity(self) -> RowIdentity:
        return self.record.row(self.first.evaluation)

    @cached_property
    def flat_identity(self) -> Settings:
        return self.identity.flat()

    @cached_property
    def settings(self) -> Settings:
        """Every resolved setting, defaults included. Those of the data are this table's."""
        return self.record.settings | self.first.evaluation.settings

    @property
    def pretrained(self) -> bool:
        return bool(self.record.identity.pretrained_on())

    @property
    def optimiser(self) -> str | None:
        """None unless it took steps here. Records of format 1 have it in their settings alone."""
        if self.record.origin != "trained" or not self.record.training_clips:
            return None
        return self.record.optimiser or ("Muon + AdamW" if self.record.settings.get("train.muon") else "AdamW")

    @property
    def trials(self) -> int:
        return len(self.treatment.search.trials) if self.treatment.search else 0

    @property
    def tuning(self) -> Literal["search", "recipe"] | None:
        if self.treatment.search:
            return "search"
        return "recipe" if self.treatment.tuned_recipe else None

    @property
    def searched(self) -> set[str]:
        """The keys whose values a search chose."""
        return set(self.treatment.search.chosen) if self.treatment.search else set()

    @property
    def training_flop(self) -> float | None:
        cost, clips = self.treatment.flop_per_clip, self.record.training_clips
        return cost * clips if cost and clips else None

    @property
    def budget(self) -> Budget | None:
        """As it was asked for, before it was rounded to whole batches."""
        if self.treatment.flop:
            return Budget("FLOP", self.treatment.flop)
        if self.trivial or not self.record.training_clips:
            return None
        return Budget("clips", self.record.settings.get("train.clips") or self.record.training_clips)

    @property
    def trivial(self) -> bool:
        return self.record.origin == "trivial"

    def seeds(self, *statuses: str) -> list[int]:
        return sorted(seed for seed, run in self.runs.items() if run.status in statuses)

    def done(self) -> list[Seed]:
        return [self.runs[seed] for seed in self.seeds("done")]


@dataclass
class Table:
    protocol: ProtocolInfo
    conditioning: str
    rows: list[Row] = field(default_factory=list)
    columns: dict[str, MetricRecord] = field(default_factory=dict)
    """By heading. A column holds one score definition."""
    primary: str = ""
    by: list[str] = field(default_factory=list)
    """The breakdowns that its studies ask for."""
    locations: np.ndarray | None = None
    labels: np.ndarray | None = None
    chosen_rows: list[str] | None = None
    """The keys of those to show, in their order. `rows` keeps all, ranked."""
    chosen_columns: list[str] | None = None
    notations: dict[str, Notation] = field(default_factory=dict)
    renamed: str | None = None
    """The user's name for its dataset."""

    @property
    def dataset(self) -> str:
        return self.renamed or self.protocol.dataset

    @property
    def shown(self) -> list[Row]:
        if self.chosen_rows is None:
            return self.rows
        by_key = {row.key: row for row in self.rows}
        return [by_key[key] for key in self.chosen_rows]

    def shows(self, row: Row) -> bool:
        return self.chosen_rows is None or row.key in self.chosen_rows

    @property
    def shown_scores(self) -> list[str]:
        return [heading for heading in self.chosen_columns or self.columns if heading in self.columns]

    def notation(self, heading: str) -> Notation:
        return self.notations.get(heading, Notation())

    @property
    def slug(self) -> str:
        words = self.protocol.dataset, self.protocol.id[:6], *conditions_of(self.conditioning)
        return "-".join(map(slug, words))

    @cached_property
    def clusters(self) -> Clusters:
        assert self.locations is not None
        return clusters(self.locations)

    def cell(self, row: Row, heading: str) -> Cell | None:
        return row.cells.get(self.columns[heading].definition) if heading in self.columns else None

    def losses(self, heading: str) -> dict[str, float]:
        """Each row's mean by its key, signed so that lower is better. Empty if the column has no direction."""
        if heading not in self.columns or self.columns[heading].better is None:
            return {}
        sign = self.columns[heading].sign
        return {row.key: sign * cell.estimate.mean for row in self.rows if (cell := self.cell(row, heading))}

    def best_trivial(self, heading: str | None = None) -> Row | None:
        """Shown or not; by default on the primary metric."""
        losses = self.losses(heading or self.primary)
        trivial = [row for row in self.rows if row.trivial and row.key in losses]
        return min(trivial, key=lambda row: losses[row.key], default=None)

    def no_better_than(self, other: Row, heading: str) -> list[Row]:
        """Among the models that are shown."""
        losses = self.losses(heading)
        models = [row for row in self.shown if not row.trivial and row.key in losses]
        return [row for row in models if losses[row.key] >= losses[other.key]]

    def trivial_winner(self, heading: str) -> Row | None:
        """The best trivial baseline, if there are models to be seen and none of them beats it."""
        models = [row for row in self.shown if not row.trivial and self.cell(row, heading)]
        floor = self.best_trivial(heading)
        return floor if floor and models and len(self.no_better_than(floor, heading)) == len(models) else None

    def heading_named(self, name: str) -> str | None:
        """The column with that heading, or else the first of that metric. It must have a better direction."""
        directed = {heading: score for heading, score in self.columns.items() if score.better}
        if name in directed:
            return name
        return next((heading for heading, score in directed.items() if score.name == name), None)

    def heading_of(self, claims: Claims) -> str | None:
        """The column of the primary metric that a command declared, with its very options."""
        if claims.primary_definition is None:
            return self.heading_named(claims.primary)
        return next((h for h, score in self.columns.items() if score.is_of(claims.primary_definition)), None)
