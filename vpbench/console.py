"""Progress and warnings. They go to standard error, so that standard output holds results alone."""

import atexit
import ctypes
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

LOG_INTERVAL = 30.0


_results: ContextVar[TextIO | None] = ContextVar("results", default=None)


def print_result(result: object, end: str = "\n") -> None:
    print(result, end=end, file=_results.get(), flush=True)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def stdout_reserved() -> Iterator[None]:
    """Within it only `print_result` reaches standard output. All else, from C too, goes to standard error."""
    stdout = sys.stdout
    stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with (
            open(original, "w", encoding=stdout.encoding, errors=stdout.errors, closefd=False) as copy,
            redirect_stdout(sys.stderr),
        ):
            _results.set(copy if stdout is sys.__stdout__ else stdout)
            yield
    finally:
        _results.set(None)
        stdout.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)  # C's buffers, while they still lead to standard error
        os.dup2(original, 1)
        os.close(original)
        # A plugin may have something to say as the process ends, too.
        atexit.unregister(_divert_for_good)
        atexit.register(_divert_for_good)


def _divert_for_good() -> None:
    sys.stdout.flush()
    os.dup2(2, 1)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    return f"{count / 1e6:.1f} MB" if count < 1e9 else f"{count / 1e9:.1f} GB"


class Bars:
    """A progress bar for each name, with the time remaining. In a log file, a line every half minute instead."""

    def __init__(self, live: Progress | None) -> None:
        self._live = live
        self._tasks: dict[str, TaskID] = {}
        self._logged: dict[str, tuple[float, int]] = {}

    def update(self, name: str, done: int, total: int) -> None:
        if self._live is None:
            self._log(name, done, total)
            return
        if name not in self._tasks:
            self._tasks[name] = self._live.add_task(name, total=total, completed=done)
        self._live.update(self._tasks[name], completed=done)
        if done >= total:
            self._live.remove_task(self._tasks.pop(name))

    def _log(self, name: str, done: int, total: int) -> None:
        now = time.monotonic()
        then, before = self._logged.setdefault(name, (now, done))
        if now - then >= LOG_INTERVAL and before < done < total:
            say(f"{name}: {done}/{total}, {duration((now - then) * (total - done) / (done - before))} left")
            self._logged[name] = now, done


@contextmanager
def bars() -> Iterator[Bars]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield Bars(None)
        return
    name = progress.TextColumn("{task.description}", markup=False)
    columns = name, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as live:
        yield Bars(live)
