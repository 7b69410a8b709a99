"""A leaderboard as a layout asks for it. Rows that are not shown stay in every test, so no choice changes a verdict."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from vpbench.errors import UserError, choose
from vpbench.records.schema import MetricRecord
from vpbench.tables.board import Board, rows_named
from vpbench.tables.distortions import DistortionTable
from vpbench.tables.facts import FACTS
from vpbench.tables.layout import EVERY, Layout
from vpbench.tables.notation import Notation
from vpbench.tables.rows import Row, Table

ACRONYMS = "mse", "mae", "psnr", "ssim", "lpips", "fvd", "kvd", "rmse", "acc", "csi", "hss", "fss", "crps"
"""A paper has these in capitals."""


def chosen(board: Board, layout: Layout) -> Board:
    rename = ({name: name.upper() for name in ACRONYMS} if layout.paper else {}) | dict(layout.rename)
    distorted = (_distortion_view(table, layout, rename) for table in board.distortions)
    distortions = [view for view in distorted if view.rows and view.columns and _is_wanted(view, layout)]
    if board.distortions and (not board.tables or (layout.rows and distortions)):
        _check_distortion_names(board.distortions, layout)
        if not distortions:
            raise UserError("No table has one of those rows together with one of those columns, in that split.")
        return replace(board, tables=[], contrasts=[], distortions=distortions)
    if not board.tables:  # a command whose runs all failed before they had a record
        return board
    tables = _tables(board.tables, layout)
    _check_names(tables, layout)
    rows = {id(row): _renamed(row, layout.rename) for table in board.tables for row in table.rows}
    views = {id(table): view for table in tables if (view := _view(table, layout, rename, rows)).shown}
    if not views:
        raise UserError("No table has one of those rows together with one of those columns.")
    contrasts = [
        replace(one, table=views[id(one.table)], a=rows[id(one.a)], b=rows[id(one.b)])
        for one in board.contrasts
        if id(one.table) in views and views[id(one.table)].shows(one.a)
    ]
    order = [rows[id(row)].name for name in layout.rows for table in tables for row in rows_named(table, name)]
    order = list(dict.fromkeys(order))
    return replace(board, tables=list(views.values()), contrasts=contrasts, order=order, distortions=distortions)


def _is_wanted(table: DistortionTable, layout: Layout) -> bool:
    named = not layout.datasets or bool({table.protocol.dataset, table.protocol.id[:8]} & set(layout.datasets))
    return named and not layout.conditionings and layout.split in (None, table.protocol.split)


def _distortion_view(table: DistortionTable, layout: Layout, rename: Mapping[str, str]) -> DistortionTable:
    """A kind of distortion stands for all its strengths."""
    view = DistortionTable(table.protocol, rename.get(table.dataset, table.dataset), {}, {}, {})
    for wanted in layout.rows or table.rows:
        found = {name: row for name, row in table.rows.items() if wanted in (name, row.distortion.kind)}
        view.rows |= {layout.rename.get(name, name): row for name, row in found.items()}
    for wanted in layout.columns or table.columns:
        for heading, score in table.columns.items():
            if wanted in (heading, score.name):
                view.columns[_heading(heading, score, rename)] = score
                view.notations[_heading(heading, score, rename)] = _notation(heading, score, layout)
    return view


def _check_distortion_names(tables: list[DistortionTable], layout: Layout) -> None:
    rows = [name for table in tables for own, row in table.rows.items() for name in (own, row.distortion.kind)]
    scores = [name for table in tables for heading, score in table.columns.items() for name in (heading, score.name)]
    datasets = [name for table in tables for name in (table.dataset, table.protocol.id[:8])]
    for what, given, known in (
        ("row", layout.rows, rows),
        ("metric", {*layout.columns, *layout.digits, *layout.exponents} - {EVERY}, scores),
        ("dataset", layout.datasets, datasets),
        ("row, column or dataset", layout.rename, [*rows, *scores, *datasets]),
    ):
        for name in given:
            choose(what, name, known)
    for table in tables:
        _check_distinct("rows", (layout.rename.get(name, name) for name in table.rows))
        _check_distinct("columns", (_heading(name, score, layout.rename) for name, score in table.columns.items()))


def _tables(tables: list[Table], layout: Layout) -> list[Table]:
    def names(table: Table) -> tuple[str, str]:
        return table.protocol.dataset, table.protocol.id[:8]

    if layout.datasets:
        for name in layout.datasets:
            choose("dataset", name, (name for table in tables for name in names(table)))
        tables = list({id(t): t for name in layout.datasets for t in tables if name in names(t)}.values())
    if layout.conditionings:
        for name in layout.conditionings:
            choose("conditioning", name, (table.conditioning for table in tables))
        tables = [table for name in layout.conditionings for table in tables if table.conditioning == name]
    split = layout.split or ("test" if layout.paper else None)
    kept = [table for table in tables if split in (None, table.protocol.split)]
    if not kept:
        raise UserError(f"None of these tables is of the split '{split}'. Give --split {tables[0].protocol.split}.")
    return kept


def _check_names(tables: list[Table], layout: Layout) -> None:
    rows = [row for table in tables for row in table.rows]
    scores = [name for table in tables for heading, score in table.columns.items() for name in (heading, score.name)]
    for name in layout.rows:
        choose("row", name, (name for row in rows for name in row.names))
    for name in layout.columns:
        choose("column", name, [*scores, *FACTS])
    for name in {*layout.digits, *layout.exponents} - {EVERY}:
        choose("metric", name, scores)
    datasets = [table.protocol.dataset for table in tables]
    for name in layout.rename:
        choose("row, column or dataset", name, [*(row.name for row in rows), *scores, *FACTS, *datasets])


def _renamed(row: Row, rename: Mapping[str, str]) -> Row:
    if row.name not in rename:
        return row
    name = rename[row.name]
    return replace(row, name=name, family=name if row.family == row.name else row.family, latex=None)


def _view(table: Table, layout: Layout, rename: Mapping[str, str], rows: Mapping[int, Row]) -> Table:
    headings = {heading: _heading(heading, score, rename) for heading, score in table.columns.items()}
    view = replace(
        table,
        rows=[rows[id(row)] for row in table.rows],
        columns={headings[heading]: score for heading, score in table.columns.items()},
        primary=headings.get(table.primary, ""),
        renamed=rename.get(table.protocol.dataset),
        notations={headings[heading]: _notation(heading, score, layout) for heading, score in table.columns.items()},
    )
    if layout.rename:
        _check_distinct("rows", (row.name for row in view.rows))
        _check_distinct("columns", [*headings.values(), *(rename.get(fact, fact) for fact in FACTS)])
    if layout.rows:
        view.chosen_rows = list(dict.fromkeys(row.key for name in layout.rows for row in rows_named(table, name)))
    if layout.columns:
        found = [headings.get(heading, heading) for name in layout.columns for heading in _columns(table, name)]
        view.chosen_columns = list(dict.fromkeys(found))
        if not found:
            view.chosen_rows = []
    return view


def _columns(table: Table, name: str) -> list[str]:
    """A metric's name stands for all its columns."""
    if name in table.columns or name in FACTS:
        return [name]
    return [heading for heading, score in table.columns.items() if score.name == name]


def _heading(heading: str, score: MetricRecord, rename: Mapping[str, str]) -> str:
    return rename.get(heading) or rename.get(score.name, score.name) + heading.removeprefix(score.name)


def _notation(heading: str, score: MetricRecord, layout: Layout) -> Notation:
    def given(values: Mapping[str, int]) -> int | None:
        return next((values[name] for name in (heading, score.name, EVERY) if name in values), None)

    return Notation(given(layout.digits), given(layout.exponents) or 0)


def _check_distinct(what: str, names: Iterable[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"--rename would give two {what} of a table the name '{twice[0]}'.")
