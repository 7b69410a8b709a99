"""The stored formats. A change here that an earlier file would not pass needs a new version and a migration."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from vpbench.records.identity import RowIdentity, Settings, TrainingIdentity
from vpbench.records.protocols import ClipFormat, Id, ProtocolInfo, Stored
from vpbench.stats.pooled import Pooling

SCHEMA_VERSION = 2

ComparisonKind = Literal["baseline", "conditioning"]
Breakdown = Literal["horizon", "class"]
Origin = Literal["trained", "imported", "trivial", "submitted"]
Status = Literal["queued", "running", "interrupted", "failed", "diverged", "done"]
StoredIdentity = Annotated[
    TrainingIdentity,
    PlainValidator(lambda value: value if isinstance(value, TrainingIdentity) else TrainingIdentity.from_flat(value)),
    PlainSerializer(TrainingIdentity.flat),
]


class MetricRecord(Stored):
    name: str
    definition: Id
    """Covers the metric's revision, options and pretrained weights, and its source while that is being edited."""
    released_definition: Id
    """The same without the source."""
    options: Settings
    better: Literal["lower", "higher"] | None
    reliable_clips: int
    value: float | None = None
    """A set metric's. A frame metric's values are in `scores-<evaluation>-<definition>.npz`."""
    pooling: Pooling | None = None
    """If set, that file holds sums (clips, frames, terms), and this formula makes a score of their totals."""
    part: str | None = None
    """Which of a metric's several columns this is, such as a channel or a threshold."""
    part_of: Id | None = None
    """For such a column, the definition of the whole metric."""
    unit: str | None = None

    @property
    def sign(self) -> int:
        """A score times this is a loss: lower is better."""
        return -1 if self.better == "higher" else 1

    def is_of(self, definition: str) -> bool:
        return definition in (self.definition, self.part_of)


class EvaluationRecord(Stored):
    """One model's weights on one protocol, with one choice of the options that only affect prediction."""

    id: Id
    protocol: ProtocolInfo
    identity: Settings
    settings: Settings
    status: Status = "queued"
    error: str | None = None
    scores: list[MetricRecord] = []
    gflop: float | None = None
    seconds: float = 0


class Record(Stored):
    """One training with one seed, and every evaluation of its weights."""

    schema_version: int = SCHEMA_VERSION
    id: Id
    seed: int
    model: str
    sampler: str | None
    conditioning: str
    scale: str
    origin: Origin
    """`imported` weights were not trained here; a `trivial` model has none to train."""
    stochastic: bool
    identity: StoredIdentity
    """What `id` is the hash of, with the seed."""
    trained_on: ClipFormat | None = None
    """The task that the model was built for. A submission has none."""
    settings: Settings
    """Every resolved setting, defaults included."""
    status: Status = "queued"
    error: str | None = None
    weights: Id | None = None
    parameters: int | None = None
    training_clips: int | None = None
    pretraining_clips: int | None = None
    """What the weights that it started from had seen, where that is known."""
    optimiser: str | None = None
    """The classes of those that trained it."""
    seconds: float = 0
    environment: dict[str, Any] = {}
    evaluations: list[EvaluationRecord] = []

    def evaluation(self, evaluation_id: str) -> EvaluationRecord | None:
        return next((evaluation for evaluation in self.evaluations if evaluation.id == evaluation_id), None)

    def row(self, evaluation: EvaluationRecord) -> RowIdentity:
        return RowIdentity(self.identity, evaluation.identity)


class Comparison(Stored):
    """Two rows, by their keys: `a` minus `b`."""

    kind: ComparisonKind
    a: str
    b: str | None
    """None stands for the better trivial baseline."""
    late: bool = False
    """Its rows had met the test clips before it was declared."""


class Trial(Stored):
    """One point of a search, with its validation scores."""

    values: Settings
    short: float | None = None
    """After a part of the budget."""
    full: float | None = None
    """After all of it. A weak trial has none."""
    diverged: bool = False


class Search(Stored):
    metric: str
    better: Literal["lower", "higher"]
    trials: list[Trial] = Field(min_length=1)
    winner: int
    edges: list[str] = []
    """The keys in which nothing was tried beyond the winner."""
    logarithmic: list[str] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        keys = self.trials[0].values.keys()
        if not 0 <= self.winner < len(self.trials) or any(trial.values.keys() != keys for trial in self.trials):
            raise ValueError("its trials and its winner do not go together")
        return self

    @property
    def chosen(self) -> Settings:
        return self.trials[self.winner].values


class Treatment(Stored):
    """How a row came by its settings. It is no part of a run, which is the same however they were chosen."""

    search: Search | None = None
    tuned_recipe: bool = False
    """Its plugin says that this learning rate was tuned on this data."""
    flop: float | None = None
    """Its budget, if that was given in operations."""
    flop_per_clip: float | None = None
    """Of training, where that was counted."""


class LatexLabel(Stored):
    name: str
    """The entry's plain name, with which those of its rows begin."""
    source: str


class Claims(Stored):
    """What a command declared for one protocol, before it scored anything."""

    schema_version: int = SCHEMA_VERSION
    protocol: Id
    study: bool = False
    """Whether it comes from a study file. Only then can its comparisons count as planned."""
    description: str = ""
    seeds: int
    primary: str
    primary_definition: Id | None = None
    rows: dict[str, str | None]
    """Their keys, with the names that a study gave them."""
    latex: dict[str, LatexLabel] = {}
    """By row key, for the rows whose entry has one."""
    comparisons: list[Comparison]
    treatments: dict[str, Treatment] = {}
    """By row key, for the rows that have one to speak of."""
    implied: list[ComparisonKind] = []
    """Kinds of comparison that it does not list, and takes the default of."""
    unequal_budgets: bool = False
    unequal_pretraining: bool = False
    by: list[Breakdown] = []
    time: float = 0
    """When it was last run, which tells the current names and versions from earlier ones."""
