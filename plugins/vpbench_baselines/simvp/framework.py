"""SimVP's encoder and decoder (Gao et al. 2022), around a translator that a subclass brings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vpbench.api import (
    FrameChange,
    FutureEncoder,
    GroupNorm,
    Model,
    Pointwise,
    Task,
    for_group_norms,
    frame_coding,
    modulate,
    window,
)
from vpbench_baselines import openstl
from vpbench_baselines.simvp import FrameworkOptions
from vpbench_baselines.standardised import Standardised

CPU_VALUES = 1 << 22  # in a layer of the encoder or decoder at once; more would need fresh pages for every result


def _joined(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return torch.cat(list(parts), axis) if len(parts) > 1 else parts[0]


def _spatial(inputs: int, width: int, *, down: bool = False, up: bool = False) -> nn.Sequential:
    conv = nn.Conv2d(inputs, 4 * width if up else width, 3, stride=2 if down else 1, padding=1)
    nn.init.trunc_normal_(conv.weight, std=0.02)
    nn.init.zeros_(conv.get_parameter("bias"))
    return nn.Sequential(conv, nn.PixelShuffle(2) if up else nn.Identity(), GroupNorm(2, width), nn.SiLU())


class Framework(Model):
    """Unless `options.recursive`, the translator's last layer makes the whole horizon."""

    def __init__(self, task: Task, options: FrameworkOptions) -> None:
        super().__init__(task, options)
        s, layers = options.spatial_width, range(options.spatial_layers)
        self.one_pass = replace(task, horizon=task.context) if options.recursive else task
        self.coding = frame_coding(task, options.change)
        self.standardised = Standardised(task) if options.standardise else None
        inputs, outputs = self.coding.inputs, self.coding.outputs
        self.encoder: Any = nn.Sequential(*(_spatial(s if i else inputs, s, down=i % 2 == 1) for i in layers))
        self.decoder: Any = nn.Sequential(*(_spatial(s, s, up=i % 2 == 0) for i in layers))
        self.readout = Pointwise(s, outputs)
        if options.change:
            FrameChange.start_at_zero(self.readout)
        widths = [*self.add_translator(task.context * s, self.one_pass.horizon * s), self.one_pass.horizon * s]
        # Made last, so that one seed gives the other weights the same values with and without conditions.
        conditioned = task.classes or task.conditions
        self.steering = FutureEncoder(self.one_pass, [2 * width for width in widths], 2 * s) if conditioned else None

    def add_translator(self, inputs: int, outputs: int) -> list[int]:
        """Returns the widths of the places in it that conditions steer."""
        raise NotImplementedError

    def translate(self, z: Tensor, steering: Sequence[Tensor]) -> Tensor:
        """`steering` has a vector for each of those places, or none at all."""
        raise NotImplementedError

    def translator_sources(self) -> dict[str, openstl.Source]:
        raise NotImplementedError

    def predict(
        self, context: Tensor, horizon: int, label: Tensor | None, generators: object, **given: Tensor
    ) -> Tensor:
        passes = [context]
        for start in range(0, horizon, self.one_pass.horizon):
            passes.append(self._next(passes[-1], label, window(self.one_pass, given, start)))
        return _joined(passes[1:], 1)[:, :horizon]

    def _next(self, context: Tensor, label: Tensor | None, given: Mapping[str, Tensor]) -> Tensor:
        steering: list[Tensor] = []
        if self.steering:
            steering, of_frames = self.steering(label, given)
            scale, shift = of_frames.chunk(2, 2)  # the translator's output holds the frames' channels in turn
            steering[-1] = steering[-1] + torch.cat([scale.flatten(1), shift.flatten(1)], 1)
        if self.standardised:
            return self.standardised.undo(self._network(self.standardised(context), steering))
        return self.coding.through(lambda video: self._network(video, steering), context)

    def _network(self, context: Tensor, steering: list[Tensor]) -> Tensor:
        batch, known, _, height, width = context.shape
        unit = 1 << self.options.spatial_layers // 2
        values = max(known, self.one_pass.horizon) * self.options.spatial_width * height * width
        at_once = max(CPU_VALUES // values, 1) if context.is_cpu else batch
        padded = F.pad(context, (0, -width % unit, 0, -height % unit))
        skips, encoded = zip(*(self._encode(clips) for clips in padded.split(at_once)), strict=True)
        z = self.translate(_joined(encoded), steering[:-1])
        if steering:
            z = modulate(z, steering[-1])
        decoded = [self._decode(*both) for both in zip(z.split(at_once), skips, strict=True)]
        return _joined(decoded)[..., :height, :width]

    def _encode(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer's output for each frame, and the last one's with a clip's frames as channels."""
        first = self.encoder[0](for_group_norms(clips.flatten(0, 1)))
        z = self.encoder[1:](first)
        return first.unflatten(0, clips.shape[:2]), z.reshape(len(clips), -1, *z.shape[2:])

    def _decode(self, z: Tensor, skip: Tensor) -> Tensor:
        clips = len(z), self.one_pass.horizon
        x = self.decoder[:-1](for_group_norms(z.reshape(clips[0] * clips[1], -1, *z.shape[2:]))).unflatten(0, clips)
        # Future frame t has the skip of context frame t, as in the original; with other lengths, of the last one.
        x = x + (skip if skip.shape[:2] == clips else skip[:, -1:])
        return self.readout(self.decoder[-1](x.flatten(0, 1))).unflatten(0, clips)

    def import_weights(self, state: dict[str, Tensor]) -> None:
        names = {
            r"encoder\.(\d+)\.0": r"enc.enc.\1.conv.conv",
            r"encoder\.(\d+)\.2": r"enc.enc.\1.conv.norm",
            r"decoder\.(\d*[02468])\.0": r"dec.dec.\1.conv.conv.0",
            r"decoder\.(\d+)\.0": r"dec.dec.\1.conv.conv",
            r"decoder\.(\d+)\.2": r"dec.dec.\1.conv.norm",
            "readout": "dec.readout",
        }
        openstl.load(self, state, openstl.renamed(self, names) | self.translator_sources())
