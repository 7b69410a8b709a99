"""The summary across datasets, as a section of a document and as data."""

from dataclasses import asdict
from typing import Any

from vpbench.stats.aggregates import Aggregate
from vpbench.tables.grids import Grid, Section, Text, name_of, numbers, p_value
from vpbench.tables.notation import Measured, Notation
from vpbench.tables.rows import Table
from vpbench.tables.summary import REFERENCE, Lead, Summary, beats


def _interval(found: Aggregate, bold: bool = False) -> Text:
    ends = " ({:.3f} to {:.3f})".format(*found.ci95) if found.ci95 else ""
    return Text(f"{found.value:.3f}", found.value, bold, ends)


def _heading(table: Table, summary: Summary) -> str:
    name = table.dataset
    shared = sum(other.dataset == name for other in summary.tables) > 1
    return f"{name} {table.protocol.id[:8]}" if shared else name


def _lead_line(lead: Lead, gap: Text) -> list[Text]:
    chance = beats(lead.a, lead.b)
    return [
        name_of(lead.a.rows[0]),
        name_of(lead.b.rows[0]),
        gap,
        Text(f"{chance:.2f}", chance),
        p_value(lead.p),
        Text(lead.verdict or "no verdict", bold=lead.verdict == "better"),
        Text("; ".join(lead.notes)),
    ]


def section(summary: Summary) -> Section:
    lines = []
    for i, standing in enumerate(summary.standings):
        each = [Text(f"{skills.mean():.3f}", float(skills.mean())) for skills in standing.skills]
        lines.append(
            [name_of(standing.rows[0]), _interval(standing.mean, i == 0), _interval(standing.interquartile_mean), *each]
        )
    headings = ["row", "mean skill ↑", "interquartile mean ↑", *(_heading(table, summary) for table in summary.tables)]
    caption = (
        f"Skill is the gain over {REFERENCE} in {summary.metric}, as a share of its score: 0 is no better. "
        "In brackets are 95% stratified bootstrap intervals over seeds."
    )
    remarks = [f"Left out, since some dataset lacks them: {', '.join(summary.left_out)}."] if summary.left_out else []
    grids = [Grid("summary", "", headings, lines, caption, remarks)]
    if summary.leads:
        headings = ["row", "against", "difference in skill", "P(beats it)", "p", "verdict", "notes"]
        caption = (
            "Each row against the next, ± half the 95% interval over seeds and test clips. P is the chance that one of "
            "its seeds wins on one of these datasets. p is corrected for all pairs, and the verdicts are exploratory."
        )
        gaps = [Measured(lead.gap, lead.test.half_width if lead.test else None) for lead in summary.leads]
        lines = list(map(_lead_line, summary.leads, numbers(gaps, Notation(), "+"), strict=True))
        grids.append(Grid("summary", "Verdicts", headings, lines, caption))
    return Section(f"Across {len(summary.tables)} protocols, {summary.conditioning}", grids)


def as_dict(summary: Summary) -> dict[str, Any]:
    rows = [
        {
            "name": standing.name,
            "skill": asdict(standing.mean),
            "interquartile_mean": asdict(standing.interquartile_mean),
            "per_seed": [skills.tolist() for skills in standing.skills],
            "beats": {other.name: beats(standing, other) for other in summary.standings if other is not standing},
        }
        for standing in summary.standings
    ]
    contrasts = [
        {
            "a": lead.a.name,
            "b": lead.b.name,
            "difference": lead.gap,
            "ci95": lead.test and [lead.gap - lead.test.half_width, lead.gap + lead.test.half_width],
            "p": lead.p,
            "verdict": lead.verdict,
            "notes": lead.notes,
        }
        for lead in summary.leads
    ]
    return {
        "conditioning": summary.conditioning,
        "metric": summary.metric,
        "protocols": [table.protocol.id for table in summary.tables],
        "rows": rows,
        "contrasts": contrasts,
        "left_out": summary.left_out,
    }
