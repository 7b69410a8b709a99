"""Turning Ctrl-C and its kin into a request to stop at the next step."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_requests(*numbers: int, insist: bool = False) -> Iterator[threading.Event]:
    """With `insist`, a second Ctrl-C stops at once."""
    stop = threading.Event()

    def handle(number: int, frame: object) -> None:
        if insist and stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in numbers if on_main_thread}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
