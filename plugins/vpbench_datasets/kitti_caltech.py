"""Training on KITTI's drives and testing on Caltech Pedestrian's, as in PredNet and OpenSTL."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import h5py

from vpbench.api import DataOptions, Listing, Split, UserError, Video, visible
from vpbench_datasets.layout import partial_note

# KITTI's categories city, residential and road, by day, less the three drives that PredNet keeps for a test on KITTI.
DRIVES = {
    "2011_09_26": (
        1, 2, 5, 9, 11, 13, 14, 15, 17, 18, 19, 20, 22, 23, 27, 28, 29, 32, 35, 36, 39, 46, 48, 51, 52, 56, 57, 59, 60,
        61, 64, 84, 86, 87, 91, 93, 95, 96, 101, 106, 113, 117,
    ),
    "2011_09_28": (1, 2),
    "2011_09_29": (4, 26, 71),
    "2011_09_30": (16, 18, 20, 27, 28, 33, 34),
    "2011_10_03": (27, 34, 42, 47),
}  # fmt: skip
NAMES = {f"{day}_drive_{number:04}_sync" for day, numbers in DRIVES.items() for number in numbers}
VALIDATION = "2011_09_26_drive_0005_sync"
CAMERA = "image_03"  # the right colour camera
TEST_SETS = {f"set{number:02}" for number in range(6, 11)}
TEST_VIDEOS = 66
EVERY = 3  # from Caltech's 30 frames a second to KITTI's 10
DEPTH = 6  # of PredNet's kitti_data/raw/city/DRIVE/DAY/DRIVE


def listing(root: Path, options: DataOptions) -> Listing:
    paths = list(_walk(root, DEPTH)) if root.is_dir() else []
    kitti = _raw_drives(paths) or [
        video for path in paths if path.name in ("X_train.hkl", "X_val.hkl") for video in _packed_drives(path)
    ]
    if not kitti:
        raise UserError(
            f"{root} holds neither KITTI's raw drives ({VALIDATION}/{CAMERA}/data) nor PredNet's X_train.hkl. "
            "Point --data-root at a folder that has both KITTI and Caltech, or links to them."
        )
    caltech = {
        (path.parent.name, path.name): Video(
            path, "test", group=path.parent.name, every=EVERY, hop=options.frames * options.stride
        )
        for path in paths
        if path.parent.name in TEST_SETS and re.fullmatch(r"V\d+\.seq", path.name)
    }
    if not caltech:
        raise UserError(
            f"{root} holds none of Caltech's test videos (set06/V000.seq, up to set10). Unpack them there. "
            "OpenSTL's data_cache.npy cannot stand in: it does not say where a video ends."
        )
    notes = partial_note(len(kitti), len(NAMES), "KITTI drives")
    notes += partial_note(len(caltech), TEST_VIDEOS, "Caltech videos")
    return Listing([*kitti, *caltech.values()], notes=notes)


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    """It follows links, and stays out of the drives, which hold thousands of files."""
    for path in visible(folder):
        yield path
        if depth > 1 and path.is_dir() and not (path / CAMERA).is_dir():
            yield from _walk(path, depth - 1)


def _raw_drives(paths: list[Path]) -> list[Video]:
    frames = {path.name: path / CAMERA / "data" for path in paths if path.name in NAMES and (path / CAMERA).is_dir()}
    return [Video(path, "val" if name == VALIDATION else "train", group=name) for name, path in frames.items()]


def _packed_drives(path: Path) -> Iterator[Video]:
    """X_train.hkl has all the frames in a row, and sources_train.hkl the name of each frame's drive."""
    split: Split = "val" if path.name == "X_val.hkl" else "train"
    index = path.with_name(f"sources_{split}.hkl")
    with _open(path) as pictures, _open(index) as sources:
        try:
            frames, drives = _content(pictures), _names(_content(sources))
            key, fitting = frames.name[1:], len(drives) == frames.shape[0]
        except AttributeError, IndexError, KeyError, TypeError, ValueError:
            fitting = False
    if not fitting:
        raise UserError(
            f"{path} and {index.name} do not hold plain frames with a drive's name for each, and nothing is "
            "unpickled. Fetch both again, or use the raw drives."
        )
    start = 0
    for drive, own in groupby(drives):
        stop = start + len(list(own))
        yield Video(path, split, group=drive, episode=drive, ranges=((start, stop),), keys=(key,))
        start = stop


def _open(path: Path) -> h5py.File:
    """hickle writes HDF5. Its own reader would unpickle whatever a file holds besides arrays."""
    try:
        return h5py.File(path, "r")
    except OSError:
        raise UserError(f"{path} is missing, cut short or not HDF5. Fetch it again, or use the raw drives.") from None


def _content(file: h5py.File) -> Any:
    return file["data_0" if "data_0" in file else "data"]  # the first is its name in hickle 2 and 3


def _names(stored: Any) -> list[str]:
    """hickle 5 gives each item of a list an array of letters, or a reference to an earlier item's."""
    if isinstance(stored, h5py.Dataset):
        return list(stored.asstr("utf-8")[:])
    items = (stored[f"data{i}"][()] for i in range(len(stored)))
    return [(stored[item][()] if isinstance(item, h5py.Reference) else item).tobytes().decode() for item in items]
