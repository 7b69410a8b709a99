"""One HTML page that needs nothing else: tables, plots and videos."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from vpbench.data.video_files import write_video
from vpbench.tables import pictures, terms
from vpbench.tables.board import Board
from vpbench.tables.document import sections
from vpbench.tables.figures import figures
from vpbench.tables.fitting import fitted
from vpbench.tables.grids import NOTHING, Section
from vpbench.tables.layout import Layout

FRAME_RATE = 5
CAPTIONS = {
    "horizon": "Against the horizon. Bands are 95% intervals over seeds.",
    "training": "Training loss (each model's own) and validation error.",
    "epsilon": "The probability of being fed the true frame, over training.",
    "cost": "Quality against the cost of one prediction.",
    "compute": "Quality against the training budget. Bands are 95% intervals over seeds.",
    "search": "Each search. Small dots are short trials, large ones full trials, and a star is the winner.",
    "trials": "The expected best of so many short trials, drawn at random from those that were run.",
}


@dataclass(frozen=True)
class Film:
    title: str
    columns: list[str]
    source: str


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _film(rows: Sequence[pictures.Samples], i: int) -> Film:
    buffer = io.BytesIO()
    write_video(buffer, pictures.side_by_side(rows, i), "webm", FRAME_RATE)
    names = ["truth", *(row.name for row in rows)]
    return Film(f"Clip {rows[0].clips[i]}", names, _data_url("video/webm", buffer.getvalue()))


def _media(section: Section) -> dict[str, Any]:
    if section.table is None:
        return {}
    rows = pictures.samples(section.table)
    plots = [(CAPTIONS[name], _data_url("image/svg+xml", svg)) for name, svg in figures(section.table, "svg")]
    if not rows:
        return {"plots": plots}
    return {
        "plots": plots,
        "context": rows[0].context.shape[1],
        "frames": rows[0].context.shape[1] + rows[0].truth.shape[1],
        "films": [_film(rows, i) for i in rows[0].by_motion()],
        "steered": [_film(some, 0) for some in pictures.steered(section.table)],
        "worst": [_film([row], -1) for row in rows if len(row.clips) > 1],
    }


def render(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("vpbench.tables", "pages"), autoescape=True, trim_blocks=True
    )
    templates.globals |= {"fitted": fitted, "settings_of": terms.settings_of, "nothing": NOTHING}
    return templates.get_template(f"{template}.html").render(values)


def page(board: Board, title: str = "vpbench report", findings: str = "", home: str = "") -> str:
    """`findings` is HTML. `home` is the address of a site's first page."""
    parts = [(section, _media(section)) for section in sections(board, Layout())]
    about = {"title": title, "descriptions": board.descriptions, "findings": findings, "home": home}
    return render("report", parts=parts, frame_rate=FRAME_RATE, **about)
