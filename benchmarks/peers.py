"""vpbench beside the code that people use today: python benchmarks/peers.py CHECKOUTS [--only WORD] [--device cuda]

CHECKOUTS is a folder with the peers' repositories; docs/performance.md names them. Each side of a job runs in a process
of its own. With --jobs several set themselves up at once, but each is timed alone.
"""

import argparse
import fcntl
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from jobs import JOBS
from jobs.common import Setting, Work
from measure import measure

HEADER = "| job | peer, s | ours, s | ratio | peer, MB | ours, MB |\n|---|---|---|---|---|---|"
GPU_CALLS = 3  # in a row, so that the host runs ahead of the GPU as it does in a training


@contextmanager
def turn(kind: int) -> Iterator[None]:
    """`fcntl.LOCK_SH` for work that would disturb a timing, and `fcntl.LOCK_EX` for the timing."""
    with Path(__file__).open() as this:
        fcntl.flock(this, kind)
        yield


def best_time(work: Work, device: torch.device, enough: float) -> float:
    """After the first calls, which pay for fresh memory, for compiling and for recording. Short work is repeated."""
    calls = 1 if device.type == "cpu" else GPU_CALLS

    def timed() -> float:
        started = time.perf_counter()
        for _ in range(calls):
            work()
        torch.get_device_module(device).synchronize()
        return time.perf_counter() - started

    with turn(fcntl.LOCK_SH):
        first = timed()
    if device.type == "cuda":  # what cuDNN's trials took is no part of a step's memory
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    times: list[float] = []
    with turn(fcntl.LOCK_EX):
        while sum(times) < enough:
            times.append(timed())
    return min(first, *times) / calls


def one_side(job: str, side: int, setting: Setting, enough: float) -> None:
    torch.backends.cudnn.benchmark = side > 0  # as most peers set it; ours decides for itself
    seconds = best_time(JOBS[job][side](setting), setting.device, enough)
    on_gpu = torch.cuda.max_memory_reserved() / 2**20 if setting.device.type == "cuda" else 0
    Path("result.json").write_text(json.dumps([seconds, on_gpu]))


def compare(job: str, checkouts: Path, flags: list[str]) -> str:
    sides, arguments = [], [Path(__file__).resolve(), checkouts.resolve(), *flags]
    with tempfile.TemporaryDirectory() as scratch:
        for side in range(len(JOBS[job])):
            _, on_host = measure(*arguments, "--only", job, "--side", side, "--folder", scratch)
            seconds, on_gpu = json.loads(Path(scratch, "result.json").read_text())
            sides.append((seconds, on_gpu or on_host))
    ours, theirs = sides[0], min(sides[1:])
    return f"| {job} | {theirs[0]:.3g} | {ours[0]:.3g} | {theirs[0] / ours[0]:.2f}x | {theirs[1]:.0f} | {ours[1]:.0f} |"


def compare_all(names: list[str], checkouts: Path, flags: list[str], jobs: int) -> list[str]:
    """Print their table, and return those that failed."""
    failed = []
    print(HEADER, flush=True)
    with ThreadPoolExecutor(jobs) as pool:
        rows = [pool.submit(partial(compare, name, checkouts, flags)) for name in names]
        for name, row in zip(names, rows, strict=True):
            try:
                print(row.result(), flush=True)
            except RuntimeError as error:
                print(error, file=sys.stderr)
                failed.append(name)
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--only", action="append", help="run the jobs that have this in their names")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto", help="ours, in training and in sampling")
    parser.add_argument("--compile", action="store_true", help="our training steps, as train.compile does")
    parser.add_argument("--seconds", type=float, default=6, help="repeat shorter work until it has taken this long")
    parser.add_argument("--jobs", type=int, default=1, help="how many may hold memory at once")
    parser.add_argument("--side", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.side is not None:
        os.chdir(given.folder)
        os.environ["VPBENCH_CACHE"] = str(given.folder / "cache")
        setting = Setting(given.checkouts, torch.device(given.device), given.precision, given.compile)
        one_side(given.only[0], given.side, setting, given.seconds)
        sys.exit()
    flags = ["--device", given.device, "--precision", given.precision, "--seconds", str(given.seconds)]
    flags += ["--compile"] if given.compile else []
    chosen = [name for name in JOBS if any(word in name for word in given.only or [""])]
    sys.exit(1 if compare_all(chosen, given.checkouts, flags, given.jobs) else 0)
