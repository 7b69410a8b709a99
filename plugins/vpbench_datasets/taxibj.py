"""TaxiBJ, as OpenSTL packs it."""

import zipfile
from pathlib import Path

import numpy as np

from vpbench.api import Channel, DataOptions, Listing, UserError, Video
from vpbench_datasets.layout import find_file

SAMPLE = 1 << 18  # values
LARGEST_COUNT = 10_000


def listing(root: Path, options: DataOptions) -> Listing:
    if (path := find_file(root, "dataset.npz")) is None:
        raise UserError(f"{root} holds no dataset.npz. Check --data-root.")
    videos = [
        Video(path, "train", group="earlier", keys=("X_train", "Y_train")),
        Video(path, "test", group="later", keys=("X_test", "Y_test")),
    ]
    most = _largest_count(path) if options.range == (-1, 1) else None
    return Listing(videos, channels=[Channel(f"flow {i}", "taxis", 0, most) for i in range(2)] if most else [])


def _largest_count(path: Path) -> int | None:
    """The count that 1 stands for, if the first training values are whole counts scaled to [-1, 1]."""
    npy = np.lib.format
    try:
        with zipfile.ZipFile(path) as archive, archive.open("X_train.npy") as file:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            dtype = read_header(file)[2]
            shares = (np.unique(np.frombuffer(file.read(SAMPLE * dtype.itemsize), dtype)).astype(float) + 1) / 2
    except zipfile.BadZipFile, KeyError, ValueError:
        return None  # reading the clips gives the reason
    if len(shares) < 2 or not (step := np.diff(shares).min()) > 1 / LARGEST_COUNT:
        return None
    most = round(1 / step)
    return most if np.allclose(shares * most, np.round(shares * most), atol=0.01) else None
