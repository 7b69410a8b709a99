"""A table's plots. The same records give the same bytes."""

import io
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vpbench.stats.intervals import estimate
from vpbench.tables.markup import printable
from vpbench.tables.pictures import MOST_ROWS
from vpbench.tables.rows import Row, Table

STYLE: Any = {
    "text.parse_math": False,  # a $ in a row's name is a $
    "svg.hashsalt": "vpbench",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
NO_DATE: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}

Shown = dict[int, Row]  # by the number of their colour


def figures(table: Table, kind: str) -> Iterator[tuple[str, bytes]]:
    """Each plot that the table has data for: its name, and its file as `kind` (svg, png or pdf)."""
    rows = dict(enumerate([row for row in table.rows if table.cell(row, table.primary)][:MOST_ROWS]))
    for name, draw in (("horizon", _horizon), ("training", _training), ("epsilon", _epsilon), ("cost", _cost)):
        with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):  # missing glyphs
            figure = Figure((7, 3), layout="constrained")
            draw(figure, table, rows)
            lines = {line.get_gid(): line for axes in figure.axes for line in axes.lines if line.get_gid()}
            if not lines:
                continue
            names = [printable(rows[int(str(gid))].name)[:60] for gid in lines]
            figure.legend(lines.values(), names, loc="outside right upper", frameon=False)
            buffer = io.BytesIO()
            figure.savefig(buffer, format=kind, dpi=150, metadata=NO_DATE[kind])
        yield name, buffer.getvalue()


def _band(axes: Axes, colour: int, x: Sequence[float], per_seed: Sequence[Any], style: str = "-") -> None:
    """The mean over seeds, with its 95% interval."""
    points = [estimate(values) for values in zip(*per_seed, strict=True)]
    mean, half = np.array([(point.mean, point.half_width or 0) for point in points]).T
    axes.plot(x, mean, style, color=f"C{colour}", gid=str(colour), markersize=3)
    axes.fill_between(x, mean - half, mean + half, color=f"C{colour}", alpha=0.15, linewidth=0)


def _horizon(figure: Figure, table: Table, rows: Shown) -> None:
    axes = figure.add_subplot(xlabel="frames ahead", ylabel=table.primary)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for colour, row in rows.items():
        if (cell := table.cell(row, table.primary)) and cell.per_frame:
            _band(axes, colour, range(1, table.protocol.horizon + 1), cell.per_frame, "--" if row.trivial else ".-")


def _logged(axes: Axes, rows: Shown, key: str, style: str = "-") -> None:
    for colour, row in rows.items():
        curves = []
        for run in row.done():
            with suppress(OSError, ValueError, KeyError):
                lines = json.loads(run.folder.log.read_bytes())["lines"]
                curves.append({line["step"]: line[key] for line in lines if key in line})
        if steps := sorted(set.intersection(*map(set, curves))) if curves else []:
            clips = [step * row.record.settings["train.batch_size"] for step in steps]
            _band(axes, colour, clips, [[curve[step] for step in steps] for curve in curves], style)


def _training(figure: Figure, table: Table, rows: Shown) -> None:
    _logged(figure.add_subplot(121, xlabel="clips seen", ylabel="training loss"), rows, "loss")
    _logged(figure.add_subplot(122, xlabel="clips seen", ylabel="validation MSE"), rows, "val_mse", ".-")


def _epsilon(figure: Figure, table: Table, rows: Shown) -> None:
    for place, part in ((121, "context"), (122, "future")):
        axes = figure.add_subplot(place, xlabel="clips seen", ylabel=f"ε of the {part}", ylim=(-0.03, 1.03))
        _logged(axes, rows, f"epsilon_{part}")


def _cost(figure: Figure, table: Table, rows: Shown) -> None:
    axes = figure.add_subplot(xlabel="GFLOP for one prediction", ylabel=table.primary)
    for colour, row in rows.items():
        if (cell := table.cell(row, table.primary)) and (cost := row.first.evaluation.gflop) is not None:
            axes.errorbar(cost, cell.estimate.mean, cell.estimate.half_width, color=f"C{colour}", capsize=3)
            axes.plot(cost, cell.estimate.mean, "o", color=f"C{colour}", gid=str(colour))
