"""The tables of distorted true futures. They stand apart from those of models, and nothing in them is ranked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from vpbench.records.distortions import DistortedRow, DistortionRecord, OnFewerClips, Score
from vpbench.records.protocols import ProtocolInfo
from vpbench.records.schema import MetricRecord
from vpbench.tables import notes
from vpbench.tables.collecting import heading_of
from vpbench.tables.grids import Grid, Section, Text, lines_of, numbers
from vpbench.tables.notation import Measured, Notation
from vpbench.tables.ranking import ARROWS

GIVEN = "distorted truth"
"""It stands where a model's table has its conditioning."""
NO_PREDICTIONS = "These rows are made from the true future. They are not predictions, and are not ranked."
OTHERS = "other true clips"
MEANINGS = {
    "frozen": "the last N frames repeat the frame before them",
    "blurred": "a Gaussian blur with σ = N pixels",
    "shuffled": "the last N frames are in a random order",
    "reversed": "the last N frames run backwards",
    "shifted": "every frame is moved N pixels to the right",
    "noisy": "Gaussian noise with σ = N is added, on a range of 1",
}


@dataclass
class DistortionTable:
    protocol: ProtocolInfo
    dataset: str
    rows: dict[str, DistortedRow]
    """By name."""
    columns: dict[str, MetricRecord]
    """By heading."""
    notations: dict[str, Notation]

    def score(self, name: str, heading: str) -> Score | None:
        return self.rows[name].scores.get(self.columns[heading].definition)


def table_of(record: DistortionRecord) -> DistortionTable:
    columns: dict[str, MetricRecord] = {}
    for metric in record.metrics:
        columns[heading_of(metric, columns)] = metric
    rows = {str(row.distortion): row for row in record.rows}
    return DistortionTable(record.protocol, record.protocol.dataset, rows, columns, dict.fromkeys(columns, Notation()))


def title(table: DistortionTable, tables: Sequence[DistortionTable]) -> str:
    alike = sum(other.dataset == table.dataset for other in tables) > 1
    return f"{table.dataset} {table.protocol.id[:8]}, {GIVEN}" if alike else f"{table.dataset}, {GIVEN}"


def sections(tables: Sequence[DistortionTable]) -> Iterator[Section]:
    for table in tables:
        by_clips = (_by_clips(table, heading) for heading in table.columns)
        yield Section(title(table, tables), [_scores(table), *filter(None, by_clips)])


def _scores(table: DistortionTable) -> Grid:
    headings, columns = ["distortion"], [[Text(name) for name in table.rows]]
    kinds = dict.fromkeys(row.distortion.kind for row in table.rows.values())
    remarks = [f"{kind} N: {MEANINGS[kind]}." for kind in kinds if kind in MEANINGS]
    for heading, metric in table.columns.items():
        scores = [table.score(name, heading) for name in table.rows]
        measured = [Measured(one.mean, one.half_width) if one and one.mean is not None else None for one in scores]
        unreliable = notes.unreliable(heading, metric, table.protocol)
        headings.append(table.notations[heading].heading(heading) + ARROWS[metric.better] + " ‡" * bool(unreliable))
        columns.append(numbers(measured, table.notations[heading]))
        remarks += unreliable
    caption = (
        f"{NO_PREDICTIONS} Protocol {table.protocol.id[:8]}: {notes.clips(table.protocol)} "
        "Cells are the mean over the clips ± half its 95% interval."
    )
    return Grid("scores", "", headings, lines_of(columns), caption, [*table.protocol.notes, *remarks])


def _by_clips(table: DistortionTable, heading: str) -> Grid | None:
    curves: dict[str, dict[int, OnFewerClips]] = {}
    for name in table.rows:
        if (score := table.score(name, heading)) and score.by_clips and score.mean is not None:
            if score.against_others:
                curves[OTHERS] = score.against_others
            curves[name] = score.by_clips | {table.protocol.clips: OnFewerClips(mean=score.mean)}
    if not curves:
        return None
    sizes, notation = sorted({size for curve in curves.values() for size in curve}), table.notations[heading]
    # All columns are of one metric, so they share their precision.
    points = [curve.get(size) for curve in curves.values() for size in sizes]
    written = iter(numbers([Measured(one.mean, one.std) if one else None for one in points], notation))
    lines = [[Text(name), *(next(written) for _ in sizes)] for name in curves]
    caption = (
        "The mean ± the standard deviation over random sets of so many clips. As for a model, a row's clips are "
        f"compared with their own true futures. Only the row of {OTHERS} compares two separate sets of true futures, "
        "which come from the same distribution."
    )
    headings = ["distortion", *(f"{size} clips" for size in sizes)]
    return Grid("breakdowns", f"{notation.heading(heading)} by the number of clips", headings, lines, caption)


def as_dict(table: DistortionTable) -> dict[str, Any]:
    rows = []
    for name, row in table.rows.items():
        scores = {h: score.model_dump(mode="json") for h in table.columns if (score := table.score(name, h))}
        rows.append({"name": name, **row.distortion._asdict(), "metrics": scores})
    return {"protocol": table.protocol.model_dump(exclude={"trained_on"}), "notes": [NO_PREDICTIONS], "rows": rows}


def csv_lines(table: DistortionTable) -> Iterator[dict[str, Any]]:
    for name in table.rows:
        for heading in table.columns:
            if (score := table.score(name, heading)) is None or score.mean is None:
                continue
            about = _about(table, name) | {"metric": heading}
            line = about | {"part": "all", "mean": score.mean}
            if score.half_width is not None:
                line |= {"ci95_low": score.mean - score.half_width, "ci95_high": score.mean + score.half_width}
            yield line
            for words, curve in (("clips", score.by_clips), ("clips against others", score.against_others)):
                for size, one in curve.items():
                    yield about | {"part": f"{size} {words}", "mean": one.mean, "std": one.std}


def frame_lines(table: DistortionTable) -> Iterator[dict[str, Any]]:
    for name in table.rows:
        yield _about(table, name) | {h: score.mean for h in table.columns if (score := table.score(name, h))}


def _about(table: DistortionTable, name: str) -> dict[str, Any]:
    protocol = table.protocol
    about = {"dataset": table.dataset, "protocol": protocol.id, "split": protocol.split, "horizon": protocol.horizon}
    return about | {"conditioning": GIVEN, "name": name}
