"""The diffusion that both models use. At a level with noise σ, a network sees (clean + σ noise) / sqrt(1 + σ²).

Inside the models frames lie in [-1, 1], and are padded to whole tokens.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vpbench.api import SOLVERS, FrameChange, Generators, Model, Task, ancestral, frame_coding
from vpbench_diffusion import ForcingOptions, MCVDOptions

PURE_NOISE = 1e6  # the σ that stands for no signal at all


class Diffusion(Model):
    sigmas: Tensor

    def __init__(self, task: Task, options: MCVDOptions | ForcingOptions, kept: np.ndarray, unit: int) -> None:
        """`kept` is the signal's share of the variance (ᾱ) at each level. A frame's sides are padded to `unit`."""
        super().__init__(task, options)
        self.unit = unit
        self.sigma_table = (options.noise_scale * np.sqrt((1 - kept) / kept)).clip(max=PURE_NOISE).tolist()
        self.register_buffer("sigmas", torch.tensor(self.sigma_table), persistent=False)
        self.coding = frame_coding(task, options.change)

    def padded(self, video: Tensor) -> Tensor:
        height, width = video.shape[-2:]
        return F.pad(video, (0, -width % self.unit, 0, -height % self.unit))

    def inward(self, video: Tensor) -> Tensor:
        return 2 * self.padded(video) - 1

    def whole_clip(self, context: Tensor, future: Tensor, mask: Tensor | None) -> Tensor:
        """For training. The future is an input too, so the last known frame stands in for its missing values."""
        if mask is not None:
            future = future.where(mask[:, context.shape[1] :], context[:, -1:])
        return self.inward(torch.cat([context, future], 1))

    def outward(self, video: Tensor) -> Tensor:
        return (video[..., : self.task.height, : self.task.width] + 1) / 2

    def shares(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        """The factors of the clean frames and of the noise at levels (B or 1, T or 1), shaped to multiply a video."""
        sigma = self.sigmas[levels][..., None, None, None]
        signal = (1 + sigma**2).rsqrt()
        return signal, sigma * signal

    def features(self, known: Tensor) -> Tensor:
        """Known frames as the network takes them."""
        if not self.options.change:
            return known
        frames = (known + 1) / 2
        return self.coding.features(frames, FrameChange.frames_before(frames))

    def clean_from(self, output: Tensor, known: Tensor) -> Tensor:
        """The frames that follow `known`, from the output of a network that has a clean target."""
        if not self.options.change:
            return output
        frames = (known[:, -2:] + 1) / 2
        return 2 * self.coding.apply(frames[:, -1], frames[:, 0], output) - 1

    def draw(self, like: Tensor, generators: Generators) -> Tensor:
        """Noise for a prediction: each clip's from its own generator."""
        noise = torch.empty(like.shape, pin_memory=like.is_cuda)
        for of_clip, generator in zip(noise, generators or [torch.default_generator] * len(like), strict=True):
            of_clip.normal_(generator=generator)
        return noise.to(like.device, non_blocking=like.is_cuda)  # so that the GPU works while the next is drawn

    def solve(
        self, estimate: Callable[[Tensor, int], Tensor], noise: Tensor, levels: Sequence[int], generators: Generators
    ) -> Tensor:
        """Clean frames from noise, down through `levels`. `estimate` gives them from noisy frames and their level."""
        level_of = {self.sigma_table[level]: level for level in levels}
        sigmas = [*level_of, 0.0]

        def denoise(x: Tensor, sigma: float) -> Tensor:
            return estimate(x / math.hypot(1, sigma), level_of[sigma])

        x = noise * math.hypot(1, sigmas[0])
        if self.options.solver == "ddpm":
            return ancestral(denoise, x, sigmas, partial(self.draw, noise, generators))
        return SOLVERS[self.options.solver](denoise, x, sigmas)
