"""The Temporal Attention Unit (Tan et al. 2023)."""

from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import Loss, Pointwise
from vpbench_baselines.simvp.gated import SimVP, large_kernel

TEMPERATURE = 0.1


class TemporalAttention(nn.Module):
    """The input, times attention within frames ("statical"), times attention across them ("dynamical")."""

    def __init__(self, width: int) -> None:
        super().__init__()
        squeezed = max(width // max(width // 16, 4), 1)
        self.statical = nn.Sequential(large_kernel(width), Pointwise(width, width))
        self.dynamical = nn.Sequential(
            nn.Linear(width, squeezed, bias=False), nn.ReLU(), nn.Linear(squeezed, width, bias=False), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.statical(x) * self.dynamical(x.mean((2, 3)))[..., None, None]


class TAU(SimVP):
    attention = TemporalAttention
    attention_names: ClassVar = {
        "statical.0.0": "conv0",
        "statical.0.1": "conv_spatial",
        "statical.1": "conv1",
        "dynamical": "fc",
    }

    def loss(self, context: Tensor, future: Tensor, label: Tensor | None, **conditions: Tensor) -> Loss:
        pred = self.predict(context, future.shape[1], label, None, **conditions).float()
        loss = F.mse_loss(pred, future)
        if future.shape[1] < 2:
            return loss
        log_p, log_q = ((video.diff(dim=1).flatten(2) / TEMPERATURE).log_softmax(2) for video in (pred, future))
        # KL(p || q) over a frame's pixels, divided by their number as the squared error is.
        return {"mse": loss, "divergence": self.options.divergence * (log_p.exp() * (log_p - log_q)).mean()}
