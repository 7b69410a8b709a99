"""The SwinLSTM cell and its Swin blocks. Tokens are (B L, C), each clip's in its grid's window order.

A small model's time goes with the number of operations, and a third axis would add two to every linear layer.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import lowered, stochastic_depth
from vpbench_swinlstm.grid import Grid


def _gather(x: Tensor, order: Tensor) -> Tensor:
    return x.reshape(-1, len(order), x.shape[1]).index_select(1, order).flatten(0, 1)


class _Permute(torch.autograd.Function):
    """A permutation's gradient is the inverse gather, which is much faster than autograd's general scatter."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        ctx.inverse = inverse
        return _gather(x, order)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _gather(grad, ctx.inverse), None, None


class Reorder(nn.Module):
    order: Tensor
    inverse: Tensor

    def __init__(self, order: Tensor) -> None:
        super().__init__()
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("inverse", order.argsort(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return _Permute.apply(x, self.order, self.inverse)

    def undo(self, x: Tensor) -> Tensor:
        return _Permute.apply(x, self.inverse, self.order)


class Block(nn.Module):
    """Even blocks take a second input `s`; odd blocks shift their windows."""

    positions: Tensor
    mask: Tensor

    def __init__(self, grid: Grid, width: int, heads: int, odd: bool, drop_path: float) -> None:
        super().__init__()
        self.heads, self.drop_path = heads, drop_path
        self.tokens, self.window_tokens = grid.rows * grid.cols, grid.window**2
        self.norm1 = nn.LayerNorm(width)
        self.join = None if odd else nn.Linear(2 * width, width)
        self.shift = Reorder(grid.shifted_order()) if odd and grid.shift else None
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.bias_table = nn.Parameter(nn.init.trunc_normal_(torch.empty((2 * grid.window - 1) ** 2, heads), std=0.02))
        self.norm2 = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)
        self.register_buffer("positions", grid.relative_positions(), persistent=False)
        self.register_buffer("mask", grid.shift_mask() if self.shift else torch.zeros(1, 1, 1, 1), persistent=False)

    @torch.no_grad()
    def look_nearby(self, strength: float) -> None:
        """From the usual start attention is uniform, and a short training ends before it can tell left from right."""
        side = math.isqrt(len(self.bias_table))
        offsets = torch.cartesian_prod(*[torch.arange(side) - side // 2] * 2)[..., None]  # (rows of the table, 2, 1)
        angles = 2 * math.pi * torch.arange(self.heads) / self.heads
        self.bias_table.sub_((offsets - torch.stack([angles.sin(), angles.cos()])).square().sum(1), alpha=strength)

    def attention_bias(self) -> Tensor:
        """(heads, 1, windows or 1, n, n). It is the same at every step, so a rollout makes it once."""
        bias = self.bias_table[self.positions].permute(2, 0, 1) + self.mask
        if not bias.is_cpu:
            bias = lowered(bias).expand(self.tokens // self.window_tokens, -1, -1, -1)
        return bias.transpose(0, 1).unsqueeze(1).contiguous()

    def forward(self, x: Tensor, s: Tensor, bias: Tensor) -> Tensor:
        y = self.norm1(x)
        if self.join is not None:
            y = self.join(torch.cat([y, self.norm1(s)], -1))
        attend = self._attend if x.is_cpu else self._attend_fused
        y = self.shift.undo(attend(self.shift(y), bias)) if self.shift else attend(y, bias)
        x = self._add(x, y)
        return self._add(x, self.fc2(F.gelu(self.fc1(self.norm2(x)))))

    def _attend(self, x: Tensor, bias: Tensor) -> Tensor:
        heads, n, e = self.heads, self.window_tokens, x.shape[1] // self.heads
        # (B L, 3C) -> 3 x (heads B windows, n, e)
        q, k, v = self.qkv(x).view(-1, 3 * heads, e).transpose(0, 1).reshape(3, -1, n, e).unbind()
        logits = torch.add(bias, torch.bmm(q, k.mT).view(heads, len(x) // self.tokens, -1, n, n), alpha=e**-0.5)
        y = torch.bmm(logits.softmax(-1).view(-1, n, n), v)
        return self.proj(y.view(heads, -1, e).transpose(0, 1).reshape(x.shape))

    def _attend_fused(self, x: Tensor, bias: Tensor) -> Tensor:
        """The same in one GPU kernel. Windows count as heads, so that one bias serves the whole batch."""
        heads, n, windows = self.heads, self.window_tokens, self.tokens // self.window_tokens
        qkv = self.qkv(x).view(len(x) // self.tokens, windows, n, 3, heads, -1)
        q, k, v = qkv.permute(3, 0, 4, 1, 2, 5).flatten(2, 3).unbind()  # (B, heads windows, n, e)
        y = F.scaled_dot_product_attention(q, k, v, bias.view(1, heads * windows, n, n))
        return self.proj(y.unflatten(1, (heads, windows)).permute(0, 2, 3, 1, 4).reshape(x.shape))

    def _add(self, x: Tensor, branch: Tensor) -> Tensor:
        if self.training and self.drop_path:
            branch = stochastic_depth(branch, self.drop_path, len(x) // self.tokens)
        return x + branch


CellState = tuple[Tensor, Tensor, list[Tensor]]  # h, c, and each block's attention bias


class Cell(nn.Module):
    def __init__(self, grid: Grid, width: int, heads: int, drop_paths: Sequence[float]) -> None:
        super().__init__()
        self.tokens, self.width = grid.rows * grid.cols, width
        self.blocks: Any = nn.ModuleList(
            Block(grid, width, heads, bool(i % 2), rate) for i, rate in enumerate(drop_paths)
        )

    def initial_state(self, batch: int) -> CellState:
        zeros = self.blocks[0].bias_table.new_zeros(batch * self.tokens, self.width)
        return zeros, zeros, [block.attention_bias() for block in self.blocks]

    def forward(self, x: Tensor, state: CellState) -> tuple[Tensor, CellState]:
        h, c, biases = state
        f = x
        for i, (block, bias) in enumerate(zip(self.blocks, biases, strict=True)):
            f = block(f, x if i else h, bias)
        gate = f.sigmoid()
        c = gate * (c + f.tanh())
        h = gate * c.tanh()
        return h, (h, c, biases)
