"""The dataset behind `--dataset PATH`."""

import unicodedata
from itertools import takewhile
from pathlib import Path

from vpbench.api import DataOptions, DatasetSpec, Listing, Split, UserError, Video, find_videos

SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def listing(root: Path, options: DataOptions) -> Listing:
    """Folders (or all files) named train, val and test give the split; the next level of folders gives the labels."""
    paths = list(find_videos(root))
    parts = {path: path.relative_to(root).parts for path in paths}
    splits = {
        path: next((SPLIT_NAMES[p.lower()] for p in parts[path] if p.lower() in SPLIT_NAMES), None) for path in paths
    }
    if len(paths) > 1 and all(path.stem.lower() in SPLIT_NAMES for path in paths):
        splits = {path: splits[path] or SPLIT_NAMES[path.stem.lower()] for path in paths}
    if any(splits.values()) and (loose := next((path for path in paths if not splits[path]), None)):
        raise UserError(f"{loose} lies outside the folders train, val and test. Move it into one of them, or away.")

    folders = {path: [p for p in parts[path][:-1] if p.lower() not in SPLIT_NAMES] for path in paths}
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders.values(), strict=False))))
    labels = {path: unicodedata.normalize("NFC", "".join(folders[path][shared : shared + 1])) for path in paths}
    return Listing([Video(path, splits[path], labels[path] or None) for path in paths])


def spec(path: Path) -> DatasetSpec:
    return DatasetSpec(
        name=path.resolve().name,
        summary="Your own footage",
        target="vpbench.data.own_footage:listing",
        scales={
            "quick": {"data.size": 32, "data.max_videos": 500},
            "small": {"data.size": 64},
            "paper": {"data.size": 128},
        },
    )
