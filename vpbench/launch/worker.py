"""A process that carries out runs for `pool.py`, over its standard input and output.

It is no multiprocessing child: a user's script needs no `__main__` guard, and a notebook's classes arrive by value.
"""

import os
import pickle
import signal
import sys
import time
from queue import SimpleQueue
from threading import Event, Thread
from typing import IO, Any

from vpbench.errors import summary
from vpbench.launch.signals import stop_requests

STOP = None


def send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _listen(pipe: IO[bytes], jobs: SimpleQueue[Any], stop: Event) -> None:
    try:
        while True:
            message = pickle.load(pipe)
            if message is STOP:
                stop.set()
            else:
                jobs.put(message)
    finally:
        # The pipe closes when the parent ends, even by kill -9. The group holds whatever the model has started.
        if os.name == "posix":
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)


def _keep_from_forks(*pipes: IO[bytes]) -> None:
    def let_go() -> None:
        for pipe in pipes:
            os.dup2(nothing, pipe.fileno(), inheritable=False)

    if os.name == "posix":
        nothing = os.open(os.devnull, os.O_RDWR)
        os.register_at_fork(after_in_child=let_go)


def main() -> None:
    # Private copies of the pipes, so that a plugin's print() or input() cannot get into them.
    inward, outward = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _keep_from_forks(inward, outward)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if os.name == "posix":
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # outside the terminal's group, a print could suspend it
    jobs: SimpleQueue[Any] = SimpleQueue()
    with stop_requests(signal.SIGINT, signal.SIGTERM) as stop:
        Thread(target=_listen, args=(inward, jobs, stop), daemon=True).start()
        sys.path[:], device, threads = jobs.get()
        import torch

        from vpbench.launch.execute import execute
        from vpbench.launch.outcome import Outcome
        from vpbench.registry import editable
        from vpbench.registry.transfer import OtherCodeError
        from vpbench.runtime.callbacks import Callbacks
        from vpbench.runtime.seeding import current_device

        torch.set_num_threads(threads)
        told = 0.0

        def progress(stage: str, done: int, total: int) -> None:
            nonlocal told
            if done == total or time.monotonic() - told > 0.2:
                told = time.monotonic()
                send(outward, (stage, done, total))

        while True:
            parcel, wait = jobs.get()
            try:
                with editable.pinned(), current_device(torch.device(device)):
                    outcome = execute(pickle.loads(parcel).open(), device, Callbacks(progress, stop), wait=wait)
            except OtherCodeError as error:
                outcome = Outcome("unsent", str(error))
            except Exception as error:
                outcome = Outcome("failed", summary(error))
            send(outward, outcome)


if __name__ == "__main__":
    main()
