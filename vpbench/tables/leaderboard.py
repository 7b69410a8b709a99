"""What `vpbench.run` and `vpbench.leaderboard` return."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vpbench import files
from vpbench.errors import UserError, choose, located
from vpbench.tables import budgets, data_formats, markup
from vpbench.tables.board import Board
from vpbench.tables.choosing import chosen
from vpbench.tables.document import sections
from vpbench.tables.latex import latex
from vpbench.tables.layout import Layout
from vpbench.tables.rows import Table

if TYPE_CHECKING:
    import pandas

FORMATS = "markdown", "latex", "csv", "json", "text", "bibtex"
FIGURES = "figures"
PICTURES = "predictions", "horizon", "epsilon", "training", "cost", "compute", "search", "trials", "errors", "animation"
BEGIN, END = "<!-- vpbench: generated from the records; do not edit -->", "<!-- vpbench: end -->"


@dataclass
class Leaderboard:
    board: Board
    layout: Layout = field(default_factory=Layout)

    @cached_property
    def shown(self) -> Board:
        return chosen(self.board, self.layout)

    def to_dict(self) -> dict[str, Any]:
        return data_formats.as_dict(self.shown)

    def to_pandas(self) -> pandas.DataFrame:
        """A line for each row and seed, with a column for each score and each setting. Lost seeds have no scores."""
        try:
            import pandas
        except ModuleNotFoundError:
            raise UserError("to_pandas needs pandas: pip install pandas") from None
        frame = pandas.DataFrame(data_formats.seed_lines(self.shown))
        settings = {key for table in self.shown.tables for row in table.shown for key in row.settings}
        return frame[sorted(frame.columns, key=lambda column: column if column in settings else "")]

    def render(self, format: str = "markdown", beside: Path | None = None) -> str:
        """Markdown shows the figures that are in `beside`/figures."""
        choose("format", format, FORMATS)
        if format == "json":
            return json.dumps(self.to_dict(), indent=1) + "\n"
        if format == "csv":
            return data_formats.as_csv(self.shown, self.layout.by)
        if format == "bibtex":
            from vpbench.tables.bibliography import bibtex

            return bibtex(self.shown.tables, self.shown.distortions)
        if format == "latex":
            layout = replace(self.layout, paper=True)
            return latex(sections(chosen(self.board, layout), layout), layout)
        parts = sections(self.shown, self.layout)
        if format == "markdown":
            return markup.markdown(parts, self.board.descriptions, self._figures_in(beside) if beside else {})
        return markup.terminal(parts)

    def file_text(self, path: Path, format: str) -> str:
        """What `path` should hold. In a README, or where its markers are, only the part between them is ours."""
        text = self.render(format, path.parent)
        old = path.read_text("utf-8") if format == "markdown" and path.is_file() else ""
        if BEGIN not in old and path.name != "README.md":
            return text
        before, _, rest = old.partition(BEGIN)
        _, end, after = rest.partition(END)
        if BEGIN in old and not end:
            raise UserError(f"{path} has lost the line {END}, so your text cannot be told from ours. Put it back.")
        after = after or "\n"
        return f"{before.rstrip()}\n\n{BEGIN}\n\n{text}\n{END}{after}".lstrip()

    def write_figures(self, beside: Path, kind: str | None, clips: Sequence[int] = (), *, public: bool = False) -> None:
        """The strips of predictions, and the plots of searches and budgets.

        With `kind` (svg, png or pdf) also the other plots, errors and animations. What is `public` has no frames of
        other people's data, even if a run's own folder lies among the records, and without `kind` only one plot.
        """
        made = {
            f"{table.slug}-{name}": content
            for table in self.shown.tables
            for name, content in [*_frames(table, kind, clips, public), *_plots(table, kind, public)]
        }
        for name, content in made.items():
            files.write(beside / FIGURES / name, content)

    def _figures_in(self, beside: Path) -> dict[str, list[str]]:
        present = sorted(path.name for path in (beside / FIGURES).glob("*"))
        return {
            table.slug: [
                f"{FIGURES}/{name}"
                for kind in PICTURES
                for name in present
                if re.fullmatch(rf"{re.escape(table.slug)}-{kind}\.(png|svg|gif)", name)
            ]
            for table in self.shown.tables
        }

    def __str__(self) -> str:
        return self.render("text")

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        return self.render()


def _frames(table: Table, kind: str | None, clips: Sequence[int], public: bool) -> Iterator[tuple[str, bytes]]:
    from vpbench.tables import pictures
    from vpbench.tables.strips import strip

    if (public and not table.protocol.shareable) or not (rows := pictures.samples(table)):
        return
    with located(f"{table.dataset}, protocol {table.protocol.id[:8]}"):
        places = rows[0].places_of(clips)
    strips = {"predictions": strip(rows, places)}
    if kind:
        strips["errors"] = strip(rows, places[:1], errors=True)
    if kind and not public:  # too large to keep in git
        yield "animation.gif", pictures.animation(rows, places)
    for name, one in strips.items():
        yield f"{name}.png", one.png(small=public)
        if kind == "pdf":
            yield f"{name}.pdf", one.pdf()


def _plots(table: Table, kind: str | None, public: bool) -> Iterator[tuple[str, bytes]]:
    has_budgets = bool(budgets.curves(table))
    if kind or public or has_budgets or any(row.trials for row in table.rows):
        from vpbench.tables.figures import PLOTS, figures

        usual = ["compute" if has_budgets else "horizon"] if public else ["compute", "search", "trials"]
        for name, content in figures(table, kind or "svg", PLOTS if kind else usual):
            yield f"{name}.{kind or 'svg'}", content
