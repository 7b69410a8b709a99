"""Training time to a peer's quality: python benchmarks/quality.py CHECKOUTS --dataset NAME_OR_PATH[,KEY=VALUE...]

The peer trains its own model by its own recipe, at the best of three learning rates on validation clips. Ours has the
same architecture and size, and the quick scale's recipe. It trains at budgets that double until its test MSE is as low,
and the budget in between is interpolated.

Trainings run side by side. So they are timed afterwards, from their first steps: on a GPU one at a time, and on the CPU
as one thread's processor time.
"""

import argparse
import math
import multiprocessing
import time
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import torch
from jobs.contest import Contest, Learner
from jobs.trainings import PEERS

SHARES = 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1  # of the peer's clips
FIRST_STEPS = 2  # these are slower: they allocate, and record a CUDA graph
TIMED_STEPS = 12


class Scores(NamedTuple):
    validation: float
    test: float


class Pace(NamedTuple):
    first_steps: float
    later_step: float
    batch: int

    def seconds(self, clips: float) -> float:
        return self.first_steps + (clips / self.batch - FIRST_STEPS) * self.later_step


@dataclass(frozen=True)
class Match:
    """What each side needs for the peer's MSE."""

    rate: float
    mse: float
    our_clips: float
    bound: str = ""
    """`<` or `>`, if the peer's MSE lies outside those of our budgets and `our_clips` is only a bound."""


def learner(contest: Contest, device: str, rate: float | None, clips: int, seed: int) -> Learner:
    """The peer's at this learning rate, or ours without one."""
    torch.set_num_threads(1)
    if rate is None:
        return contest.ours(torch.device(device), clips, seed)
    return contest.theirs(torch.device(device), clips, seed, rate)


def train(contest: Contest, device: str, rate: float | None, clips: int, seed: int) -> Scores:
    trained = learner(contest, device, rate, clips, seed)
    for _ in range(clips // trained.batch):
        trained.step()
    error = partial(contest.error, trained.predict, device=device)
    is_trial = rate is not None and seed == 0
    return Scores(error(contest.protocol.validation) if is_trial else math.nan, error(contest.protocol.scored))


def pace(contest: Contest, device: str, rate: float | None, clips: int) -> Pace:
    clock = time.process_time if device == "cpu" else time.perf_counter

    def timed(trained: Learner, steps: int) -> float:
        started = clock()
        for _ in range(steps):
            trained.step()
        torch.get_device_module(device).synchronize()
        return clock() - started

    timed(learner(contest, device, rate, clips, 0), 1)  # a process's first step also loads libraries
    trained = learner(contest, device, rate, clips, 0)
    return Pace(timed(trained, FIRST_STEPS), timed(trained, TIMED_STEPS) / TIMED_STEPS, trained.batch)


def match(contest: Contest, pool: Executor, device: str, clips: int, seeds: int) -> Match:
    def test_mses(rate: float | None, budget: int, some: range) -> list[float]:
        return [scores.test for scores in pool.map(partial(train, contest, device, rate, budget), some)]

    rates = PEERS[contest.model].rates
    trials = dict(zip(rates, pool.map(partial(train, contest, device, clips=clips, seed=0), rates), strict=True))
    rate = min(trials, key=lambda rate: trials[rate].validation)
    target = mean([trials[rate].test, *test_mses(rate, clips, range(1, seeds))])
    before = None
    for share in SHARES:
        budget = round(share * clips)
        mse = mean(test_mses(None, budget, range(seeds)))
        if mse <= target:
            if before is None:
                return Match(rate, target, budget, "<")
            return Match(rate, target, budget / 2 ** (math.log(target / mse) / math.log(before / mse)))
        before = mse
    return Match(rate, target, clips, ">")


def times(found: Match, clips: int, theirs: Pace, ours: Pace) -> list[str]:
    peer, own = theirs.seconds(clips), ours.seconds(found.our_clips)
    reverse = {"<": "> ", ">": "< ", "": ""}[found.bound]
    return [f"{peer:.1f}", f"{found.bound} {own:.2f}".strip(), f"{reverse}{peer / own:.1f}x"]


def main(contests: list[Contest], device: str, clips: int, seeds: int, jobs: int) -> None:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    with ProcessPoolExecutor(jobs, context) as pool, ThreadPoolExecutor(len(contests)) as threads:
        matches = list(threads.map(partial(match, pool=pool, device=device, clips=clips, seeds=seeds), contests))
        sides = [(one, rate) for one, found in zip(contests, matches, strict=True) for rate in (found.rate, None)]
        paces = {}
        for timed_on in dict.fromkeys([device, "cpu"]):
            for one, rate in sides:
                paces[timed_on, one, rate] = timing = pool.submit(pace, one, timed_on, rate, clips)
                if timed_on != "cpu":
                    timing.result()
    columns = ["model", "data", "peer's rate", "its MSE over `copy_last`'s", "our clips"]
    devices = list(dict.fromkeys([device, "cpu"]))
    columns += [column for name in devices for column in (f"{name}: peer, s", "ours, s", "ratio")]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for one, found in zip(contests, matches, strict=True):
        cells = [one.model, one.title, f"{found.rate:g}", f"{found.mse / one.error_of_copying():.2f}"]
        cells.append(f"{found.bound} {found.our_clips:.0f}".strip())
        for name in devices:
            cells += times(found, clips, paces[name, one, found.rate].result(), paces[name, one, None].result())
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--dataset", action="append", required=True)
    parser.add_argument("--model", action="append", choices=PEERS)
    parser.add_argument("--clips", type=int, default=4800, help="the peer's budget")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--most-scored", type=int, default=1024, help="clips; ARFree's authors' solver is slow")
    parser.add_argument("--split", choices=["test", "val"], default="test", help="val for tuning our recipe")
    parser.add_argument("--set", action="append", default=[], help="a key of our recipe")
    parser.add_argument("--device", default="cpu", help="where to train; the CPU is timed in any case")
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    given = parser.parse_args()
    chosen = [
        Contest(model, dataset, given.checkouts.resolve(), given.split, tuple(given.set), given.most_scored)
        for model, dataset in product(given.model or PEERS, given.dataset)
    ]
    main(chosen, given.device, given.clips, given.seeds, given.jobs)
