"""The grid of a table's scores, alone or beside other tables'."""

from collections.abc import Sequence
from dataclasses import replace

from vpbench.tables import notes, terms
from vpbench.tables.facts import COSTS, FACTS
from vpbench.tables.grids import NOTHING, Grid, Text, lines_of, name_of, numbers
from vpbench.tables.layout import Layout
from vpbench.tables.notation import Measured
from vpbench.tables.rows import Table
from vpbench.tables.verdicts import unresolved_from_best

ARROWS = {"lower": " ↓", "higher": " ↑", None: ""}


def ranking(table: Table, layout: Layout) -> Grid:
    wanted = table.chosen_columns or _usual_columns(table, layout)
    unresolved = unresolved_from_best(table) if table.primary in wanted else set()
    headings, columns = ["row"], [[name_of(row) for row in table.shown]]
    for name in wanted:
        if name in table.columns:
            headings.append(_heading(table, name))
            columns.append(_scores(table, name, layout.spread, unresolved if name == table.primary else set()))
        else:
            headings.append(layout.rename.get(name, name))
            columns.append([FACTS[name](row) for row in table.shown])
    grid = Grid("scores", "", headings, lines_of(columns), advice=list(notes.advice(table)))
    grid.remarks = [*notes.remarks(table, bool(unresolved)), *notes.unseen(table, wanted)]
    if layout.paper:
        spreads = any("±" in cell.tail for line in grid.lines for cell in line)
        legend = f"{notes.cells(layout.spread)}; the best is in bold." if spreads else "The best is in bold."
        grid.remarks[:0] = notes.clips(table.protocol), legend
        grid.advice.insert(0, f"Protocol {table.protocol.id[:8]}.")
    else:
        grid.caption = notes.caption(table, layout.spread)
    return grid


def _usual_columns(table: Table, layout: Layout) -> list[str]:
    if layout.paper or layout.side_by_side:
        return list(table.columns)
    return ["seeds", *table.columns, *COSTS, *terms.differing(table)]


def _heading(table: Table, name: str) -> str:
    score = table.columns[name]
    marks = " ‡" * (table.protocol.clips < score.reliable_clips) + " §" * bool(table.trivial_winner(name))
    return table.notation(name).heading(name) + ARROWS[score.better] + marks


def _scores(table: Table, name: str, spread: str, unresolved: set[str]) -> list[Text]:
    cells = [table.cell(row, name) for row in table.shown]
    means = [cell.estimate.mean for cell in cells if cell]
    best = {"lower": min(means, default=None), "higher": max(means, default=None), None: None}
    texts = numbers([Measured.of(cell.estimate, spread) if cell else None for cell in cells], table.notation(name))
    for i, (row, cell) in enumerate(zip(table.shown, cells, strict=True)):
        if cell:
            marks = " †" * (row.key in unresolved) + f" (n={len(cell.seeds)})" * (cell.seeds != row.seeds("done"))
            is_best = cell.estimate.mean == best[table.columns[name].better]
            texts[i] = replace(texts[i], bold=is_best, tail=texts[i].tail + marks)
    return texts


def side_by_side(tables: Sequence[Table], order: Sequence[str], layout: Layout) -> Grid:
    """Rows of one name share a line, in the given order or else in that of the first table that has them."""
    grids, titles = [ranking(table, layout) for table in tables], notes.distinct_titles(tables)
    firsts = {line[0].text: line[0] for grid in reversed(grids) for line in grid.lines}
    names = [name for name in dict.fromkeys([*order, *(ln[0].text for g in grids for ln in g.lines)]) if name in firsts]
    joined = Grid("scores", "", grids[0].headings[:1], [[firsts[name]] for name in names], groups=[""])
    for title, grid in zip(titles, grids, strict=True):
        width = len(grid.headings) - 1
        joined.headings += grid.headings[1:]
        joined.groups += [title] * width
        own = {line[0].text: line[1:] for line in grid.lines}
        for name, line in zip(names, joined.lines, strict=True):
            line += own.get(name, [Text(NOTHING)] * width)
    joined.remarks = _merged(titles, [[grid.caption, *grid.remarks] for grid in grids])
    joined.advice = _merged(titles, [grid.advice for grid in grids])
    return joined


def _merged(titles: Sequence[str], sentences: Sequence[Sequence[str]]) -> list[str]:
    """First what holds for all tables, then each one's own, under its title."""
    shared = [sentence for sentence in sentences[0] if sentence and all(sentence in some for some in sentences)]
    own = [" ".join(sentence for sentence in some if sentence and sentence not in shared) for some in sentences]
    return shared + [f"{title}: {text}" for title, text in zip(titles, own, strict=True) if text]
