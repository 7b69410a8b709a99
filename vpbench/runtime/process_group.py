"""The processes that share one run under torchrun. Without it the group is this process alone."""

import atexit
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from threading import Event, Thread
from typing import Any, cast

import torch
from torch import Tensor
from torch import distributed as dist

from vpbench.console import say
from vpbench.errors import UserError
from vpbench.machine import rank, world_size

TIMEOUT = timedelta(hours=6)  # long, because the others wait while the first process waits for a lock
GRACE = 5.0  # seconds that a process whose run has failed waits for the others to fail too

_store: dist.Store | None = None
_runs_ended = 0


def own_device(available: Sequence[str]) -> str:
    """The first process of a node takes the first of the GPUs, and so on."""
    if not available[0].startswith("cuda"):
        return available[0]
    local_rank = int(os.environ["LOCAL_RANK"])
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", local_rank + 1))
    if processes > len(set(available)):
        raise UserError(
            f"torchrun started {processes} processes on this node, and each needs a GPU of its own, but --device gives "
            f"{', '.join(available)}. Lower --nproc-per-node, or name more GPUs."
        )
    return available[local_rank]


def join(available: Sequence[str]) -> str:
    """Returns this process's device."""
    global _store
    device = own_device(available)
    if device.startswith("cuda"):
        torch.cuda.set_device(device)
    if _store is None:
        store, _, _ = next(dist.rendezvous("env://", timeout=TIMEOUT))
        _store = dist.PrefixStore(f"vpbench/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
        _exit_when_abandoned(_store)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.startswith("cuda") else "gloo", timeout=TIMEOUT)
    return device


def end_of_run(failure: str | None) -> None:
    """If a run failed in all processes, they go on to the next. If it failed here alone, the job ends.

    The others are then waiting in a collective that this process will never join, so they are told through the store.
    """
    global _runs_ended
    if _store is None:
        return
    _runs_ended += 1
    key = f"failed/{_runs_ended}"
    if failure is None:
        return
    _store.add(key, 1)
    deadline = time.monotonic() + GRACE
    while _store.add(key, 0) < world_size():
        if time.monotonic() > deadline:
            say(f"{failure}\nThe other processes cannot go on without this one. The same command resumes the run.")
            _store.set("abandoned", "1")
            os._exit(1)  # an orderly exit would wait for the others
        time.sleep(0.05)


def _exit_when_abandoned(store: dist.Store) -> None:
    """Exit as soon as another process abandons the job. Waiting in NCCL, this one would not even heed SIGTERM."""
    ending = Event()

    def poll() -> None:
        with suppress(dist.DistError):  # the store ends with the job
            while not ending.wait(0.5):
                if store.check(["abandoned"]):
                    os._exit(1)

    thread = Thread(target=poll, daemon=True)
    thread.start()
    # Python aborts if it shuts down while a thread is inside torch. These run in reverse order.
    atexit.register(thread.join, GRACE)
    atexit.register(ending.set)


def leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def on_every_rank[T](action: Callable[[], T]) -> list[T]:
    """Every process acts, and all get every result. If one fails all do, so that none waits for it for ever."""
    if world_size() == 1:
        return [action()]
    outcome: tuple[Any, BaseException | None]
    try:
        outcome = action(), None
    except (Exception, KeyboardInterrupt) as error:
        outcome = None, error
    outcomes: list[Any] = [None] * world_size()
    dist.all_gather_object(outcomes, outcome)
    for _, failure in [outcome, *outcomes]:
        if failure:
            raise failure
    return [result for result, _ in outcomes]


def on_rank_zero[T](action: Callable[[], T]) -> T:
    """The first process acts, and all get its result."""
    return cast(T, on_every_rank(lambda: action() if rank() == 0 else None)[0])


def total(values: Tensor) -> Tensor:
    if world_size() > 1:
        dist.all_reduce(values)
    return values
