"""The diffusion's formulas (Karras et al. 2022), apart from any network."""

import math

import torch
from torch import Tensor

SIGMA_DATA = 0.5


def preconditioning(sigma: Tensor, skip: bool) -> tuple[Tensor, Tensor, Tensor]:
    """c_skip, c_out and c_in. Without `skip` the first two are those of infinite noise: F is the clean frames."""
    c_in = (sigma**2 + SIGMA_DATA**2).rsqrt()
    if not skip:
        return torch.zeros_like(sigma), torch.full_like(sigma, SIGMA_DATA), c_in
    return (SIGMA_DATA * c_in) ** 2, sigma * SIGMA_DATA * c_in, c_in


def paper_weight(sigma: Tensor) -> Tensor:
    return (sigma * SIGMA_DATA / (sigma**2 + SIGMA_DATA**2)) ** 2


def training_sigma(u: Tensor, size: int, low: float, high: float) -> Tensor:
    """σ for uniform draws `u`: between the cosine schedules shifted to noise sizes 32 and 64."""

    def shifted(noise_size: int) -> Tensor:
        scale = SIGMA_DATA * size / noise_size
        return scale * torch.tan((1 - u.double()) * math.atan(high / scale) + u.double() * math.atan(low / scale))

    return (shifted(32) ** (1 - u) * shifted(64) ** u).float()


def karras_sigmas(steps: int, low: float, high: float) -> list[float]:
    """`steps` noise levels from `high` to `low`, then zero."""
    return [*(torch.linspace(high ** (1 / 7), low ** (1 / 7), steps, dtype=torch.float64) ** 7).tolist(), 0.0]


def clip_noise(frames: int, shape: tuple[int, ...], generator: torch.Generator | None = None) -> Tensor:
    """Noise for one clip's frames. Half of its variance is one image that they all share."""
    draws = torch.randn(1 + frames, *shape, generator=generator)
    return (draws[:1] + draws[1:]) / math.sqrt(2)
