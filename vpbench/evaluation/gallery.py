"""The few predictions that a run keeps to be looked at."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from vpbench.records.store import FIRST_SAMPLES

LIVELIEST = 3
LONGEST_SIDE = 160
FIELD_CHANNELS = 3


@dataclass(frozen=True)
class Gallery:
    """Keeps the first clips, those in which the truth changes most (the same for every row), and the row's worst."""

    physical: bool = False
    change: dict[int, float] = field(default_factory=dict)
    error: dict[int, float] = field(default_factory=dict)
    videos: dict[int, list[np.ndarray]] = field(default_factory=dict)
    steered: dict[str, np.ndarray] = field(default_factory=dict)

    def with_clips(self, clips: range, context: Tensor, truth: Tensor, pred: Tensor) -> Gallery:
        def distances(guess: Tensor) -> dict[int, float]:
            return dict(zip(clips, (guess - truth).nan_to_num_().square().flatten(1).mean(1).tolist(), strict=True))

        scored = replace(self, change=self.change | distances(context[:, -1:]), error=self.error | distances(pred))
        new = set(scored._wanted()) & set(clips)
        videos = {clip: [self._shown(video[clip - clips.start]) for video in (context, truth, pred)] for clip in new}
        return scored.merged(Gallery(videos=videos))

    def with_steered(self, preds: Tensor) -> Gallery:
        """The first clip's futures under other clips' actions."""
        return replace(self, steered={"steered": np.stack([self._shown(pred) for pred in preds])})

    def merged(self, other: Gallery) -> Gallery:
        change, error, videos = self.change | other.change, self.error | other.error, self.videos | other.videos
        wanted = Gallery(change=change, error=error)._wanted()
        return Gallery(
            self.physical,
            change={clip: change[clip] for clip in wanted},
            error={clip: error[clip] for clip in wanted},
            videos={clip: videos[clip] for clip in wanted},
            steered=self.steered | other.steered,
        )

    def _shown(self, video: Tensor) -> np.ndarray:
        return _field_for_display(video) if self.physical else _for_display(video)

    def _wanted(self) -> list[int]:
        first = [clip for clip in sorted(self.change) if clip < FIRST_SAMPLES]
        liveliest = sorted(self.change.keys() - first, key=lambda clip: (-round(self.change[clip], 6), clip))
        return [*first, *liveliest[:LIVELIEST], max(self.error, key=self.error.__getitem__)] if self.error else []

    def arrays(self) -> dict[str, np.ndarray]:
        """Videos are (clips, T, H, W, C); the last clip is the worst."""
        clips = self._wanted()
        stacked = map(np.stack, zip(*(self.videos[clip] for clip in clips), strict=True))
        return {"clips": np.array(clips)} | dict(zip(("context", "truth", "pred"), stacked, strict=True)) | self.steered


def _field_for_display(video: Tensor) -> np.ndarray:
    """Its first channels, scaled and with their NaN."""
    video, shrink = video[:, :FIELD_CHANNELS], -(-max(video.shape[-2:]) // LONGEST_SIDE)
    total, share = (
        torch.nn.functional.avg_pool2d(part, shrink, ceil_mode=True)
        for part in (video.nan_to_num(), (~video.isnan()).float())
    )
    return (total / share).clamp(-1e4, 1e4).half().movedim(1, -1).cpu().numpy()


def _for_display(video: Tensor) -> np.ndarray:
    shrink = -(-max(video.shape[-2:]) // LONGEST_SIDE)
    video = torch.nn.functional.avg_pool2d(video, shrink, ceil_mode=True)
    video = video if video.shape[1] == 3 else video.mean(1, keepdim=True)
    return (255 * video).round().byte().movedim(1, -1).cpu().numpy()
