"""Models small enough to train in no time, and some that misbehave."""

import os
from pathlib import Path

import torch
from torch import nn

from vpbench.api import Model, Options, RecurrentModel


class Tiny(Model):
    labels = True

    def __init__(self, task, options):
        super().__init__(task, options)
        self.conv = nn.Conv2d(task.channels, task.channels, 3, padding=1)

    def predict(self, context, horizon, label, generators):
        return self.conv(context[:, -1])[:, None].expand(-1, horizon, -1, -1, -1)


class TinyRecurrent(RecurrentModel):
    def __init__(self, task, options):
        super().__init__(task, options)
        self.conv = nn.Conv2d(task.channels, task.channels, 3, padding=1)

    def initial_state(self, batch, device, label):
        return torch.zeros((), device=device)

    def step(self, frame, state):
        state = self.conv(frame) + state / 2
        return state.sigmoid(), state


class Sizes(Options):
    width: int = 8


class Wide(Model):
    options, width = Sizes, "width"

    def __init__(self, task, options):
        super().__init__(task, options)
        self.net = nn.Sequential(nn.Conv2d(1, options.width, 3, padding=1), nn.Conv2d(options.width, 1, 1))

    def predict(self, context, horizon):
        return self.net(context[:, -1])[:, None].expand(-1, horizon, -1, -1, -1)


class Diverges(Tiny):
    def loss(self, context, future, label):
        return super().loss(context, future, label) * float("nan")


class Fragile(Tiny):
    """Does what the file `mood` in the working directory says."""

    def loss(self, context, future, label):
        mood = Path("mood").read_text()
        if mood == "crash":
            os._exit(3)
        if mood == "raise":
            raise ZeroDivisionError("on purpose")
        if mood == "memory":
            raise torch.OutOfMemoryError("CUDA out of memory")
        return super().loss(context, future, label)
