"""Arrays in files or in memory. They are read a slice at a time, and never unpickled."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from vpbench.data import hdf5_links
from vpbench.errors import UserError, nearest
from vpbench.files import cache_root

SLICE_BYTES = 1 << 24
ACTION_KEYS = "actions", "action"
PREDRNN_KEYS = {"clips", "dims", "input_raw_data"}


@dataclass(frozen=True)
class Array:
    values: Any
    """Anything with `shape` that slices like an array."""
    layout: str | None = None
    """Where the file states it."""
    sequences: tuple[range, ...] = ()
    """The frames of each separate sequence, where the file lists them."""
    pictures: bool = False
    """Whether 16-bit values span black to white, as in a picture."""


Choose = Callable[[Collection[str]], str]
"""Picks the wanted one from the names of a file's arrays."""


def open_array(path: Path, key: str | None, key_flag: str, stack: ExitStack) -> Array:
    """Valid until `stack` closes."""
    return open_chosen(path, lambda names: _choose(names, key, key_flag), stack)


def open_chosen(path: Path, choose: Choose, stack: ExitStack) -> Array:
    suffix = path.suffix.lower()
    try:
        return FORMATS[suffix](path, choose, stack)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"it cannot be read as {suffix} ({error})") from None


def _choose(names: Collection[str], key: str | None, flag: str) -> str:
    if key is not None and key.lstrip("/") in names:
        return key.lstrip("/")
    if not names:
        raise UserError("it holds no array")
    if key is not None:
        raise UserError(f"it has no array '{key}'. {nearest(key, names)}")
    if set(names) == PREDRNN_KEYS:
        return "input_raw_data"
    names = [name for name in names if name not in ACTION_KEYS] or names
    if len(names) > 1:
        raise UserError(f"it holds several arrays ({', '.join(list(names)[:8])}); choose one with {flag}NAME")
    return next(iter(names))


def _scratch_file(stack: ExitStack) -> IO[bytes]:
    """It has no name, so a kill leaves nothing behind. In the cache if that can be written, as /tmp may be memory."""
    folder = cache_root() / "unpacked"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return stack.enter_context(tempfile.TemporaryFile(dir=folder))
    except OSError:
        return stack.enter_context(tempfile.TemporaryFile())


def _map_npy(file: IO[bytes]) -> np.ndarray:
    npy = np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        if not dtype.hasobject:
            return np.memmap(file, dtype, "r", file.tell(), shape, "F" if fortran else "C")
    except ValueError as error:
        raise UserError(f"it is cut short or not an npy file ({error})") from None
    raise UserError("it holds pickled Python objects, which are never loaded; save one numeric array")


def _npy(path: Path, choose: Choose, stack: ExitStack) -> Array:
    with path.open("rb") as file:
        return Array(_map_npy(file))


def _npz(path: Path, choose: Choose, stack: ExitStack) -> Array:
    with zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}

        def unpack(name: str) -> np.ndarray:
            file = _scratch_file(stack)
            with archive.open(members[name]) as packed:
                shutil.copyfileobj(packed, file, SLICE_BYTES)
            file.seek(0)
            return _map_npy(file)

        name = choose(members)
        values = unpack(name)
        if name == "input_raw_data" and "clips" in members and values.ndim == 4:
            return Array(values, "TCHW", _predrnn_sequences(unpack("clips"), len(values)))
        return Array(values)


def _predrnn_sequences(clips: np.ndarray, frames: int) -> tuple[range, ...]:
    """`clips` is (2, N, 2): the start and length of each sequence's input, then of its output."""
    if clips.ndim != 3 or clips.shape[::2] != (2, 2) or not clips.size:
        raise UserError(f"its table 'clips' has the shape {clips.shape}, not PredRNN's (2, sequences, 2)")
    sequences: list[range] = []
    for (start, inputs), (middle, outputs) in sorted(clips.astype(int).swapaxes(0, 1).tolist()):
        stop = middle + outputs
        if not 0 <= start <= middle <= start + inputs <= stop <= frames or start == stop:
            raise UserError(f"its table 'clips' lists a sequence from frame {start} that is not in one piece")
        if sequences and start < sequences[-1].stop:  # windows of one recording
            earlier = sequences.pop()
            start, stop = earlier.start, max(stop, earlier.stop)
        sequences.append(range(start, stop))
    return tuple(sequences)


def _hdf5(path: Path, choose: Choose, stack: ExitStack) -> Array:
    import h5py

    found = hdf5_links.datasets(stack.enter_context(h5py.File(path, "r")))
    dataset = found[choose(found)]
    hdf5_links.check_sources(dataset, path)
    return Array(dataset)


def _torch(path: Path, choose: Choose, stack: ExitStack) -> Array:
    import torch

    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception:
        raise UserError("it is damaged, or holds pickled objects other than tensors, which are never loaded") from None
    items = content.items() if isinstance(content, dict) else [("tensor", content)]
    tensors = {str(name): item for name, item in items if isinstance(item, torch.Tensor)}
    return Array(tensors[choose(tensors)])


@dataclass(frozen=True)
class _Reversed:
    """An HDF5 dataset with its axes in the order that MATLAB shows."""

    dataset: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dataset.shape[::-1]

    def __getitem__(self, where: tuple[int | slice, ...]) -> np.ndarray:
        return self.dataset[where[::-1]].T


def _matlab(path: Path, choose: Choose, stack: ExitStack) -> Array:
    import h5py
    from scipy.io import loadmat, matlab, whosmat

    if h5py.is_hdf5(path):  # version 7.3
        found = hdf5_links.datasets(stack.enter_context(h5py.File(path, "r")))
        return Array(_Reversed(found[choose([name for name in found if not name.startswith("#")])]))
    try:
        name = choose([name for name, _, _ in whosmat(path)])
        # Without mat_dtype, doubles that happen to be small whole numbers would come as uint8.
        return Array(loadmat(path, variable_names=[name], mat_dtype=True)[name])
    except (matlab.MatReadError, IndexError, TypeError) as error:
        raise ValueError(error) from None


def _tiff(path: Path, choose: Choose, stack: ExitStack) -> Array:
    import tifffile

    file = stack.enter_context(tifffile.TiffFile(path))
    if len(file.series) > 1:  # pages that were written one at a time
        file = stack.enter_context(tifffile.TiffFile(path, is_shaped=False))
    if len(file.series) != 1:
        raise UserError("its pages differ in size or kind")
    series = file.series[0]
    if series.is_multifile:
        raise UserError("its pages lie in several files; save them as one stack, or as one picture a frame")
    # tifffile stops at a page that is missing and raises nothing. In a whole file the last page points to none.
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
        raise UserError("it is cut short")
    try:
        values = series.asarray(out=np.memmap(_scratch_file(stack), series.dtype, "w+", shape=series.shape))
    except RuntimeError as error:  # from a codec
        raise ValueError(error) from None
    page: Any = series.keyframe
    if page.photometric == tifffile.PHOTOMETRIC.RGB and series.axes.endswith("S"):
        values = values[..., :3]
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        np.invert(values, out=values)
    # Pages that the file gives no meaning are frames. Depth beside time is left for the user to name.
    layout = series.axes.translate(str.maketrans("IQZYXS", "TTTHWC"))
    known = len(set(layout)) == len(layout) and set("THW") <= set(layout) <= set("THWC")
    return Array(values, layout if known else None, pictures=True)


FORMATS: dict[str, Callable[[Path, Choose, ExitStack], Array]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".hkl": _hdf5,
    ".pt": _torch,
    ".pth": _torch,
    ".mat": _matlab,
    ".tif": _tiff,
    ".tiff": _tiff,
}


def read_clip(array: Any, layout: str, clip: int, frames: range) -> Iterator[np.ndarray]:
    """Values as they are stored, in slices (t, H, W, C). Each sample counts as a clip."""
    sizes = dict(zip(layout, array.shape, strict=True))
    step = max(SLICE_BYTES // (4 * sizes["H"] * sizes["W"] * sizes.get("C", 1)), 1)
    axes = layout.replace("N", "").replace("K", "")
    clip, sample = divmod(clip, sizes.get("K", 1))
    for start in frames[::step]:
        where: dict[str, int | slice] = {"N": clip, "K": sample, "T": slice(start, min(start + step, frames.stop))}
        try:
            part = array[tuple(where.get(axis, slice(None)) for axis in layout)]
        except OSError as error:
            raise UserError(f"it is damaged ({error})") from None
        if hasattr(part, "detach"):
            half = part.is_floating_point() and part.element_size() < 4  # numpy has no bfloat16
            part = (part.float() if half else part).numpy(force=True)
        part = np.asarray(part).transpose([axes.index(axis) for axis in "THWC" if axis in axes])
        yield part if "C" in axes else part[..., None]
