"""A leaderboard for programs: JSON, CSV and the lines of a data frame."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np

from vpbench.tables import budgets, distortions, notes, summary_formats
from vpbench.tables.board import Board
from vpbench.tables.breakdowns import by_class, by_frame
from vpbench.tables.markup import printable
from vpbench.tables.rows import UNFINISHED, Cell, Row, Table
from vpbench.tables.summary import summaries
from vpbench.tables.verdicts import Contrast, unresolved_from_best

SPREAD = "ci95 is the 95% Student-t interval of the mean over seeds; std is the seeds' standard deviation"
CSV_COLUMNS = (
    "dataset", "protocol", "split", "conditioning", "scale", "name", "model", "sampler", "metric", "part", "seeds",
    "failed_seeds", "mean", "std", "ci95_low", "ci95_high", "parameters", "training_clips", "gflop", "pretrained",
    "horizon", "trained_on", "trained_horizon", "optimiser", "tuned", "trials", "settings",
)  # fmt: skip


def as_dict(board: Board) -> dict[str, Any]:
    return {
        "tables": [_table(table) for table in board.tables],
        "contrasts": [_contrast(contrast) for contrast in board.contrasts],
        "summaries": [summary_formats.as_dict(summary) for summary in summaries(board.tables)],
        "distortions": [distortions.as_dict(table) for table in board.distortions],
        "spread": SPREAD,
        "problems": board.problems,
    }


def _table(table: Table) -> dict[str, Any]:
    unresolved = unresolved_from_best(table)
    found = {
        "protocol": table.protocol.model_dump(exclude={"trained_on"}),
        "conditioning": table.conditioning,
        "primary": table.primary,
        "notes": [*notes.remarks(table, marked=False), *notes.advice(table)],
        "rows": [_row(table, row) | {"unresolved_from_best": row.key in unresolved} for row in table.shown],
    }
    if steps := budgets.steps(table):
        found["budgets"] = [_step(step) for step in steps]
    if table.protocol.trained_on:
        found["trained_on"] = table.protocol.trained_on.model_dump()
    return found


def _step(step: budgets.Step) -> dict[str, Any]:
    return {
        "unit": step.smaller.unit,
        "from": step.smaller.amount,
        "to": step.larger.amount,
        "ranking_held": not step.reversals,
        "kendall_tau": step.kendall_tau,
        "reversals": [asdict(reversal) for reversal in step.reversals],
    }


def _row(table: Table, row: Row) -> dict[str, Any]:
    record = row.record
    return {
        "name": row.name,
        "model": record.model,
        "sampler": record.sampler,
        "scale": record.scale,
        "self_reported": record.origin == "submitted",
        "seeds": row.seeds("done"),
        "failed_seeds": row.seeds("failed", "diverged"),
        "diverged_seeds": row.seeds("diverged"),
        "unfinished_seeds": row.seeds(*UNFINISHED),
        "parameters": record.parameters,
        "training_clips": record.training_clips,
        "pretrained": row.pretrained,
        "pretraining_clips": record.pretraining_clips,
        "superseded": row.superseded,
        "settings": row.settings,
        "optimiser": row.optimiser,
        "tuned": row.tuning,
        "trials": row.trials,
        "search": row.treatment.search and row.treatment.search.model_dump(),
        "training_flop": row.training_flop,
        "gflop": row.first.evaluation.gflop,
        "metrics": {
            heading: _cell(table, heading, cell) for heading in table.shown_scores if (cell := table.cell(row, heading))
        },
    }


def _cell(table: Table, heading: str, cell: Cell) -> dict[str, Any]:
    return {
        "mean": cell.estimate.mean,
        "std": cell.estimate.std,
        "ci95": cell.estimate.ci95,
        "seeds": cell.seeds,
        "per_seed": cell.per_seed,
        "per_frame": _per_frame(cell),
        "per_class": {name: found.mean for name, found in by_class(table, cell).items()},
        "unit": table.columns[heading].unit,
        "better": table.columns[heading].better,
        "definition": table.columns[heading].definition,
    }


def _per_frame(cell: Cell) -> list[float | None]:
    """None at a lead time where a pooled score is undefined."""
    means = np.mean(cell.per_frame, 0).tolist() if cell.per_frame else []
    return [None if np.isnan(mean) else mean for mean in means]


def _contrast(contrast: Contrast) -> dict[str, Any]:
    test = contrast.test
    return {
        "kind": contrast.kind,
        "protocol": contrast.table.protocol.id,
        "conditioning": contrast.table.conditioning,
        "a": contrast.a.name,
        "b": contrast.b.name,
        "b_conditioning": contrast.b.record.conditioning,
        "metric": contrast.table.primary,
        "difference": contrast.gap,
        "ci95": test and [contrast.gap - test.half_width, contrast.gap + test.half_width],
        "p": contrast.p,
        "p_uncorrected": test and test.p,
        "verdict": contrast.verdict,
        "exploratory": not contrast.planned,
        "seeds_needed": test.seeds_needed() if test and contrast.verdict == "unresolved" else None,
        "notes": contrast.notes,
    }


def as_csv(board: Board, by: Sequence[str] = ()) -> str:
    """A line for each row and metric, and for each frame or class that `by` or a study asks for."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, CSV_COLUMNS, lineterminator="\n")
    writer.writeheader()
    lines = [_csv_lines(table, row, {*by, *table.by}) for table in board.tables for row in table.shown]
    for line in chain(*lines, *map(distortions.csv_lines, board.distortions)):
        writer.writerow({key: _inert(v) if isinstance(v, str) else v for key, v in line.items()})
    return buffer.getvalue()


def seed_lines(board: Board) -> Iterator[dict[str, Any]]:
    """One for each row and seed, lost seeds too: what it is, its scores by their headings, and its settings."""
    for table in board.tables:
        for row in table.shown:
            cells = {heading: cell for heading in table.shown_scores if (cell := table.cell(row, heading))}
            for seed, run in sorted(row.runs.items()):
                scores = {h: cell.per_seed[cell.seeds.index(seed)] for h, cell in cells.items() if seed in cell.seeds}
                settings = run.record.settings | run.evaluation.settings
                yield _about(table, row) | {"seed": seed, "status": run.status} | scores | settings
    yield from chain(*map(distortions.frame_lines, board.distortions))


def _about(table: Table, row: Row) -> dict[str, Any]:
    protocol, record = table.protocol, row.record
    trained = protocol.trained_on or protocol
    return {
        "dataset": table.dataset,
        "protocol": protocol.id,
        "split": protocol.split,
        "conditioning": table.conditioning,
        "scale": record.scale,
        "name": row.name,
        "model": record.model,
        "sampler": record.sampler,
        "parameters": record.parameters,
        "training_clips": record.training_clips,
        "gflop": row.first.evaluation.gflop,
        "pretrained": row.pretrained,
        "horizon": protocol.horizon,
        "trained_on": trained.dataset,
        "trained_horizon": trained.horizon,
        "optimiser": row.optimiser,
        "tuned": row.tuning,
        "trials": row.trials,
    }


def _csv_lines(table: Table, row: Row, by: set[str]) -> Iterator[dict[str, Any]]:
    about = _about(table, row) | {
        "failed_seeds": len(row.seeds("failed", "diverged")),
        "settings": json.dumps(row.settings, sort_keys=True),
    }
    for heading in table.shown_scores:
        if (cell := table.cell(row, heading)) is None:
            continue
        parts = {"all": cell.estimate}
        if "horizon" in by:
            parts |= {f"frame {ahead.removeprefix('+')}": found for ahead, found in by_frame(cell).items()}
        if "class" in by:
            parts |= {f"class {name}": found for name, found in by_class(table, cell).items()}
        for part, found in parts.items():
            low, high = found.ci95 or (None, None)
            numbers = {"mean": found.mean, "std": found.std, "ci95_low": low, "ci95_high": high}
            yield about | numbers | {"metric": heading, "part": part, "seeds": len(cell.seeds)}


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
