"""How a distance between two sets depends on their size."""

import math
from collections.abc import Callable

import numpy as np

SIZES = 5
SETS = 32  # of each size, at least

Distance = Callable[[np.ndarray, np.ndarray], float]


def by_size(
    distance: Distance, a: np.ndarray, b: np.ndarray, smallest: int, *, paired: bool
) -> dict[int, tuple[float, float | None]]:
    """The mean and standard deviation over random sets, for the largest powers of two up to half of the clips.

    `a` and `b` have a line for each clip. If `paired`, both sides get the same clips, and else different ones.
    """
    sizes = [2**power for power in range(len(a).bit_length() - 1) if 2**power >= smallest][-SIZES:]
    found = {}
    for size in sizes:
        rng, taken = np.random.default_rng(size), size if paired else 2 * size
        count = len(a) // taken
        shuffles = [rng.permutation(len(a))[: count * taken].reshape(count, taken) for _ in range(-(-SETS // count))]
        values = np.array([[distance(a[clips[:size]], b[clips[-size:]]) for clips in sets] for sets in shuffles])
        # Only the sets of one shuffle share no clip. Across shuffles, the spread would come out too small.
        found[size] = float(values.mean()), math.sqrt(values.var(1, ddof=1).mean()) if count > 1 else None
    return found
