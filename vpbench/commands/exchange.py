"""`export` and `submit`: ranking a model that lives in other code."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from pydantic import BaseModel

from vpbench import files
from vpbench.api import UserError
from vpbench.api.fields import is_clamped
from vpbench.commands.run import run
from vpbench.conditioning import FRAMES, LABEL, conditions_of, read_conditioning, series_of
from vpbench.data.clips import Clip, FixedClips
from vpbench.data.footage import Reading
from vpbench.data.levels import AsField
from vpbench.data.protocol import Protocol
from vpbench.data.shaping import as_float
from vpbench.errors import choose
from vpbench.hashing import stream
from vpbench.plan.datasets import OWN, plan_one
from vpbench.plan.entries import check_labels
from vpbench.plan.grid import TRIVIAL
from vpbench.plan.metrics import applicable, check_samples, plan_for_files
from vpbench.plan.overrides import Keys, read_overrides
from vpbench.plan.study import Conditioning, listed
from vpbench.registry.versions import one_version
from vpbench.tables.leaderboard import Leaderboard

MANIFEST = "protocol.json"
MANIFEST_VERSION = 1


class Manifest(BaseModel):
    """What `submit` needs to rebuild the protocol."""

    schema_version: int = MANIFEST_VERSION
    id: str
    conditioning: Conditioning
    split: Literal["val", "test"]
    prediction_shape: list[int]
    classes: list[str]
    dataset: str
    data_root: str | None
    own_footage: bool
    scale: str
    set: dict[str, Any]


@one_version()
def export(
    out: str | Path,
    *,
    dataset: Any = "moving_shapes",
    data_root: str | Path | None = None,
    scale: str = "quick",
    split: Literal["val", "test"] = "test",
    conditioning: str = FRAMES,
    train_clips: int = 0,
    set: Keys = None,
) -> Path:
    """Write `context.npy` (N, T, H, W, C) and `protocol.json`; conditions and training clips on request."""
    out, conditioning = Path(out).expanduser(), read_conditioning(conditioning)
    if train_clips < 0:
        raise UserError("--train-clips is a number of clips, and cannot be negative.")
    labelled = LABEL in conditions_of(conditioning)
    plan = plan_one(dataset, data_root, scale, set)
    earlier = _written(out, _earlier_conditioning(out)) if (out / MANIFEST).exists() else []
    if taken := next((path for path in _written(out, conditioning) if path.exists() and path not in earlier), None):
        raise UserError(f"{taken} is in the way, and is not from an export. Choose another --out.")
    protocol = plan.protocol(plan.dataset(), choose("split", split, ("test", "val")), series_of(conditioning))
    info = protocol.info
    check_labels(conditioning, protocol.task(conditioning), info.dataset)
    _check_no_future(protocol.scored)
    manifest = Manifest(
        id=info.id,
        conditioning=conditioning,
        split=split,
        prediction_shape=[info.clips, info.horizon, info.height, info.width, info.channels],
        classes=info.classes if labelled else [],
        dataset=dataset if isinstance(dataset, str) and plan.plugin.provider != OWN else info.dataset,
        data_root=plan.root and str(plan.root),
        own_footage=plan.plugin.provider == OWN,
        scale=scale,
        set=plan.keys(),
    )
    for path in earlier:
        path.unlink(missing_ok=True)
    files.write(out / MANIFEST, json.dumps(manifest.model_dump(), indent=1) + "\n")
    contexts = (_as_given(clip, protocol) for clip in map(protocol.scored.get, range(info.clips)))
    _write_clips(_arrays(contexts, conditioning, protocol), info.clips, out, "context", "")
    if train_clips:
        drawn = (protocol.train.draw(stream(0, "clip", i)) for i in range(train_clips))
        _write_clips(_arrays(drawn, conditioning, protocol), train_clips, out, "train", "train_")
    return out


def _earlier_conditioning(out: Path) -> str:
    try:
        return _read_manifest(out / MANIFEST).conditioning
    except UserError:
        return FRAMES  # a damaged export is written over


def _check_no_future(clips: FixedClips) -> None:
    locations = clips.locations[np.lexsort((clips.locations[:, 2], clips.locations[:, 1]))]
    if ((locations[1:, 1] == locations[:-1, 1]) & (locations[1:, 2] < locations[:-1, 3])).any():
        raise UserError(
            "This protocol's clips overlap, so one clip's context would give away another's future. "
            "Use --set eval.overlap=false, here and for the rows to compare with."
        )


def _as_given(clip: Clip, protocol: Protocol) -> Clip:
    """Without the future: neither its frames nor what is observed in them."""
    context, horizon = protocol.info.context, protocol.info.horizon
    values = {c.name: clip.conditions[c.name][: c.length(context, horizon)] for c in protocol.conditions}
    return Clip(clip.frames[:context], clip.label, values)


def _arrays(clips: Iterable[Clip], conditioning: str, protocol: Protocol) -> Iterator[dict[str, np.ndarray]]:
    field = protocol.info.field
    for clip in clips:
        frames = clip.frames if protocol.eight_bit else as_float(clip.frames)
        if field and not field.bounded:
            frames = field.in_units(frames)
        arrays = {FRAMES: frames, **clip.conditions}
        if LABEL in conditions_of(conditioning):
            arrays["labels"] = np.array(clip.label)
        yield arrays


def _write_clips(clips: Iterable[dict[str, np.ndarray]], count: int, out: Path, frames: str, prefix: str) -> None:
    """A file for each array, written a clip at a time. `frames` is the frames' name, and `prefix` begins the others."""
    opened: dict[str, IO[bytes]] = {}
    with ExitStack() as stack:
        for arrays in clips:
            for name, array in arrays.items():
                if name not in opened:
                    path = out / (f"{frames}.npy" if name == FRAMES else f"{prefix}{name}.npy")
                    opened[name] = stack.enter_context(stack.enter_context(files.atomic(path)).open("wb"))
                    header = {"descr": array.dtype.str, "fortran_order": False, "shape": (count, *array.shape)}
                    np.lib.format.write_array_header_1_0(opened[name], header)
                opened[name].write(array.tobytes())


def _written(out: Path, conditioning: str) -> list[Path]:
    names = ["labels", *series_of(conditioning)]
    return [out / f"{name}.npy" for name in ("context", "train", *names, *(f"train_{name}" for name in names))]


@one_version()
def submit(
    export: str | Path,
    *,
    name: str,
    pred: Any,
    metric: Any = None,
    range: tuple[float, float] | None = None,
    layout: str | None = None,
    key: str | None = None,
    stochastic: bool = False,
    data_root: str | Path | None = None,
    set: Keys = None,
    out: str | Path = "runs",
    device: str = "auto",
) -> Leaderboard | str:
    """Score predictions for an export (a path, array or tensor; a list for several seeds) and rank them."""
    from vpbench.evaluation.submission import Submission

    if not name.strip():
        raise UserError("--name cannot be empty.")
    manifest = _read_manifest(Path(export).expanduser() / MANIFEST)
    root = data_root or manifest.data_root
    dataset, root = (Path(str(root)), None) if manifest.own_footage else (manifest.dataset, root)
    plan = plan_one(dataset, root, manifest.scale, manifest.set)
    protocol = plan.protocol(plan.dataset(), manifest.split)
    if protocol.info.id != manifest.id:
        raise UserError(f"The data is no longer what {export} was made from. Export again, and predict for that.")
    metrics, _ = applicable(plan_for_files(listed(metric), set), protocol.task(), protocol.info.clips)
    check_samples(metrics, 1)
    reading = Reading(
        layout=layout or "NTHWC", keys=(key,) if key else (), range=range, predicted=True, layout_is_hint=not layout
    )
    if not is_clamped(protocol.info.field):
        if range:
            raise UserError("Predictions of a field are in its units, as the export is. Leave out --range.")
        reading = replace(reading, as_field=AsField("none"))
    sources: Sequence[Any] = [Path(one).expanduser() if isinstance(one, str | Path) else one for one in listed(pred)]
    Submission(name, protocol, manifest.conditioning, manifest.scale, stochastic).store(
        sources, reading, metrics, Path(out).expanduser(), device
    )
    return run(
        model=TRIVIAL[0],
        conditioning=manifest.conditioning,
        dataset=dataset,
        data_root=root,
        scale=manifest.scale,
        split=manifest.split,
        metric=metric,
        set=read_overrides(manifest.set) | read_overrides(set),
        out=out,
        device=device,
    )


def _read_manifest(path: Path) -> Manifest:
    try:
        manifest = Manifest.model_validate(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise UserError(f"There is no {path}. Give the folder that `vpbench export` wrote.") from None
    except ValueError:
        raise UserError(f"{path} is damaged. Export again.") from None
    if manifest.schema_version > MANIFEST_VERSION:
        raise UserError(f"{path} was written by a later vpbench. Upgrade vpbench.")
    if ".py" in manifest.dataset and not manifest.own_footage:
        raise UserError(
            f"{path} names a file of code as its dataset, which is never run. Install that dataset as a plugin."
        )
    manifest.set.setdefault("data.augment", "none")  # exports of 0.1.0 do not name it
    return manifest
