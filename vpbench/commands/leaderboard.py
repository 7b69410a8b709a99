"""`leaderboard` and `report`: from records alone, with neither plugins nor data."""

import difflib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from vpbench import console, files
from vpbench.errors import StaleFileError, UserError, choose
from vpbench.records.distortions import distortion_files
from vpbench.records.publish import RECORDS
from vpbench.records.publish import publish as copy_records
from vpbench.records.store import walk
from vpbench.tables import board
from vpbench.tables.choosing import chosen
from vpbench.tables.layout import ByName, Layout, Names, names, read_digits, read_rename, read_scale
from vpbench.tables.leaderboard import FORMATS, Leaderboard

Folders = str | Path | Sequence[str | Path]
SUFFIXES = {".tex": "latex", ".csv": "csv", ".json": "json", ".txt": "text", ".bib": "bibtex"}


def _board(folders: Folders, primary: str | None, baseline: str | None) -> board.Board:
    built = board.build(_paths(folders), primary, baseline)
    for problem in built.problems:
        console.say(problem)
    return built


def _paths(folders: Folders) -> list[Path]:
    return [Path(folder).expanduser() for folder in ([folders] if isinstance(folders, str | Path) else folders)]


def leaderboard(
    folders: Folders = "runs",
    *,
    format: str | None = None,
    output: str | Path | None = None,
    primary: str | None = None,
    baseline: str | None = None,
    dataset: Names = None,
    conditioning: Names = None,
    split: str | None = None,
    row: Names = None,
    column: Names = None,
    rename: ByName = None,
    by: Names = None,
    show: Names = None,
    side_by_side: bool = False,
    spread: str = "ci",
    digits: ByName = None,
    scale: ByName = None,
    caption: str | None = None,
    label: str | None = None,
    wide: bool | None = None,
    figures: str | None = None,
    clip: int | Sequence[int] | None = None,
    publish: str | Path | None = None,
    check: bool = False,
) -> Leaderboard:
    """The tables of all records under one or more folders."""
    layout = Layout(
        datasets=names(dataset),
        conditionings=names(conditioning),
        split=split,
        rows=names(row),
        columns=names(column),
        rename=read_rename(rename),
        by=names(by),
        show=names(show),
        side_by_side=side_by_side,
        spread=spread,
        digits=read_digits(digits),
        exponents=read_scale(scale),
        caption=caption,
        label=label,
        wide=wide,
    )
    clips = [clip] if isinstance(clip, int) else list(clip or ())
    choose("kind of figure", figures or "svg", ("svg", "png", "pdf"))
    if clips and not figures:
        raise UserError("--clip chooses what the figures show. Add --figures pdf, svg or png.")
    if check and (publish or figures):
        raise UserError("--check writes nothing, so it cannot go with --publish or --figures.")
    target = Path(output).expanduser() if output else None
    stated_format = format
    format = choose("format", format or SUFFIXES.get(target.suffix if target else "", "markdown"), FORMATS)
    if target or publish or check or stated_format:
        layout.check_applies_to(format)
    built = _board(folders, primary, baseline)
    chosen(built, layout)  # a misspelt name is refused before anything is written
    if publish:
        publish = Path(publish).expanduser()
        copy_records(_paths(folders), publish)
        built = _board(publish, primary, baseline)
        target = target or publish / "README.md"
    result = Leaderboard(built, layout)
    home = _paths(folders)[0]
    if check:
        page = home / "README.md" if (home / "README.md").exists() else home / "leaderboard.md"
        _check(result, target or page, format)
        return result
    if figures or publish:
        result.write_figures(target.parent if target else home, figures, clips, public=bool(publish))
    if target:
        files.write(target, result.file_text(target, format))
    return result


def _check(result: Leaderboard, path: Path, format: str) -> None:
    if not path.is_file():
        raise UserError(f"There is no {path} to check. Name the file with --output.")
    if result.board.problems:
        raise StaleFileError(f"{path} cannot be checked while records are unreadable.")
    present, expected = path.read_text("utf-8"), result.file_text(path, format)
    if present != expected:
        changes = difflib.unified_diff(
            present.splitlines(), expected.splitlines(), str(path), "its records", lineterm="", n=0
        )
        raise StaleFileError("\n".join([f"{path} is not what its records give:", *islice(changes, 20)]))


def report(
    folders: Folders = "runs",
    *,
    output: str | Path | None = None,
    primary: str | None = None,
    baseline: str | None = None,
) -> Path:
    """Write the tables, plots and videos as HTML, and return the page to open.

    An `output` that ends in .html is one page of all the records. Any other is a folder for a site, with a page for
    each study. The default is `site` for several published studies, and else `report.html`.
    """
    from vpbench.tables import site
    from vpbench.tables.report import page

    studies = [study for folder in _paths(folders) for study in _studies_in(folder)]
    several = sum((study / RECORDS).is_dir() for study in studies) > 1
    target = Path(output or ("site" if several else "report.html")).expanduser()
    if target.suffix.lower() in (".html", ".htm"):
        files.write(target, page(_board(folders, primary, baseline)))
        return target
    named: dict[str, site.Study] = {}
    for study in studies:
        if len(studies) > 1 and study.exists() and not any(walk(study)) and not any(distortion_files(study)):
            console.say(f"Left out: {study}, which has no records.")
        elif (name := files.slug(study.resolve().name).lower()) in (*named, Path(site.INDEX).stem):
            raise UserError(f"The site has a page named '{name}' already. Rename the folder {study}.")
        else:
            named[name] = site.Study(study, _board(study, primary, baseline))
    if not named:
        raise UserError("None of these folders has records.")
    for name, text in site.pages(named).items():
        files.write(target / name, text)
    return target / site.INDEX


def _studies_in(folder: Path) -> list[Path]:
    """The published studies that it holds, or else itself."""
    return sorted(path.parent for path in folder.glob(f"*/{RECORDS}/")) or [folder]
