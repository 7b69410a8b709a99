"""MCVD (Voleti et al. 2022). As in the authors' checkpoints, level 0 is the noisiest."""

import numpy as np
import torch
from torch import Tensor, nn

from vpbench.api import Generators, StepEncoder, Task
from vpbench_diffusion import LEVELS, MCVDOptions, authors
from vpbench_diffusion.process import Diffusion
from vpbench_diffusion.unet import UNet

BETAS = 1e-4, 0.02


def _rows(values: Tensor, first: Tensor, count: int) -> Tensor:
    """For each clip of values (B, T, ...), `count` rows from its own `first` on. Past the end, the last is repeated."""
    rows = (first[:, None] + torch.arange(count, device=first.device)).clamp(max=values.shape[1] - 1)
    return values[torch.arange(len(values), device=first.device)[:, None], rows]


class MCVD(Diffusion):
    options: MCVDOptions
    any_horizon = True

    def __init__(self, task: Task, options: MCVDOptions) -> None:
        kept = np.cumprod(1 - np.linspace(*BETAS, LEVELS))[::-1]
        super().__init__(task, options, kept, unit=2 ** (len(options.multiples) - 1))
        self.block, self.past = min(options.block, task.horizon), min(options.past or task.context, task.context)
        inputs = self.block * task.channels + self.past * self.coding.inputs
        self.unet = UNet(inputs, self.block * self.coding.outputs, options)
        # Made last, so that one seed gives the other weights the same values with and without conditions.
        self.steps = StepEncoder(task, [options.width]) if task.classes or task.conditions else None
        if self.steps:
            self.of_steps = nn.Linear(self.block * options.width, 4 * options.width, bias=False)

    def network(self, x: Tensor, levels: Tensor, past: Tensor, steering: Tensor | None) -> Tensor:
        """The noise in a block x at levels (B or 1, 1), or under `clean_target` the block without it."""
        if self.options.change:
            x = x - self.shares(levels)[0] * past[:, -1:]
        channels = torch.cat([x.flatten(1, 2), self.features(past).flatten(1, 2)], 1)
        output = self.unet(channels, levels[:, 0], steering).unflatten(1, (self.block, -1)).float()
        return self.clean_from(output, past)

    def _steering(self, label: Tensor | None, conditions: dict[str, Tensor], first: Tensor) -> Tensor | None:
        """From the steps that lead to each clip's block, which begins at frame `first` of the clip."""
        if self.steps is None:
            return None
        vectors = torch.stack([vector for (vector,) in self.steps(label, conditions)], 1)
        return self.of_steps(_rows(vectors, first - 1, self.block).flatten(1))

    def loss(
        self, context: Tensor, future: Tensor, label: Tensor | None, *, mask: Tensor | None = None, **conditions: Tensor
    ) -> Tensor:
        """Each clip gives one block, from anywhere in its future."""
        video, batch, device = self.whole_clip(context, future, mask), len(context), context.device
        first = torch.randint(context.shape[1], video.shape[1] - self.block + 1, (batch,), device=device)
        past, clean = _rows(video, first - self.past, self.past), _rows(video, first, self.block)
        if self.options.masking:
            past = past * (torch.rand(batch, 1, 1, 1, 1, device=device) >= self.options.masking)
        levels = torch.randint(LEVELS, (batch, 1), device=device)
        errors = self.errors(clean, levels, torch.randn_like(clean), past, self._steering(label, conditions, first))
        if mask is not None:
            errors = errors * _rows(self.padded(mask), first, self.block)
        return errors.sum() / batch

    def errors(self, clean: Tensor, levels: Tensor, noise: Tensor, past: Tensor, steering: Tensor | None) -> Tensor:
        """Each value's part of the loss."""
        signal, deviation = self.shares(levels)
        output = self.network(signal * clean + deviation * noise, levels, past, steering)
        return (output - (clean if self.options.clean_target else noise)) ** 2 / 2

    def predict(
        self, context: Tensor, horizon: int, label: Tensor | None, generators: Generators, **conditions: Tensor
    ) -> Tensor:
        video, known = self.inward(context), context.shape[1]
        for first in range(known, known + horizon, self.block):
            steering = self._steering(label, conditions, torch.full((len(video),), first, device=video.device))
            video = torch.cat([video, self._next_block(video[:, -self.past :], steering, generators)], 1)
        return self.outward(video[:, known : known + horizon])

    def _next_block(self, past: Tensor, steering: Tensor | None, generators: Generators) -> Tensor:
        def at(level: int) -> Tensor:
            return torch.full((1, 1), level, device=past.device)

        def estimate(x: Tensor, level: int) -> Tensor:
            output = self.network(x, at(level), past, steering)
            signal, deviation = self.shares(at(level))
            return (output if self.options.clean_target else (x - deviation * output) / signal).clamp(-1, 1)

        steps = self.options.solver_steps
        levels = [step * LEVELS // steps for step in range(steps)]
        noise = self.draw(past[:, :1].expand(-1, self.block, -1, -1, -1), generators)
        x = self.solve(estimate, noise, levels, generators)
        if self.options.clean_target:
            return x
        # The authors take out noise once more, and name the level by the step's number. Their scores were made so.
        return x - self.shares(at(levels[-1]))[1] * self.network(x, at(steps - 1), past, steering)

    def import_weights(self, state: dict[str, Tensor]) -> None:
        self.load_state_dict(authors.rename_mcvd(state, self.unet))
