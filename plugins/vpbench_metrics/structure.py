"""SSIM, with its separable window applied as products with a banded matrix."""

from typing import Any

import torch
from torch import Tensor

from vpbench.api import FrameMetric

STRIP = 64  # outputs of one product; a wider band would be mostly zeros
CPU_CHUNK = 1 << 16  # pixels at a time, so that the intermediate maps stay in the cache


class _SSIM(FrameMetric):
    band: Tensor

    def __init__(self, options: Any, window: Tensor, data_range: float, variance_factor: float) -> None:
        super().__init__(options)
        self.side, self.variance_factor = len(window), variance_factor
        self.c1, self.c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
        band = torch.zeros(STRIP + self.side - 1, STRIP)
        for i in range(STRIP):
            band[i : i + self.side, i] = window / window.sum()
        self.register_buffer("band", band)

    def score(self, pred: Tensor, truth: Tensor, context: Tensor) -> Tensor:
        x, y = pred.flatten(0, 2), truth.flatten(0, 2)
        planes = max(CPU_CHUNK // x[0].numel(), 1) if x.is_cpu else len(x)
        values = torch.cat([self._planes(*pair) for pair in zip(x.split(planes), y.split(planes), strict=True)])
        return values.view(pred.shape[:3]).mean(2)

    def _planes(self, x: Tensor, y: Tensor) -> Tensor:
        """In terms of s = x + y and d = x - y, SSIM is (a - b)(c - e) / ((a + b)(c + e)), with a = μs² + 2 C1,
        b = μd², c = σs² + 2 C2 and e = σd². That takes four local means instead of five, and cannot exceed 1.
        """
        maps = x.new_empty(4, *x.shape)
        torch.add(x, y, out=maps[0]).sub_(1)  # centred, to lose fewer digits in the variance
        torch.sub(x, y, out=maps[1])
        torch.mul(maps[:2], maps[:2], out=maps[2:])
        local = self._smooth(maps)
        means, variances = local[:2], local[2:]
        variances.addcmul_(means, means, value=-1).clamp_(min=0)
        means[0].add_(1)
        means.square_()
        a, b = means[0].add_(2 * self.c1), means[1]
        c, e = variances[0].add_(2 * self.c2 / self.variance_factor), variances[1]
        return (a - b).mul_(c - e).div_(a.add_(b).mul_(c.add_(e))).flatten(1).mean(1)

    def _smooth(self, maps: Tensor) -> Tensor:
        height, width = maps.shape[-2:]
        rows = maps.view(-1, width)
        planes = _joined([rows[:, where] @ band for where, band in self._strips(width)], 1).view(
            -1, height, width - self.side + 1
        )
        planes = _joined(
            [band.T.expand(len(planes), -1, -1).bmm(planes[:, where]) for where, band in self._strips(height)], 1
        )
        return planes.unflatten(0, maps.shape[:2])

    def _strips(self, length: int) -> list[tuple[slice, Tensor]]:
        """Along one axis: which inputs make each strip of outputs, and the matrix that does it."""
        margin = self.side - 1
        counts = [(start, min(STRIP, length - margin - start)) for start in range(0, length - margin, STRIP)]
        return [(slice(start, start + n + margin), self.band[: n + margin, :n]) for start, n in counts]


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, axis)


class SSIM(_SSIM):
    def __init__(self, options: Any) -> None:
        gaussian = torch.exp(-0.5 * (torch.arange(-5, 6, dtype=torch.float64) / 1.5) ** 2)
        super().__init__(options, gaussian, data_range=1, variance_factor=1)


class OpenSTLSSIM(_SSIM):
    def __init__(self, options: Any) -> None:
        super().__init__(options, torch.ones(7, dtype=torch.float64), data_range=2, variance_factor=49 / 48)
