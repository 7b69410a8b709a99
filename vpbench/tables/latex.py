"""A document as LaTeX floats that fit a paper of one or two columns. Whatever a user wrote stays text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, groupby, zip_longest
from string import ascii_lowercase

from vpbench.files import slug
from vpbench.tables.facts import FACTS
from vpbench.tables.grids import Grid, Section, Text
from vpbench.tables.layout import Layout
from vpbench.tables.markup import printable
from vpbench.tables.notation import SUPERSCRIPTS
from vpbench.tables.rows import Row

# In points, for \small type in a two-column article. A table may be shrunk a little before it takes both columns.
COLUMN, CHARACTER, GUTTER, LEAST_SHRINKING = 230, 4.4, 8, 0.9
FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"

HEADINGS = {"row": "Method"} | {
    word: word.capitalize() for word in (*FACTS, "against", "verdict", "notes", "horizon", "class") if word.islower()
}
ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break these two would be read as its argument
    "*": "{*}",
    "–": "--",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"$^\S$",
}
# pdfLaTeX knows accented letters, but not the Greek ones that rows are often named by.
SYMBOLS = {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεζηθικμνξπρστυφχψω"}
SYMBOLS |= {letter: unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΦΨΩ"}
SYMBOLS |= {"λ": "lambda", "Λ": "Lambda", "±": "pm", "×": "times", "→": "to", "↓": "downarrow", "↑": "uparrow"}
SYMBOLS |= {"≥": "geq", "≤": "leq", "≈": "approx", "≠": "neq", "∞": "infty"}
ESCAPES |= {symbol: f"$\\{name}$" for symbol, name in SYMBOLS.items()} | {"−": "$-$"}
LOWERED = {raised: plain for plain, raised in SUPERSCRIPTS.items()}


def escaped(text: str) -> str:
    text = printable(text).translate(str.maketrans(ESCAPES))
    return re.sub(f"[{''.join(map(chr, LOWERED))}]+", lambda power: f"$^{{{power[0].translate(LOWERED)}}}$", text)


def latex(sections: Sequence[Section], layout: Layout) -> str:
    parts = [(section, grid) for section in sections for grid in section.grids]
    lines, labels = [r"% Needs \usepackage{booktabs,graphicx}"], []
    for section, grid in parts:
        title = ": ".join(filter(None, (section.title, grid.title)))
        caption = f"Results on {title}." if grid.kind == "scores" else f"{title}."
        label = f"tab:{slug(title)}"
        if layout.caption:
            caption = layout.caption if len(parts) == 1 else f"{layout.caption} ({title})"
        if layout.label:
            label = layout.label if len(parts) == 1 else f"{layout.label}:{slug(title)}"
        labels.append(label)
        if labels.count(label) > 1:
            label += f":{labels.count(label)}"
        lines += _float(_with_footnotes(grid), caption, label, layout.wide)
    return "\n".join(lines)


def _with_footnotes(grid: Grid) -> Grid:
    """A column of sentences is too wide for a page, so letters stand for them."""
    if grid.headings[-1] != "notes":
        return grid
    said = [list(filter(None, line[-1].text.split("; "))) for line in grid.lines]
    marks = (letter * times for times in count(1) for letter in ascii_lowercase)
    letters = dict(zip(dict.fromkeys(note for notes in said for note in notes), marks, strict=False))
    if not letters:
        return replace(grid, headings=grid.headings[:-1], lines=[line[:-1] for line in grid.lines])
    lines = [
        [*line[:-1], Text(", ".join(map(letters.__getitem__, n)))] for line, n in zip(grid.lines, said, strict=True)
    ]
    return replace(grid, lines=lines, remarks=[*grid.remarks, *(f"({mark}) {note}." for note, mark in letters.items())])


def _float(grid: Grid, caption: str, label: str, wide: bool | None) -> Iterator[str]:
    if wide is None:
        wide = _width(grid) * LEAST_SHRINKING > COLUMN
    environment = "table*" if wide else "table"
    yield from (f"% {printable(sentence)}" for sentence in grid.advice)
    yield rf"\begin{{{environment}}}[tp]"
    yield r"\centering"
    yield rf"\caption{{{escaped(caption)}}}"
    yield rf"\label{{{label}}}"
    yield r"\smallskip\small\setlength{\tabcolsep}{4pt}"
    yield FIT
    yield from _tabular(grid)
    if notes := " ".join(filter(None, [grid.caption, *grid.remarks])):
        yield r"\par\smallskip\footnotesize\raggedright"
        yield re.sub(r"(\$\^\\\w+\$) ", r"\1", escaped(notes))  # a mark stays with its note
    yield rf"\end{{{environment}}}" + "\n"


def _width(grid: Grid) -> float:
    columns = zip(grid.headings, *grid.lines, strict=True)
    return sum(CHARACTER * max(len(str(cell)) for cell in column) + GUTTER for column in columns) - GUTTER


def _tabular(grid: Grid) -> Iterator[str]:
    """Numbers with a spread or a mark take two columns, so that their decimal points line up."""
    columns = [[line[i] for line in grid.lines] for i in range(len(grid.headings))]
    spans = [2 if any(cell.tail for cell in column) else 1 for column in columns]
    numeric = [any(cell.value is not None for cell in column) for column in columns]
    alignments = ["r@{}l" if span == 2 else "r" if right else "l" for span, right in zip(spans, numeric, strict=True)]
    yield rf"\begin{{tabular}}{{@{{}}{''.join(alignments)}@{{}}}}"
    yield r"\toprule"
    if grid.groups:
        yield from _groups(grid.groups, spans)
    headings = [
        _name(row) if row else _marked(HEADINGS.get(heading, heading))
        for heading, row in zip_longest(grid.headings, grid.named)
    ]
    yield _line(list(map(_across, spans, headings, strict=True)))
    yield r"\midrule"
    for line in grid.lines:
        yield _line([part for cell, span in zip(line, spans, strict=True) for part in _cell(cell)[:span]])
    yield r"\bottomrule"
    yield r"\end{tabular}}"


def _groups(groups: Sequence[str], spans: Sequence[int]) -> Iterator[str]:
    cells, rules, first = [], [], 1
    for title, members in groupby(zip(groups, spans, strict=True), key=lambda pair: pair[0]):
        width = sum(span for _, span in members)
        cells.append(_across(width, escaped(title)))
        if title:
            rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    yield _line(cells)
    yield " ".join(rules)


def _across(span: int, text: str) -> str:
    return rf"\multicolumn{{{span}}}{{c}}{{{text}}}" if span > 1 else text


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _marked(text: str) -> str:
    return escaped(re.sub(" (?=[†‡§])", "", text))


def _name(row: Row) -> str:
    if row.latex is None:
        return escaped(row.name)
    return f"{{{row.latex.source}}}{escaped(row.name.removeprefix(row.latex.name))}"


def _cell(cell: Text) -> tuple[str, str]:
    text = _name(cell.row) if cell.row else escaped(cell.text if cell.value is None else re.sub("^-", "−", cell.text))
    tail = re.sub("^ ", "~", _marked(cell.tail).replace(r" $\pm$ ", r"\,$\pm$\,"))
    return rf"\textbf{{{text}}}" if cell.bold else text, tail
