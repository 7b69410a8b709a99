"""A leaderboard: ranked tables and their verdicts."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from vpbench.errors import UserError, choose
from vpbench.records.schema import Claims
from vpbench.tables import verdicts
from vpbench.tables.names import name_rows
from vpbench.tables.rows import Row, Table, collect
from vpbench.tables.verdicts import Contrast


@dataclass
class Board:
    tables: list[Table]
    descriptions: list[str]
    problems: list[str]
    contrasts: list[Contrast] = field(default_factory=list)
    unresolved: dict[str, set[str]] = field(default_factory=dict)
    """For each table's slug, the keys of the rows that are not resolved from its best."""

    def only(self, protocols: Collection[str]) -> "Board":
        tables = [table for table in self.tables if table.protocol.id in protocols]
        return replace(self, tables=tables, contrasts=[c for c in self.contrasts if c.table.protocol.id in protocols])


def build(
    roots: list[Path],
    primary: str | None = None,
    baseline: str | None = None,
    preferred: Mapping[str, str] | None = None,
) -> Board:
    """`preferred` holds a primary metric for some protocols, by their id."""
    for root in roots:
        if not root.is_dir():
            raise UserError(f"There is no folder {root}.")
    found = collect(roots)
    if not (tables := found.tables):
        raise UserError("\n".join([*found.problems, f"There are no records under {', '.join(map(str, roots))}."]))
    claims = {table.protocol.id: [c for c in found.claims if c.protocol == table.protocol.id] for table in tables}
    descriptions = {study.description for studies in claims.values() for study in studies}
    board = Board(tables, sorted(descriptions - {""}), found.problems)
    if primary:
        choose(
            "primary metric",
            primary,
            {n for t in tables for h, s in t.columns.items() if s.better for n in (h, s.name)},
        )
    for table in tables:
        studies = claims[table.protocol.id]
        table.by = sorted({kind for study in studies for kind in study.by})
        name_rows(table.rows, {key: name for study in studies for key, name in study.rows.items() if name})
        _rank(
            table,
            [primary, (preferred or {}).get(table.protocol.id), *sorted(study.primary for study in studies), "mse"],
        )
    if baseline:
        choose("baseline", baseline, {name for table in tables for row in table.rows for name in _names(row)})
    for table in tables:
        if table.protocol.split == "test" and table.primary:
            _judge(board, table, claims[table.protocol.id], baseline)
    return board


def _rank(table: Table, wishes: list[str | None]) -> None:
    directed = [(heading, score.name) for heading, score in table.columns.items() if score.better]
    matches = (names[0] for wish in wishes for names in directed if wish in names)
    table.primary = next(matches, directed[0][0] if directed else "")
    sign = -1 if table.primary and table.columns[table.primary].better == "higher" else 1

    def place(row: Row) -> tuple[float, str]:
        cell = table.cell(row, table.primary)
        return sign * cell.estimate.mean if cell else math.inf, row.name

    table.rows.sort(key=place)


def _names(row: Row) -> list[str]:
    return list(filter(None, (row.name, row.record.model, row.record.sampler)))


def _judge(board: Board, table: Table, claims: list[Claims], baseline: str | None) -> None:
    named = [row for row in table.rows if row.name == baseline] or [
        row for row in table.rows if baseline in _names(row)
    ]
    if len(named) > 1:
        raise UserError(f"The baseline '{baseline}' could be {' or '.join(repr(row.name) for row in named)}.")
    board.contrasts += verdicts.baseline_contrasts(table, claims, named[0] if named else None)
    board.unresolved[table.slug] = verdicts.unresolved_from_best(table)
    for other in board.tables if table.conditioning == "frames+label" else ():
        if other.protocol.id == table.protocol.id and other is not table:
            board.contrasts += verdicts.label_contrasts(table, other, claims)
