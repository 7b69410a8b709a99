"""Parts of networks that several models share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api.products import ONEDNN


def lowered(x: Tensor) -> Tensor:
    """In autocast's type, if it is on. Autocast itself casts a tensor anew for each layer that reads it."""
    kind = x.device.type
    mixed = kind != "meta" and torch.is_autocast_enabled(kind)
    return x.to(torch.get_autocast_dtype(kind)) if mixed else x


def group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """In the type of x, with sums in float32. On CUDA autocast would make a float32 copy, and a float32 result."""
    if not x.is_cpu:
        weight, bias = weight.to(x.dtype), bias.to(x.dtype)
    with torch.autocast("cuda", enabled=False):
        return F.group_norm(x, groups, weight, bias, eps)


class GroupNorm(nn.GroupNorm):
    """`group_norm` as a layer."""

    def forward(self, x: Tensor) -> Tensor:
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class Pointwise(nn.Conv2d):
    """A 1 x 1 convolution as a matrix product.

    A CPU without AVX-512 runs it up to twice as fast, and a GPU adds the bias in the same kernel.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu and x.is_contiguous():
            return super().forward(x)
        if x.is_cpu and ONEDNN:
            # Each row as a picture of its own: with one thread, torch gives oneDNN no batch of fewer than 16.
            rows = super().forward(x.movedim(1, 3).flatten(0, 1)[:, None].movedim(3, 1))
            return rows.movedim(1, 3).reshape(len(x), *x.shape[2:], -1).movedim(3, 1)
        return F.linear(x.movedim(1, 3), self.weight.flatten(1), self.bias).movedim(3, 1)


def stochastic_depth(branch: Tensor, rate: float, clips: int | None = None) -> Tensor:
    """For training: a residual branch, dropped for this share of the clips and scaled up for the others (Huang et al.
    2016). Give `clips` if each has several rows along the first axis.
    """
    by_clip = branch.unflatten(0, (clips or len(branch), -1))
    return (by_clip * F.dropout(branch.new_ones(len(by_clip), *[1] * branch.ndim), rate)).flatten(0, 1)
