"""Copying records for git: no weights, no error texts (which may hold paths), and no frames of other people's data."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from vpbench import console, files
from vpbench.errors import UserError
from vpbench.records import store
from vpbench.records.archive import OLD_ARCHIVE, DamagedError, read_archive, write_archive
from vpbench.records.condensing import condensed_files
from vpbench.records.distortions import publish_distortions
from vpbench.records.schema import Claims, EvaluationRecord, Record
from vpbench.records.store import RECORD, RunFolder, folder_for, walk

RECORDS = "records"


def publish(sources: Sequence[Path], target: Path) -> None:
    """Add the sources' records to the target's archive, with any that lie in folders beside it."""
    home = target / RECORDS
    if not home.is_dir() and any(source.resolve() == target.resolve() for source in sources):
        raise UserError("--publish needs a folder other than the one that the records are in.")
    paths = [path for source in sources for path in walk(source) if not path.resolve().is_relative_to(home.resolve())]
    runs = list(_runs(paths))
    _check_submissions([*_runs(list(walk(target))), *runs])
    for run, record in runs:
        with suppress(DamagedError):  # the leaderboard names it
            _copy_run(run, record, home)
    for path in _claims(paths):
        files.write(home / "studies" / path.name, store.read_bytes(path))
    publish_distortions(sources, home)
    _archive(home)


def _runs(paths: Sequence[Path]) -> Iterator[tuple[RunFolder, Record]]:
    for path in paths:
        with suppress(DamagedError):
            folder = RunFolder(path.parent)
            if path.name == RECORD and (record := folder.read()) and record.evaluations:
                yield folder, record


def _claims(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        with suppress(DamagedError):
            if path.name != RECORD and store.read_json(path, Claims):
                yield path


def _described(folder: RunFolder) -> str:
    return store.described(folder.path / RECORD).replace(str(folder.path / RECORD), str(folder.path))


def _check_submissions(runs: Sequence[tuple[RunFolder, Record]]) -> None:
    first: dict[str, tuple[RunFolder, Record]] = {}
    for folder, record in runs:
        other_folder, other = first.setdefault(record.id, (folder, record))
        if record.origin == "submitted" and other.weights != record.weights:
            raise UserError(
                f"{_described(other_folder)} and {_described(folder)} hold different predictions under the name "
                f"'{record.model}'. Delete the folders of the submission that is out of date, or submit one under "
                "another name."
            )


def _place(home: Path, record: Record) -> RunFolder:
    return folder_for(home, (record.trained_on or record.evaluations[0].protocol).dataset, record)


def _public_files(run: RunFolder, record: Record) -> dict[str, bytes]:
    """By name, with the record last. This takes the error texts out of `record`."""
    found = dict(condensed_files(run, record)) | {RECORD: store.read_bytes(run.path / RECORD)}
    parts: list[Record | EvaluationRecord] = [record, *record.evaluations]
    for part in parts:
        if part.error:
            part.error = None
            found[RECORD] = store.serialised(record)
    return found


def _copy_run(run: RunFolder, record: Record, home: Path) -> None:
    copy, content = _place(home, record), _public_files(run, record)
    if (there := copy.read()) and there.weights:
        if there.weights != record.weights:
            console.say(
                f"{_described(copy)} is from another training of that seed, and stays. Delete it to publish this one."
            )
            return
        if copy.weights.exists():
            return  # it is a run's own folder, not a copy
        copy.unpack()
        _merge(there, into=record)
        content[RECORD] = store.serialised(record)
    for name, file in content.items():
        files.write(copy.path / name, file)


def _merge(other: Record, into: Record) -> None:
    """Both are of the same weights."""
    for evaluation in other.evaluations:
        if (ours := into.evaluation(evaluation.id)) is None:
            into.evaluations.append(evaluation)
        else:
            ours.scores += [score for score in evaluation.scores if score not in ours.scores]


def _catch_up(run: RunFolder, record: Record, archived: Mapping[str, bytes]) -> None:
    """Give a run's folder the scores that others have published for its weights, which it would hide."""
    if RECORD not in archived or run.busy():
        return
    there, before = store.read_json(run.path / RECORD, Record, archived[RECORD]), record.model_copy(deep=True)
    if there.weights and there.weights == record.weights:
        _merge(there, into=record)
    if record != before:
        for name, file in archived.items():
            if not (run.path / name).exists():
                files.write(run.path / name, file)
        run.write(record)


def _archive(home: Path) -> None:
    """Then the files that it holds are removed, except in a run's folder that has more, such as weights."""
    if (home / OLD_ARCHIVE).exists():
        for run, _ in list(_runs(list(walk(home)))):
            run.unpack()  # to be condensed
    members = dict(read_archive(home))
    loose = [path for path in walk(home) if path.exists()]
    copies = []
    for run, record in _runs(loose):
        place = _place(home, record).path.relative_to(home).as_posix() + "/"
        _catch_up(run, record, {n.removeprefix(place): members.pop(n) for n in list(members) if n.startswith(place)})
        content = _public_files(run, record)
        members |= {place + name: file for name, file in content.items()}
        if _holds_only(run, content) and not run.busy():
            copies.append(run.path)
    claims = list(_claims(loose))
    members |= {f"studies/{path.name}": path.read_bytes() for path in claims}
    if members:  # a study of distortions has no runs
        write_archive(home, members)
    for folder in copies:
        shutil.rmtree(folder)
    for path in claims:
        path.unlink()
    for folder in {path.parent for path in [*copies, *claims]}:
        if not any(folder.iterdir()):
            folder.rmdir()


def _holds_only(run: RunFolder, content: Mapping[str, bytes]) -> bool:
    names = {path.name for path in run.path.iterdir()} - set(store.BOOKKEEPING)
    return names <= content.keys() and (run.path / RECORD).read_bytes() == content[RECORD]
