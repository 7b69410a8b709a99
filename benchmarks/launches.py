"""A training step's operations, beside the peers': python benchmarks/launches.py CHECKOUTS [--only WORD]

It needs no GPU: both sides take their GPU paths on `meta`, in float32. Views and allocations are not counted.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from jobs import JOBS
from jobs.common import TRAINING_STEP, Setting
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vpbench.runtime.meta import META
from vpbench.testing.devices import meta_as_gpu

aten = torch.ops.aten
NO_KERNEL = {aten._unsafe_view, aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided}


class Launches(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        reads = func.overloadpacket is aten._local_scalar_dense and args[0].is_meta
        result = args[0].new_ones((), device="cpu").item() if reads else func(*args, **(kwargs or {}))
        on_device = any(isinstance(x, Tensor) and x.is_meta for x in tree_leaves((args, result)))
        is_view = func.is_view or torch.Tag.inplace_view in func.tags
        self.count += on_device and not is_view and func.overloadpacket not in NO_KERNEL
        return result


class FusedAttention(TorchFunctionMode):
    """On `meta` torch spells attention out, where a GPU has one kernel."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.scaled_dot_product_attention and all(map(self.takes, args[:3])):
            return self.attend(*args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))

    @staticmethod
    def takes(x: Tensor) -> bool:
        return x.ndim == 4 and x.stride(-1) == 1 and x.shape[-1] % 8 == 0

    @staticmethod
    def attend(
        query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, *_: Any, **__: Any
    ) -> Tensor:
        bias = None if attn_mask is None else attn_mask.to(query.dtype).expand(*query.shape[:3], key.shape[2])
        return aten._scaled_dot_product_efficient_attention(query, key, value, bias, True)[0]


def count(job: str, side: int, checkouts: Path) -> int:
    """Of the second step: the first also makes the optimiser's state."""
    with meta_as_gpu():
        step = JOBS[job][side](Setting(checkouts, META, "float32"))
        for _ in range(2):
            with FusedAttention(), Launches() as launches:
                step()
    return launches.count


def in_own_process(job: str, side: int, checkouts: Path) -> int:
    """Peers' packages have the same names."""
    command = [sys.executable, __file__, str(checkouts), "--only", job, "--side", str(side)]
    return int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--only", default="", help="count the jobs that have this in their names")
    parser.add_argument("--side", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.side is not None:
        print(count(given.only, given.side, given.checkouts))
        sys.exit()
    print("| model | ours | peer | ratio |\n|---|---|---|---|")
    for name in JOBS:
        if name.endswith(TRAINING_STEP) and given.only in name:
            ours, theirs = (in_own_process(name, side, given.checkouts) for side in (0, 1))
            print(f"| {name.removesuffix(TRAINING_STEP)} | {ours:,} | {theirs:,} | {theirs / ours:.2f}x |", flush=True)
