"""A run's files, cut down to what a published study's tables, verdicts and figures need.

Condensing a condensed file changes nothing. Arrays are left uncompressed, so that the archive stores repeats once.
"""

import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vpbench.records import store
from vpbench.records.archive import DamagedError
from vpbench.records.schema import EvaluationRecord, Record
from vpbench.records.store import RunFolder
from vpbench.stats.clusters import clusters

LOG_DIGITS = 3


def condensed_files(run: RunFolder, record: Record) -> Iterator[tuple[str, bytes]]:
    """Those that may be published, by name. A damaged one stays as it is, for the leaderboard to name."""
    wanted: dict[Path, Callable[[Path], bytes]] = {run.log: _log}
    for evaluation in record.evaluations:
        wanted[run.clips(evaluation)] = _clips
        for score in evaluation.scores:
            wanted[run.scores(evaluation, score)] = partial(_sums, run, evaluation) if score.pooling else _means
        if evaluation.protocol.shareable and record.seed == 0:
            wanted[run.samples(evaluation)] = _first_sample
    for path, condense in wanted.items():
        if store.exists(path):
            try:
                yield path.name, condense(path)
            except DamagedError, ValueError, LookupError, TypeError:
                yield path.name, store.read_bytes(path)


def _npz(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def _log(path: Path) -> bytes:
    log = json.loads(store.read_bytes(path), parse_float=lambda text: float(f"{float(text):.{LOG_DIGITS}g}"))
    return json.dumps(log).encode()


def _clips(path: Path) -> bytes:
    return _npz(store.read_all_arrays(path))


def _means(path: Path) -> bytes:
    """Verdicts need each clip's mean over its frames, and curves each frame's mean over the clips."""
    arrays = store.read_all_arrays(path)
    values = arrays["values"]
    per_frame = arrays.get("per_frame", values.mean(0, dtype=float))
    per_clip = values.mean(1, dtype=float, keepdims=True)
    return _npz({"values": per_clip.astype(np.float32), "per_frame": per_frame.astype(np.float32)})


def _sums(run: RunFolder, evaluation: EvaluationRecord, path: Path) -> bytes:
    """A pooled score needs only the totals of each cluster and class. The first clip of each holds them."""
    (sums,) = store.read_arrays(path, "values")
    locations, labels = store.read_locations(run.clips(evaluation))
    groups = np.stack([clusters(locations).of_clip, labels], 1)
    _, first, group_of_clip = np.unique(groups, axis=0, return_index=True, return_inverse=True)
    totals = np.zeros(sums.shape)
    np.add.at(totals, first[group_of_clip.ravel()], sums)
    return _npz({"values": totals.astype(np.float32)})


def _first_sample(path: Path) -> bytes:
    arrays = store.read_all_arrays(path)
    return _npz({name: array if name == "steered" else array[:1] for name, array in arrays.items()})
