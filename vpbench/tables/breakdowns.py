"""A table's primary metric for each predicted frame, or for each class."""

from collections.abc import Mapping, Sequence

import numpy as np

from vpbench.stats.intervals import Estimate, estimate
from vpbench.tables import notes
from vpbench.tables.grids import Grid, Text, lines_of, numbers
from vpbench.tables.layout import Layout
from vpbench.tables.notation import Measured
from vpbench.tables.rows import Cell, Table


def by_class(table: Table, cell: Cell) -> dict[str, Estimate]:
    if table.labels is None or not cell.per_frame:
        return {}
    members = {name: table.labels == i for i, name in enumerate(table.protocol.classes)}
    return _defined({name: cell.over(clips) for name, clips in members.items() if clips.any()})


def by_frame(cell: Cell) -> dict[str, Estimate]:
    return _defined({f"+{i}": values for i, values in enumerate(zip(*cell.per_frame, strict=True), 1)})


def _defined(per_seed: Mapping[str, Sequence[float]]) -> dict[str, Estimate]:
    return {name: estimate(values) for name, values in per_seed.items() if np.isfinite(values).all()}


def breakdown(table: Table, kind: str, layout: Layout) -> Grid | None:
    cells = [(row, cell) for row in table.shown if (cell := table.cell(row, table.primary))]
    parts = [by_class(table, cell) if kind == "class" else by_frame(cell) for _, cell in cells]
    if not any(parts):
        return None
    fullest = max(parts, key=len)
    keys, notation = list(fullest), table.notation(table.primary)
    # All columns are of one metric, so they share their precision.
    measured = [Measured.of(part[key], layout.spread) if key in part else None for part in parts for key in keys]
    written = numbers(measured, notation)
    columns = [list(map(Text, keys)), *(written[i : i + len(keys)] for i in range(0, len(written), len(keys)))]
    headings = [kind, *(row.name for row, _ in cells)]
    grid = Grid("breakdowns", f"{notation.heading(table.primary)} by {kind}", headings, lines_of(columns))
    grid.named = [None, *(row for row, _ in cells)]
    grid.caption = f"{notes.cells(layout.spread)}." if layout.paper else ""
    return grid
