"""The scores of distorted true futures. They belong to no run, so no ranking or verdict can include them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from pydantic import Field, FiniteFloat

from vpbench import files
from vpbench.errors import UserError
from vpbench.records.protocols import ProtocolInfo, Stored
from vpbench.records.schema import SCHEMA_VERSION, MetricRecord
from vpbench.records.store import read_json

SUFFIX = ".distortions.json"

Kind = Literal["unchanged", "frozen", "blurred", "shuffled", "reversed", "shifted", "noisy"]


class Distortion(NamedTuple):
    kind: Kind
    strength: float = 0

    def __str__(self) -> str:
        return f"{self.kind} {self.strength:g}" if self.strength else self.kind


class OnFewerClips(Stored):
    """A set metric over random sets of one size."""

    mean: FiniteFloat
    std: FiniteFloat | None = None


class Score(Stored):
    mean: FiniteFloat | None
    half_width: FiniteFloat | None = None
    """Of the 95% interval over the clips."""
    by_clips: dict[int, OnFewerClips] = Field(default_factory=dict)
    against_others: dict[int, OnFewerClips] = Field(default_factory=dict)
    """For the unchanged truth: the same, with other clips on the two sides."""


class DistortedRow(Stored):
    distortion: Distortion
    scores: dict[str, Score] = Field(default_factory=dict)
    """By definition."""


class DistortionRecord(Stored):
    """All that has been scored on one protocol."""

    schema_version: int = SCHEMA_VERSION
    revision: int
    protocol: ProtocolInfo
    description: str = ""
    metrics: list[MetricRecord] = Field(default_factory=list)
    rows: list[DistortedRow] = Field(default_factory=list)
    time: float = 0

    def scores_of(self, distortion: Distortion) -> dict[str, Score]:
        return next((row.scores for row in self.rows if row.distortion == distortion), {})

    def add(self, distortion: Distortion, found: Iterable[tuple[MetricRecord, Score]]) -> None:
        """A metric whose code has been edited takes the place of its earlier version."""
        rows = {row.distortion: row for row in self.rows}
        row = rows.setdefault(distortion, DistortedRow(distortion=distortion))
        columns = {(metric.released_definition, metric.part): metric for metric in self.metrics}
        for metric, score in found:
            columns[metric.released_definition, metric.part] = metric.model_copy(update={"value": None})
            row.scores[metric.definition] = score
        self.metrics = list(columns.values())
        self.rows = [rows[one] for one in sorted(rows, key=lambda one: (get_args(Kind).index(one.kind), one.strength))]


def place(out: Path, protocol: ProtocolInfo) -> Path:
    return out / f"{files.slug(protocol.dataset)}-{protocol.id}{SUFFIX}"


def write(out: Path, record: DistortionRecord) -> None:
    files.write(place(out, record.protocol), record.model_dump_json(indent=1) + "\n")


def distortion_files(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(SUFFIX) and name[0] != ".")


def read_distortions(roots: Iterable[Path], problems: list[str]) -> list[DistortionRecord]:
    """Several records of one protocol become one, in which the later scores stand."""
    found = []
    for path in (path for root in roots for path in distortion_files(root)):
        try:
            found.append(read_json(path, DistortionRecord))
        except UserError as error:
            problems.append(str(error))
    merged: dict[str, DistortionRecord] = {}
    for record in sorted(found, key=lambda record: (record.revision, record.time)):
        earlier = merged.get(record.protocol.id)
        merged[record.protocol.id] = _joined(earlier, record) if earlier else record
    return sorted(merged.values(), key=lambda record: (record.protocol.dataset, record.protocol.id))


def _joined(earlier: DistortionRecord, later: DistortionRecord) -> DistortionRecord:
    if earlier.revision != later.revision:
        return later
    joined = earlier.model_copy(update={"description": later.description, "time": later.time})
    for row in later.rows:
        joined.add(row.distortion, [(m, row.scores[m.definition]) for m in later.metrics if m.definition in row.scores])
    return joined


def publish_distortions(sources: Iterable[Path], home: Path) -> None:
    """A record holds neither frames nor paths, so it is published as it is."""
    for record in read_distortions([*sources, home], problems=[]):  # the leaderboard names those that are damaged
        write(home, record)
