"""Pretrained weights: from the user's folder, the cache or a checked download, and from nowhere else."""

import os
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vpbench.downloads import download
from vpbench.errors import UserError
from vpbench.files import cache_root, make_writable

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Weights:
    file: str
    url: str
    checksum: str
    """What a download must match: `sha256:`, `sha1:`, `md5:` or `git-blob:`, then the digest or its first digits."""

    def _candidates(self) -> list[Path]:
        own = os.environ.get("VPBENCH_WEIGHTS")
        return [folder / self.file for folder in ([Path(own).expanduser()] if own else []) + [cache_root() / "weights"]]

    def present(self) -> Path | None:
        return next(filter(Path.is_file, self._candidates()), None)

    def path(self) -> Path:
        """Where the file is, after downloading it if need be."""
        if found := self.present():
            return found
        candidates = self._candidates()
        try:
            make_writable(candidates[-1].parent)
            download(self.url, candidates[-1], self.checksum)
        except UserError as error:
            other = "" if len(candidates) > 1 else ", or under that name in a folder that VPBENCH_WEIGHTS names"
            raise UserError(
                f"The pretrained weights {self.file} are missing. {error}\n"
                f"Fetch that file elsewhere and save it as {candidates[0]}{other}."
            ) from None
        return candidates[-1]

    def load(self) -> dict[str, Tensor]:
        return read_tensors(self.path())

    def network[T](self, build: Callable[[dict[str, Tensor]], T]) -> T:
        """A copy of `build(self.load())`, which a process computes once for all its runs."""
        path = self.path()
        status = path.stat()
        built: T = _built(build, path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return deepcopy(built)


@lru_cache(maxsize=4)
def _built(build: Callable[[dict[str, Tensor]], Any], path: Path, stamp: tuple[int, ...]) -> Any:
    return build(read_tensors(path))


def read_tensors(path: Path) -> dict[str, Tensor]:
    """The state dict in a safetensors or torch file. No code in the file is run."""
    import safetensors.torch
    import torch

    from vpbench.old_torch_files import read_state

    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with path.open("rb") as file:
            state: Any = _load_without_objects(path) if zipfile.is_zipfile(path) else read_state(file)
        if isinstance(state, list):  # MCVD's: weights, optimiser, epoch, step, and then any averaged weights
            state = state[-1] if isinstance(state[-1], dict) else state[0]
        tensors = dict(state.get("state_dict", state))
        if not all(isinstance(tensor, torch.Tensor) for tensor in tensors.values()):
            raise TypeError
    except Exception as error:
        raise UserError(
            f"{path} cannot be read as weights ({type(error).__name__}). It is damaged, a saved web page, or holds "
            "more than tensors; replace it with a plain state dict."
        ) from None
    return {key.removeprefix("module."): tensor for key, tensor in tensors.items()}


class _Ignored:
    """Stands for an object beside the weights, such as a training checkpoint's scheduler or NumPy statistics."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _AnyDict:
    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()  # torch fills no other kind


def _load_without_objects(path: Path) -> Any:
    """A name that torch would refuse is given a stand-in, so nothing that the file names is imported or called."""
    import torch

    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals(
        [(_AnyDict if name.lower().endswith("dict") else _Ignored, name) for name in names]
    ):
        return torch.load(path, "cpu", weights_only=True)
