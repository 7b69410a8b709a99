"""All that needs a GPU, in a few minutes: python benchmarks/gpu.py CHECKOUTS

It runs the GPU tests, which also set the GPU's scores against the CPU's. Then it times training steps beside the
peers', both in mixed precision. What fails is named, and the exit status is then 1.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import torch
from jobs import JOBS
from jobs.common import TRAINING_STEP
from peers import compare_all

from vpbench.machine import cores

REPOSITORY = Path(__file__).resolve().parents[1]
MEMORY_OF_A_TEST, MEMORY_OF_A_JOB = 2 * 2**30, 12 * 2**30


def main(checkouts: Path) -> list[str]:
    """What failed."""
    card = torch.cuda.get_device_properties(0)
    workers = str(min(card.total_memory // MEMORY_OF_A_TEST, cores()))
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-n", workers, "tests/test_gpu.py"], cwd=REPOSITORY)
    print(f"\n{card.name}, torch {torch.__version__}\n")
    steps = [name for name in JOBS if name.endswith(TRAINING_STEP)]
    jobs = max(min(card.total_memory // MEMORY_OF_A_JOB, cores() // 2), 1)
    failed = compare_all(steps, checkouts, ["--device", "cuda:0", "--seconds", "0.5"], jobs)
    return ["the tests", *failed] if tests.returncode else failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    given = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("there is no CUDA device.")
    if failures := main(given.checkouts):
        sys.exit(f"\nFailed: {'; '.join(failures)}")
