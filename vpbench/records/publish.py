"""Copying records for git: no weights, no error texts (which may hold paths), and no frames of other people's data."""

from pathlib import Path

from vpbench import files
from vpbench.errors import UserError
from vpbench.records.schema import Claims
from vpbench.records.store import RECORD, DamagedError, RunFolder, folder_for, read_json, walk, write_claims


def publish(source: Path, target: Path) -> None:
    if source.resolve() == target.resolve():
        raise UserError("--publish needs a folder other than the one that the records are in.")
    for path in list(walk(source)):
        try:
            if path.name == RECORD:
                _copy_run(RunFolder(path.parent), target / "records")
            else:
                write_claims(target / "records", read_json(path, Claims))
        except DamagedError:
            continue  # the leaderboard names it


def _copy_run(run: RunFolder, target: Path) -> None:
    record = run.read()
    if record is None or not record.evaluations:
        return
    copy = folder_for(target, record.evaluations[0].protocol.dataset, record)
    record.error = None
    wanted = [run.log]
    for evaluation in record.evaluations:
        evaluation.error = None
        wanted += [run.clips(evaluation), *(run.scores(evaluation, score) for score in evaluation.scores)]
        if evaluation.protocol.shareable and record.seed == 0:
            wanted.append(run.samples(evaluation))
    if (there := copy.read()) and there.weights:
        if there.weights != record.weights or copy.weights.exists():
            return  # a finished run is never overwritten
        for evaluation in there.evaluations:
            if (ours := record.evaluation(evaluation.id)) is None:
                record.evaluations.append(evaluation)
            else:
                ours.scores += [score for score in evaluation.scores if score not in ours.scores]
    for path in filter(Path.exists, wanted):
        files.write(copy.path / path.name, path.read_bytes())
    copy.write(record)
