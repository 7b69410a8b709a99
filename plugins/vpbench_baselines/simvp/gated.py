"""The translator of SimVPv2 (Tan et al. 2022): blocks of gated spatiotemporal attention."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from vpbench.api import Pointwise, channels_last, modulate, stochastic_depth
from vpbench_baselines import openstl
from vpbench_baselines.simvp.framework import Framework

# A block's layers, and their names in OpenSTL's.
NAMES = {
    "norm": "norm1",
    "attention.0": "attn.proj_1",
    "attention.3": "attn.proj_2",
    "mlp.0": "norm2",
    "mlp.1": "mlp.fc1",
    "mlp.2": "mlp.dwconv.dwconv",
    "mlp.4": "mlp.fc2",
}


class Dilated(nn.Conv2d):
    """Depthwise. With the channels last, neither oneDNN nor cuDNN has a kernel that is made for it."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 7, padding=9, dilation=3, groups=width)

    def forward(self, x: Tensor) -> Tensor:
        return channels_last(super().forward(x.contiguous()))


def large_kernel(width: int) -> nn.Sequential:
    """A depthwise reach of 23 pixels, as a dense 5 x 5 and a dilated 7 x 7."""
    return nn.Sequential(nn.Conv2d(width, width, 5, padding=2, groups=width), Dilated(width))


class GatedAttention(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(large_kernel(width), Pointwise(width, 2 * width), nn.GLU(1))


class Block(nn.Module):
    def __init__(self, width: int, mlp_ratio: int, attention: nn.Module, drop_path: float) -> None:
        super().__init__()
        self.drop_path = drop_path
        hidden = mlp_ratio * width
        self.norm = nn.BatchNorm2d(width)
        self.attention = nn.Sequential(Pointwise(width, width), nn.GELU(), attention, Pointwise(width, width))
        self.mlp = nn.Sequential(
            nn.BatchNorm2d(width),
            Pointwise(width, hidden),
            nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden),
            nn.GELU(),
            Pointwise(hidden, width),
        )
        self.scales = nn.Parameter(torch.full((2, width, 1, 1), 0.01))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                fan_out = layer.weight[:, 0].numel() // layer.groups
                nn.init.normal_(layer.weight, std=(2 / fan_out) ** 0.5)
                nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(x)
        x = x + self._scale(0, len(x)) * (y + self.attention(y))
        return x + self._scale(1, len(x)) * self.mlp(x)

    def _scale(self, branch: int, clips: int) -> Tensor:
        """Stochastic depth makes it zero for some clips."""
        if not (self.training and self.drop_path):
            return self.scales[branch]
        return stochastic_depth(self.scales[branch].expand(clips, -1, -1, -1), self.drop_path)


class SimVP(Framework):
    attention: ClassVar[type[nn.Module]] = GatedAttention
    attention_names: ClassVar = {"0.0": "conv0", "0.1": "conv_spatial", "1": "conv1"}
    """Its layers, and their names in OpenSTL's."""

    def add_translator(self, inputs: int, outputs: int) -> list[int]:
        options = self.options
        widths = [inputs, *[options.temporal_width] * (options.temporal_layers - 1), outputs]
        first, last = options.drop_path
        rates = np.linspace(first, last, options.temporal_layers).tolist()
        self.translator = nn.Sequential()
        for (width, following), rate in zip(pairwise(widths), rates, strict=True):
            self.translator.append(Block(width, options.mlp_ratio, self.attention(width), rate))
            if following != width:
                self.translator.append(Pointwise(width, following))
        return widths[:-1]

    def translate(self, z: Tensor, steering: Sequence[Tensor]) -> Tensor:
        z, vectors = channels_last(z), iter(steering)
        for layer in self.translator:
            z = layer(modulate(z, next(vectors)) if steering and isinstance(layer, Block) else z)
        return z

    def translator_sources(self) -> dict[str, openstl.Source]:
        in_block = NAMES | {
            f"attention.2.{a}": f"attn.spatial_gating_unit.{b}" for a, b in self.attention_names.items()
        }
        names: dict[str, str] = {}
        scales, n = {}, -1
        for place, layer in enumerate(self.translator):
            if isinstance(layer, Block):
                n += 1
                names |= {f"translator.{place}.{a}.": f"hid.enc.{n}.block.{b}." for a, b in in_block.items()}
                both = tuple(f"hid.enc.{n}.block.layer_scale_{branch}" for branch in (1, 2))
                scales[f"translator.{place}.scales"] = openstl.Source(both, lambda *s: torch.stack(s)[..., None, None])
            else:
                names[rf"translator\.{place}\."] = f"hid.enc.{n}.reduction."
        return openstl.renamed(self, names) | scales
