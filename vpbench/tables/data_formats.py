"""A leaderboard for programs: JSON and CSV."""

import csv
import io
from typing import Any

import numpy as np

from vpbench.tables import notes
from vpbench.tables.board import Board
from vpbench.tables.document import UNFINISHED, by_class, by_frame
from vpbench.tables.markup import printable
from vpbench.tables.rows import Cell, Row, Table
from vpbench.tables.verdicts import Contrast

SPREAD = "ci95 is the 95% Student-t interval of the mean over seeds; std is the seeds' standard deviation"


def as_dict(board: Board) -> dict[str, Any]:
    return {
        "tables": [_table(table, board) for table in board.tables],
        "contrasts": [_contrast(contrast) for contrast in board.contrasts],
        "spread": SPREAD,
        "problems": board.problems,
    }


def _table(table: Table, board: Board) -> dict[str, Any]:
    unresolved = board.unresolved.get(table.slug, set())
    return {
        "protocol": table.protocol.model_dump(),
        "conditioning": table.conditioning,
        "primary": table.primary,
        "notes": list(notes.remarks(table, marked=False)),
        "rows": [_row(table, row) | {"unresolved_from_best": row.key in unresolved} for row in table.rows],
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
        "gflop": row.first.evaluation.gflop,
        "metrics": {
            heading: _cell(table, heading, cell) for heading in table.columns if (cell := table.cell(row, heading))
        },
    }


def _cell(table: Table, heading: str, cell: Cell) -> dict[str, Any]:
    return {
        "mean": cell.estimate.mean,
        "std": cell.estimate.std,
        "ci95": cell.estimate.ci95,
        "seeds": cell.seeds,
        "per_seed": cell.per_seed,
        "per_frame": np.mean(cell.per_frame, 0).tolist() if cell.per_frame else [],
        "per_class": {name: found.mean for name, found in by_class(table, cell).items()},
        "better": table.columns[heading].better,
        "definition": table.columns[heading].definition,
    }


def _contrast(contrast: Contrast) -> dict[str, Any]:
    test = contrast.test
    return {
        "kind": contrast.kind,
        "protocol": contrast.table.protocol.id,
        "conditioning": contrast.table.conditioning,
        "a": contrast.a.name,
        "b": contrast.b.name,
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


def as_csv(board: Board, by: tuple[str, ...] = ()) -> str:
    """A line for each row and metric, and for each frame or class that `by` asks for."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    about = ["dataset", "protocol", "split", "conditioning", "scale", "name", "model", "sampler"]
    costs = ["parameters", "training_clips", "gflop"]
    writer.writerow([*about, "metric", "part", "seeds", "failed_seeds", "mean", "std", "ci95_low", "ci95_high", *costs])
    for table in board.tables:
        p = table.protocol
        for row in table.rows:
            record = row.record
            words = [
                p.dataset,
                p.id,
                p.split,
                table.conditioning,
                record.scale,
                row.name,
                record.model,
                record.sampler or "",
            ]
            cost = [record.parameters, record.training_clips, row.first.evaluation.gflop]
            for heading in table.columns:
                if cell := table.cell(row, heading):
                    parts = {"all": cell.estimate}
                    parts |= {f"frame {k[1:]}": v for k, v in by_frame(cell).items()} if "horizon" in by else {}
                    parts |= {f"class {k}": v for k, v in by_class(table, cell).items()} if "class" in by else {}
                    for part, found in parts.items():
                        counts = len(cell.seeds), len(row.seeds("failed", "diverged"))
                        numbers = [*counts, found.mean, found.std, *(found.ci95 or (None, None)), *cost]
                        writer.writerow([*map(_inert, [*words, heading, part]), *numbers])
    return buffer.getvalue()


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
