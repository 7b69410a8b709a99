"""Reading records into tables of rows."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vpbench.errors import UserError
from vpbench.hashing import digest
from vpbench.records.claims import row_treatments
from vpbench.records.schema import Claims, MetricRecord, Record
from vpbench.records.store import RECORD, DamagedError, RunFolder, read_all_arrays, read_json, read_locations, walk
from vpbench.stats import pooled
from vpbench.tables.rows import Cell, Row, Seed, Table

FIRST_COLUMNS = {"mse": 0, "mae": 1, "psnr": 2, "ssim": 3}


@dataclass
class Collected:
    tables: list[Table]
    claims: list[Claims]
    """Oldest first."""
    problems: list[str]


def collect(roots: list[Path]) -> Collected:
    found = Collected([], [], [])
    runs: list[tuple[RunFolder, Record]] = []
    for path in (path for root in roots for path in walk(root, found.problems)):
        try:
            if path.name == RECORD:
                runs.append((RunFolder(path.parent), read_json(path, Record)))
            else:
                found.claims.append(read_json(path, Claims))
        except UserError as error:
            found.problems.append(str(error))
    found.claims.sort(key=lambda claims: claims.time)
    found.tables = sorted(
        _tables(runs), key=lambda t: (t.protocol.dataset, t.protocol.split, t.protocol.id, t.conditioning)
    )
    _count_lost_trainings(found.tables, runs)
    treatments = row_treatments(found.claims)
    for table in found.tables:
        _fill(table, found.problems)
        for row in table.rows:
            row.treatment = treatments.get(row.key, row.treatment)
    return found


def _tables(runs: list[tuple[RunFolder, Record]]) -> list[Table]:
    tables: dict[tuple[str, str], Table] = {}
    rows: dict[tuple[str, str], Row] = {}
    for key, run in _keyed(runs):
        protocol, conditioning, seed = run.evaluation.protocol, run.record.conditioning, run.record.seed
        table = tables.setdefault((protocol.id, conditioning), Table(protocol, conditioning))
        if (protocol.id, key) not in rows:
            rows[protocol.id, key] = Row(key)
            table.rows.append(rows[protocol.id, key])
        # One seed in two people's folders is one run, not two. The fuller copy stands for it.
        seeds = rows[protocol.id, key].runs
        seeds[seed] = max(seeds.get(seed, run), run, key=lambda r: (r.status == "done", len(r.evaluation.scores)))
    return list(tables.values())


def _keyed(runs: list[tuple[RunFolder, Record]]) -> Iterator[tuple[str, Seed]]:
    """Each evaluation with its row's key. A name does not identify a submission, so its predictions must."""
    submissions: dict[tuple[Path, str], list[Seed]] = defaultdict(list)
    for folder, record in runs:
        for evaluation in record.evaluations:
            key, run = record.row(evaluation).key, Seed(folder, record, evaluation)
            if record.origin == "submitted":
                submissions[folder.path.parent, key].append(run)
            else:
                yield key, run
    known: dict[str, list[dict[int, str | None]]] = defaultdict(list)
    for (_, key), seeds in sorted(submissions.items(), key=lambda item: -len(item[1])):
        contents = {run.record.seed: run.record.weights for run in seeds}
        whole = next((other for other in known[key] if contents.items() <= other.items()), contents)
        known[key].append(whole)
        for run in seeds:
            yield digest([key, sorted(whole.items())]), run


def _count_lost_trainings(tables: list[Table], runs: list[tuple[RunFolder, Record]]) -> None:
    """A seed whose training did not end well is missing from every table of its row, not only the first."""
    lost = defaultdict(list)
    for folder, record in runs:
        if record.status != "done":
            lost[digest(record.identity.flat())].append((folder, record))
    for table in tables:
        for row in table.rows:
            evaluation = next(iter(row.runs.values())).evaluation
            for folder, record in lost[digest(row.record.identity.flat())]:
                row.runs.setdefault(record.seed, Seed(folder, record, evaluation))


def _fill(table: Table, problems: list[str]) -> None:
    scores: dict[str, MetricRecord] = {}
    latest: Counter[str] = Counter()
    for row in sorted(table.rows, key=lambda row: row.key):
        for run in row.done():
            latest.update({score.name: score.part_of or score.definition for score in run.evaluation.scores}.values())
            for score in run.evaluation.scores:
                try:
                    _add(table, row, run, score)
                    scores.setdefault(score.definition, score)
                except DamagedError as error:
                    problems.append(str(error))
    # Where one name has several definitions, the one in most use keeps the plain name.
    order = {definition: i for i, definition in enumerate(scores)}  # a metric's own order of its columns

    def position(score: MetricRecord) -> tuple[int, str, int, str, int]:
        whole = score.part_of or score.definition
        return (
            FIRST_COLUMNS.get(score.name, len(FIRST_COLUMNS)),
            score.name,
            -latest[whole],
            whole,
            order[score.definition],
        )

    for score in sorted(scores.values(), key=position):
        if any(score.definition in row.cells for row in table.rows):
            table.columns[heading_of(score, table.columns)] = score


def heading_of(score: MetricRecord, taken: Container[str]) -> str:
    """As in `rmse t2m [K]` or `fss rain ≥ 4 (window=9)`."""
    words = [score.name]
    if score.part:
        words.append(score.part)
    if score.options:
        words.append("(" + ", ".join(f"{key}={value}" for key, value in sorted(score.options.items())) + ")")
    if score.unit:
        words.append(f"[{score.unit}]")
    if " ".join(words) in taken:
        words.append(f"@{score.definition[:6]}")
    return " ".join(words)


def _add(table: Table, row: Row, run: Seed, score: MetricRecord) -> None:
    if table.locations is None:
        table.locations, table.labels = read_locations(run.folder.clips(run.evaluation))
    if score.value is not None:
        per_clip, per_frame = np.full(1, score.value), None
    else:
        per_clip, per_frame = _read_scores(run, score)
        if np.isnan(per_frame).all():
            return  # undefined on these clips, as a CSI is where no event was seen or forecast
    cell = row.cells.setdefault(score.definition, Cell(pooling=score.pooling))
    cell.seeds.append(run.record.seed)
    cell.per_clip.append(per_clip)
    if per_frame is not None:
        cell.per_frame.append(per_frame)


def _read_scores(run: Seed, score: MetricRecord) -> tuple[np.ndarray, np.ndarray]:
    """For each clip, and for each frame. A published file holds the means over frames and over clips."""
    path, protocol = run.folder.scores(run.evaluation, score), run.evaluation.protocol
    arrays = read_all_arrays(path)
    shapes: dict[str, tuple[int, ...]] = {"values": (protocol.clips, protocol.horizon)}
    if score.pooling:
        shapes["values"] += (pooled.TERMS[score.pooling],)
    elif "per_frame" in arrays:
        shapes = {"values": (protocol.clips, 1), "per_frame": (protocol.horizon,)}
    for name, shape in shapes.items():
        if name not in arrays or arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
            raise DamagedError(f"{path} is damaged: it does not hold a finite value for each clip and frame.")
    values = arrays["values"].astype(float)
    if score.pooling:
        return values, pooled.per_frame(score.pooling, values.sum(0))
    return values.mean(1), arrays.get("per_frame", values.mean(0)).astype(float)
