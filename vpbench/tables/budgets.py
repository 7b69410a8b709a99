"""Rows that differ only in their budget: curves of error against compute, and whether the ranking holds along them."""

from dataclasses import dataclass
from itertools import combinations, pairwise
from math import comb

from vpbench.tables.rows import Budget, Row, Table
from vpbench.tables.verdicts import Contrast, Terms, compare, decide

Curves = dict[str, dict[Budget, Row]]
"""By the rows' name without the budget, best first. Each goes from the least budget up."""

MOST_NAMED = 5
"""If more reversals are unresolved, a sentence only counts them."""


@dataclass(frozen=True)
class Reversal:
    ahead: str
    behind: str
    """At the larger budget; at the smaller it was the other way round."""
    resolved: bool
    """Whether both leads are."""


@dataclass(frozen=True)
class Step:
    smaller: Budget
    larger: Budget
    pairs: int
    """Of the rows that have both budgets."""
    reversals: list[Reversal]

    @property
    def kendall_tau(self) -> float:
        return 1 - 2 * len(self.reversals) / self.pairs


def curves(table: Table) -> Curves:
    found: Curves = {row.family: {} for row in table.shown}
    rows = [(row.budget, row) for row in table.shown if row.budget and table.cell(row, table.primary)]
    for budget, row in sorted(rows, key=lambda pair: pair[0]):
        found[row.family].setdefault(budget, row)
    return {name: curve for name, curve in found.items() if len(curve) > 1}


def steps(table: Table) -> list[Step]:
    """From each budget to the next, where two or more curves have both. `table` is ranked."""
    lines = curves(table)
    rank = {row.key: i for i, row in enumerate(table.rows)}
    found = []
    for smaller, larger in pairwise(sorted({budget for curve in lines.values() for budget in curve})):
        names = [name for name, curve in lines.items() if smaller in curve and larger in curve]
        if len(names) < 2 or smaller.unit != larger.unit:
            continue
        names.sort(key=lambda name: rank[lines[name][larger].key])
        swapped = [
            (a, b) for a, b in combinations(names, 2) if rank[lines[a][smaller].key] > rank[lines[b][smaller].key]
        ]
        reversals = []
        if swapped:
            before, after = (_leads(table, {name: lines[name][at] for name in names}) for at in (smaller, larger))
            reversals = [Reversal(a, b, {frozenset((a, b))} <= before & after) for a, b in swapped]
        found.append(Step(smaller, larger, comb(len(names), 2), reversals))
    return found


def _leads(table: Table, rows: dict[str, Row]) -> set[frozenset[str]]:
    """The pairs that are resolved, with Holm's correction over all of them."""
    contrasts: dict[frozenset[str], Contrast] = {}
    for a, b in combinations(rows, 2):
        if table.protocol.split == "test" and (contrast := compare("baseline", table, rows[a], rows[b], Terms())):
            contrasts[frozenset((a, b))] = contrast
    decide(list(contrasts.values()))
    return {pair for pair, contrast in contrasts.items() if contrast.verdict in ("better", "worse")}


def sentence(step: Step) -> str:
    span = f"From {step.smaller} to {step.larger}, the ranking"
    if not step.reversals:
        return f"{span} held."
    named = [one for one in step.reversals if one.resolved]
    unresolved = len(step.reversals) - len(named)
    changes = [
        f"{one.ahead} overtook {one.behind} ({'resolved' if one.resolved else 'not resolved'} at both budgets)"
        for one in (named if unresolved > MOST_NAMED else step.reversals)
    ]
    if unresolved > MOST_NAMED:
        changes.append(f"{unresolved} {'other ' * bool(named)}reversals are not resolved at both budgets")
    if step.pairs > 1:
        span += f" changed in {len(step.reversals)} of {step.pairs} pairs (Kendall's τ = {step.kendall_tau:.2f})"
        return f"{span}: {'; '.join(changes)}."
    return f"{span} changed: {changes[0]}."
