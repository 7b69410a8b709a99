"""Turning files of predictions into records."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import torch

from vpbench import console
from vpbench.api import FieldInfo
from vpbench.data.protocol import Protocol
from vpbench.data.reading import Footage, Reading, open_footage
from vpbench.data.shaping import as_float
from vpbench.errors import UserError
from vpbench.evaluation.batching import default_batch_size
from vpbench.evaluation.loop import Measurements, evaluate
from vpbench.evaluation.pairs import PRED_FLAGS
from vpbench.evaluation.ranges import Overshoot
from vpbench.evaluation.storing import store
from vpbench.hashing import bytes_digest, digest
from vpbench.plan.metrics import MetricPlan
from vpbench.records import identity
from vpbench.records.schema import EvaluationRecord, Record
from vpbench.records.store import existing_runs, folder_for
from vpbench.runtime.batches import Batch, to_tensor
from vpbench.runtime.callbacks import Callbacks
from vpbench.runtime.devices import devices


def _as_scored(footage: Footage, video: np.ndarray) -> np.ndarray:
    return video if video.dtype == np.uint8 or footage.grid else video.clip(0, 1)


def _scaled(footage: Footage, field: FieldInfo) -> Footage:
    def frames(clip: int) -> Iterator[np.ndarray]:
        for frame in footage.frames(clip):
            # Another number of channels is refused with the rest of the shape.
            yield field.scaled(frame) if frame.shape[2] == len(field.channels) else frame

    return replace(footage, frames=frames)


def _same_predictions(one: Footage, other: Footage) -> bool:
    """Whether they differ by no more than saving one prediction at two precisions would."""
    for clip in range(one.clips):
        a, b = (_as_scored(footage, np.stack(list(footage.frames(clip)))) for footage in (one, other))
        # A whole level of 8 bits, as a cast cuts off where rounding would not. Half precision keeps 10 bits.
        level = 1 / 255 if a.dtype != b.dtype else 0
        if not np.allclose(as_float(a), as_float(b), rtol=2**-10, atol=level + 1e-6, equal_nan=True):
            return False
    return True


@dataclass(frozen=True)
class Submission:
    name: str
    protocol: Protocol
    conditioning: str
    scale: str
    stochastic: bool

    def store(
        self, sources: Sequence[Any], reading: Reading, metrics: list[MetricPlan], out: Path, device: str
    ) -> None:
        """Source i is seed i. All are read through and checked before any is stored."""
        with ExitStack() as stack:
            footage = [
                stack.enter_context(open_footage(source, reading, PRED_FLAGS, name="pred")) for source in sources
            ]
            if reading.as_field and (field := self.protocol.info.field):
                footage = [_scaled(one, field) for one in footage]
            digests = [
                self._check(one, s if isinstance(s, Path) else "pred") for one, s in zip(footage, sources, strict=True)
            ]
            if any(_same_predictions(one, other) for one, other in combinations(footage, 2)):
                raise UserError(
                    "Two --pred files hold the same predictions, so they are not two seeds. Give each once."
                )
            records = [self._record(seed, content) for seed, content in enumerate(digests)]
            existing = existing_runs(out)
            folders = [
                existing.get(record.id) or folder_for(out, self.protocol.info.dataset, record) for record in records
            ]
            for folder, record in zip(folders, records, strict=True):
                stack.enter_context(folder.lock())
                if earlier := folder.read():
                    if earlier.weights != record.weights:
                        raise UserError(
                            f"'{self.name}' was submitted with other predictions. Choose another name, "
                            f"or delete {folder.path}."
                        )
                    record.evaluations = earlier.evaluations
            for folder, record, one in zip(folders, records, footage, strict=True):
                evaluation = record.evaluations[0]
                known = {score.definition for score in evaluation.scores}
                if missing := [metric for metric in metrics if metric.score().definition not in known]:
                    measured = self._evaluate(one, missing, torch.device(devices(device)[0]))
                    store(folder, evaluation, self.protocol, measured)
                    folder.write(record)

    def _check(self, footage: Footage, name: object) -> str:
        """The digest of the clamped predictions, if they have the protocol's shape."""
        info, clips, overshoot = self.protocol.info, [], Overshoot()
        expected = info.clips, info.horizon, info.height, info.width, info.channels
        for clip in range(footage.clips):
            video = np.stack(list(footage.frames(clip)))
            if (shape := (footage.clips, *video.shape)) != expected:
                raise UserError(
                    f"{name} holds {shape} as (clips, frames, height, width, channels), but the export asks for "
                    f"{expected}. If its axes are in another order, give --layout."
                )
            if not footage.grid:
                overshoot.add(video)
            elif (np.isnan(video) & ~np.isnan(self.protocol.scored.get(clip).frames[info.context :])).any():
                raise UserError(f"{name} has missing values (NaN) where the truth has none. Fill them in.")
            clips.append(bytes_digest(_as_scored(footage, video).tobytes()))
        overshoot.tell()
        return digest(clips)

    def _record(self, seed: int, content: str) -> Record:
        info = self.protocol.info
        own = identity.TrainingIdentity(info.id, self.conditioning, submitted=self.name)
        return Record(
            id=identity.run_id(own, seed),
            seed=seed,
            model=self.name,
            sampler=None,
            conditioning=self.conditioning,
            scale=self.scale,
            origin="submitted",
            stochastic=self.stochastic,
            identity=own,
            settings={},
            status="done",
            weights=content,
            evaluations=[
                EvaluationRecord(id=identity.evaluation_id(info.id, {}), protocol=info, identity={}, settings={})
            ],
        )

    def _evaluate(self, footage: Footage, metrics: list[MetricPlan], device: torch.device) -> Measurements:
        def read(batch: Batch, clips: range, horizon: int, sample: int) -> torch.Tensor:
            return to_tensor(np.array([list(footage.frames(clip)) for clip in clips]), device)

        with console.bars() as bars:
            size = default_batch_size(self.protocol, device)
            return evaluate(read, self.protocol, metrics, 1, size, device, Callbacks(bars.update, Event()))
