"""BibTeX for the models, samplers, datasets and metrics that tables show."""

import re
import sys
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from vpbench.files import slug
from vpbench.registry.installed import Listed, installed
from vpbench.tables.distortions import DistortionTable
from vpbench.tables.latex import escaped
from vpbench.tables.markup import printable
from vpbench.tables.rows import Table

REFERENCES = "references.bib"
"""Beside a plugin's manifest, or in a package around it. An entry's `keywords` name the specs that cite it."""
OURS = """@misc{vpbench,
  author = {{The vpbench authors}},
  title = {vpbench: A Plugin-Based Benchmark Suite for Video Prediction},
  year = {2027},
}"""


def bibtex(tables: Sequence[Table], distortions: Sequence[DistortionTable] = ()) -> str:
    """Each entry once, below a comment that says what it is for."""
    plugins = {(item.kind, item.name): item for item in installed() if item.plugin}
    entries: dict[str, str] = {}
    cited_for: dict[str, list[str]] = {}
    unknown = []
    shown = [pair for table in tables for pair in _shown_in(table)]
    for one in distortions:
        shown += [("dataset", one.protocol.dataset), *(("metric", metric.name) for metric in one.columns.values())]
    for kind, name in dict.fromkeys(shown):
        if (kind, name) not in plugins:
            unknown.append(f"{kind} {name}")
            continue
        for key, entry in entries_of(plugins[kind, name]).items():
            entries.setdefault(key, entry)
            cited_for.setdefault(key, []).append(f"{kind} {name}")
    blocks = [f"{_comment(', '.join(cited_for[key]))}\n{entry}" for key, entry in entries.items()]
    if unknown:
        blocks.insert(0, _comment(f"Cite these yourself, as no installed plugin provides them: {', '.join(unknown)}"))
    return "\n\n".join([*blocks, OURS]) + "\n"


def _shown_in(table: Table) -> Iterator[tuple[str, str]]:
    for clips in filter(None, (table.protocol, table.protocol.trained_on)):
        yield "dataset", clips.dataset
    for record in (row.record for row in table.shown):
        yield "submission" if record.origin == "submitted" else "model", record.model
        if record.sampler:
            yield "sampler", record.sampler
    yield from (("metric", table.columns[heading].name) for heading in table.shown_scores)


def entries_of(item: Listed) -> dict[str, str]:
    """By their keys: those that its package lists for it, or else its `citation` as a note."""
    assert item.plugin is not None
    found = {}
    for text in re.split(r"^\s*(?=@)", _references(item.module), flags=re.MULTILINE):
        key = re.match(r"@\w+\s*\{\s*([^,\s]+)", text)
        keywords = re.search(r'\bkeywords\s*=\s*[{"]([^}"]*)', text, re.IGNORECASE)
        if key and keywords and item.name in re.split(r"[,;\s]+", keywords[1]):
            found[key[1]] = text.strip()
    if found or not (citation := item.plugin.spec.citation):
        return found
    name, note = slug(item.name), escaped(citation).replace(r"\{", r"\textbraceleft{}")
    note = note.replace(r"\}", r"\textbraceright{}")  # BibTeX counts braces, escaped or not
    return {name: f"@misc{{{name},\n  key = {{{escaped(name)}}},\n  note = {{{note}}},\n}}"}


def _references(manifest: str) -> str:
    folder = Path(str(sys.modules[manifest].__file__)).parent
    packages = [folder, *takewhile(lambda parent: (parent / "__init__.py").exists(), folder.parents)]
    return "\n".join(path.read_text("utf-8-sig") for package in packages if (path := package / REFERENCES).is_file())


def _comment(text: str) -> str:
    """BibTeX has no comments: it skips whatever comes before an @."""
    return "% " + printable(text).replace("@", " at ")
