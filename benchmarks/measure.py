"""Timing a command in a process of its own. Linux only, for its account of memory."""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile


def measure(*words: object) -> tuple[float, float]:
    """Seconds, and the peak of the memory that is not backed by a file, in MB."""
    started, peak = time.perf_counter(), 0
    command = [sys.executable, *map(str, words)]
    with TemporaryFile("w+") as log, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log) as process:
        while process.poll() is None:
            with suppress(OSError):
                anonymous = re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = max([peak, *map(int, anonymous)])
            time.sleep(0.01)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()}")
    return time.perf_counter() - started, peak / 1024
