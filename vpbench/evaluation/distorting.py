"""Ways to distort a true future, (B, T, C, H, W). No plugin takes part."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from vpbench.hashing import derive_seed
from vpbench.records.distortions import Distortion


def distort(distortion: Distortion, context: Tensor, truth: Tensor, clips: range) -> Tensor:
    """What is random depends on the clip's number alone, whatever the batch and the device."""
    generators = [torch.Generator().manual_seed(derive_seed(0, distortion.kind, clip)) for clip in clips]
    count = int(distortion.strength)
    kept = truth.shape[1] - count
    match distortion.kind:
        case "unchanged":
            return truth.clone()
        case "frozen":
            last = truth[:, kept - 1 : kept] if kept else context[:, -1:]
            return torch.cat([truth[:, :kept], last.expand_as(truth[:, kept:])], 1)
        case "shuffled":
            tails = [clip[kept:][_another_order(count, one)] for clip, one in zip(truth, generators, strict=True)]
            return torch.cat([truth[:, :kept], torch.stack(tails)], 1)
        case "reversed":
            return torch.cat([truth[:, :kept], truth[:, kept:].flip(1)], 1)
        case "blurred":
            return _blurred(truth, distortion.strength)
        case "shifted":
            return torch.cat([truth[..., :1].expand_as(truth[..., :count]), truth[..., :-count]], -1)
        case "noisy":
            noise = torch.stack([torch.randn(truth.shape[1:], generator=one) for one in generators])
            return truth + distortion.strength * noise.to(truth.device)


def _another_order(count: int, generator: torch.Generator) -> list[int]:
    order = original = list(range(count))
    while order == original:
        order = torch.randperm(count, generator=generator).tolist()
    return order


def _blurred(video: Tensor, sigma: float) -> Tensor:
    radius = math.ceil(4 * sigma)
    taps = (-0.5 * (torch.arange(-radius, radius + 1, device=video.device) / sigma) ** 2).softmax(0).view(1, 1, 1, -1)
    planes = F.pad(video.flatten(0, 2)[:, None], [radius] * 4, mode="replicate")
    return F.conv2d(F.conv2d(planes, taps), taps.mT).reshape(video.shape)
