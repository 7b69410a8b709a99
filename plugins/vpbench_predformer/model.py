"""PredFormer (Tang et al. 2024). Tokens are (B, T, N, W): clips, frames, places in a frame, channels."""

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import FrameChange, FutureEncoder, Model, Task, frame_coding, lowered, sinusoids, stochastic_depth
from vpbench_predformer import PredFormerOptions, authors

SEQUENCES = {"t": "(b n) t w", "s": "(b t) n w", "both": "b (t n) w"}


class GatedBlock(nn.Module):
    """Attention, then a SwiGLU feed-forward layer, on sequences (S, L, W)."""

    def __init__(self, options: PredFormerOptions) -> None:
        super().__init__()
        width, hidden = options.width, options.mlp_ratio * options.width
        self.head_width = options.head_width
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)
        self.gate, self.value, self.down = nn.Linear(width, hidden), nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.dropout, self.drop_path = nn.Dropout(options.dropout), options.drop_path
        for layer in self.qkv, self.mix, self.gate, self.value, self.down:
            nn.init.normal_(layer.weight, std=0.02)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            rearrange(part, "s l (h e) -> s h l e", e=self.head_width)
            for part in self.qkv(self.attention_norm(x)).chunk(3, 2)
        )
        x = self._add(x, self.mix(rearrange(F.scaled_dot_product_attention(q, k, v), "s h l e -> s l (h e)")))
        y = lowered(self.mlp_norm(x))
        return self._add(x, self.down(self.dropout(F.silu(self.gate(y)) * self.value(y))))

    def _add(self, x: Tensor, branch: Tensor) -> Tensor:
        """Stochastic depth drops the branch for a whole sequence."""
        branch = self.dropout(branch)
        if self.training and self.drop_path:
            branch = stochastic_depth(branch, self.drop_path)
        return x + branch


class Stack(nn.Module):
    """Blocks that attend along one axis, and a norm."""

    def __init__(self, axis: str, depth: int, options: PredFormerOptions) -> None:
        super().__init__()
        self.sequences = SEQUENCES[axis]
        self.blocks = nn.Sequential(*(GatedBlock(options) for _ in range(depth)))
        self.norm = nn.LayerNorm(options.width)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.blocks(rearrange(x, f"b t n w -> {self.sequences}")))
        return rearrange(y, f"{self.sequences} -> b t n w", b=x.shape[0], t=x.shape[1])


def _stacks(options: PredFormerOptions) -> list[Stack]:
    if options.order == "full":
        return [Stack("both", options.layers, options)]
    if options.order.startswith("fac_"):
        return [Stack(axis, options.layers, options) for axis in options.order.removeprefix("fac_")]
    return [Stack(axis, 1, options) for axis in options.order * options.layers]


class PredFormer(Model):
    options: PredFormerOptions
    positions: Tensor

    def __init__(self, task: Task, options: PredFormerOptions) -> None:
        super().__init__(task, options)
        p, width = options.patch, options.width
        self.coding = frame_coding(task, options.change)
        self.rows, self.cols = -(-task.height // p), -(-task.width // p)
        self.embed = nn.Linear(p * p * self.coding.inputs, width)
        # All tokens of a clip are numbered in one run, and each sine stands beside its cosine.
        waves = sinusoids(torch.arange(task.context * self.rows * self.cols), width, reach_end=False)
        positions = rearrange(waves, "(t n) (pair f) -> t n (f pair)", t=task.context, pair=2)
        self.register_buffer("positions", positions, persistent=False)
        self.stacks = nn.Sequential(*_stacks(options))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, p * p * self.coding.outputs))
        if options.change:
            FrameChange.start_at_zero(self.head[1])
        # Made last, so that one seed gives the other weights the same values with and without conditions.
        self.steering = FutureEncoder(task, [width], width) if task.classes or task.conditions else None

    def predict(
        self, context: Tensor, horizon: int, label: Tensor | None, generators: object, **given: Tensor
    ) -> Tensor:
        known, steering = context.shape[1], None
        if self.steering:
            (of_clip,), of_frames = self.steering(label, given)
            steering = F.pad(of_frames, (0, 0, 0, -self.task.horizon % known)) + of_clip[:, None]
        blocks = [context]
        for first in range(0, horizon, known):
            blocks.append(self._following(blocks[-1], None if steering is None else steering[:, first : first + known]))
        return torch.cat(blocks[1:], 1)[:, :horizon]

    def _following(self, frames: Tensor, steering: Tensor | None) -> Tensor:
        """As many frames again. The tokens of frame t become those of the future's frame t."""
        return self.coding.through(lambda video: self._transform(video, steering), frames)

    def _transform(self, video: Tensor, steering: Tensor | None) -> Tensor:
        p, (height, width) = self.options.patch, video.shape[-2:]
        video = F.pad(video, (0, -width % p, 0, -height % p))
        x = self.embed(rearrange(video, "b t ch (R r) (C c) -> b t (R C) (r c ch)", r=p, c=p)) + self.positions
        if steering is not None:
            x = x + steering[:, :, None]
        x = self.head(self.stacks(x))
        if self.options.order == "fac_st":
            # The authors' code reads this variant's tokens out in the wrong order, and their weights expect that.
            x = x.transpose(1, 2).reshape(x.shape)
        return rearrange(x, "b t (R C) (ch r c) -> b t ch (R r) (C c)", R=self.rows, r=p, c=p)[..., :height, :width]

    def import_weights(self, state: dict[str, Tensor]) -> None:
        self.load_state_dict(authors.rename(state, self.options.order))
