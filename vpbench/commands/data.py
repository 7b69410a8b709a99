"""`data inspect`, `data prepare` and `data cache`."""

import shutil
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vpbench import files
from vpbench.data.archives import fetch
from vpbench.data.clips import Cutter
from vpbench.data.dataset import SPLITS, Dataset
from vpbench.data.protocol import Protocol
from vpbench.data.shaping import as_bytes, as_float
from vpbench.errors import UserError
from vpbench.hashing import stream
from vpbench.plan.datasets import plan_one
from vpbench.plan.overrides import Keys
from vpbench.tables import pictures
from vpbench.tables.colour_maps import Colours

REMADE = "frames", "conditions", "digests", "features", "sheets", "signatures", "unpacked"
DOWNLOADED = "weights", "datasets"
SHEET_CLIPS = 3


def prepare(
    dataset: Any = "moving_shapes",
    *,
    data_root: str | Path | None = None,
    scale: str = "quick",
    set: Keys = None,
    download: bool = False,
) -> dict[str, Any]:
    """Fill the cache, and return what the dataset holds."""
    plan = plan_one(dataset, data_root, scale, set)
    spec = plan.plugin.spec
    if download and not spec.embedded:
        if not (spec.downloads and plan.root):
            where = f" Get it from {spec.homepage} and give --data-root." if spec.homepage else ""
            raise UserError(f"{spec.name} has no download with a known checksum.{where}")
        fetch(spec.downloads, plan.root)
    prepared = plan.dataset()
    return _summary(prepared, plan.protocol(prepared, "test"))


def inspect(
    dataset: Any = "moving_shapes",
    *,
    data_root: str | Path | None = None,
    scale: str = "quick",
    set: Keys = None,
    sheet: str | Path | None = None,
) -> dict[str, Any]:
    """The same with a contact sheet. Files that would stop a run are listed as skipped instead."""
    plan = plan_one(dataset, data_root, scale, set)
    try:
        prepared = plan.dataset()
    except UserError:
        lenient = plan.options.model_copy(update={"skip_bad": True, "skip_short": True})
        prepared = replace(plan, options=lenient).dataset()
    protocol = plan.protocol(prepared, "test")
    found = _summary(prepared, protocol)
    if prepared.skipped and not (plan.options.skip_bad and plan.options.skip_short):
        found["protocol"]["notes"].append(
            "A run stops at damaged files without data.skip_bad, and at short ones without data.skip_short."
        )
    default = files.cache_root() / "sheets" / f"{files.slug(plan.plugin.name)}-{protocol.info.id[:8]}.png"
    target = Path(sheet).expanduser() if sheet else default
    files.write(target, _contact_sheet(protocol))
    return found | {"sheet": str(target)}


def _summary(dataset: Dataset, protocol: Protocol) -> dict[str, Any]:
    splits: dict[str, dict[str, Any]] = {}
    for split in SPLITS:
        part = dataset.part(split)
        splits[split] = dict.fromkeys(("videos", "sources", "frames", "clips"))
        if isinstance(part, Cutter):
            names = sorted({segment.name for segment in part.segments})
            splits[split] = {
                "videos": len(names),
                "sources": len({part.source(segment) for segment in part.segments}),
                "frames": sum(len(segment.frames) for segment in part.segments),
                "clips": protocol.train.count if split == "train" else len(protocol.validation),
                "names": names,
            }
    splits["test"]["clips"] = protocol.info.clips
    skipped = dataset.skipped | dataset.left_out
    labels = Counter({segment.name: segment.label for segment in dataset.segments}.values())
    return {
        "protocol": protocol.info.model_dump(),
        "splits": splits,
        "labels": {name: labels[name] or None for name in dataset.classes},
        "groups": _groups(dataset),
        "skipped": [{"name": name, "reason": reason} for name, reason in sorted(skipped.items())],
    }


def _groups(dataset: Dataset) -> list[dict[str, Any]]:
    """The sources of more than one video."""
    splits = defaultdict(set)
    for segment in dataset.segments:
        splits[segment.name].add(segment.split)
    return [
        {
            "source": source,
            "videos": group.videos,
            "why": group.reasons,
            "splits": [split for split in SPLITS if any(split in splits[name] for name in group.videos)],
        }
        for source, group in sorted(dataset.sources.joined.items())
    ]


def _contact_sheet(protocol: Protocol) -> bytes:
    clips = [("train", protocol.train.draw(stream("sheet", i))) for i in range(SHEET_CLIPS)]
    for split, fixed in (("val", protocol.validation), ("test", protocol.scored)):
        clips += [(split, fixed.get(i)) for i in range(min(SHEET_CLIPS, len(fixed)))]
    field = protocol.info.field
    colours = (
        Colours.of(field, as_float(np.stack([clip.frames for _, clip in clips]))) if field and field.physical else None
    )
    lines = []
    for split, (video, label, _) in clips:
        video = video[np.unique(np.linspace(0, len(video) - 1, 14).astype(int))]
        shrink = -(-max(video.shape[1:3]) // 160)
        video = video[:, ::shrink, ::shrink]
        if colours:
            video = colours.values(pictures.zoomed(as_float(video)))
        else:
            video = pictures.enlarged(as_bytes(video[..., : 3 if video.shape[3] == 3 else 1]))
        title = f"{split}: {protocol.info.classes[label]}" if protocol.info.classes else split
        lines.append((title, list(video)))
    return pictures.encode(pictures.sheet(lines, colours.legend() if colours else None), "PNG")


def cache(*, clear: bool = False) -> dict[str, Any]:
    """The cache's place and size. `clear` first deletes what can be made again; downloads stay."""
    root, parts = files.cache_root(), {}
    for name in (*REMADE, *DOWNLOADED):
        if clear and name in REMADE and (root / name).exists():
            shutil.rmtree(root / name)
        sizes = [path.stat().st_size for path in (root / name).rglob("*") if path.is_file()]
        parts[name] = {"files": len(sizes), "bytes": sum(sizes)}
    return {"path": str(root), "parts": parts}
