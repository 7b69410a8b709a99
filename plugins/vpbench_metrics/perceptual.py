"""LPIPS, from the lpips package, on weights that vpbench has made sure of."""

import warnings
from pathlib import Path
from typing import Any, ClassVar

import lpips
import torch
from torch import Tensor

from vpbench.api import FrameMetric, UserError, Weights, channels_last, read_tensors
from vpbench_metrics import ALEXNET, VGG16

CHUNK = 1 << 18  # pixels at a time


class _LPIPS(FrameMetric):
    trunk: ClassVar[str]
    weights: ClassVar[Weights]

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        self.network = self.weights.network(self._build)

    @classmethod
    def _build(cls, state: dict[str, Tensor]) -> lpips.LPIPS:
        # Built without values, so that the package neither downloads a network nor fills one at random.
        with warnings.catch_warnings(action="ignore"), torch.device("meta"):
            network = lpips.LPIPS(net=cls.trunk, pretrained=False, pnet_rand=True, verbose=False)
        linear = Path(lpips.__file__).parent / "weights" / "v0.1" / f"{cls.trunk}.pth"
        network.load_state_dict(read_tensors(linear), strict=False, assign=True)
        try:  # the package's `slice2.3.weight` is torchvision's `features.3.weight`
            trunk = {key: state[f"features.{key.partition('.')[2]}"] for key in network.net.state_dict()}
            network.net.load_state_dict(trunk, assign=True)
        except KeyError, RuntimeError:
            raise UserError(f"{cls.weights.path()} holds another network. Replace it with {cls.weights.url}") from None
        return network

    def score(self, pred: Tensor, truth: Tensor, context: Tensor) -> Tensor:
        for weight in self.network.parameters():  # here, where the device is known; it copies only once
            if weight.ndim == 4:
                weight.data = channels_last(weight.data)
        count = max(CHUNK // (pred.shape[-2] * pred.shape[-1]), 1)
        pairs = zip(pred.flatten(0, 1).split(count), truth.flatten(0, 1).split(count), strict=True)
        return torch.cat([self.network(*map(_as_input, pair)) for pair in pairs]).view(pred.shape[:2])


def _as_input(frames: Tensor) -> Tensor:
    return channels_last((2 * frames - 1).expand(-1, 3, -1, -1))


class AlexLPIPS(_LPIPS):
    trunk, weights = "alex", ALEXNET


class VGGLPIPS(_LPIPS):
    trunk, weights = "vgg", VGG16
