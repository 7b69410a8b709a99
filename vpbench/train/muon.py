"""Muon (Jordan et al. 2024): momentum whose singular values are all brought near 1.

torch's own takes no convolutions, works matrix by matrix, and computes in bfloat16, which most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
ADAM_RMS = 0.2  # updates are scaled to the size of AdamW's, so that learning rates compare (Liu et al. 2025)
NARROWEST = 8


def matrices(model: nn.Module) -> list[Tensor]:
    """The weights that mix channels: those of linear layers and dense convolutions, unless they are very narrow."""
    layers = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d
    dense = {m.weight for m in model.modules() if isinstance(m, layers) and getattr(m, "groups", 1) == 1}
    return [p for p in model.parameters() if p in dense and min(p.flatten(1).shape) >= NARROWEST]


def orthogonalise(x: Tensor) -> Tensor:
    """(N, rows, cols) -> about U Vᵀ for each U S Vᵀ."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    _step_supports_amp_scaling = True
    found_inf: Tensor | None = None
    """In float16, above 0 if the gradients overflowed. The step then changes nothing."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, momentum: float, weight_decay: float) -> None:
        super().__init__([{"params": list(parameters)}], {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for p in self.param_groups[0]["params"]:
            if p.grad is not None:
                by_shape[p.shape].append(p)
                if not self.state[p]:
                    self.state[p]["momentum"] = torch.zeros_like(p)
        for weights in by_shape.values():
            self._step_alike(weights)

    def _step_alike(self, weights: list[Tensor]) -> None:
        """Weights of one shape move together, so that a GPU is given a few large operations."""
        (group,) = self.param_groups
        momenta = [self.state[p]["momentum"] for p in weights]
        gradients = torch.stack([p.grad for p in weights if p.grad is not None])
        before = torch.stack(momenta)
        after = before.lerp(gradients, 1 - group["momentum"])
        updates = orthogonalise(gradients.lerp(after, group["momentum"]).flatten(2))  # Nesterov
        size = group["lr"] * ADAM_RMS * max(updates.shape[1:]) ** 0.5  # in a CUDA graph, the rate is a tensor
        old = torch.stack(weights)
        new = old * (1 - group["lr"] * group["weight_decay"]) if group["weight_decay"] else old
        updates = updates.reshape(old.shape)
        new = new.addcmul(updates, size, value=-1) if isinstance(size, Tensor) else new.sub(updates, alpha=size)
        if self.found_inf is not None:
            after, new = after.where(self.found_inf == 0, before), new.where(self.found_inf == 0, old)
        torch._foreach_copy_([*momenta, *weights], [*after, *new])
