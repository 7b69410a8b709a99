"""Many datasets, one answer: each row's skill over `copy_last`, on the protocols that the rows share."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import comb

import numpy as np

from vpbench.stats import aggregates
from vpbench.stats.aggregates import Aggregate
from vpbench.stats.differences import Difference, resolved, weighted_sum
from vpbench.tables.rows import Row, Table
from vpbench.tables.verdicts import Terms, compare, lost_seed

REFERENCE = "copy_last"


@dataclass
class Standing:
    """One row, on every dataset."""

    name: str
    rows: list[Row]
    skills: list[np.ndarray]
    mean: Aggregate
    interquartile_mean: Aggregate


@dataclass
class Lead:
    """Of a row over the next in the ranking."""

    a: Standing
    b: Standing
    test: Difference | None = None
    p: float | None = None
    """Corrected for all pairs of rows, since the ranking picked this one."""
    verdict: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def gap(self) -> float:
        return self.a.mean.value - self.b.mean.value


@dataclass
class Summary:
    conditioning: str
    metric: str
    tables: list[Table]
    standings: list[Standing]
    leads: list[Lead]
    left_out: list[str]
    """Rows that some of the tables lack."""


def beats(a: Standing, b: Standing) -> float:
    return aggregates.probability_of_improvement(a.skills, b.skills)


def summaries(tables: Sequence[Table]) -> list[Summary]:
    # Tables of the same trainings are not independent, so the one with the most clips stands for them.
    groups: dict[tuple[str, str], dict[str, Table]] = defaultdict(dict)
    for table in sorted(tables, key=lambda table: table.protocol.clips):
        if table.protocol.split == "test" and not table.protocol.trained_on and _reference(table) and _rows(table):
            data = next(iter(_rows(table).values())).record.identity.data
            groups[table.conditioning, table.columns[table.primary].definition][data] = table
    found = []
    for group in groups.values():
        chosen = [table for table in tables if any(table is other for other in group.values())]
        if len(chosen) > 1 and (summary := _summary(chosen)).standings:
            found.append(summary)
    return found


def _reference(table: Table) -> float | None:
    cells = (table.cell(row, table.primary) for row in table.rows if row.trivial and row.record.model == REFERENCE)
    return next((cell.estimate.mean for cell in cells if cell), None)


def _rows(table: Table) -> dict[str, Row]:
    return {row.name: row for row in table.rows if not row.trivial and table.cell(row, table.primary)}


def _weight(table: Table) -> float:
    """What turns a difference in the primary metric into one in skill."""
    reference = _reference(table)
    assert reference
    return -table.columns[table.primary].sign / abs(reference)


def _skills(table: Table, row: Row) -> np.ndarray:
    cell, reference = table.cell(row, table.primary), _reference(table)
    assert cell is not None
    assert reference is not None
    return (np.array(cell.per_seed) - reference) * _weight(table)


def _summary(tables: list[Table]) -> Summary:
    named = [_rows(table) for table in tables]
    shared = set.intersection(*map(set, named))
    standings = []
    for name in sorted(shared):
        rows = [some[name] for some in named]
        skills = [_skills(table, row) for table, row in zip(tables, rows, strict=True)]
        mean = aggregates.aggregate(skills, aggregates.mean)
        standings.append(
            Standing(name, rows, skills, mean, aggregates.aggregate(skills, aggregates.interquartile_mean))
        )
    standings.sort(key=lambda standing: -standing.mean.value)
    pairs, shown = comb(len(standings), 2), {row.name for table in tables for row in table.shown}
    standings = [standing for standing in standings if standing.name in shown]
    leads = [_lead(tables, a, b, pairs) for a, b in pairwise(standings)]
    left_out = sorted((set().union(*named) - shared) & shown)
    first = tables[0]
    # A heading may name a channel and a unit that the other datasets lack.
    metric = first.primary if len({table.primary for table in tables}) == 1 else first.columns[first.primary].name
    return Summary(first.conditioning, metric, tables, standings, leads, left_out)


def _lead(tables: list[Table], a: Standing, b: Standing, pairs: int) -> Lead:
    lead, tests = Lead(a, b), []
    for table, one, other in zip(tables, a.rows, b.rows, strict=True):
        contrast = compare("baseline", table, one, other, Terms())
        assert contrast is not None
        lead.notes += [f"{table.dataset}: {note}" for note in contrast.notes]
        if contrast.test:
            tests.append(contrast.test)
    if len(tests) < len(tables):
        return lead
    lead.test = weighted_sum(tests, [_weight(table) / len(tables) for table in tables])
    lead.p = min(lead.test.p * pairs, 1.0)
    lost = [note for table, row in zip(tables, a.rows, strict=True) if (note := lost_seed(table, row))]
    lead.notes += lost
    lead.verdict = "better" if resolved(lead.p) and not lost else "unresolved"
    return lead
