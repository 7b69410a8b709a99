"""ARFree (Ko et al. 2025). Inside the model frames lie in [-1, 1] and are indexed from the first context frame."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import (
    SIGMA_DATA,
    SOLVERS,
    ClipEncoder,
    FrameChange,
    Generators,
    Model,
    Task,
    clip_noise,
    clip_noise_like,
    edm_preconditioning,
    frame_coding,
    karras_sigmas,
    window,
)
from vpbench_arfree import ARFreeOptions, authors, edm
from vpbench_arfree.denoiser import Denoiser
from vpbench_arfree.motion import MotionEncoder, MotionPredictor

CPU_VALUES = 1 << 21  # in a layer's input; on a CPU a larger batch takes more memory and is no faster

Network = Callable[[Tensor, Tensor], Tensor]


class Given(NamedTuple):
    """What the model is told besides the frames."""

    label: Tensor | None = None
    conditions: Mapping[str, Tensor] = {}


def _disagreement(earlier: Tensor, later: Tensor, gap: Tensor) -> Tensor:
    """The MSE of two tuples (B, Ff, C, H, W) on the frames that they share. The later one starts `gap` frames on."""
    size = earlier.shape[1]
    in_earlier = torch.arange(size, device=gap.device) + gap
    errors = (earlier.index_select(1, in_earlier % size) - later).square().mean((0, 2, 3, 4))
    return errors.where(in_earlier < size, 0).sum() / (size - gap)


class ARFree(Model):
    options: ARFreeOptions

    def __init__(self, task: Task, options: ARFreeOptions) -> None:
        super().__init__(task, options)
        self.tuple_frames = min(options.tuple_frames, task.horizon)
        classes = max(task.classes, 1)  # without labels, one class: a learned constant
        self.coding = frame_coding(task, options.change)
        self.denoiser = Denoiser(self.coding.inputs, self.coding.outputs, classes, options)
        if options.motion:
            w = options.motion_width
            self.encoder = MotionEncoder(task.channels, w)
            self.predictor = MotionPredictor(w, options.widths[0], options.motion_depth, options.head_width, classes)
        for module in self.modules():
            if isinstance(module, nn.Embedding):
                module.reset_parameters()
        self.any_horizon = options.autoregressive
        # The twin is trained on the first tuple alone, and is told only of that.
        reach = self.tuple_frames if options.autoregressive else task.horizon
        self.told = replace(task, horizon=reach, classes=0)
        self.starts = reach - self.tuple_frames + 1
        widths = [options.mapping[1], options.widths[0]] if options.motion else [options.mapping[1]]
        self.steering = ClipEncoder(self.told, [self.starts * width for width in widths]) if task.conditions else None

    def network(self, context: Tensor, starts: Tensor, given: Given) -> Network:
        """F for the tuples at `starts` (B, n), counted from the first future frame. Its batch is (B n)."""
        known, n = context.shape[1], starts.shape[1]
        label = (starts.new_zeros(len(context)) if given.label is None else given.label).repeat_interleave(n)
        steering = self._steering(starts, given)
        embedded = self.denoiser.conditioning.class_emb(label) + steering[0]
        k = known + starts.flatten()
        mn = None
        if self.options.motion:
            m0 = self.encoder(context).repeat_interleave(n, 0)
            mn = self.predictor(m0, k, self.predictor.class_emb(label) + steering[1])
        frames = torch.arange(known + self.tuple_frames, device=k.device)
        index = torch.where(frames < known, frames, frames - known + k[:, None])
        times = (index + 0.5) / (self.task.context + self.task.horizon)
        context = context.repeat_interleave(n, 0)
        if not self.options.change:
            return self.denoiser.given(context, mn, times, embedded)
        return self._network_of_change((context + 1) / 2, mn, times, embedded)

    def _steering(self, starts: Tensor, given: Given) -> Sequence[Tensor | int]:
        """For each tuple, what the conditions add to the class's embedding: the denoiser's, then the predictor's."""
        if self.steering is None:
            return 0, 0
        clips = torch.arange(len(starts), device=starts.device)[:, None]
        vectors = self.steering(None, window(self.told, given.conditions, 0))
        return [vector.unflatten(1, (self.starts, -1))[clips, starts].flatten(0, 1) for vector in vectors]

    def _network_of_change(self, context: Tensor, mn: Tensor | None, times: Tensor, embedded: Tensor) -> Network:
        """F for differences from the last frame of `context`, which lies in [0, 1] here."""
        previous, last = FrameChange.frames_before(context), context[:, -1:]
        denoiser = self.denoiser.given(self.coding.features(context, previous), mn, times, embedded)

        def network(noisy: Tensor, sigma: Tensor) -> Tensor:
            # Like a context frame, a noisy one enters as a picture and a difference.
            output = denoiser(torch.cat([(2 * last - 1).expand_as(noisy), noisy], 2), sigma)
            frames = self.coding.apply(context[:, -1], previous[:, -1], output)
            return 2 * (frames - last) / SIGMA_DATA

        return network

    def denoise(self, network: Network, x: Tensor, sigma: Tensor) -> Tensor:
        c_skip, c_out, c_in = edm_preconditioning(sigma.view(-1, 1, 1, 1, 1), self.options.skip)
        return c_skip * x + c_out * network(c_in * x, sigma)

    def loss(self, context: Tensor, future: Tensor, label: Tensor | None, **conditions: Tensor) -> Tensor:
        options, size = self.options, self.tuple_frames
        context, future = self._inward(context), self._inward(future)
        batch, horizon, device = len(future), future.shape[1], future.device
        starts = self._draw_tuples(batch, horizon, device)
        n, in_tuple = starts.shape[1], torch.arange(size, device=device)
        chosen = torch.arange(batch, device=device)[:, None, None], starts[..., None] + in_tuple  # -> (B, n, Ff)
        noise = clip_noise_like(future)[chosen]
        frame_size = options.sigma_size or max(self.task.height, self.task.width)
        sigma = edm.training_sigma(torch.rand(batch, device=device), frame_size, options.sigma_min, options.sigma_max)
        sigma = sigma.repeat_interleave(n).view(-1, 1, 1, 1, 1)

        if options.change:
            future = future - context[:, -1:]
        clean = future[chosen].flatten(0, 1)
        x = clean + sigma * noise.flatten(0, 1)
        c_skip, c_out, c_in = edm_preconditioning(sigma, options.skip)
        output = self.network(context, starts, Given(label, conditions))(c_in * x, sigma.flatten())
        weight = edm.paper_weight(sigma) if options.weighting == "paper" else 1.0
        loss = (weight * (output - (clean - c_skip * x) / c_out) ** 2).mean()
        if n == 1 or size == 1:
            return loss
        return loss + options.consistency * _disagreement(output[0::2], output[1::2], starts[0, 1] - starts[0, 0])

    def _draw_tuples(self, batch: int, horizon: int, device: torch.device) -> Tensor:
        """Each clip's tuples, as starts (B, 1 or 2). The gap between two is the same for all clips."""
        size = self.tuple_frames
        if self.options.autoregressive or size == horizon:
            return torch.zeros(batch, 1, dtype=torch.long, device=device)
        widest = max(min(size - 1, horizon - size), 1)
        gap = torch.randint(1, widest + 1, (), device=device)
        # Reading the gap would make the host wait. So the draw is below a multiple of every bound that a gap can give.
        multiple = math.lcm(*range(horizon - size - widest + 1, horizon - size + 1))
        first = torch.randint(min(multiple, 2**62), (batch, 1), device=device) % (horizon - size - gap + 1)
        return torch.cat([first, first + gap], 1)

    def predict(
        self, context: Tensor, horizon: int, label: Tensor | None, generators: Generators, **conditions: Tensor
    ) -> Tensor:
        return self.predict_from(0, context, horizon, label, generators, **conditions)

    def predict_from(
        self,
        first: int,
        context: Tensor,
        horizon: int,
        label: Tensor | None,
        generators: Generators,
        **conditions: Tensor,
    ) -> Tensor:
        """Only the tuples that hold the frames asked for are solved."""
        height, width = context.shape[-2:]
        context, size = self._inward(context), self.tuple_frames
        frames = max(horizon, self.task.horizon) + size
        draws = [
            clip_noise(frames, context.shape[2:], g) for g in generators or [torch.default_generator] * len(context)
        ]
        noise, given = torch.stack(draws).to(context.device), Given(label, conditions)
        if self.options.autoregressive:
            video = self._feed_back(context, horizon, noise, given)[:, first:horizon]
        elif horizon > self.task.horizon:
            raise ValueError(f"ARFree makes at most {self.task.horizon} frames at once")
        else:
            # A last tuple that would reach past the trained horizon is moved back, to a place that training has seen.
            starts = [min(k, self.task.horizon - size) for k in range(first // size * size, horizon, size)]
            tuples = self._solve(context, starts, torch.stack([noise[:, k : k + size] for k in starts], 1), given)
            which = [frame // size - first // size for frame in range(first, horizon)]
            video = tuples[:, which, [frame - starts[i] for frame, i in enumerate(which, first)]]
        return (video[..., :height, :width] + 1) / 2

    def _feed_back(self, context: Tensor, horizon: int, noise: Tensor, given: Given) -> Tensor:
        video, known = context, context.shape[1]
        for k in range(0, horizon, self.tuple_frames):
            from_here = Given(given.label, window(self.told, given.conditions, k))
            solved = self._solve(video[:, -known:], [0], noise[:, None, k : k + self.tuple_frames], from_here)
            video = torch.cat([video, solved[:, 0].clamp(-1, 1)], 1)
        return video[:, known:]

    def _solve(self, context: Tensor, starts: list[int], noise: Tensor, given: Given) -> Tensor:
        """noise (B, n, Ff, C, H, W) -> frames of that shape, in one batch unless that is too large for a CPU."""
        options = self.options
        tokens = (context.shape[1] + self.tuple_frames) * context[0, 0, 0].numel() // options.patch**2
        if noise.is_cpu and len(starts) > 1 and len(noise) * len(starts) * tokens * options.widths[0] > CPU_VALUES:
            return torch.cat([self._solve(context, [k], noise[:, i, None], given) for i, k in enumerate(starts)], 1)
        network = self.network(context, torch.tensor(starts, device=noise.device).expand(len(noise), -1), given)
        sigmas = karras_sigmas(options.solver_steps, options.sigma_min, options.sigma_max)
        solved = SOLVERS[options.solver](
            lambda x, sigma: self.denoise(network, x, x.new_full((len(x),), sigma)),
            sigmas[0] * noise.flatten(0, 1),
            sigmas,
        )
        solved = solved.view_as(noise)
        return solved + context[:, None, -1:] if options.change else solved

    def _inward(self, video: Tensor) -> Tensor:
        """To [-1, 1], padded at the bottom and right until both levels of the hourglass have whole tokens."""
        (height, width), unit = video.shape[-2:], 2 * self.options.patch
        return 2 * F.pad(video, (0, -width % unit, 0, -height % unit)) - 1

    def import_weights(self, state: dict[str, Tensor]) -> None:
        self.load_state_dict(authors.rename(state, self.options.head_width))
