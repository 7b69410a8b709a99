"""MCVD's U-Net: that of NCSN++ (Song et al. 2021), with the noise level in every residual block's norms."""

import math
from collections.abc import Callable

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import GroupNorm, Pointwise, for_group_norms, group_norm, modulate, sinusoids
from vpbench_diffusion import MCVDOptions

HALF_VARIANCE = math.sqrt(0.5)


def _started[Layer: (nn.Linear, nn.Conv2d)](layer: Layer, variance: float = 1.0) -> Layer:
    nn.init.xavier_uniform_(layer.weight, math.sqrt(variance))
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


def _conv(inputs: int, outputs: int, variance: float = 1.0) -> nn.Conv2d:
    return _started(nn.Conv2d(inputs, outputs, 3, padding=1), variance)


def _groups(width: int) -> int:
    return max(count for count in range(1, min(width // 4, 32) + 1) if width % count == 0)


def _filtered(convolve: Callable[..., Tensor], x: Tensor, total: float) -> Tensor:
    """By [1, 3, 3, 1] along both axes, scaled to this sum. In bfloat16 a CPU would take twenty times as long."""
    taps = 4 - (2 * torch.arange(4, device=x.device) - 3).abs()
    weight = (torch.outer(taps, taps) * (total / 64)).expand(x.shape[1], 1, 4, 4)
    with torch.autocast("cpu", enabled=False):
        return convolve(x.float(), weight, stride=2, padding=1, groups=x.shape[1]).to(x.dtype)


def _doubling(side: int, like: Tensor) -> Tensor:
    """(2 side, side): the filter along one axis as a matrix. cuDNN has no fast kernel for it as a convolution."""
    places = torch.arange(2 * side, device=like.device)
    return (1 - (places[:, None] - places[::2] - 0.5).abs() / 2).clamp(min=0).to(like.dtype)


def halve(x: Tensor) -> Tensor:
    if not x.is_contiguous():
        return _filtered(F.conv2d, x, 1)
    rows, cols = (_doubling(side // 2, x) / 2 for side in x.shape[2:])
    return rows.T @ (x @ cols)


def double(x: Tensor) -> Tensor:
    if not x.is_contiguous():
        return _filtered(F.conv_transpose2d, x, 4)
    rows, cols = (_doubling(side, x) for side in x.shape[2:])
    return rows @ x @ cols.T


class Activation(nn.Module):
    """A group norm whose scale and shift come from the embedding, then SiLU."""

    def __init__(self, width: int, embedding_width: int) -> None:
        super().__init__()
        self.groups, self.linear = _groups(width), _started(nn.Linear(embedding_width, 2 * width))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        """`embedding` has a row for each clip, or one for all."""
        vectors = self.linear(embedding)
        if len(vectors) > 1 and not x.is_contiguous():
            return F.silu(modulate(F.group_norm(x, self.groups), vectors))
        # With the clips side by side as channels, the norm's own weights scale and shift each.
        scale, shift = vectors.chunk(2, 1)
        side_by_side = x if len(vectors) == 1 else x.flatten(0, 1)[None]
        y = group_norm(side_by_side, len(vectors) * self.groups, (1 + scale).flatten(), shift.flatten())
        return F.silu(y if len(vectors) == 1 else y.view_as(x))


class Residual(nn.Module):
    """BigGAN's block, which may halve or double the frame."""

    def __init__(
        self, inputs: int, outputs: int, options: MCVDOptions, resample: Callable[[Tensor], Tensor] | None = None
    ) -> None:
        super().__init__()
        self.resample, self.dropout = resample, nn.Dropout(options.dropout)
        self.act0, self.conv0 = Activation(inputs, 4 * options.width), _conv(inputs, outputs)
        self.act1, self.conv1 = Activation(outputs, 4 * options.width), _conv(outputs, outputs, variance=0)
        self.shortcut = _started(Pointwise(inputs, outputs)) if resample or inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        h = self.act0(x, embedding)
        if self.resample:
            x, h = self.resample(x), self.resample(h)
        h = self.conv1(self.dropout(self.act1(self.conv0(h), embedding)))
        return (self.shortcut(x) + h) * HALF_VARIANCE


class Attention(nn.Module):
    def __init__(self, width: int, head_width: int) -> None:
        super().__init__()
        self.heads, self.norm = max(width // head_width, 1), GroupNorm(_groups(width), width, 1e-6)
        self.query, self.key, self.value = (_started(nn.Linear(width, width), 0.1) for _ in range(3))
        self.mix = _started(nn.Linear(width, width), 0)

    def forward(self, x: Tensor) -> Tensor:
        tokens = rearrange(self.norm(x), "b w R C -> b (R C) w").contiguous()
        q, k, v = (
            rearrange(layer(tokens), "b n (h e) -> b h n e", h=self.heads)
            for layer in (self.query, self.key, self.value)
        )
        y = self.mix(rearrange(F.scaled_dot_product_attention(q, k, v), "b h n e -> b n (h e)"))
        return (x + rearrange(y, "b (R C) w -> b w R C", R=x.shape[2])) * HALF_VARIANCE


class Stage(nn.Module):
    def __init__(self, residual: Residual, attention: Attention | None = None) -> None:
        super().__init__()
        self.residual, self.attention = residual, attention or nn.Identity()

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        return self.attention(self.residual(x, embedding))


class UNet(nn.Module):
    """Its parts are registered in the order in which they run, by which the authors' checkpoints number them."""

    def __init__(self, inputs: int, outputs: int, options: MCVDOptions) -> None:
        super().__init__()
        self.width = first = options.width
        widths = [first * multiple for multiple in options.multiples]

        def stage(inputs: int, level: int, attends: bool) -> Stage:
            residual = Residual(inputs, widths[level], options)
            return Stage(residual, Attention(widths[level], options.head_width) if attends else None)

        self.embed = nn.Sequential(
            _started(nn.Linear(first, 4 * first)), nn.SiLU(), _started(nn.Linear(4 * first, 4 * first))
        )
        self.first = _conv(inputs, first)
        self.down, skips = nn.ModuleList(), [first]
        for level, width in enumerate(widths):
            for _ in range(options.depth):
                self.down.append(stage(skips[-1], level, level >= options.attention_from))
                skips.append(width)
            if level < len(widths) - 1:
                self.down.append(Residual(width, width, options, halve))
                skips.append(width)
        width = widths[-1]
        self.middle = nn.ModuleList([stage(width, -1, True), stage(width, -1, False)])
        self.up = nn.ModuleList()
        for level in reversed(range(len(widths))):
            for i in range(options.depth + 1):
                attends = i == options.depth and level >= options.attention_from
                self.up.append(stage(width + skips.pop(), level, attends))
                width = widths[level]
            if level:
                self.up.append(Residual(width, width, options, double))
        self.last = nn.Sequential(GroupNorm(_groups(width), width), nn.SiLU(), _conv(width, outputs, variance=0))

    def forward(self, x: Tensor, levels: Tensor, steering: Tensor | None) -> Tensor:
        """x is (B, inputs, H, W), and `steering` is added to the embedding of the levels (B or 1,)."""
        embedding = self.embed(sinusoids(levels, self.width))
        embedding = F.silu(embedding if steering is None else embedding + steering)
        skips = [self.first(for_group_norms(x))]
        for part in self.down:
            skips.append(part(skips[-1], embedding))
        h = skips[-1]
        for part in self.middle:
            h = part(h, embedding)
        for part in self.up:
            h = part(torch.cat([h, skips.pop()], 1) if isinstance(part, Stage) else h, embedding)
        return self.last(h)
