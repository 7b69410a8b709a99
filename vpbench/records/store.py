"""A run's folder, and finding the folders under an output directory.

A published run lies in an archive at the top of its output directory. It is read from there as if it were unpacked,
and is unpacked before anything is written to it.
"""

import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from pydantic import BaseModel, ValidationError

from vpbench import files
from vpbench.conditioning import conditions_of
from vpbench.errors import UserError
from vpbench.records.archive import ARCHIVES, DamagedError, read_archive
from vpbench.records.migrations import migrate_claims, migrate_record
from vpbench.records.schema import SCHEMA_VERSION, EvaluationRecord, MetricRecord, Record

if TYPE_CHECKING:
    from filelock import BaseFileLock

RECORD = "record.json"
FIRST_SAMPLES = 3
"""The kept samples begin with this many of the first clips."""
CLAIMS_SUFFIX = ".claims.json"
TRIALS = ".trials"
"""The folder of a search's runs. It is hidden, so tables, `evaluate` and `--publish` never read it."""
UNPACKED = ".unpacked"
"""Marks a folder that stands for its archived run from now on, even while it has no record."""
BOOKKEEPING = ".lock", ".unpacking.lock", UNPACKED


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int
    digest: str


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def log(self) -> Path:
        return self.path / "log.json"

    @property
    def seen(self) -> Path:
        """The footprint of the footage that it was trained and validated on. Never published."""
        return self.path / ".seen.npz"

    @property
    def source(self) -> Path:
        """Where its data is on this machine. Hidden, and never published."""
        return self.path / ".source.json"

    def checkpoint(self, step: int, content_digest: str) -> Path:
        return self.path / f"checkpoint-{step:010d}-{content_digest}.safetensors"

    def checkpoints(self) -> list[Checkpoint]:
        """Oldest first."""
        names = (
            re.fullmatch(r"checkpoint-(\d+)-(\w+)\.safetensors", path.name) for path in sorted(self.path.glob("*"))
        )
        return [Checkpoint(self.path / name[0], int(name[1]), name[2]) for name in names if name]

    def scores(self, evaluation: EvaluationRecord, score: MetricRecord) -> Path:
        return self.path / f"scores-{evaluation.id}-{score.definition}.npz"

    def clips(self, evaluation: EvaluationRecord) -> Path:
        return self.path / f"clips-{evaluation.protocol.id}.npz"

    def samples(self, evaluation: EvaluationRecord) -> Path:
        return self.path / f"samples-{evaluation.id}.npz"

    def bookmark(self, evaluation: EvaluationRecord, rank: int | str) -> Path:
        return self.path / f"scoring-{evaluation.id}-{rank}.npz"

    def lock(self) -> BaseFileLock:
        """The operating system releases it when its holder dies."""
        from filelock import FileLock

        self.unpack()
        self.path.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / ".lock")

    def unpack(self) -> None:
        """If it is archived. The record comes last, and until then the archive is read."""
        from filelock import FileLock

        if _archived(self.path / RECORD) is None:
            return
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".unpacking.lock"):
            members = read_archive(self.path.parent.parent)
            own = [Path(name).name for name in members if name.startswith(f"{self.path.parent.name}/{self.path.name}/")]
            for name in sorted(own, key=lambda name: name == RECORD):
                if (content := _archived(self.path / name)) is not None:
                    files.write(self.path / name, content)
            (self.path / UNPACKED).touch()

    def modified(self) -> float:
        """An archived run is older than any other."""
        return self.path.stat().st_mtime if self.path.exists() else 0

    def busy(self) -> bool:
        from filelock import Timeout

        if not (self.path / ".lock").exists():
            return False
        try:
            with self.lock().acquire(blocking=False):
                return False
        except Timeout:
            return True

    def read(self) -> Record | None:
        return read_json(self.path / RECORD, Record) if exists(self.path / RECORD) else None

    def write(self, record: Record) -> None:
        files.write(self.path / RECORD, serialised(record))

    def set_aside(self) -> None:
        """Keep what is here in a hidden sub-folder, which tables do not read."""
        entries = [path for path in self.path.iterdir() if not path.name.startswith(".")]
        kept = self.path / f".replaced-{len(list(self.path.glob('.replaced-*')))}"
        kept.mkdir()
        for path in sorted(entries, key=lambda path: path.name == RECORD):
            path.rename(kept / path.name)


def serialised(record: Record) -> bytes:
    return (record.model_dump_json(indent=1) + "\n").encode()


def _archived(path: Path) -> bytes | None:
    """What an archive holds for a run's file or a claims file. A run on disk hides all its archived files."""
    if path.name.endswith(CLAIMS_SUFFIX):
        root, hiding = path.parent.parent, [path]
    else:
        root, hiding = path.parent.parent.parent, [path, path.with_name(RECORD), path.with_name(UNPACKED)]
    return None if any(map(Path.exists, hiding)) else read_archive(root).get(path.relative_to(root).as_posix())


def exists(path: Path) -> bool:
    return path.exists() or _archived(path) is not None


def _open(path: Path) -> BinaryIO:
    return path.open("rb") if (content := _archived(path)) is None else io.BytesIO(content)


def read_bytes(path: Path) -> bytes:
    with _open(path) as file:
        return file.read()


def described(path: Path) -> str:
    return str(path) if _archived(path) is None else f"{path} (in its archive)"


def folder_for(out: Path, dataset: str, record: Record) -> RunFolder:
    words = [record.model, record.sampler, *conditions_of(record.conditioning)]
    name = "-".join([*(files.slug(word) for word in words if word), f"seed{record.seed}", record.id])
    return RunFolder(out / files.slug(dataset) / name)


def walk(root: Path, problems: list[str] | None = None) -> Iterator[Path]:
    """Every record and claims file under `root`, in a fixed order. A damaged archive is an error or a problem."""
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        paths = [Path(folder, name) for name in sorted(names)]
        if any(name in names for name in ARCHIVES):
            try:
                archived = [Path(folder, name) for name in sorted(read_archive(Path(folder)))]
                paths += [path for path in archived if _is_listed(path) and _archived(path) is not None]
            except DamagedError as error:
                if problems is None:
                    raise
                problems.append(str(error))
        yield from filter(_is_listed, paths)


def _is_listed(path: Path) -> bool:
    return path.name == RECORD or (path.name.endswith(CLAIMS_SUFFIX) and path.name[0] != ".")


def read_locations(path: Path) -> list[np.ndarray]:
    """Each scored clip's place in its recording, and its class."""
    return read_arrays(path, "places", "labels")


def write_locations(path: Path, locations: np.ndarray, labels: np.ndarray) -> None:
    write_arrays(path, places=locations, labels=labels)


def existing_runs(out: Path) -> dict[str, RunFolder]:
    """By id, which ends each folder's name: a renamed dataset or a merged folder still finds its runs."""
    folders = [RunFolder(path.parent) for path in walk(out) if path.name == RECORD]
    folders.sort(key=lambda folder: folder.weights.exists())
    return {folder.path.name.rpartition("-")[2]: folder for folder in folders}


def read_json[T: BaseModel](path: Path, kind: type[T], archived: bytes | None = None) -> T:
    """With `archived`, that version of the file is read."""
    try:
        content = json.loads(archived or read_bytes(path))
        version = content["schema_version"]
        if version > SCHEMA_VERSION:
            raise UserError(
                f"{path} has format version {version}, and this vpbench reads up to {SCHEMA_VERSION}. Upgrade vpbench."
            )
        migrate = migrate_record if kind is Record else migrate_claims
        return kind.model_validate(migrate(content))
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise DamagedError(f"{described(path)} is damaged ({where}: {error.errors()[0]['msg']}).") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(f"{described(path)} is damaged ({type(error).__name__}: {error}).") from None


def write_arrays(path: Path, **arrays: Any) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    files.write(path, buffer.getvalue())


def read_arrays(path: Path, *names: str) -> list[np.ndarray]:
    with _open_arrays(path) as arrays:
        return [arrays[name] for name in names]


def read_all_arrays(path: Path) -> dict[str, np.ndarray]:
    with _open_arrays(path) as arrays:
        return dict(arrays)


@contextmanager
def _open_arrays(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    try:
        with _open(path) as file, np.load(file, allow_pickle=False) as arrays:
            yield arrays
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedError(f"{described(path)} is damaged or missing ({type(error).__name__}).") from None
