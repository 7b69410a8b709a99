"""Recording a function's kernels as a CUDA graph, which the host then launches in one call."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    result: Any


class Graphs:
    """Those of one function. For each shape of input, the first call runs as usual and the second is recorded.

    A replay runs no Python, so whatever changes between calls must be a tensor among the inputs. The next replay
    overwrites its result.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.recordings: dict[tuple[torch.Size, ...], _Recording | None] = {}

    def run[Result](self, function: Callable[..., Result], *inputs: Any) -> Result:
        tensors = _tensors(inputs)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self.recordings:
            self.recordings[shapes] = None
            return self._warm_up(function, inputs)
        if (recording := self.recordings[shapes]) is None:
            recording = self.recordings[shapes] = self._record(function, inputs)
        torch._foreach_copy_(recording.inputs, tensors)
        recording.graph.replay()
        return recording.result

    def _warm_up[Result](self, function: Callable[..., Result], inputs: tuple[Any, ...]) -> Result:
        """What is made on first use, such as an optimiser's state, must exist before the recording."""
        usual, side = torch.cuda.current_stream(self.device), _side_stream(self.device)
        side.wait_stream(usual)
        with torch.cuda.stream(side):
            result = function(*inputs)
        usual.wait_stream(side)
        return result

    def _record(self, function: Callable[..., Any], inputs: tuple[Any, ...]) -> _Recording:
        graph, own = torch.cuda.CUDAGraph(), tree_map_only(Tensor, Tensor.clone, inputs)
        # In the default mode, pinning memory in the thread that prefetches would break the recording.
        with torch.cuda.graph(graph, stream=_side_stream(self.device), capture_error_mode="thread_local"):
            result = function(*own)
        return _Recording(graph, _tensors(own), result)


def _tensors(inputs: tuple[Any, ...]) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(inputs) if isinstance(leaf, Tensor)]


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The default stream cannot be recorded. One serves all runs, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)
