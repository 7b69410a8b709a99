"""MCVD at its Moving MNIST size, beside its authors' code."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from jobs.common import Jobs, Setting, Work, our_sampling, our_step, their_step
from vpbench.api import Task
from vpbench_diffusion.unet import double, halve

BLOCK = 5
TASK = Task(1, 64, 64, BLOCK, BLOCK)
BATCHES = 4, 64
SOLVER_STEPS = 4  # on both sides; the time is in proportion


def _our_step(setting: Setting) -> Work:
    return our_step(setting, "mcvd", None, TASK, setting.batch(*BATCHES))


def _our_prediction(setting: Setting) -> Work:
    return our_sampling(setting, "mcvd", SOLVER_STEPS, TASK, setting.batch(*BATCHES))


def _resampled(x: Tensor, _: Tensor, up: int = 1, down: int = 1, pad: object = None) -> Tensor:
    """In place of their own CUDA kernel, which must be built first and takes no bfloat16. It counts as one launch."""
    if x.is_meta:
        return F.interpolate(x, scale_factor=up / down)
    return double(x) if up > down else halve(x)


def _authors(setting: Setting) -> tuple[Any, Tensor]:
    """Their model, and a block of frames as channels."""
    from omegaconf import OmegaConf

    configuration = OmegaConf.load(setting.checkouts / "mcvd-pytorch/configs/smmnist_DDPM_big5.yml")
    configuration.device = str(setting.device)
    if setting.device.type != "cpu":
        setting.peer("mcvd-pytorch", "models.better.up_or_down_sampling").upfirdn2d = _resampled
    model = setting.peer("mcvd-pytorch", "models.better.ncsnpp_more").UNetMore_DDPM(configuration)
    return model.to(setting.device), setting.random(setting.batch(*BATCHES), BLOCK, 64, 64)


def _their_step(setting: Setting) -> Work:
    model, block = _authors(setting)
    loss = setting.peer("mcvd-pytorch", "losses.dsm").anneal_dsm_score_estimation
    return their_step(model, partial(loss, model, block, cond=block))


def _their_prediction(setting: Setting) -> Work:
    model, block = _authors(setting)
    sample = setting.peer("mcvd-pytorch", "models").ddpm_sampler
    return partial(sample, torch.randn_like(block), model.eval(), block, final_only=True, subsample_steps=SOLVER_STEPS)


JOBS: Jobs = {
    "MCVD, training step": (_our_step, _their_step),
    "MCVD, 5 frames at equal solver steps": (_our_prediction, _their_prediction),
}
