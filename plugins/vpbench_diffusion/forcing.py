"""Diffusion Forcing (Chen et al. 2024) with the transformer of Song et al. 2025. Level 0 is the cleanest.

Training gives each frame of a clip its own noise level. A prediction is then one choice of levels among many: none for
the frames that are known, and falling ones for those that are made.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vpbench.api import Generators, Task
from vpbench_diffusion import LEVELS, ForcingOptions, authors
from vpbench_diffusion.dit import DiT, embedder
from vpbench_diffusion.process import Diffusion

COSINE_OFFSET = 0.008
SNR_CLIP = 5.0


def fused_weights(snr: Tensor, decay: float) -> Tensor:
    """The min-SNR weights (B, T, ...) of an error in v, where a frame's signal includes what the others tell of it."""

    def from_earlier(shares: Tensor) -> Tensor:
        averages = [torch.zeros_like(shares[:, 0]), shares[:, 0]]
        for share in shares[:, 1:-1].unbind(1):
            averages.append(share.lerp(averages[-1], decay))
        return torch.stack(averages, 1)

    own = snr / SNR_CLIP
    clipped = own.clamp(max=1)
    untold = 1 - decay * (from_earlier(clipped) + from_earlier(clipped.flip(1)).flip(1)) / 2
    return (1 - untold * (1 - clipped)) / (1 - untold * (1 - own) + 1 / SNR_CLIP)


class DiffusionForcing(Diffusion):
    options: ForcingOptions

    def __init__(self, task: Task, options: ForcingOptions) -> None:
        cosine = np.cos((np.linspace(0, 1, LEVELS + 1) + COSINE_OFFSET) / (1 + COSINE_OFFSET) * np.pi / 2) ** 2
        super().__init__(task, options, cosine[1:] / cosine[0], unit=options.patch)
        grid = task.context + task.horizon, -(-task.height // options.patch), -(-task.width // options.patch)
        self.dit = DiT(self.coding.inputs, self.coding.outputs, grid, options)
        # Made last, so that one seed gives the other weights the same values with and without conditions.
        told = task.classes + sum(condition.width for condition in task.conditions)
        self.steering = embedder(told, options.width) if told else None

    def _steering(self, label: Tensor | None, conditions: dict[str, Tensor]) -> Tensor | None:
        """For each frame: from the action that led to it, its time, what was observed in it, and the label."""
        if self.steering is None:
            return None
        task, parts = self.task, []
        for condition in task.conditions:
            before, after = {"step": (1, 0), "frame": (0, 0), "observed": (0, task.horizon)}[condition.kind]
            parts.append(F.pad(conditions[condition.name], (0, 0, before, after)))
        if label is not None and task.classes:
            one_hot = label[:, None, None] == torch.arange(task.classes, device=label.device)
            parts.append(one_hot.float().expand(-1, task.context + task.horizon, -1))
        return self.steering(torch.cat(parts, 2))

    def network(self, x: Tensor, levels: Tensor, context: Tensor, steering: Tensor | None) -> Tensor:
        """For a whole clip x at levels (B or 1, N + T): its v, or under `clean_target` the clip without its noise.

        Only `change` looks at the clean `context`. It moves the last frame, and gives the context back as it is.
        """
        if not self.options.clean_target:
            return self.dit(x, levels, steering)
        # Noisy frames are faded, so that a tiny network need not learn to ignore them.
        signal = self.shares(levels)[0]
        if not self.options.change:
            return self.dit(signal * x, levels, steering)
        known, last = context.shape[1], context[:, -1:]
        differences = (signal * (x - signal * last))[:, known:]
        # Like a context frame, a future one enters as a picture and a difference.
        future = torch.cat([last.expand_as(differences), differences], 2)
        output = self.dit(torch.cat([self.features((signal * x)[:, :known]), future], 1), levels, steering, first=known)
        return torch.cat([context, self.clean_from(output, context)], 1)

    def loss(
        self, context: Tensor, future: Tensor, label: Tensor | None, *, mask: Tensor | None = None, **conditions: Tensor
    ) -> Tensor:
        clean = self.whole_clip(context, future, mask)
        levels = torch.randint(LEVELS, clean.shape[:2], device=clean.device)
        spared = torch.rand(context.shape[:2], device=clean.device) < self.options.clean_context
        noised = ~F.pad(spared, (0, future.shape[1]))
        counted = noised[..., None, None, None]
        errors = self.errors(
            clean, levels * noised, torch.randn_like(clean) * counted, self._steering(label, conditions)
        )
        return (errors * (counted if mask is None else counted & self.padded(mask))).mean()

    def errors(self, clean: Tensor, levels: Tensor, noise: Tensor, steering: Tensor | None) -> Tensor:
        """Each value's part of the loss."""
        signal, deviation = self.shares(levels)
        output = self.network(signal * clean + deviation * noise, levels, clean[:, : self.task.context], steering)
        if self.options.clean_target:
            return (output - clean) ** 2
        v = signal * noise - deviation * clean
        return fused_weights((signal / deviation) ** 2, self.options.snr_decay) * (output - v) ** 2

    def predict(
        self, context: Tensor, horizon: int, label: Tensor | None, generators: Generators, **conditions: Tensor
    ) -> Tensor:
        video, steering = self.inward(context), self._steering(label, conditions)
        noise = self.draw(video[:, :1].expand(-1, self.task.horizon, -1, -1, -1), generators)
        chunk = self.options.chunk or self.task.horizon
        for first in range(0, horizon, chunk):
            now, later = noise[:, first : first + chunk], noise[:, first + chunk :]
            video = torch.cat([video, self._next_chunk(video, now, later, steering, generators)], 1)
        return self.outward(video[:, context.shape[1] :][:, :horizon])

    def _next_chunk(
        self, history: Tensor, noise: Tensor, later: Tensor, steering: Tensor | None, generators: Generators
    ) -> Tensor:
        known, size, noisiest = history.shape[1], noise.shape[1], LEVELS - 1

        def given(past: Tensor, past_level: int, x: Tensor, level: int) -> Tensor:
            levels = F.pad(torch.full((1, size), level, device=x.device), (known, 0), value=past_level)
            levels = F.pad(levels, (0, later.shape[1]), value=noisiest)
            output = self.network(torch.cat([past, x, later], 1), levels, history[:, : self.task.context], steering)
            output = output[:, known : known + size]
            signal, deviation = self.shares(levels[:, known, None])
            return output if self.options.clean_target else signal * x - deviation * output

        def estimate(x: Tensor, level: int) -> Tensor:
            clean = given(history, 0, x, level)
            if self.options.guidance == 1:
                return clean
            return given(self.draw(history, generators), noisiest, x, level).lerp(clean, self.options.guidance)

        steps = self.options.solver_steps
        return self.solve(estimate, noise, [step * LEVELS // steps - 1 for step in range(steps, 0, -1)], generators)

    def import_weights(self, state: dict[str, Tensor]) -> None:
        self.load_state_dict(authors.rename_forcing(state, self.options.head_width))
