"""The convolution from which a cell's gates come."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vpbench.api import ONEDNN, channels_last, lowered
from vpbench_baselines.openstl import Source
from vpbench_baselines.recurrent import winograd

# With fewer, its transforms cost more than it saves. AVX-512 speeds the direct method up more than the transforms.
WINOGRAD_CHANNELS, WINOGRAD_PIXELS = 128 if ONEDNN else 64, 512


class Conv(nn.Conv2d):
    """One convolution of its inputs' joined channels, in place of a sum of one for each. It pads to keep their size."""

    def __init__(self, inputs: Sequence[int], outputs: int, kernel: int, stride: int = 1, bias: bool = False) -> None:
        super().__init__(sum(inputs), outputs, kernel, stride, padding=kernel // 2, bias=bias)
        self.inputs = list(inputs)

    @torch.no_grad()
    def scale_separately(self) -> None:
        """To the first weights that a convolution of each input alone would have."""
        for part in self.weight.split(self.inputs, 1):
            part *= (self.in_channels / part.shape[1]) ** 0.5

    def forward(self, *parts: Tensor) -> Tensor:
        x = parts[0]
        if (
            self.training
            and x.is_cpu
            and x.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and not torch.compiler.is_compiling()
            and self.kernel_size[0] == winograd.KERNEL
            and self.stride[0] == 1
            and self.in_channels >= WINOGRAD_CHANNELS
            and x.numel() >= WINOGRAD_PIXELS * x.shape[1]
        ):
            y = winograd.Winograd.apply(self.weight, *parts)
            return y if self.bias is None else y + self.bias[:, None, None]
        return super().forward(torch.cat(parts, 1) if len(parts) > 1 else x)


def rollout_weights(model: nn.Module) -> dict[str, Tensor]:
    """The wide filters as cuDNN takes them beside the states. It would otherwise get a reordered copy at every call."""
    if next(model.parameters()).is_cpu or torch.compiler.is_compiling():
        return {}
    return {
        f"{name}.weight": channels_last(lowered(layer.weight))
        for name, layer in model.named_modules()
        if isinstance(layer, Conv) and layer.kernel_size[0] > 1
    }


def gates(order: str, theirs: dict[str, str]) -> Source:
    """A `Conv`'s weight or bias, from OpenSTL's for each input. A letter stands for a gate's channels."""

    def join(*weights: Tensor) -> Tensor:
        parts = []
        for weight, letters in zip(weights, theirs.values(), strict=True):
            by_letter = dict(zip(letters, weight.tensor_split(len(letters)), strict=True))
            parts.append(torch.cat([by_letter[letter] for letter in order]))
        joined = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
        return joined.flatten(1, 2) if joined.ndim == 5 else joined  # a 3D filter's frames become channels

    return Source(tuple(theirs), join)
