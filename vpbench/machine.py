"""What this machine offers, asked without loading torch."""

import os


def cores() -> int:
    """The cores that this process may use, which under Slurm or taskset are fewer than the machine's."""
    return os.process_cpu_count() or 1


def threads(jobs: int) -> int:
    """Each job's share of the cores, and no more than OMP_NUM_THREADS."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(cores() // jobs, int(limit) if limit.isdecimal() else cores()), 1)


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if world_size() > 1 else 0


def world_size() -> int:
    """The number of processes that torchrun started."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1
