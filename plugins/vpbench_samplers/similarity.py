"""Similarity-based scheduled sampling (Hata and Shinozawa 2025, section 3)."""

import torch
from torch import Tensor

from vpbench.api import Probe, Sampler
from vpbench_samplers.phash import phash


class Similarity(Sampler):
    def future(self, progress: float, probe: Probe) -> float | Tensor:
        options = self.options
        if progress < options.switch:
            return 1 - 0.5 * progress / options.switch
        predicted, true = (
            phash(self.compared(video.float()), options.hash_size) for video in (probe.free_run(), probe.truth)
        )
        epsilon = (predicted != true).float().mean(-1)  # (B, slots)
        if options.average == "slots":
            return epsilon.mean(1, keepdim=True)
        return epsilon.mean() if options.average == "batch" else epsilon

    def compared(self, video: Tensor) -> Tensor:
        return video


class SSS(Similarity):
    def compared(self, video: Tensor) -> Tensor:
        """D_1 = X_1, and D_t = X_t - X_1."""
        differences = video[:, 1:] - video[:, :1]
        return torch.cat([video[:, :1], differences.abs() if self.options.absolute else differences], 1)
