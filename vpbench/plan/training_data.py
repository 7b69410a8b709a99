"""What is kept beside a run so that `evaluate` can find its data again, and can tell which footage it has seen."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from vpbench import files
from vpbench.data import seen
from vpbench.data.dataset import Dataset
from vpbench.errors import UserError, first_few
from vpbench.plan.datasets import OWN, DataPlan
from vpbench.records.identity import Settings
from vpbench.records.store import DamagedError, RunFolder, read_all_arrays, write_arrays

Footprint = dict[str, np.ndarray]


class Source(BaseModel):
    """It holds paths, so it is never published. It names no code: a run's folder may come from a stranger."""

    dataset: str
    own_footage: bool
    root: str | None
    settings: Settings
    files: dict[str, str] = {}
    """The paths of the files that options name, by their digests."""


@dataclass(frozen=True)
class TrainingFootage:
    """One for each dataset, so that its footprint is made at most once."""

    dataset: Dataset

    @cached_property
    def footprints(self) -> list[Footprint]:
        if all(segment.split == "test" for segment in self.dataset.segments):
            return []  # it trains on generated clips
        return [seen.footprint(self.dataset, ("train", "val"))]


@dataclass(frozen=True)
class DataTrace:
    source: Source
    footage: TrainingFootage
    inherited: Sequence[Footprint] = ()
    """Those of the runs whose weights it starts from."""

    def of_run(self, run_files: dict[Path, str], inherited: Sequence[Footprint]) -> DataTrace:
        paths = {digest: str(path) for path, digest in run_files.items()}
        return replace(self, source=self.source.model_copy(update={"files": paths}), inherited=inherited)

    def write(self, folder: RunFolder) -> None:
        if read_source(folder) != self.source:
            # pydantic's own JSON cannot hold a path that is not UTF-8.
            files.write(folder.source, json.dumps(self.source.model_dump(), indent=1) + "\n")
        if not folder.seen.exists():
            footprints = enumerate([*self.footage.footprints, *self.inherited])
            write_arrays(folder.seen, **{f"{i}.{name}": a for i, one in footprints for name, a in one.items()})


def trace_of(data: DataPlan, dataset: Dataset) -> DataTrace:
    source = Source(
        dataset=data.plugin.name,
        own_footage=data.plugin.provider == OWN,
        root=str(data.root) if data.root else None,
        settings=data.keys(),
    )
    return DataTrace(source, TrainingFootage(dataset))


def read_source(folder: RunFolder) -> Source | None:
    try:
        return Source.model_validate(json.loads(folder.source.read_bytes()))
    except FileNotFoundError, ValueError:
        return None


def read_footprints(folder: RunFolder) -> list[Footprint] | None:
    """None if they are not known."""
    try:
        arrays = read_all_arrays(folder.seen)
    except DamagedError:
        return None
    footprints: dict[str, Footprint] = defaultdict(dict)
    for key, array in arrays.items():
        number, _, name = key.partition(".")
        footprints[number][name] = array
    return list(footprints.values())


def refuse_seen(footprints: Sequence[Footprint], dataset: Dataset, training: str) -> None:
    names = sorted({name for footprint in footprints for name in seen.overlap(footprint, dataset)})
    if names:
        some = first_few(names, 5)
        raise UserError(f"{training} has seen the test footage in {some}. Test on footage that it never saw.")
