"""A training step of the standard baselines at their Moving MNIST sizes, beside OpenSTL's."""

from functools import partial
from types import SimpleNamespace

import torch

from jobs.common import Jobs, Setting, Work, our_step, their_step
from vpbench.api import Task

TASK = Task(1, 64, 64, 10, 10)
BATCH = 16  # that of their recipe
CONFIGURATION = SimpleNamespace(
    in_shape=(10, 1, 64, 64),
    pre_seq_length=10,
    aft_seq_length=10,
    total_length=20,
    patch_size=4,
    filter_size=5,
    stride=1,
    layer_norm=0,
    reverse_scheduled_sampling=0,
    decouple_beta=0.1,
)


def _ours(model: str, sampler: str | None, setting: Setting) -> Work:
    return our_step(setting, model, sampler, TASK, BATCH, progress=0.2)


def _their_recurrent(name: str, setting: Setting) -> Work:
    model = getattr(setting.peer("OpenSTL", "openstl.models"), name)(4, [128] * 4, CONFIGURATION).to(setting.device)
    patches = setting.random(BATCH, 20, 16, 16, 16)
    mask = patches[:, :9].round()
    return their_step(model, lambda: model(patches, mask)[1])


def _their_simvp(setting: Setting) -> Work:
    model = setting.peer("OpenSTL", "openstl.models").SimVP_Model(CONFIGURATION.in_shape, 64, 512, 4, 8)
    model, frames = model.to(setting.device), setting.random(BATCH, *CONFIGURATION.in_shape)
    return their_step(model, lambda: torch.nn.functional.mse_loss(model(frames), frames))


JOBS: Jobs = {
    "ConvLSTM, training step": (partial(_ours, "convlstm", "ss"), partial(_their_recurrent, "ConvLSTM_Model")),
    "PredRNN-v2, training step": (partial(_ours, "predrnn_v2", "ss"), partial(_their_recurrent, "PredRNNv2_Model")),
    "SimVP, training step": (partial(_ours, "simvp", None), _their_simvp),
}
