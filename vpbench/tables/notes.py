"""The sentences around a table: what it is, and what to beware of."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from vpbench.conditioning import FRAMES
from vpbench.records.protocols import ClipFormat, ProtocolInfo
from vpbench.records.schema import MetricRecord
from vpbench.tables import terms
from vpbench.tables.facts import FACTS
from vpbench.tables.rows import Table
from vpbench.tables.verdicts import budgets_differ

INTERVAL = "half the 95% Student-t interval"


def scales(table: Table) -> list[str]:
    return sorted({row.record.scale for row in [row for row in table.rows if not row.trivial] or table.rows})


def _lengths(clips: ClipFormat) -> str:
    stride = f" at stride {clips.stride}" if clips.stride > 1 else ""
    return f"{clips.context} → {clips.horizon} frames{stride}"


def title(table: Table) -> str:
    return ", ".join(_title_words(table))


def _title_words(table: Table) -> list[str]:
    words = [table.dataset, table.conditioning]
    if table.protocol.split == "val":
        words.append("validation")
    if trained := table.protocol.trained_on:
        words.append(f"trained on {trained.dataset} for horizon {trained.horizon}")
    return words


def distinct_titles(tables: Sequence[Table]) -> list[str]:
    """As short as tells the tables apart. Frames alone go without saying, unless some table has more."""
    plain = all(table.conditioning == FRAMES for table in tables)
    titles = [", ".join(word for word in _title_words(t) if not (plain and word == FRAMES)) for t in tables]
    for detail in (_lengths, lambda p: f"{p.width}×{p.height}", lambda p: p.id[:8]):
        details = [detail(table.protocol) for table in tables]
        pairs = list(zip(titles, details, strict=True))
        titles = [f"{one}, {own}" if any(t == one and d != own for t, d in pairs) else one for one, own in pairs]
    return titles


def clips(p: ProtocolInfo) -> str:
    trained = f" Trained on {p.trained_on.dataset}, {_lengths(p.trained_on)}." if p.trained_on else ""
    return (
        f"{p.width}×{p.height}, {p.channels} channel{'s' * (p.channels > 1)}, "
        f"{_lengths(p)}, {p.clips} {'validation' if p.split == 'val' else 'test'} clips.{trained}"
    )


def cells(spread: str) -> str:
    return f"Cells are the mean over seeds ± {'the standard deviation' if spread == 'std' else INTERVAL}"


def caption(table: Table, spread: str) -> str:
    ranked = f"; rows are ranked by {table.primary or 'name'}" if table.chosen_rows is None else ""
    return (
        f"Protocol {table.protocol.id[:8]}: {clips(table.protocol)} "
        f"Conditioning: {table.conditioning}. Scale: {', '.join(scales(table))}. "
        f"{cells(spread)}{ranked}."
    )


def remarks(table: Table, marked: bool) -> Iterator[str]:
    """What any reader of the numbers must know."""
    yield from table.protocol.notes
    if marked:
        best = "the best row with the same budget" if budgets_differ(table.shown) else "the best row"
        yield f"† Not resolved from {best} on {table.primary}."
    for heading in table.shown_scores:
        yield from unreliable(heading, table.columns[heading], table.protocol)
    yield from trivial_wins(table)
    yield from _behind_trivial(table)
    for row in table.shown:
        if len(precisions := {str(run.record.environment.get("precision")) for run in row.done()}) > 1:
            yield f"The seeds of {row.name} were trained in different precisions: {', '.join(sorted(precisions))}."
    if budgets_differ(table.shown):
        yield "The rows' training budgets differ."
    elif flop := next((row.treatment.flop for row in table.shown if row.treatment.flop), None):
        yield f"The training budget is {flop:g} FLOP."
    if untuned := terms.untuned(table):
        yield f"Not tuned on this data, while other rows are: {', '.join(untuned)}."
    if pretrained := [row.name for row in table.shown if row.pretrained]:
        yield f"Started from pretrained weights: {', '.join(pretrained)}."


def unreliable(heading: str, score: MetricRecord, protocol: ProtocolInfo) -> list[str]:
    if protocol.clips >= score.reliable_clips:
        return []
    return [
        f"‡ {heading} is unreliable on {protocol.clips} clips (fewer than {score.reliable_clips}): "
        "compare it within this table only."
    ]


def trivial_wins(table: Table) -> Iterator[str]:
    won = defaultdict(list)
    for heading in table.shown_scores:
        if winner := table.trivial_winner(heading):
            won[winner.name].append(heading)
    for name, headings in won.items():
        yield f"§ No model here beats the trivial baseline {name} on {listed(headings, 'or')}."


def _behind_trivial(table: Table) -> Iterator[str]:
    """For the columns in which some models beat the trivial baselines, and others do not."""
    behind: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))  # baseline, model, headings
    for heading in table.shown_scores:
        if (floor := table.best_trivial(heading)) and not table.trivial_winner(heading):
            for row in table.no_better_than(floor, heading):
                behind[floor.name][row.name].append(heading)
    for baseline, models in behind.items():
        alike = defaultdict(list)
        for name, headings in models.items():
            alike[listed(headings, "and")].append(name)
        cases = "; ".join(f"{listed(names, 'and')} on {columns}" for columns, names in alike.items())
        yield f"No better than the trivial baseline {baseline}: {cases}."


def unseen(table: Table, columns: Sequence[str]) -> Iterator[str]:
    """What the columns that were left out would have told."""
    if "seeds" not in columns:
        seeds = {row.name: str(FACTS["seeds"](row)) for row in table.shown if not row.trivial or row.record.stochastic}
        for usual, _ in Counter(seeds.values()).most_common(1):
            others = "".join(f"; {name} has {count}" for name, count in seeds.items() if count != usual)
            yield f"Seeds: {usual}{others}."
    if differing := [terms.WORDS[name] for name in terms.differing(table) if name not in columns]:
        yield f"The rows differ in {listed(differing, 'and')}."


def listed(words: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def advice(table: Table) -> Iterator[str]:
    """What the table's author should know."""
    if "quick" in scales(table):
        yield "The quick scale is a first look, not a basis for a paper."
    if table.protocol.split == "val":
        yield "Validation tables are for tuning, and have no verdicts."
    elif counts := Counter(row.record.model for row in table.rows if not row.trivial and row.cells):
        each = ", ".join(f"{model} {count}" for model, count in sorted(counts.items()))
        yield f"Configurations scored on these test clips: {each}."
    if hidden := [row.name for row in table.rows if not table.shows(row)]:
        yield f"Not shown: {', '.join(hidden)}."
    yield from terms.advice(table)
