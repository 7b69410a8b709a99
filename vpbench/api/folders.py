"""Finding the footage in a folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from vpbench.errors import UserError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".gif", ".wmv", ".flv"}
    | {".ogv", ".3gp", ".y4m", ".mxf"}
)
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
STACK_SUFFIXES = frozenset({".tif", ".tiff"})
ARRAY_SUFFIXES = frozenset({".npy", ".npz", ".h5", ".hdf5", ".hkl", ".pt", ".pth", ".mat"}) | STACK_SUFFIXES
GRIB_SUFFIXES = frozenset({".grib", ".grib1", ".grib2", ".grb", ".grb2"})
FIELD_SUFFIXES = frozenset({".nc", ".nc4", ".netcdf", ".zarr"}) | GRIB_SUFFIXES


def is_field_file(path: Path) -> bool:
    """A NetCDF or GRIB file, or a Zarr store, which is a folder."""
    if path.suffix.lower() in FIELD_SUFFIXES - {".zarr"}:
        return not path.is_dir()
    return path.is_dir() and any((path / name).is_file() for name in ("zarr.json", ".zgroup"))


def visible(folder: Path) -> list[Path]:
    """A folder's entries, without what operating systems and archivers leave behind."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "@eaDir")))


def find_videos(root: Path) -> Iterator[Path]:
    """Every video file, array file, field file and folder of frames at or below `root`."""
    # Beside other footage, MATLAB files are its labels. A TIFF file is a picture until it shows several pages.
    # A hickle file may hold any Python object, and is read only where it is named.
    footage = (VIDEO_SUFFIXES | ARRAY_SUFFIXES) - STACK_SUFFIXES - {".mat", ".hkl"}
    for suffixes in (footage, FIELD_SUFFIXES, frozenset({".mat"})):
        if found := list(_find(root, suffixes, frozenset())):
            yield from found
            return


def _find(root: Path, suffixes: frozenset[str], above: frozenset[Path]) -> Iterator[Path]:
    if not root.is_dir():
        yield root
        return
    if is_field_file(root):
        if suffixes == FIELD_SUFFIXES:
            yield root
        return
    if (real := root.resolve()) in above:
        return
    entries = visible(root)
    if above and any(path.name in ("record.json", "leaderboard.md") for path in entries):
        return  # our own output, as when the data is the working directory
    pictures = [path for path in entries if path.suffix.lower() in IMAGE_SUFFIXES]
    if sum(path.suffix.lower() in FIELD_SUFFIXES for path in entries) >= len(pictures):
        pictures = []  # plots of the fields beside them
    others = [
        path
        for path in entries
        if path.suffix.lower() in suffixes or (path.suffix.lower() not in IMAGE_SUFFIXES and path.is_dir())
    ]
    if pictures:  # a folder of frames may hold its actions
        others = [path for path in others if path.is_dir() or path.stem not in ("actions", "action")]
    found = [video for path in others for video in _find(path, suffixes, above | {real})]
    if pictures and not found:
        stacks = [path for path in pictures if path.suffix.lower() in STACK_SUFFIXES]
        yield from stacks if stacks and _is_stack(stacks[0]) else [root]
        return
    # Beside videos, a cover picture or a thumbnail named after one is no footage. A numbered sequence would be.
    named = tuple(path.stem for path in others)
    frames = [path for path in pictures if re.search(r"\d", path.stem) and not path.stem.startswith(named)]
    if len(frames) > 2:
        raise UserError(f"{root} holds both numbered frames and {found[0].name}. Move the one that is not meant.")
    yield from found


def _is_stack(path: Path) -> bool:
    """Whether a TIFF file holds a video, and not one frame. One that is damaged is reported when it is read."""
    import tifffile

    try:
        with tifffile.TiffFile(path, is_ome=False) as file:
            return len(file.series) > 1 or any(series.axes[0] in "TIQZ" for series in file.series)
    except OSError, ValueError:
        return False
