"""Which rows are compared, and what may be claimed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vpbench.hashing import digest
from vpbench.records.schema import Claims
from vpbench.stats.clusters import FEWEST
from vpbench.stats.differences import Difference, difference, holm, resolved
from vpbench.tables.rows import Cell, Row, Table

CONTROL = "none"
PIXEL_ERRORS = {"mse", "mse_sum", "mae", "mae_sum", "psnr"}


@dataclass
class Contrast:
    kind: Literal["baseline", "conditioning"]
    table: Table
    """That of `a`."""
    a: Row
    b: Row
    gap: float
    planned: bool
    test: Difference | None = None
    p: float | None = None
    """After Holm's correction."""
    verdict: Literal["better", "worse", "unresolved"] | None = None
    notes: list[str] = field(default_factory=list)


def _without(row: Row, *prefixes: str) -> str:
    """A key that is equal for rows which differ only in these settings."""
    return digest({key: value for key, value in row.identity.items() if not key.startswith(prefixes)})


SAMPLER = "sampler", "revision.sampler", "code.sampler"
LABEL = "conditioning", "labels"


def compare(
    kind: Literal["baseline", "conditioning"],
    table: Table,
    a: Row,
    b: Row,
    planned: bool = False,
    unequal_budgets: bool = False,
) -> Contrast | None:
    """On the table's primary metric. None unless both rows have that very score."""
    definition = table.columns[table.primary].definition
    if definition not in a.cells or definition not in b.cells:
        return None
    cells = a.cells[definition], b.cells[definition]
    contrast = Contrast(kind, table, a, b, cells[0].estimate.mean - cells[1].estimate.mean, planned)
    if obstacle := _obstacle(table, a, b, cells, unequal_budgets):
        contrast.notes.append(obstacle)
        return contrast
    per_frame = bool(cells[0].per_frame)
    paired = (
        cells[0].seeds == cells[1].seeds and a.record.origin == b.record.origin != "submitted" and _same_start(a, b)
    )
    scores = [np.stack(cell.per_clip) for cell in cells]
    contrast.test = difference(*scores, paired=paired, clustering=table.clusters if per_frame else None)
    if per_frame and table.clusters.by_time:
        contrast.notes.append("within these recordings")
    if a.record.stochastic != b.record.stochastic and table.columns[table.primary].name in PIXEL_ERRORS:
        contrast.notes.append("one is stochastic: a perfect sample has twice the MSE of the perfect mean")
    return contrast


def _same_start(a: Row, b: Row) -> bool:
    """Whether they are one model that sees the same clips, seed for seed."""
    training = [
        {k: v for k, v in row.record.identity.items() if not k.startswith((*SAMPLER, *LABEL, "train."))}
        for row in (a, b)
    ]
    return training[0] == training[1]


def _obstacle(table: Table, a: Row, b: Row, cells: tuple[Cell, Cell], unequal_budgets: bool) -> str | None:
    for row, cell in zip((a, b), cells, strict=True):
        if len(cell.seeds) < 2 and not (row.trivial and not row.record.stochastic):
            return "one seed supports no claim"
    budgets = {row.record.training_clips for row in (a, b) if not row.trivial} - {None}
    if len(budgets) > 1 and not unequal_budgets:
        return "their training budgets differ"
    if cells[0].per_frame and table.clusters.count < FEWEST:
        return f"the test clips make only {table.clusters.count} independent blocks, and a claim needs {FEWEST}"
    if not cells[0].per_frame and len(cells[0].seeds) == len(cells[1].seeds) == 1:
        return "a set metric's only error bar is that of the seeds"
    return None


def decide(family: Sequence[Contrast]) -> None:
    tested = [(contrast, contrast.test) for contrast in family if contrast.test]
    for (contrast, _), p in zip(tested, holm([test.p for _, test in tested]), strict=True):
        lower_is_better = contrast.table.columns[contrast.table.primary].better == "lower"
        a_wins = (contrast.gap < 0) == lower_is_better
        contrast.p, contrast.verdict = p, "unresolved" if not resolved(p) else "better" if a_wins else "worse"
        if resolved(p) and (winner := contrast.a if a_wins else contrast.b).seeds("diverged"):
            contrast.verdict = "unresolved"
            contrast.notes.append(f"a seed of {winner.name} diverged")


def _decide_apart(contrasts: list[Contrast]) -> list[Contrast]:
    """Later looks at the data must not weaken a planned claim, so the two kinds are corrected apart."""
    for planned in (True, False):
        decide([contrast for contrast in contrasts if contrast.planned == planned])
    return contrasts


def _fixed_by(claims: Sequence[Claims], table: Table, a: Row, b: Row) -> bool:
    """Whether every study with both rows fixed this metric and these very seeds: none was added later."""
    studies = [study for study in claims if a.key in study.rows and b.key in study.rows]
    return bool(studies) and all(
        study.primary == table.columns[table.primary].name
        and all(
            row.trivial or sorted(row.runs) == row.seeds("done", "diverged") == list(range(study.seeds))
            for row in (a, b)
        )
        for study in studies
    )


def _default_pairs(table: Table, rows: list[Row]) -> Iterator[tuple[Row, Row]]:
    """Each row against its control; one that neither has nor is a control, against the better trivial baseline."""
    controls = {_without(row, *SAMPLER): row for row in rows if row.record.sampler == CONTROL}
    pairs = {
        row.key: controls.get(_without(row, *SAMPLER)) for row in rows if row.record.sampler not in (None, CONTROL)
    }
    used = {control.key for control in pairs.values() if control}
    floor = next((row for row in table.rows if row.trivial), None)
    for row in rows:
        if not row.trivial and row.key not in used and (baseline := pairs.get(row.key) or floor):
            yield row, baseline


def baseline_contrasts(table: Table, claims: Sequence[Claims], baseline: Row | None) -> list[Contrast]:
    rows = {row.key: row for row in table.rows}
    stated: dict[tuple[str, str], bool] = {}
    for study in claims:
        own = [row for row in table.rows if row.key in study.rows]
        for pair in study.contrasts or [(a.key, b.key) for a, b in _default_pairs(table, own)]:
            if set(pair) <= rows.keys():
                stated[pair] = study.unequal_budgets
    if baseline:
        pairs = [(row.key, baseline.key) for row in table.rows if row is not baseline and not row.trivial]
    else:
        in_a_study = {key for study in claims for key in study.rows}
        pairs = [(a.key, b.key) for a, b in _default_pairs(table, table.rows) if a.key not in in_a_study]
        pairs = sorted([*pairs, *stated], key=lambda pair: [list(rows).index(key) for key in pair])
    # A planned claim is corrected with all of its study's, whichever of them are shown.
    contrasts = {
        (a, b): compare(
            "baseline",
            table,
            rows[a],
            rows[b],
            (a, b) in stated and _fixed_by(claims, table, rows[a], rows[b]),
            stated.get((a, b), False),
        )
        for a, b in [*pairs, *stated]
    }
    _decide_apart([contrast for contrast in contrasts.values() if contrast])
    return [contrast for pair in pairs if (contrast := contrasts[pair])]


def label_contrasts(with_label: Table, without: Table, claims: Sequence[Claims]) -> list[Contrast]:
    twins = {_without(row, *LABEL): row for row in without.rows}
    pairs = [(row, twins.get(_without(row, *LABEL))) for row in with_label.rows if not row.trivial]
    contrasts = [compare("conditioning", with_label, a, b, _fixed_by(claims, with_label, a, b)) for a, b in pairs if b]
    return _decide_apart([contrast for contrast in contrasts if contrast])


def unresolved_from_best(table: Table) -> set[str]:
    """The keys of the rows that cannot be said to be worse than the first."""
    best, *others = table.rows
    contrasts = [contrast for row in others if (contrast := compare("baseline", table, row, best))]
    decide(contrasts)
    return {contrast.a.key for contrast in contrasts if contrast.verdict != "worse"}
