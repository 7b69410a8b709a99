"""A layer of the hourglass transformer. Tokens are (B, F, N, W): clips, frames, places in a frame, channels."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

EPS = 1e-6


def linear(inputs: int, outputs: int, *, zero: bool = False) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    if zero:
        nn.init.zeros_(layer.weight)
    return layer


def class_table(classes: int, width: int) -> nn.Embedding:
    """Left empty: the model fills it last, so that its other weights do not depend on the number of classes."""
    return nn.Embedding.from_pretrained(torch.empty(classes, width), freeze=False)


def rescale(x: Tensor, scale: Tensor, eps: float) -> Tensor:
    """x / sqrt(|x|² + eps) * scale along the last axis, in float32."""
    length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
    return x * ((length * length + eps).rsqrt() * scale)


def geglu(x: Tensor) -> Tensor:
    value, gate = x.chunk(2, -1)
    return value * F.gelu(gate)


@dataclass(frozen=True)
class Geometry:
    """What the layers of one level need to know of their tokens' places."""

    spatial: Tensor
    """Rotations by row and column, as complex numbers: (N, 1, heads, e/2)."""
    space_time: Tensor
    """The same with time: (B, F, N, 1, heads, e/2)."""
    neighbours: Tensor | None
    """(N, N): which tokens of its frame each token attends to. None for all."""


def geometry(rows: int, cols: int, times: Tensor, heads: int, head_width: int, window: int | None) -> Geometry:
    device, n = times.device, head_width // 8
    exponents = torch.arange(n * heads, device=device).view(n, heads).T / (n * heads)
    frequencies = math.pi * torch.pow(10, exponents)  # (heads, n)
    centres = [(2 * torch.arange(side, device=device) + 1) / side - 1 for side in (rows, cols)]
    # Each pair of channels turns with one of four coordinates: row, column, time, or one that is always zero.
    places = F.pad(torch.cartesian_prod(*centres), (0, 2))  # (N, 4)
    moments = F.pad(times[..., None, None], (2, 1))  # (B, F, 1, 4)

    def rotations(coordinates: Tensor) -> Tensor:
        angles = (coordinates[..., None, None, :, None] * frequencies[:, None]).flatten(-2)
        return torch.complex(angles.cos(), angles.sin())

    neighbours = None if window is None else torch.kron(*(_within(side, window, device) for side in (rows, cols)))
    return Geometry(rotations(places), rotations(places + moments), neighbours)


def _within(side: int, window: int, device: torch.device) -> Tensor:
    """(side, side): the window about each place, slid inward at the borders."""
    place = torch.arange(side, device=device)
    start = (place - window // 2).clamp(0, max(side - window, 0))[:, None]
    return (place >= start) & (place < start + window)


class AdaptiveNorm(nn.Module):
    """An RMS norm whose scale comes from the conditioning vector."""

    def __init__(self, width: int, cond_width: int) -> None:
        super().__init__()
        self.linear = linear(cond_width, width, zero=True)

    def forward(self, x: Tensor, cond: Tensor) -> Tensor:
        width = x.shape[-1]
        scale = self.linear(cond)[:, None, None]
        if x.is_cpu:
            return rescale(x, (scale.float() + 1) * math.sqrt(width), EPS * width)
        with torch.autocast("cuda", enabled=False):  # one kernel, in the type of x, with sums in float32
            x = F.rms_norm(x, [width], eps=EPS).to(scale.dtype)
        return x.addcmul(x, scale)


class Attention(nn.Module):
    """Cosine attention with rotary positions, within each frame or over all frames.

    The paper turns channels i and m + i as a pair. Here a pair's channels are neighbours, so that turning is one
    complex product; `authors.py` reorders the rows of their projections to match.
    """

    def __init__(self, width: int, head_width: int, cond_width: int, across_frames: bool) -> None:
        super().__init__()
        self.heads, self.across_frames = width // head_width, across_frames
        self.norm = AdaptiveNorm(width, cond_width)
        self.qkv_proj = linear(width, 3 * width)
        self.scale = nn.Parameter(torch.full((self.heads,), 10.0))
        self.out_proj = linear(width, width, zero=True)

    def forward(self, x: Tensor, cond: Tensor, where: Geometry, first: int = 0) -> Tensor:
        """Across frames, those before `first` are attended to but left out of the result."""
        qk, v = self.qkv_proj(self.norm(x, cond)).unflatten(-1, (3, self.heads, -1)).split([2, 1], -3)
        qk = rescale(qk, self.scale.sqrt()[:, None], EPS)  # (B, F, N, 2, heads, e)
        turned = torch.view_as_complex(qk.unflatten(-1, (-1, 2))) * (
            where.space_time if self.across_frames else where.spatial
        )
        q, k = torch.view_as_real(turned).flatten(-2).to(v.dtype).split(1, -3)
        if first:
            x, q = x[:, first:], q[:, first:]
        groups = len(x) if self.across_frames else len(x) * x.shape[1]
        q, k, v = (t.reshape(groups, -1, *t.shape[-2:]).transpose(1, 2) for t in (q, k, v))
        y = F.scaled_dot_product_attention(q, k, v, None if self.across_frames else where.neighbours, scale=1.0)
        return x + self.out_proj(y.transpose(1, 2).reshape(x.shape))


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, cond_width: int) -> None:
        super().__init__()
        self.norm = AdaptiveNorm(width, cond_width)
        self.up_proj = linear(width, 2 * hidden)
        self.down_proj = linear(hidden, width, zero=True)

    def forward(self, x: Tensor, cond: Tensor) -> Tensor:
        return x + self.down_proj(geglu(self.up_proj(self.norm(x, cond))))


class Layer(nn.Module):
    def __init__(self, width: int, hidden: int, head_width: int, cond_width: int) -> None:
        super().__init__()
        self.frame_attn = Attention(width, head_width, cond_width, across_frames=False)
        self.frame_ff = FeedForward(width, hidden, cond_width)
        self.clip_attn = Attention(width, head_width, cond_width, across_frames=True)
        self.clip_ff = FeedForward(width, hidden, cond_width)

    def forward(self, x: Tensor, cond: Tensor, where: Geometry, first: int = 0) -> Tensor:
        x = self.frame_ff(self.frame_attn(x, cond, where), cond)
        return self.clip_ff(self.clip_attn(x, cond, where, first), cond)
