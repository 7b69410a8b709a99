"""The DiT (Peebles and Xie 2023) of Song et al. 2025. Tokens are (B, T, N, W), and each frame has its own embedding."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import sinusoids
from vpbench_diffusion import ForcingOptions

LEVEL_FEATURES = 256


def _linear(inputs: int, outputs: int, *, zero: bool = False) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight, 0 if zero else 1)
    nn.init.zeros_(layer.bias)
    return layer


def embedder(inputs: int, width: int) -> nn.Sequential:
    first, second = _linear(inputs, width), _linear(width, width)
    for layer in first, second:
        nn.init.normal_(layer.weight, std=0.02)
    return nn.Sequential(first, nn.SiLU(), second)


def _pairs(head_width: int) -> tuple[int, int, int]:
    """How many pairs of a head's channels turn with time, row and column. A pair is channels i and e/2 + i."""
    in_space = (head_width // 2 + 1) // 3
    return head_width // 2 - 2 * in_space, in_space, in_space


def rotary(grid: tuple[int, int, int], head_width: int, base: float) -> Tensor:
    """The cosines and signed sines of each token's turns: (2, T, N, 1, e)."""
    places = torch.meshgrid(*map(torch.arange, grid), indexing="ij")
    frequencies = (base ** -(torch.arange(count) / count) for count in _pairs(head_width))
    angles = torch.cat([place[..., None] * each for place, each in zip(places, frequencies, strict=True)], -1)
    angles = torch.cat([-angles, angles], -1).flatten(1, 2)[:, :, None]
    return torch.stack([angles.cos(), angles.sin()])


def _adapted(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    with torch.autocast("cuda", enabled=False):  # which would make the tokens float32
        return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:], eps=1e-6), 1 + scale)


class Block(nn.Module):
    """Unlike in the original DiT, a branch is added to its normalised input. The authors trained it so."""

    def __init__(self, options: ForcingOptions) -> None:
        super().__init__()
        width, hidden = options.width, options.mlp_ratio * options.width
        self.head_width = options.head_width
        self.for_attention, self.for_mlp = (_linear(width, 3 * width, zero=True) for _ in range(2))
        self.qkv, self.mix = _linear(width, 3 * width), _linear(width, width)
        self.mlp = nn.Sequential(_linear(width, hidden), nn.GELU("tanh"), _linear(hidden, width))
        # Queries and keys that share a bias agree the more, the less they are turned against each other.
        heads, in_space = width // self.head_width, slice(_pairs(self.head_width)[0], self.head_width // 2)
        strengths = options.locality * torch.arange(1, heads + 1) / heads
        self.qkv.bias.data.view(3, heads, -1)[:2, :, in_space] = strengths[:, None]

    def forward(self, x: Tensor, embedding: Tensor, turns: Tensor) -> Tensor:
        shift, scale, gate = self.for_attention(embedding).chunk(3, -1)
        x = _adapted(x, shift, scale)
        x = torch.addcmul(x, gate, self._attend(x, turns))
        shift, scale, gate = self.for_mlp(embedding).chunk(3, -1)
        x = _adapted(x, shift, scale)
        return torch.addcmul(x, gate, self.mlp(x))

    def _attend(self, x: Tensor, turns: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, -1, 2, self.head_width // 2)).unbind(3)  # (B, T, N, heads, 2, e/2)
        cos, sin = turns.unflatten(-1, (2, -1))
        q, k = (torch.addcmul(part * cos, part.flip(-2), sin) for part in (q, k))
        q, k, v = (rearrange(part, "b t n h two half -> b h (t n) (two half)") for part in (q, k, v))
        y = F.scaled_dot_product_attention(q, k, v)
        return self.mix(rearrange(y, "b h (t n) e -> b t n (h e)", t=x.shape[1]))


class DiT(nn.Module):
    turns: Tensor

    def __init__(self, inputs: int, outputs: int, grid: tuple[int, int, int], options: ForcingOptions) -> None:
        """`grid` counts the frames, and the rows and columns of patches."""
        super().__init__()
        self.patch, width = options.patch, options.width
        self.register_buffer("turns", rotary(grid, options.head_width, options.rotary_base), persistent=False)
        self.patch_in, self.embed = _linear(self.patch**2 * inputs, width), embedder(LEVEL_FEATURES, width)
        self.blocks = nn.ModuleList(Block(options) for _ in range(options.depth))
        self.for_output = _linear(width, 2 * width, zero=True)
        self.patch_out = _linear(width, self.patch**2 * outputs, zero=True)

    def forward(self, video: Tensor, levels: Tensor, steering: Tensor | None, first: int = 0) -> Tensor:
        """The output from frame `first` on. `steering` (B, T, W) is added to the embedding of the levels (B, T)."""
        p = self.patch
        cosines_first = sinusoids(levels, LEVEL_FEATURES, reach_end=False).roll(LEVEL_FEATURES // 2, -1)
        embedding = self.embed(cosines_first)
        embedding = F.silu(embedding if steering is None else embedding + steering)[:, :, None]
        x = self.patch_in(rearrange(video, "b t ch (R r) (C c) -> b t (R C) (ch r c)", r=p, c=p))
        turns = self.turns.to(x.dtype)
        for block in self.blocks:
            x = block(x, embedding, turns)
        x = self.patch_out(_adapted(x[:, first:], *self.for_output(embedding[:, first:]).chunk(2, -1)))
        return rearrange(x, "b t (R C) (r c ch) -> b t ch (R r) (C c)", R=video.shape[3] // p, r=p, c=p).float()
