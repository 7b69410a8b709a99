"""Generated and real clips as two sets, of any sizes."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vpbench import console
from vpbench.api import Task
from vpbench.api.dataset import MAX_FRAMES
from vpbench.data.footage import Flags
from vpbench.data.reading import Footage, Reading, open_footage
from vpbench.errors import UserError
from vpbench.evaluation.pairs import PRED_FLAGS, TRUTH_FLAGS, tell_layout
from vpbench.evaluation.ranges import Overshoot
from vpbench.evaluation.scoring import MetricRunner, Side
from vpbench.evaluation.streaming import summary
from vpbench.plan.metrics import MetricPlan, applicable
from vpbench.runtime.batches import to_tensor


class Unpaired:
    def __init__(self, preds: list[Any], truths: list[Any], readings: tuple[Reading, Reading], context: int) -> None:
        self.sides: dict[Side, tuple[list[Any], Reading, Flags]] = {
            "pred": (preds, readings[0], PRED_FLAGS),
            "truth": (truths, readings[1], TRUTH_FLAGS),
        }
        self.context = context
        self.inferred: dict[str, str] = {}

    def _footage(self, side: Side) -> Iterator[tuple[str, Footage]]:
        sources, reading, flags = self.sides[side]
        for source in sources:
            name = str(source) if isinstance(source, Path) else side
            with open_footage(source, reading, flags, name=name, snippets=True) as footage:
                tell_layout(self.inferred, side, footage, name)
                yield name, footage

    def counts(self) -> dict[Side, int]:
        return {side: sum(footage.clips for _, footage in self._footage(side)) for side in self.sides}

    def clips(self, side: Side, like: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Each (T, H, W, C), the truth's without its context. All must have the shape of `like`."""
        start = self.context if side == "truth" else 0
        for name, footage in self._footage(side):
            for number in range(footage.clips):
                clip = np.array(list(islice(footage.frames(number), start, start + MAX_FRAMES + 1)))
                if len(clip) > MAX_FRAMES:
                    raise UserError(
                        f"{name} is longer than {MAX_FRAMES} frames, the limit for a metric of whole clips."
                    )
                if like is not None and clip.shape != like.shape:
                    raise UserError(
                        f"{name} has a clip of {clip.shape} as (frames, height, width, channels), but the first "
                        f"prediction is {like.shape}. Sets are compared at one length and size."
                    )
                yield clip


def score_sets(plans: list[MetricPlan], sets: Unpaired, device: torch.device) -> dict[str, Any]:
    counts, first = sets.counts(), next(sets.clips("pred"))
    frames, height, width, channels = first.shape
    task = Task(channels, height, width, 0, frames)
    applicable(plans, task, min(counts.values()))
    runner, overshoot = MetricRunner(plans, device, task), Overshoot()
    with console.bars() as bars:
        for side, count in counts.items():
            for done, clip in enumerate(sets.clips(side, like=first), 1):
                video = to_tensor(clip[None], device)
                runner.add_to_set(side, video[None], video[:, :0])
                if side == "pred":
                    overshoot.add(clip)
                bars.update(f"scoring {side}", done, count)
    return {
        "clips": counts["pred"],
        "truth_clips": counts["truth"],
        "frames": len(first),
        "metrics": summary(runner, min(counts.values())),
        "clamped": overshoot.tell(),
    }
