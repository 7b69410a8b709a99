"""A worker, as the command sees it.

It is not loky's, nor multiprocessing's. Both learn of a worker's death when a pipe closes, and the processes that a
model has forked keep that pipe open: loky 3.7 waits until the last of them ends. loky's workers also outlive a killed
parent and send no progress, and multiprocessing needs a `__main__` guard in the user's script.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Lock

from vpbench.errors import summary
from vpbench.launch import worker
from vpbench.launch.outcome import Outcome
from vpbench.launch.signals import handling
from vpbench.registry.transfer import pack

Progress = Callable[[str, int, int], None]


class Worker:
    """It leads a process group, so that whatever its model starts ends with it."""

    def __init__(self, device: str, threads: int) -> None:
        self.device, self.threads = device, threads
        self.process: subprocess.Popen[bytes] | None = None
        self.sending = Lock()

    def attempt(self, run: object, progress: Progress, waiting: bool) -> Outcome:
        try:
            parcel = pickle.dumps(pack(run))  # as bytes, so that the worker's listening thread imports nothing
        except Exception as error:
            return Outcome("unsent", f"It cannot be sent to another process ({summary(error)}).")
        process = self.process or self._start()
        assert process.stdout is not None
        self.tell((parcel, waiting))
        try:
            while not isinstance(message := pickle.load(process.stdout), Outcome):
                progress(*message)
        except EOFError, pickle.UnpicklingError:
            status = process.wait()
            self.close()
            cause = ", as happens when memory runs out; try a lower --jobs" if status == -9 else ""
            return Outcome("failed", f"Its process ended with status {status}{cause}. The same command resumes it.")
        return message

    def _start(self) -> subprocess.Popen[bytes]:
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self.threads))
        self.process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | limits,
            process_group=0 if os.name == "posix" else None,
        )
        self.tell((sys.path, self.device, self.threads))
        return process

    def tell(self, message: object) -> None:
        with self.sending, suppress(OSError, ValueError):  # a dead worker shows when its answer is read
            if (process := self.process) and process.stdin:
                worker.send(process.stdin, message)

    def signal(self, number: int) -> None:
        if process := self.process:
            with suppress(ProcessLookupError, PermissionError):  # the second is macOS's for a group of zombies
                os.killpg(process.pid, number)

    def clear_if_dead(self) -> None:
        """What a dead worker leaves may hold its pipes open."""
        if (process := self.process) and process.poll() is not None:
            _kill(process)

    def close(self) -> None:
        process, self.process = self.process, None
        if process:
            _kill(process)
            process.wait()
            with suppress(OSError):
                assert process.stdin is not None
                process.stdin.close()


def _kill(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def suspending(workers: Sequence[Worker]) -> Iterator[None]:
    """Pass Ctrl-Z on, since the terminal signals only the command's own process group."""

    def suspend(number: int, frame: object) -> None:
        for one in workers:
            one.signal(signal.SIGSTOP)
        signal.raise_signal(signal.SIGSTOP)
        for one in workers:
            one.signal(signal.SIGCONT)

    with handling([signal.SIGTSTP] if os.name == "posix" else [], suspend):
        yield
