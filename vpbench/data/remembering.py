"""Arrays that take long to work out, kept in the cache."""

from collections.abc import Callable
from contextlib import suppress
from zipfile import BadZipFile

import numpy as np

from vpbench import files


def remembered(folder: str, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
    """An npz has a checksum, so a damaged one is made again."""
    path = files.cache_root() / folder / f"{name}.npz"
    with suppress(OSError, BadZipFile, ValueError, KeyError, EOFError), path.open("rb") as file:
        return np.load(file)["values"]
    values = make()
    # The cache may be read-only.
    with suppress(OSError), files.atomic(path, durable=False) as scratch, scratch.open("wb") as target:
        np.savez(target, values=values)
    return values
