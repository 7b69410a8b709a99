"""Parts of networks that several models share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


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


def stochastic_depth(branch: Tensor, rate: float, clips: int | None = None) -> Tensor:
    """For training: a residual branch, dropped for this share of the clips and scaled up for the others (Huang et al.
    2016). Give `clips` if each has several rows along the first axis.
    """
    by_clip = branch.unflatten(0, (clips or len(branch), -1))
    return (by_clip * F.dropout(branch.new_ones(len(by_clip), *[1] * branch.ndim), rate)).flatten(0, 1)
