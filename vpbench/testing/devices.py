"""Finding, without a GPU, what would fail or stall on one. The code runs on `meta`, under watch."""

import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vpbench.runtime.meta import autocast_on_meta
from vpbench.testing.contract import BrokenContractError, NotApplicableError

aten = torch.ops.aten
COPIES = aten._to_copy, aten.copy_
INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_
FROM_PYTHON = torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor


@contextmanager
def meta_as_gpu() -> Iterator[None]:
    """Within it, what torch offers on a GPU but refuses on `meta` is allowed: autocast, fused and foreach kernels."""
    with (
        autocast_on_meta(),
        patch("torch.optim.optimizer._get_fused_kernels_supported_devices", lambda: ["cpu", "meta"]),
        patch("torch.optim.optimizer._get_foreach_kernels_supported_devices", lambda: ["meta"]),
        patch("torch.utils._foreach_utils._get_foreach_kernels_supported_devices", lambda: ["meta"]),
    ):
        yield


@contextmanager
def stand_in_gpu() -> Iterator[list[str]]:
    """A tensor on the wrong device breaks the contract. The list gets each place where the host would wait for a GPU.

    Code that reads a tensor's values cannot go on, as `meta` has none.
    """
    waits: list[str] = []
    with meta_as_gpu(), _PythonValues(waits), _Operations(waits):
        yield waits


def _place() -> str:
    """The innermost line that is neither torch's nor this file's."""
    inside = f"{Path(torch.__file__).parent}{os.sep}", __file__
    frame = next(frame for frame in reversed(traceback.extract_stack()) if not frame.filename.startswith(inside))
    return f"{Path(frame.filename).name}:{frame.lineno}"


class _Operations(TorchDispatchMode):
    def __init__(self, waits: list[str]) -> None:
        super().__init__()
        self.waits = waits

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = tree_leaves((args, kwargs))
        tensors = [value for value in given if isinstance(value, Tensor)]
        if not any(tensor.is_meta for tensor in tensors) and str(kwargs.get("device")) != "meta":
            return func(*args, **kwargs)
        if func.overloadpacket in COPIES:
            if any(tensor.is_cpu for tensor in tensors) and not (kwargs.get("non_blocking") or any(args[2:])):
                self.waits.append(_place())
        elif func.overloadpacket in INDEXING and args[0].is_meta and all(map(_fits, tree_leaves(args[2:]))):
            if any(index is not None and index.is_cpu for index in args[1]):
                self.waits.append(_place())
        elif not all(map(_fits, given)):
            raise BrokenContractError(
                f"On a GPU, {func.overloadpacket.__name__} at {_place()} would get a tensor or generator of the CPU. "
                "Make new tensors with device=x.device, keep fixed ones as buffers, and move a generator's draws."
            )
        try:
            return func(*args, **kwargs)
        except RuntimeError as error:
            if isinstance(error, NotImplementedError) or "meta" in str(error).lower():
                raise NotApplicableError(f"{func.overloadpacket.__name__} at {_place()} needs real values") from None
            raise


def _fits(value: object) -> bool:
    """Whether a GPU's kernel takes it. A single number may stay on the CPU."""
    if isinstance(value, Tensor):
        return value.is_meta or value.ndim == 0
    return not isinstance(value, torch.Generator)


class _PythonValues(TorchFunctionMode):
    """Numbers and lists reach a GPU by a blocking copy, but reach `meta` by no operation at all."""

    def __init__(self, waits: list[str]) -> None:
        super().__init__()
        self.waits = waits

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.__array__) and args[0].is_meta:
            raise BrokenContractError(f"On a GPU, NumPy cannot read the tensor at {_place()}. Call .cpu() first.")
        result = func(*args, **(kwargs or {}))
        if func in FROM_PYTHON and args and result.is_meta and not isinstance(args[-1], Tensor):
            self.waits.append(_place())
        if func in (Tensor.__getitem__, Tensor.__setitem__) and args[0].is_meta:
            indices = args[1] if isinstance(args[1], tuple) else [args[1]]
            if any(isinstance(index, list) for index in indices):
                self.waits.append(_place())
        return result
