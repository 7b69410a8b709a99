"""FVD and KVD."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vpbench.api import SetMetric, UserError
from vpbench_fvd import I3D_WEIGHTS
from vpbench_fvd.i3d import I3D


def frechet_distance(a: np.ndarray, b: np.ndarray) -> float:
    """By singular values: a matrix square root of rank-deficient covariances can come out complex or negative."""
    # R of a QR decomposition has the features' Gram matrix, and at most as many rows as there are features.
    ra, rb = (np.asarray(np.linalg.qr((x - x.mean(0)) / np.sqrt(len(x) - 1), mode="r")) for x in (a, b))
    spread = (ra**2).sum() + (rb**2).sum() - 2 * np.linalg.svdvals(ra @ rb.T).sum()
    return float(((a.mean(0) - b.mean(0)) ** 2).sum() + max(spread, 0))


def kernel_distance(a: np.ndarray, b: np.ndarray) -> float:
    def total(x: np.ndarray, y: np.ndarray) -> float:
        return sum(float(((x[i : i + 256] @ y.T / x.shape[1] + 1) ** 3).sum()) for i in range(0, len(x), 256))

    def within(x: np.ndarray) -> float:
        with_themselves = (((x**2).sum(1) / x.shape[1] + 1) ** 3).sum()
        return float(total(x, x) - with_themselves) / (len(x) * (len(x) - 1))

    return within(a) + within(b) - 2 * total(a, b) / (len(a) * len(b))


class _OnI3D(SetMetric):
    shares = "i3d"

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        try:
            self.network = I3D_WEIGHTS.network(I3D)
        except KeyError:
            raise UserError(f"{I3D_WEIGHTS.path()} holds another network. Replace it with {I3D_WEIGHTS.url}") from None

    def features(self, clips: Tensor) -> Tensor:
        return torch.cat([self.network(some) for some in clips.split(1 if clips.is_cpu else 8)])


class FVD(_OnI3D):
    def distance(self, pred: np.ndarray, truth: np.ndarray) -> float:
        return frechet_distance(pred, truth)


class KVD(_OnI3D):
    def distance(self, pred: np.ndarray, truth: np.ndarray) -> float:
        return kernel_distance(pred, truth)
