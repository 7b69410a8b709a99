"""What a sampler implements: ε, the probability that a recurrent model in training is fed the true frame."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Probe:
    """The future slots of a training batch. Both videos are (B, horizon - 1, C, H, W)."""

    truth: Tensor
    free_run: Callable[[], Tensor]
    """What the model predicts for them on its own, with no gradient and in evaluation mode. Costs a rollout."""


class Sampler:
    """Both methods return a number, or a tensor that broadcasts to (clips, slots). `progress` goes from 0 to 1.

    A sampler keeps no state between steps: that is what lets a run resume exactly.
    """

    def __init__(self, options: Any) -> None:
        self.options = options

    def context(self, progress: float) -> float | Tensor:
        """ε for the context frames after the first."""
        return 1.0

    def future(self, progress: float, probe: Probe) -> float | Tensor:
        """ε for the future frames but the last."""
        return 0.0
