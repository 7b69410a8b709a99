"""The clips on which `evaluate` scores a finished training: of its own dataset, or of another."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from vpbench.data.dataset import Dataset
from vpbench.data.protocol import EvaluationSet, history_of
from vpbench.data.shaping import colour_with
from vpbench.errors import UserError
from vpbench.plan.datasets import DataPlan, plan_data
from vpbench.plan.overrides import Layer
from vpbench.plan.training_data import Footprint, TrainingFootage, read_footprints, read_source, refuse_seen
from vpbench.records.identity import Settings
from vpbench.records.protocols import ClipFormat
from vpbench.records.schema import Record
from vpbench.records.store import RunFolder
from vpbench.registry.installed import installed

FIXED = "context", "size", "max_side", "fit", "colour"
"""The `data.*` keys that a model is built for."""
INHERITED = "context", "fit", "horizon", "stride"


@dataclass(frozen=True)
class DataRequest:
    dataset: Any
    """None for each training's own."""
    root: Path | None
    scale: str | None
    split: Literal["val", "test"]
    layer: Layer


@dataclass(frozen=True)
class EvaluationData:
    plan: DataPlan
    dataset: Dataset
    clips: EvaluationSet
    rebuilt_footprints: list[Footprint] | None
    """Those of the training's data, if its folder keeps none and they could be made again."""

    def check_unseen(self, folder: RunFolder, trained_on: str) -> None:
        if self.clips.info.trained_on is None or self.clips.info.split == "val" or not self.dataset.segments:
            return
        footprints = read_footprints(folder)
        if footprints is None:
            footprints = self.rebuilt_footprints
        if footprints is None:
            raise UserError(
                f"{folder.path} does not say which footage it was trained on, so a leak cannot be ruled out. "
                "Run its `vpbench run` command once more: that trains nothing, and records it."
            )
        refuse_seen(footprints, self.dataset, f"The training on {trained_on}")


def evaluation_data(
    folder: RunFolder, record: Record, request: DataRequest, series: Mapping[str, set[str]]
) -> EvaluationData:
    """`series` has the conditions that the rows of this table take, with the digests that they were trained on."""
    trained = record.trained_on
    assert trained is not None
    for name in FIXED:
        if f"data.{name}" in request.layer.values:
            raise UserError(f"data.{name} cannot be set: a model is evaluated with the one that it was trained for.")
    scale, as_trained = request.scale or record.scale, _training_keys(folder, record)
    own, own_root = _own_dataset(folder, trained)
    dataset, root = own, request.root or own_root
    if request.dataset is not None:
        dataset, root = request.dataset, request.root or (own_root if request.dataset == own else None)
    if dataset is None:
        raise UserError(f"{folder.path} does not say where {trained.dataset} is. Give it with --dataset.")

    # Footage that has moved is known again by its content.
    rebuilt = None
    if request.dataset is not None or not folder.seen.exists():
        rebuilt = _rebuild(dataset, root, record, as_trained)
    is_own = rebuilt is not None or dataset == own or _same_path(dataset, own)
    if is_own:
        plan = plan_data(dataset, root, scale, [Layer(as_trained, str(folder.path)), request.layer])
    else:
        plan = plan_data(dataset, root, scale, [Layer(_inherited(as_trained, trained), "The run"), request.layer])
        if request.split == "val":
            raise UserError("--split val is for a training's own dataset. Other footage is for testing alone.")
        if own is not None and (trained.field or not folder.seen.exists()):
            rebuilt = _rebuild(own, own_root, record, as_trained)

    prepared = plan.dataset(test_only=not is_own, trained=trained.field)
    footprints = TrainingFootage(rebuilt).footprints if rebuilt else None
    given = tuple(name for name in series if name in prepared.offered)
    if is_own:
        native = plan.protocol(prepared, request.split, given)
        if native.training_id == record.identity.data and all(series[n] == {native.condition_ids[n]} for n in given):
            return EvaluationData(plan, prepared, native, footprints)
    clips = _transfer(plan, prepared, record, request.split, given)
    if is_own and rebuilt is None:
        rebuilt = _rebuild(dataset, root, record, as_trained)
    return EvaluationData(plan, prepared, replace(clips, history=history_of(rebuilt) if rebuilt else None), footprints)


def _training_keys(folder: RunFolder, record: Record) -> Settings:
    source = read_source(folder)
    stored = record.settings | (record.evaluations[0].settings if record.evaluations else {})
    return {"data.augment": "none"} | (source.settings if source else stored)


def _own_dataset(folder: RunFolder, trained: ClipFormat) -> tuple[Any, Path | None]:
    """As `--dataset` and `--data-root` would give it. None where that is not known."""
    source = read_source(folder)
    root = Path(source.root) if source and source.root else None
    if source and source.own_footage:
        return root, None
    if any(item.kind == "dataset" and item.name == trained.dataset for item in installed()):
        return trained.dataset, root
    return None, None


def _same_path(dataset: Any, own: Any) -> bool:
    return isinstance(dataset, str | Path) and isinstance(own, Path) and Path(dataset).resolve() == own.resolve()


def _rebuild(dataset: Any, root: Path | None, record: Record, as_trained: Settings) -> Dataset | None:
    """`dataset` as the training would have read it, if that gives the very clips that it was trained on."""
    with suppress(UserError):
        plan = plan_data(dataset, root, record.scale, [Layer(as_trained, "The run")])
        prepared = plan.dataset()
        if plan.protocol(prepared, "val").training_id == record.identity.data:
            return prepared
    return None


def _inherited(as_trained: Settings, trained: ClipFormat) -> Settings:
    keys = {f"data.{name}": as_trained[f"data.{name}"] for name in INHERITED}
    keys["data.size"] = trained.height, trained.width
    keys["data.colour"] = colour_with(trained.channels)
    return keys


def _transfer(
    plan: DataPlan, prepared: Dataset, record: Record, split: Literal["val", "test"], series: tuple[str, ...]
) -> EvaluationSet:
    trained = record.trained_on
    assert trained is not None
    clips = plan.evaluation_set(prepared, split, record.identity.data, series)
    if clips.info.channels != trained.channels:
        raise UserError(
            f"{clips.info.dataset} has {clips.info.channels} channels, and {trained.dataset} has {trained.channels}."
        )
    # A model of other people's footage may draw it from memory.
    shareable = clips.info.shareable and all(evaluation.protocol.shareable for evaluation in record.evaluations)
    return replace(clips, info=clips.info.model_copy(update={"trained_on": trained, "shareable": shareable}))
