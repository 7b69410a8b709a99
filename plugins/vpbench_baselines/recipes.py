"""What the standard baselines' options and scales have in common. `paper` is OpenSTL's set-up for each dataset."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from vpbench.api import Options

Keys = dict[str, Any]


class BaselineOptions(Options):
    change: bool = False
    """Predict a warp of the last frame and a residual, instead of generating the next frame from scratch."""
    standardise: bool = False
    """Standardise a physical field to mean 0 and standard deviation 1, as OpenSTL does for WeatherBench."""

    @model_validator(mode="after")
    def _one_kind_of_input(self) -> Self:
        if self.change and self.standardise:
            raise ValueError("model.change and model.standardise cannot both be true")
        return self


SMALL = {"train.muon": 2.0}
QUICK = SMALL | {"train.lr": 5e-3}
RECORDED = {"model.change": True}
# A few hundred steps learn more with less momentum and higher rates. Recorded footage keeps the usual ones.
LESS_MOMENTUM = {"train.momentum": 0.8, "train.betas": (0.8, 0.95)}
USUAL_OPTIMISER = QUICK | {"train.momentum": 0.9, "train.betas": (0.9, 0.95)}

BATCH = 16
ADAM = {"train.batch_size": BATCH, "train.betas": (0.9, 0.999), "train.clip_norm": 0.0}
ONE_CYCLE = {"train.schedule": "one_cycle", "train.warmup": 0.3}


class SetUp(NamedTuple):
    epochs: int
    clips: int
    """In OpenSTL's training set."""
    keys: Keys


SET_UPS = {
    "paper": SetUp(200, 10_000, ONE_CYCLE),  # Moving MNIST, which also serves where nothing is published
    "paper:kth128": SetUp(100, 5200, ONE_CYCLE),
    "paper:kitti_caltech": SetUp(100, 2042, ONE_CYCLE),
    "paper:taxibj": SetUp(50, 20_461, {"train.schedule": "cosine", "train.warmup": 0.1}),
    "paper:weatherbench": SetUp(
        50, 52_559, {"train.schedule": "cosine", "train.warmup": 0.0, "model.standardise": True}
    ),
}


def scales(
    quick: Keys,
    small: Keys,
    paper: dict[str, Sequence[Any]],
    *,
    recorded: Keys | None = None,
    sampling: Callable[[int, int], Keys] = lambda epochs, steps: {},
) -> dict[str, Keys]:
    """`paper` has a value for each of `SET_UPS`, in their order. `recorded` is for recorded footage at quick."""
    found: dict[str, Keys] = {
        "quick": QUICK | quick,
        "small": SMALL | small,
        "quick:recorded": RECORDED | (recorded or {}),
        "small:recorded": RECORDED,
    }
    for column, (scale, set_up) in enumerate(SET_UPS.items()):
        clips = set_up.epochs * set_up.clips
        keys: Keys = ADAM | set_up.keys | {"train.clips": clips} | {key: row[column] for key, row in paper.items()}
        found[scale] = keys | sampling(set_up.epochs, clips // keys["train.batch_size"])
    return found


def everywhere(value: Any) -> list[Any]:
    return [value] * len(SET_UPS)
