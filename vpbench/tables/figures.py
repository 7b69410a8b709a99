"""A table's plots. The same records give the same bytes."""

import io
import json
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from vpbench.records.identity import shown_value
from vpbench.records.pairing import CONTROL
from vpbench.records.schema import Search
from vpbench.records.store import read_bytes
from vpbench.stats.intervals import Estimate, estimate
from vpbench.stats.searches import expected_best
from vpbench.tables import budgets
from vpbench.tables.markup import printable
from vpbench.tables.pictures import MOST_ROWS, drawn
from vpbench.tables.rows import Row, Table

STYLE: Any = {
    "text.parse_math": False,  # a $ in a row's name is a $
    "svg.hashsalt": "vpbench",
    "svg.fonttype": "none",  # text, which is smaller than its outlines
    "pdf.fonttype": 42,
    "image.composite_image": False,  # which would resample a strip's frames
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
NO_DATE: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}

Shown = dict[int, Row]  # by the number of their colour


PLOTS = "horizon", "training", "epsilon", "cost", "compute", "search", "trials"


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):  # missing glyphs
        yield


def figures(table: Table, kind: str, wanted: Sequence[str] = PLOTS) -> Iterator[tuple[str, bytes]]:
    """Each plot that the table has data for: its name, and its file as `kind` (svg, png or pdf)."""
    rows = dict(enumerate(drawn(table, [row for row in table.shown if table.cell(row, table.primary)])))
    drawings = dict(zip(PLOTS, (_horizon, _training, _epsilon, _cost, _compute, _search, _trials), strict=True))
    for name in wanted:
        with styled():
            figure = Figure((7, 3), layout="constrained")
            drawings[name](figure, table, rows)
            lines = {line.get_gid(): line for axes in figure.axes for line in axes.lines if line.get_gid()}
            if not lines:
                continue
            labels = {gid: rows[int(str(gid))].name for gid in lines} if name != "compute" else _families(table)
            names = [printable(labels[gid])[:60] for gid in lines]
            figure.legend(lines.values(), names, loc="outside right upper", frameon=False)
            buffer = io.BytesIO()
            figure.savefig(buffer, format=kind, dpi=150, metadata=NO_DATE[kind])
        yield name, buffer.getvalue()


def _band(axes: Axes, colour: int, x: Sequence[float], per_seed: Sequence[Any], style: str = "-") -> None:
    """The mean over seeds, with its 95% interval."""
    _estimates(axes, colour, x, [estimate(values) for values in zip(*per_seed, strict=True)], style)


def _estimates(axes: Axes, colour: int, x: Sequence[float], points: Sequence[Estimate], style: str) -> None:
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
                lines = json.loads(read_bytes(run.folder.log))["lines"]
                curves.append({line["step"]: line[key] for line in lines if key in line})
        if steps := sorted(set.intersection(*map(set, curves))) if curves else []:
            clips = [step * row.record.settings["train.batch_size"] for step in steps]
            _band(axes, colour, clips, [[curve[step] for step in steps] for curve in curves], style)


def _training(figure: Figure, table: Table, rows: Shown) -> None:
    _logged(figure.add_subplot(121, xlabel="clips seen", ylabel="training loss"), rows, "loss")
    _logged(figure.add_subplot(122, xlabel="clips seen", ylabel="validation MSE"), rows, "val_mse", ".-")


def _epsilon(figure: Figure, table: Table, rows: Shown) -> None:
    if all(row.record.sampler in (None, CONTROL) for row in rows.values()):
        return  # ε is constant
    for place, part in ((121, "context"), (122, "future")):
        axes = figure.add_subplot(place, xlabel="clips seen", ylabel=f"ε of the {part}", ylim=(-0.03, 1.03))
        _logged(axes, rows, f"epsilon_{part}")


def _cost(figure: Figure, table: Table, rows: Shown) -> None:
    axes = figure.add_subplot(xlabel="GFLOP for one prediction", ylabel=table.primary)
    for colour, row in rows.items():
        if (cell := table.cell(row, table.primary)) and (cost := row.first.evaluation.gflop) is not None:
            axes.errorbar(cost, cell.estimate.mean, cell.estimate.half_width, color=f"C{colour}", capsize=3)
            axes.plot(cost, cell.estimate.mean, "o", color=f"C{colour}", gid=str(colour))


def _logarithmic(axes: Axes) -> None:
    """For axes that hold their data already."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))  # the default is maths, which STYLE turns off
    axes.xaxis.set_minor_formatter(NullFormatter())
    low, high = axes.get_xlim()
    if high < 100 * low:  # too few powers of ten to read the axis by
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def _families(table: Table) -> dict[str | None, str]:
    return {str(colour): name for colour, name in enumerate(budgets.curves(table))}


def _compute(figure: Figure, table: Table, rows: Shown) -> None:
    curves = [list(curve.values()) for curve in budgets.curves(table).values()][:MOST_ROWS]
    counted = all(row.training_flop for curve in curves for row in curve)
    axes = figure.add_subplot(xlabel="training FLOP" if counted else "clips seen", ylabel=table.primary)
    for colour, curve in enumerate(curves):
        x = [(row.training_flop if counted else row.record.training_clips) or 0 for row in curve]
        _estimates(axes, colour, x, [cell.estimate for row in curve if (cell := table.cell(row, table.primary))], ".-")
    _logarithmic(axes)


def _searches(rows: Shown) -> dict[int, Search]:
    """Those on one metric, which can share an axis."""
    found = {colour: row.treatment.search for colour, row in rows.items() if row.treatment.search}
    metrics = [search.metric for search in found.values()]
    return {colour: search for colour, search in found.items() if search.metric == metrics[0]}


def _search(figure: Figure, table: Table, rows: Shown) -> None:
    searches = _searches(rows)
    keys = list(dict.fromkeys(key for search in searches.values() for key in search.chosen))
    lines = math.ceil(len(keys) / 2)
    figure.set_figheight(3 * max(lines, 1))
    for place, key in enumerate(keys, 1):
        having = {colour: search for colour, search in searches.items() if key in search.chosen}
        metric = next(iter(having.values())).metric
        axes = figure.add_subplot(lines, min(len(keys), 2), place, xlabel=key, ylabel=f"validation {metric}")
        numeric = all(type(t.values[key]) in (int, float) for search in having.values() for t in search.trials)
        for colour, search in having.items():
            x = [trial.values[key] if numeric else shown_value(trial.values[key]) for trial in search.trials]
            short, full = np.array([(trial.short, trial.full) for trial in search.trials], float).T
            axes.plot(x, short, ".", color=f"C{colour}", alpha=0.6)
            axes.plot(x, full, "o", color=f"C{colour}", gid=str(colour), markersize=5)
            axes.plot([x[search.winner]], [full[search.winner]], "*", color=f"C{colour}", markersize=13)
        if all(key in search.logarithmic for search in having.values()):
            _logarithmic(axes)


def _trials(figure: Figure, table: Table, rows: Shown) -> None:
    axes = figure.add_subplot(xlabel="trials")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for colour, search in _searches(rows).items():
        # Only the short scores are of one kind for all trials. One that diverged counts as the worst of them.
        if scores := [trial.short for trial in search.trials if trial.short is not None]:
            lower = search.better == "lower"
            scores += [max(scores) if lower else min(scores)] * (len(search.trials) - len(scores))
            best = expected_best(scores, lower_is_better=lower)
            axes.plot(range(1, len(best) + 1), best, ".-", color=f"C{colour}", gid=str(colour))
            axes.set_ylabel(f"expected best validation {search.metric}\nof short trials")
