"""Several studies as one static site: a page for each, and an index of their best rows."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from vpbench.tables import notes, report
from vpbench.tables.board import Board
from vpbench.tables.grids import NOTHING, Text, numbers
from vpbench.tables.leaderboard import BEGIN, END
from vpbench.tables.notation import Measured, Notation
from vpbench.tables.ranking import ARROWS
from vpbench.tables.rows import Table

INDEX = "index.html"


@dataclass(frozen=True)
class Study:
    folder: Path
    board: Board


def pages(studies: Mapping[str, Study]) -> dict[str, str]:
    """By file name. The keys of `studies` name their pages."""
    made, listed = {}, []
    for name, study in studies.items():
        heading, findings = _own_words(study.folder / "README.md", studies.keys())
        title = heading or " ".join(study.board.descriptions) or name
        made[f"{name}.html"] = report.page(study.board, title, findings, INDEX)
        tables = [table for table in study.board.tables if table.protocol.split == "test" and table.primary]
        lines = list(map(_headline, notes.distinct_titles(tables), tables, strict=True))
        remarks = [
            f"{line[0]}: {win.removeprefix('§ ')}"
            for line, table in zip(lines, tables, strict=True)
            for win in notes.trivial_wins(table)
        ]
        if study.board.distortions:
            remarks.append("How the metrics score distorted true futures.")
        listed.append({"address": f"{name}.html", "title": title, "lines": lines, "remarks": remarks})
    return made | {INDEX: report.render("index", title="vpbench leaderboards", studies=listed)}


def _headline(title: str, table: Table) -> list[Text]:
    models = (row for row in table.rows if not row.trivial and table.cell(row, table.primary))
    best = next(models, None), table.best_trivial()
    cells = [row and table.cell(row, table.primary) for row in best]
    model, trivial = numbers([Measured.of(cell.estimate, "ci") if cell else None for cell in cells], Notation())
    names = [Text(row.name if row else NOTHING, bold=row is table.rows[0]) for row in best]
    metric = Text(table.primary + ARROWS[table.columns[table.primary].better])
    return [Text(title), metric, names[0], model, names[1], trivial]


def _own_words(readme: Path, studies: Collection[str]) -> tuple[str, str]:
    """A README's title, and as HTML what its author wrote outside the tables. HTML in it stays text."""
    text = readme.read_text("utf-8-sig") if readme.is_file() else ""
    before, _, rest = text.partition(BEGIN)
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens, title = parser.parse(f"{before}\n\n{rest.partition(END)[2]}"), ""
    if tokens and tokens[0].tag == "h1":
        title, tokens = "".join(part.content for part in tokens[1].children or ()), tokens[3:]
    for token in tokens:
        token.children = token.children and [_on_the_site(part, studies) for part in token.children]
    return title, parser.renderer.render(tokens, parser.options, {})


def _on_the_site(token: Token, studies: Collection[str]) -> Token:
    """The site has no file of the repository, and loads none from elsewhere."""
    if token.type == "image":
        return Token("text", "", 0, content=token.content)
    if token.type == "link_open" and not re.match("https?://", address := str(token.attrs["href"])):
        study = re.fullmatch(r"\.\./([^/]+)(/|/README\.md)?(#.*)?", address)
        token.attrs = {"href": f"{study[1]}.html"} if study and study[1] in studies else {}
    return token
