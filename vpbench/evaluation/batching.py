"""Going through clips in batches that fit in memory, and stopping when asked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from vpbench.data.clips import FixedClips
from vpbench.data.protocol import EvaluationSet
from vpbench.machine import rank, world_size
from vpbench.runtime.batches import Batch, collate
from vpbench.runtime.callbacks import InterruptedRunError
from vpbench.runtime.devices import is_out_of_memory

BATCH_VALUES = 1 << 21  # pixels times channels in a batch, unless one clip has more


def default_batch_size(data: EvaluationSet, device: torch.device, samples: int = 1) -> int:
    info = data.info
    pixels = info.height * info.width
    room = BATCH_VALUES * (1 if device.type == "cpu" else 8)
    # With small frames a GPU waits for each launch, so it gets as many pixels as 64 clips of 64 x 64 have.
    most = min(max(64 * 64**2 // pixels, 64), 256) if device.type == "cuda" else 16
    return min(max(room // (samples * info.horizon * info.channels * pixels), 1), most)


def own_share(count: int) -> range:
    """This process's share of so many clips. The shares are in order, and no clip is in two."""
    return range(count * rank() // world_size(), count * (rank() + 1) // world_size())


def in_batches[T](
    work: Callable[[range, Batch], T], clips: FixedClips, numbers: range, size: int, device: torch.device, stop: Event
) -> Iterator[T]:
    """The results of `work`. Where memory runs out, it is called again with half as many clips from then on."""
    while numbers:
        some = numbers[:size]
        try:
            with _stoppable(stop):
                result = work(some, collate([clips.get(i) for i in some], device))
        except Exception as error:
            if len(some) == 1 or not is_out_of_memory(error):
                raise
            size = len(some) // 2
        else:
            numbers = numbers[size:]
            yield result


@contextmanager
def _stoppable(stop: Event) -> Iterator[None]:
    """The request is heard before every layer, since one batch of a diffusion model can take many minutes."""

    def check(*_: object) -> None:
        if stop.is_set():
            raise InterruptedRunError

    check()
    with register_module_forward_pre_hook(check):
        yield
