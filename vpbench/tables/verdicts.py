"""What may be claimed of the difference between two rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from vpbench.records.schema import ComparisonKind
from vpbench.stats.clusters import FEWEST
from vpbench.stats.differences import Difference, difference, holm, pooled_difference, resolved
from vpbench.tables.rows import UNFINISHED, Row, Table

PIXEL_ERRORS = {"mse", "mse_sum", "mse_sum_openstl", "mae", "mae_sum", "psnr", "rmse", "rmse_area"}


@dataclass(frozen=True)
class Terms:
    """What studies say of one contrast."""

    planned: bool = False
    unequal_budgets: bool = False
    unequal_pretraining: bool = False


@dataclass
class Contrast:
    kind: ComparisonKind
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


def compare(kind: ComparisonKind, table: Table, a: Row, b: Row, terms: Terms) -> Contrast | None:
    """On the table's primary metric. None unless both rows have that very score."""
    ours, theirs = table.cell(a, table.primary), table.cell(b, table.primary)
    if ours is None or theirs is None:
        return None
    contrast = Contrast(kind, table, a, b, ours.estimate.mean - theirs.estimate.mean, terms.planned)
    per_frame = bool(ours.per_frame)
    if obstacle := _unequal_terms(a, b, terms) or _too_little_evidence(table, a, b):
        contrast.notes.append(obstacle)
        return contrast
    paired = ours.seeds == theirs.seeds and _same_start(a, b)
    scores = np.stack(ours.per_clip), np.stack(theirs.per_clip)
    if ours.pooling:
        test = pooled_difference(ours.pooling, *scores, paired=paired, clustering=table.clusters)
    else:
        test = difference(*scores, paired=paired, clustering=table.clusters if per_frame else None)
    if np.isnan(test.p):
        contrast.notes.append("the score rests on one block of the test clips")
        return contrast
    contrast.test = test
    if per_frame and table.clusters.by_time:
        contrast.notes.append("within these recordings")
    if a.record.stochastic != b.record.stochastic and table.columns[table.primary].name in PIXEL_ERRORS:
        contrast.notes.append("one is stochastic: a perfect sample has twice the MSE of the perfect mean")
    if _pretraining_differs(a, b):
        contrast.notes.append("their pretraining differs")
    if note := _unequal_tuning(a, b):
        contrast.notes.append(note)
    return contrast


def _unequal_tuning(a: Row, b: Row) -> str | None:
    if not (a.optimiser and b.optimiser) or (a.tuning, a.trials) == (b.tuning, b.trials):
        return None
    if not (a.tuning and b.tuning):
        tuned, other = (a, b) if a.tuning else (b, a)
        return f"{tuned.name} is tuned and {other.name} is untuned"
    one, another = (f"in {row.trials} trials" if row.trials else "by hand" for row in (a, b))
    return f"one was tuned {one}, the other {another}"


def budgets_differ(rows: Sequence[Row]) -> bool:
    """Rows that had the same operations are equal, though they saw other numbers of clips."""
    trained = [row for row in rows if not row.trivial and row.record.training_clips is not None]
    operations = {row.treatment.flop for row in trained}
    if len(operations) == 1 and None not in operations:
        return False
    return len({row.record.training_clips for row in trained}) > 1


def _same_start(a: Row, b: Row) -> bool:
    """Whether they are one model that starts from the same weights and sees the same clips, seed for seed."""
    one, other = a.record.identity, b.record.identity
    if one.model is None or a.record.origin != b.record.origin or _pretraining_differs(a, b):
        return False
    return (one.model, one.data, one.data_code) == (other.model, other.data, other.data_code)


def _pretraining_differs(a: Row, b: Row) -> bool:
    return a.record.identity.pretrained_on() != b.record.identity.pretrained_on()


def _unequal_terms(a: Row, b: Row, terms: Terms) -> str | None:
    if _pretraining_differs(a, b) and not terms.unequal_pretraining:
        return "their pretraining differs"
    if budgets_differ([a, b]) and not terms.unequal_budgets:
        return "their training budgets differ"
    return None


def _too_little_evidence(table: Table, a: Row, b: Row) -> str | None:
    cells = [row.cells[table.columns[table.primary].definition] for row in (a, b)]
    for row, cell in zip((a, b), cells, strict=True):
        needs_seeds = not row.trivial or row.record.stochastic
        if needs_seeds and len(cell.seeds) < 2:
            return "one seed supports no claim"
    if cells[0].per_frame and table.clusters.count < FEWEST:
        return f"the test clips make only {table.clusters.count} independent blocks, and a claim needs {FEWEST}"
    if not cells[0].per_frame and len(cells[0].seeds) == len(cells[1].seeds) == 1:
        return "a set metric's only error bar is that of the seeds"
    return None


def decide(family: Sequence[Contrast]) -> None:
    """Give verdicts, with Holm's correction over the family."""
    tested = [(contrast, contrast.test) for contrast in family if contrast.test]
    for (contrast, _), p in zip(tested, holm([test.p for _, test in tested]), strict=True):
        contrast.p, contrast.verdict = p, "unresolved"
        if not resolved(p):
            continue
        a_wins = contrast.gap * contrast.table.columns[contrast.table.primary].sign < 0
        if lost := lost_seed(contrast.table, contrast.a if a_wins else contrast.b):
            contrast.notes.append(lost)
        else:
            contrast.verdict = "better" if a_wins else "worse"


def lost_seed(table: Table, row: Row) -> str | None:
    """The seeds that gave no score may be the worst ones, so the others cannot show that the row is better."""
    for statuses, words in ((["diverged"], "diverged"), (["failed"], "failed"), (UNFINISHED, "is unfinished")):
        if row.seeds(*statuses):
            return f"a seed of {row.name} {words}"
    cell = table.cell(row, table.primary)
    if cell and cell.seeds != row.seeds("done"):
        return f"a seed of {row.name} lacks this score"
    return None


def unresolved_from_best(table: Table) -> set[str]:
    """The keys of the rows that are not resolved as worse than the best one shown with their budget.

    The correction covers all rows.
    """
    if table.protocol.split != "test" or not table.primary:
        return set()
    shown = [row for row in table.rows if table.shows(row)]

    def against_best(row: Row) -> Contrast | None:
        best = next((other for other in shown if not budgets_differ([row, other])), shown[0])
        return None if best is row else compare("baseline", table, row, best, Terms())

    contrasts = list(filter(None, map(against_best, table.rows)))
    decide(contrasts)
    return {contrast.a.key for contrast in contrasts if contrast.verdict != "worse" and table.shows(contrast.a)}
