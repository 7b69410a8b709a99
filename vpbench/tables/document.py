"""A leaderboard as headings, sentences and grids of plain text, which each format then escapes in its own way."""

from collections.abc import Iterator

from vpbench.conditioning import added_conditions, conditions_of
from vpbench.errors import UserError
from vpbench.stats.differences import resolved
from vpbench.tables import distortions, notes, summary_formats, terms
from vpbench.tables.board import Board
from vpbench.tables.breakdowns import breakdown
from vpbench.tables.grids import Grid, Section, Text, name_of, numbers, p_value
from vpbench.tables.layout import Layout
from vpbench.tables.notation import Measured
from vpbench.tables.ranking import ranking, side_by_side
from vpbench.tables.summary import summaries
from vpbench.tables.verdicts import Contrast


def sections(board: Board, layout: Layout) -> list[Section]:
    """`board` is what was `chosen` for this layout."""
    if "class" in layout.by and not any(table.protocol.classes for table in board.tables):
        raise UserError("--by class needs a dataset with labels.")
    if layout.side_by_side and not board.tables:
        raise UserError("--side-by-side is for the tables of models, and there are none here.")
    titles = notes.distinct_titles(board.tables) if layout.paper else list(map(notes.title, board.tables))
    found = []
    if layout.side_by_side:
        datasets = notes.listed(list(dict.fromkeys(table.dataset for table in board.tables)), "and")
        found.append(Section(datasets, [side_by_side(board.tables, board.order, layout)]))
    for title, table in zip(titles, board.tables, strict=True):
        own = [contrast for contrast in board.contrasts if contrast.table is table]
        grids = [] if layout.side_by_side else [ranking(table, layout)]
        breakdowns = dict.fromkeys(layout.by if layout.paper and layout.by else [*table.by, *layout.by])
        grids += [grid for kind in breakdowns if (grid := breakdown(table, kind, layout))]
        if against := [contrast for contrast in own if contrast.kind == "baseline"]:
            grids.append(_verdicts("Verdicts", against))
        grids += filter(None, (terms.searches(table), terms.by_budget(table, layout.spread)))
        found.append(Section(title, grids, table))
        found += _worth([contrast for contrast in own if contrast.kind == "conditioning"])
    if layout.shows("summary"):
        found += map(summary_formats.section, summaries(board.tables))
    if not layout.side_by_side:
        found += distortions.sections(board.distortions)
    for section in found:
        section.grids = [grid for grid in section.grids if layout.shows(grid.kind)]
    found = [section for section in found if section.grids]
    if layout.show and not found:
        raise UserError(f"These records give no {' or '.join(layout.show)} to show.")
    return found


def _worth(contrasts: list[Contrast]) -> Iterator[Section]:
    for added in sorted(set(map(_added, contrasts))):
        some = [contrast for contrast in contrasts if _added(contrast) == added]
        verb = "are" if " and " in added or added.endswith("s") else "is"
        title = f"{some[0].table.dataset}: what {added} {verb} worth"
        if given := conditions_of(some[0].b.record.conditioning):
            title += f", given the {' and '.join(given)}"
        yield Section(title, [_verdicts("", some)])


def _added(contrast: Contrast) -> str:
    """In words, what the first row is given and the second is not."""
    names = added_conditions(contrast.a.record.conditioning, contrast.b.record.conditioning)
    return " and ".join(f"the {name}" for name in names)


def _verdicts(title: str, contrasts: list[Contrast]) -> Grid:
    against_baseline, table = contrasts[0].kind == "baseline", contrasts[0].table
    notation = table.notation(table.primary)
    gaps = [Measured(one.gap, one.test.half_width if one.test else None) for one in contrasts]
    lines = []
    for contrast, gap in zip(contrasts, numbers(gaps, notation, "+"), strict=True):
        line = [name_of(contrast.a), name_of(contrast.b)] if against_baseline else [name_of(contrast.a)]
        line += [
            gap,
            p_value(contrast.p),
            Text(contrast.verdict or "no verdict", bold=contrast.verdict in ("better", "worse")),
            Text("; ".join(_remarks_on(contrast))),
        ]
        lines.append(line)
    headings = ["row", "against"] if against_baseline else ["row"]
    headings += [f"difference in {notation.heading(table.primary)}", "p", "verdict", "notes"]
    what = "The row minus its baseline" if against_baseline else f"With {_added(contrasts[0])} minus without"
    caption = f"{what}, ± half the 95% interval over seeds and test clips. p has Holm's correction."
    return Grid("verdicts", title, headings, lines, caption)


def _remarks_on(contrast: Contrast) -> list[str]:
    test, said = contrast.test, list(contrast.notes)
    if test is None or contrast.p is None:
        return said
    if not contrast.planned:
        said.insert(0, "exploratory")
    if test.seed_terms and not resolved(contrast.p):
        seeds = test.seeds_needed()
        said.append(f"a new study needs about {seeds} seeds" if seeds else "more seeds alone would not resolve it")
    return said
