"""A leaderboard: ranked tables and their verdicts."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from vpbench.errors import UserError, choose
from vpbench.records.distortions import read_distortions
from vpbench.records.schema import Claims
from vpbench.tables.collecting import collect
from vpbench.tables.comparisons import contrasts_of
from vpbench.tables.distortions import DistortionTable, table_of
from vpbench.tables.names import label_rows, name_rows
from vpbench.tables.rows import Row, Table
from vpbench.tables.verdicts import Contrast


@dataclass
class Board:
    tables: list[Table]
    descriptions: list[str]
    problems: list[str]
    contrasts: list[Contrast] = field(default_factory=list)
    order: list[str] = field(default_factory=list)
    """The names of the rows that the user chose, in their order."""
    distortions: list[DistortionTable] = field(default_factory=list)

    def ranked_as(self, declared: Sequence[Claims]) -> bool:
        """Whether the tables of these claims are ranked by the metrics that they name."""
        pairs = [
            (table, claims) for table in self.tables for claims in declared if claims.protocol == table.protocol.id
        ]
        return all(table.heading_of(claims) in (table.primary, None) for table, claims in pairs)

    def only(self, protocols: Collection[str], distorted: Collection[str] = ()) -> Board:
        tables = [table for table in self.tables if table.protocol.id in protocols]
        contrasts = [one for one in self.contrasts if one.table.protocol.id in protocols]
        distortions = [table for table in self.distortions if table.protocol.id in distorted]
        return replace(self, tables=tables, contrasts=contrasts, distortions=distortions)


def build(
    roots: list[Path], primary: str | None = None, baseline: str | None = None, own: Sequence[Claims] = ()
) -> Board:
    """`own` are the claims of the command that asks, whose primary metrics then come first."""
    for root in roots:
        if not root.is_dir():
            raise UserError(f"There is no folder {root}.")
    found = collect(roots)
    distorted = read_distortions(roots, found.problems)
    if not (tables := found.tables) and not distorted:
        raise UserError("\n".join([*found.problems, f"There are no records under {', '.join(map(str, roots))}."]))
    claims = {table.protocol.id: [c for c in found.claims if c.protocol == table.protocol.id] for table in tables}
    descriptions = {study.description for some in claims.values() for study in _current_studies(some)}
    descriptions |= {record.description for record in distorted}
    board = Board(tables, sorted(descriptions - {""}), found.problems, distortions=list(map(table_of, distorted)))
    if primary:
        directed = [(heading, s.name) for table in tables for heading, s in table.columns.items() if s.better]
        choose("primary metric", primary, (name for names in directed for name in names))
    rows: dict[str, dict[str, Row]] = defaultdict(dict)
    for table in tables:
        declared = claims[table.protocol.id]
        table.by = sorted({kind for study in _current_studies(declared) for kind in study.by})
        name_rows(table.rows, declared)
        label_rows(table.rows, found.claims)
        _rank(table, primary, [*(c for c in own if c.protocol == table.protocol.id), *_by_authority(declared)])
        rows[table.protocol.id] |= {row.key: row for row in table.rows}
    if baseline:
        choose("baseline", baseline, {name for table in tables for row in table.rows for name in row.names})
    for table in tables:
        if table.protocol.split == "test" and table.primary:
            against = _named(table, baseline) if baseline else None
            board.contrasts += contrasts_of(table, rows[table.protocol.id], claims[table.protocol.id], against)
    return board


def _current_studies(claims: Sequence[Claims]) -> list[Claims]:
    """Without the earlier drafts of a study: those whose rows a later one holds too."""
    studies = [one for one in claims if one.study]
    return [
        study
        for study in studies
        if not any(later.time > study.time and later.rows.keys() >= study.rows.keys() for later in studies)
    ]


def _by_authority(claims: Sequence[Claims]) -> list[Claims]:
    """A study that planned its comparisons keeps the table's primary metric, whatever is run beside it later."""

    def authority(one: Claims) -> tuple[bool, bool, float]:
        planned = one.study and (bool(one.implied) or any(not comparison.late for comparison in one.comparisons))
        return planned, one.study, one.time

    return sorted(claims, key=authority, reverse=True)


def _rank(table: Table, asked: str | None, claims: Sequence[Claims]) -> None:
    choices = [table.heading_named(asked) if asked else None, *map(table.heading_of, claims)]
    choices += map(table.heading_named, ["mse", *table.columns])
    table.primary = next(filter(None, choices), "")
    losses = table.losses(table.primary)
    table.rows.sort(key=lambda row: (losses.get(row.key, math.inf), row.name))


def rows_named(table: Table, name: str) -> list[Row]:
    """The row of that name, or else those of that model or sampler."""
    return [row for row in table.rows if row.name == name] or [row for row in table.rows if name in row.names]


def _named(table: Table, name: str) -> Row | None:
    rows = rows_named(table, name)
    if len(rows) > 1:
        raise UserError(f"The baseline '{name}' could be {' or '.join(repr(row.name) for row in rows)}.")
    return rows[0] if rows else None
