"""SwinLSTM-D at the paper's size, beside its authors' code; and what SSS adds to a step."""

import logging
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from jobs.common import Jobs, Setting, Work, our_prediction, our_step, paper_entry
from vpbench.api import Task

TASK = Task(1, 64, 64, 10, 10)
BATCHES = 2, 16
DEPTHS = [2, 6]


def _ours(sampler: str, setting: Setting) -> Work:
    return our_step(setting, "swinlstm_d", sampler, TASK, setting.batch(*BATCHES), progress=0.75)


def _our_prediction(setting: Setting) -> Work:
    return our_prediction(setting, paper_entry("swinlstm_d"), TASK, setting.batch(*BATCHES), TASK.horizon)


def _authors(setting: Setting) -> tuple[Any, Any, torch.Tensor]:
    network = setting.peer("SwinLSTM", "SwinLSTM_D").SwinLSTM(64, 2, 1, 128, DEPTHS, DEPTHS[::-1], [4, 8], 4)
    frames = setting.random(setting.batch(*BATCHES), 10, 1, 64, 64)
    return setting.peer("SwinLSTM", "functions"), network.to(setting.device), frames


def _their_step(setting: Setting) -> Work:
    """Their epoch of one batch. It mixes precision on a GPU only."""
    loops, network, frames = _authors(setting)
    arguments = SimpleNamespace(device=setting.device, model="SwinLSTM-D", depths_down=DEPTHS)
    adam = torch.optim.Adam(network.parameters(), lr=1e-4)
    return partial(loops.train, arguments, logging.root, 0, network, [(frames, frames)], torch.nn.MSELoss(), adam)


def _their_prediction(setting: Setting) -> Work:
    loops, network, frames = _authors(setting)
    return partial(torch.no_grad()(loops.model_forward_multi_layer), network.eval(), frames, TASK.horizon, DEPTHS)


JOBS: Jobs = {
    "SwinLSTM-D, training step": (partial(_ours, "none"), _their_step),
    "SwinLSTM-D, prediction": (_our_prediction, _their_prediction),
    "a late `sss` step, beside our `ss`": (partial(_ours, "sss"), partial(_ours, "ss")),
}
