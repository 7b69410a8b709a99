"""Arrays in npy, npz, h5 and pt files, or in memory. They are read a slice at a time, and never unpickled."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from vpbench.errors import UserError, nearest
from vpbench.files import cache_root

OVERSHOOT = 0.05  # how far values may stray from their range, as a share of it, and be clipped
SLICE_BYTES = 1 << 24


def open_array(path: Path, key: str | None, key_flag: str, stack: ExitStack) -> Any:
    """Something with `shape` that slices like an array, valid until `stack` closes."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            return _map_npy(path)
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                member = _pick({name.removesuffix(".npy"): name for name in archive.namelist()}, key, key_flag)
                # Unpacked beside the cache rather than in /tmp, which may be memory.
                cache_root().mkdir(parents=True, exist_ok=True)
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=cache_root(), ignore_cleanup_errors=True))
                with archive.open(member) as packed, (unpacked := Path(folder, "array.npy")).open("wb") as file:
                    shutil.copyfileobj(packed, file, SLICE_BYTES)
            return _map_npy(unpacked)
        if suffix in (".h5", ".hdf5"):
            return _pick(_datasets(path, stack), key, key_flag)
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"it cannot be read as {suffix} ({error})") from None
    return _pick(_tensors(path), key, key_flag)


def _map_npy(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        if "Python objects" in str(error):
            raise UserError("it holds pickled Python objects, which are never loaded; save one numeric array") from None
        raise UserError(f"it is cut short or not an npy file ({error})") from None


def _datasets(path: Path, stack: ExitStack) -> dict[str, Any]:
    import h5py

    found: dict[str, Any] = {}
    stack.enter_context(h5py.File(path, "r")).visititems(found.__setitem__)
    return {name: item for name, item in found.items() if isinstance(item, h5py.Dataset)}


def _tensors(path: Path) -> dict[str, Any]:
    import torch

    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception:
        raise UserError("it is damaged, or holds pickled objects other than tensors, which are never loaded") from None
    items = content.items() if isinstance(content, dict) else [("tensor", content)]
    return {str(name): item for name, item in items if isinstance(item, torch.Tensor)}


def _pick(arrays: Mapping[str, Any], key: str | None, flag: str) -> Any:
    if key is not None and key.lstrip("/") in arrays:
        return arrays[key.lstrip("/")]
    if not arrays:
        raise UserError("it holds no array")
    if key is not None:
        raise UserError(f"it has no array '{key}'. {nearest(key, arrays).rstrip('.')}")
    if len(arrays) > 1:
        raise UserError(f"it holds several arrays ({', '.join(list(arrays)[:8])}); choose one with {flag}NAME")
    return next(iter(arrays.values()))


def read_clip(array: Any, layout: str, clip: int) -> Iterator[np.ndarray]:
    """One clip's values as they are stored, in slices (t, H, W, C)."""
    sizes = dict(zip(layout, array.shape, strict=True))
    step = max(SLICE_BYTES // (4 * sizes["H"] * sizes["W"] * sizes.get("C", 1)), 1)
    axes = layout.replace("N", "")
    for start in range(0, sizes["T"], step):
        where: dict[str, int | slice] = {"N": clip, "T": slice(start, start + step)}
        try:
            part = array[tuple(where.get(axis, slice(None)) for axis in layout)]
        except OSError as error:
            raise UserError(f"it is damaged ({error})") from None
        if hasattr(part, "detach"):
            half = part.is_floating_point() and part.element_size() < 4  # numpy has no bfloat16
            part = (part.float() if half else part).numpy(force=True)
        part = np.asarray(part).transpose([axes.index(axis) for axis in "THWC" if axis in axes])
        yield part if "C" in axes else part[..., None]


def to_unit_range(values: np.ndarray, stated: tuple[float, float] | None, flag: str, clip_any: bool) -> np.ndarray:
    """uint8 as it is; other values mapped to [0, 1]. `clip_any` allows any overshoot of a stated range."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "fiub":
        raise UserError(f"its values are of type {values.dtype}, not real numbers")
    least, most = float(values.min()), float(values.max())
    if not np.isfinite([least, most]).all():
        raise UserError("it holds values that are not finite (NaN or infinity)")
    if stated is None and values.dtype.kind in "iu":
        raise UserError(f"its values are {values.dtype} with no stated range; give black and white with {flag}")
    low, high = stated or (0, 1)
    slack = OVERSHOOT * (high - low)
    if (least < low - slack or most > high + slack) and not (stated and clip_any):
        raise UserError(
            f"its values reach from {least:.4g} to {most:.4g}, outside the range {low:g} to {high:g}; "
            f"give black and white with {flag}"
        )
    if (low, high) != (0, 1):
        values = (values.astype(np.float64) - low) / (high - low)
    return values.astype(np.float32).clip(0, 1)
