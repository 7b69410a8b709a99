"""Inception-v1 I3D (Carreira and Zisserman 2017), for inference. Its sizes come from its weights."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import channels_last

BATCH_NORM_EPS = 1e-3  # TensorFlow's; PyTorch's default moves FVD in its third digit
SIDE = 224
ONEDNN_ON_X86 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")

Triple = tuple[int, int, int]


def _pad_same(x: Tensor, kernel: tuple[int, ...], stride: Triple) -> Tensor:
    """TensorFlow's "same": an odd amount of padding has its larger half at the end."""
    amounts = [max(k - (size % s or s), 0) for size, k, s in zip(x.shape[2:], kernel, stride, strict=True)]
    return F.pad(x, [half for amount in reversed(amounts) for half in (amount // 2, amount - amount // 2)])


def _convolve(x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int) -> Tensor:
    """For a single short clip, `conv3d` passes over oneDNN for a kernel that has a quarter of its speed."""
    x, weight = channels_last(x), channels_last(weight)
    if x.is_cpu and ONEDNN_ON_X86:
        return torch.mkldnn_convolution(x, weight, bias, [padding] * 3, [stride] * 3, [1] * 3, 1)
    return F.conv3d(x, weight, bias, stride, padding)


def max_pool(x: Tensor, kernel: Triple, stride: Triple) -> Tensor:
    """Axis by axis, as maxima of shifted views, which is several times faster than torch's 3-D pooling on a CPU."""
    x = _pad_same(x, kernel, stride)  # zeros do no harm after a ReLU
    for axis, k, s in zip((2, 3, 4), kernel, stride, strict=True):
        first, *others = x.unfold(axis, k, s).unbind(-1)
        for other in others:
            first = torch.maximum(first, other)
        x = first
    return x


class Unit(nn.Module):
    """Convolution, batch norm and ReLU, with the norm folded into the convolution. Several names run side by side."""

    weight: Tensor
    bias: Tensor

    def __init__(self, state: dict[str, Tensor], *names: str) -> None:
        super().__init__()

        def joined(key: str) -> Tensor:
            return torch.cat([state[f"{name}.{key}"] for name in names]).double()

        scale = joined("bn.weight") / (joined("bn.running_var") + BATCH_NORM_EPS).sqrt()
        weight = joined("conv3d.weight") * scale.view(-1, 1, 1, 1, 1)
        self.register_buffer("weight", channels_last(weight.float()))
        self.register_buffer("bias", (joined("bn.bias") - scale * joined("bn.running_mean")).float())
        self.widths = [len(state[f"{name}.bn.bias"]) for name in names]

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(x, self.weight, self.bias, stride=1, padding=self.weight.shape[-1] // 2).relu_()


class Stem(Unit):
    def forward(self, x: Tensor) -> Tensor:
        # Three equal channels under three kernels are one channel under the kernels' sum.
        weight = self.weight if x.shape[1] == 3 else self.weight.sum(1, keepdim=True)
        x = _convolve(_pad_same(x, weight.shape[2:], (2, 2, 2)), weight, self.bias, stride=2, padding=0)
        return channels_last(x.relu_())


class Mixed(nn.Module):
    def __init__(self, state: dict[str, Tensor], name: str) -> None:
        super().__init__()
        self.first = Unit(state, f"{name}.b0", f"{name}.b1a", f"{name}.b2a")
        self.b1b, self.b2b, self.b3b = (Unit(state, f"{name}.{branch}") for branch in ("b1b", "b2b", "b3b"))

    def forward(self, x: Tensor) -> Tensor:
        b0, b1, b2 = self.first(x).split(self.first.widths, 1)
        return torch.cat([b0, self.b1b(b1), self.b2b(b2), self.b3b(max_pool(x, (3, 3, 3), (1, 1, 1)))], 1)


class I3D(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, state: dict[str, Tensor]) -> None:
        super().__init__()

        def mixed(*names: str) -> list[nn.Module]:
            return [Mixed(state, f"Mixed_{name}") for name in names]

        stages: list[list[nn.Module]] = [
            [Stem(state, "Conv3d_1a_7x7")],
            [Unit(state, "Conv3d_2b_1x1"), Unit(state, "Conv3d_2c_3x3")],
            mixed("3b", "3c"),
            mixed("4b", "4c", "4d", "4e", "4f"),
            mixed("5b", "5c"),
        ]
        self.stages = nn.ModuleList(nn.Sequential(*stage) for stage in stages)
        self.pools: list[Callable[[Tensor], Tensor]] = [
            partial(max_pool, kernel=(1, 3, 3), stride=(1, 2, 2)),
            partial(max_pool, kernel=(1, 3, 3), stride=(1, 2, 2)),
            partial(max_pool, kernel=(3, 3, 3), stride=(2, 2, 2)),
            partial(max_pool, kernel=(2, 2, 2), stride=(2, 2, 2)),
            lambda x: x.mean((3, 4)).unfold(2, 2, 1).mean((2, 3)),  # the 2 x 7 x 7 pool, then the mean over time
        ]
        self.register_buffer("weight", state["logits.conv3d.weight"].flatten(1))
        self.register_buffer("bias", state["logits.conv3d.bias"])

    def forward(self, clips: Tensor) -> Tensor:
        """(B, T, C, H, W) in [0, 1] -> logits (B, 400)"""
        frames = F.interpolate(2 * clips.flatten(0, 1) - 1, (SIDE, SIDE), mode="bilinear", align_corners=False)
        x = channels_last(frames.unflatten(0, clips.shape[:2]).transpose(1, 2))
        for stage, pool in zip(self.stages, self.pools, strict=True):
            x = pool(stage(x))
        return F.linear(x, self.weight, self.bias)
