"""Digests of source files' content, remembered so that each file is read once."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from vpbench import files
from vpbench.api.folders import IMAGE_SUFFIXES, is_field_file, visible
from vpbench.data.file_series import is_series, series_files
from vpbench.data.hdf5_links import HDF5_SUFFIXES, linked_names, locate
from vpbench.errors import UserError
from vpbench.hashing import digest, file_digest


def source_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if is_field_file(path):
        return sorted(file for file in path.rglob("*") if file.is_file() and file.name != ".DS_Store")
    if is_series(path):
        return [file for part in series_files(path) for file in source_files(part)]
    return [file for file in visible(path) if file.suffix.lower() in IMAGE_SUFFIXES]


def content_digests(paths: Sequence[Path]) -> list[str]:
    """For each file or folder of frames. It depends on the bytes alone, not on the name or the place."""
    if not paths:
        return []
    root = os.path.commonpath([path.absolute() for path in paths])
    memory = files.cache_root() / "digests" / f"{digest(root)}.json"
    try:
        known = json.loads(memory.read_bytes())
    except OSError, ValueError:
        known = {}
    before = len(known)
    try:
        found = _digests(paths, known, frozenset())
    except (FileNotFoundError, PermissionError) as error:
        raise UserError(f"{error.filename}: {error.strerror}.") from None
    if len(known) > before:
        with suppress(OSError):  # a cache that cannot be written costs only time
            files.write(memory, json.dumps(known))
    return found


def _digests(paths: Sequence[Path], known: dict[str, Any], above: frozenset[Path]) -> list[str]:
    """`known` gains what had to be read. `above` are the HDF5 files whose links led here."""
    stamps = [digest([_stamp(file) for file in source_files(path)]) for path in paths]
    if new := {stamp: path for stamp, path in zip(stamps, paths, strict=True) if stamp not in known}:
        with ThreadPoolExecutor(4) as pool:
            known |= zip(new, pool.map(_read, new.values()), strict=True)
    found = []
    for path, stamp in zip(paths, stamps, strict=True):
        content = known[stamp]
        if above or path.suffix.lower() in HDF5_SUFFIXES:
            if f"{stamp} links" not in known:
                known[f"{stamp} links"] = linked_names(path)
            if (names := known[f"{stamp} links"]) and path.resolve() not in above:
                linked = [file for name in names for file in locate(name, path)]
                content = digest([content, _digests(linked, known, above | {path.resolve()})])
        found.append(content)
    return found


def _stamp(file: Path) -> tuple[str, int, int, int]:
    """ctime shows the edits that keep a file's size and restore its mtime."""
    status = file.stat()
    return str(file.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _read(path: Path) -> str:
    # A frame's name counts, as it says where in the video the frame belongs.
    return digest([(f.name, file_digest(f)) for f in source_files(path)]) if path.is_dir() else file_digest(path)
