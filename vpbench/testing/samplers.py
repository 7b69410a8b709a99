"""Checks for samplers."""

import torch
from torch import Tensor

from vpbench.api import Probe, Sampler, Task
from vpbench.runtime.meta import META
from vpbench.runtime.seeding import seed_globals
from vpbench.testing.contract import CPU, Subject, blobs, require
from vpbench.testing.devices import stand_in_gpu

PROGRESS = 0.0, 0.25, 0.5, 0.75, 0.999
CLIPS = 3
TASKS = [Task(1, 32, 32, 0, 5), Task(3, 43, 59, 0, 1), Task(2, 8, 8, 0, 4)]


def _new(subject: Subject) -> Sampler:
    return subject.plugin.load()(subject.plugin.spec.options())


def _tasks(subject: Subject) -> list[Task]:
    return subject.accepted(TASKS, subject.plugin.spec.options())


def _ask(sampler: Sampler, progress: float, task: Task, device: torch.device = CPU) -> list[Tensor]:
    seed_globals(CPU, progress)
    probe = Probe(blobs(task, CLIPS).to(device), lambda: blobs(task, CLIPS, seed=1).to(device))
    return [
        torch.as_tensor(epsilon).float() for epsilon in (sampler.context(progress), sampler.future(progress, probe))
    ]


def shapes(subject: Subject) -> None:
    """ε is a number, or broadcasts to (clips, slots), for any frame size and channel count."""
    for task in _tasks(subject):
        for progress in PROGRESS:
            shape = _ask(_new(subject), progress, task)[1].shape
            fits = len(shape) <= 2 and all(
                n in (1, m) for n, m in zip(shape[::-1], (task.horizon, CLIPS), strict=False)
            )
            require(
                fits,
                f"future gave the shape {tuple(shape)} for {CLIPS} clips and {task.horizon} slots. "
                "Return (clips, slots) or (clips, 1).",
            )


def ranges(subject: Subject) -> None:
    """ε is a probability."""
    task = _tasks(subject)[0]
    for progress in PROGRESS:
        for epsilon in _ask(_new(subject), progress, task):
            require(((epsilon >= 0) & (epsilon <= 1)).all(), f"At progress {progress}, ε leaves [0, 1]. Clamp it.")


def repeatable(subject: Subject) -> None:
    """ε depends on the progress and the batch alone, so that a run can resume."""
    used, task = _new(subject), _tasks(subject)[0]
    for progress in PROGRESS:
        pairs = zip(_ask(used, progress, task), _ask(_new(subject), progress, task), strict=True)
        require(
            all(torch.equal(*pair) for pair in pairs),
            "ε depends on earlier calls. Work it out from `progress`, and keep no state.",
        )


def other_device(subject: Subject) -> None:
    """No tensor stays on the CPU when the probe's videos are on a GPU."""
    for task in _tasks(subject):
        with stand_in_gpu():
            for progress in PROGRESS:
                _ask(_new(subject), progress, task, META)


CHECKS = shapes, ranges, repeatable, other_device
