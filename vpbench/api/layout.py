"""How a tensor lies in memory."""

import torch
from torch import Tensor


def channels_last(x: Tensor) -> Tensor:
    """(B, C, H, W) or (B, C, T, H, W), stored with the channels last, which convolutions run fastest on.

    On MPS it is stored in the usual order, as torch has given wrong results and gradients there with the other.
    """
    if x.device.type == "mps":
        return x.contiguous()
    layout = torch.channels_last if x.ndim == 4 else torch.channels_last_3d
    return x.to(memory_format=layout).contiguous(memory_format=layout)  # `contiguous` alone skips a single channel


def for_group_norms(x: Tensor) -> Tensor:
    """The layout for convolutions that alternate with group norms, which only a CPU can run with the channels last."""
    return channels_last(x) if x.is_cpu else x.contiguous()
