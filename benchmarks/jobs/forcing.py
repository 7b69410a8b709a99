"""The Diffusion Forcing transformer as DiT-B, beside its authors' code, both on pixels."""

import sys
from itertools import pairwise
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from jobs.common import Jobs, Setting, Work, our_sampling, our_step, their_step
from vpbench.api import Task

REPOSITORY = "diffusion-forcing-transformer"
TASK = Task(3, 64, 64, 2, 3)  # five frames of 16 x 16 tokens, as in their Kinetics model
FRAMES = TASK.context + TASK.horizon
BATCHES = 1, 16
SOLVER_STEPS = 2  # on both sides; the time is in proportion


def _our_step(setting: Setting) -> Work:
    return our_step(setting, "diffusion_forcing", None, TASK, setting.batch(*BATCHES))


def _our_prediction(setting: Setting) -> Work:
    return our_sampling(setting, "diffusion_forcing", SOLVER_STEPS, TASK, setting.batch(*BATCHES))


def _authors(setting: Setting) -> tuple[Any, Tensor]:
    """Their diffusion model and a clip. Their package's own imports, of loggers and metrics, are passed over."""
    from omegaconf import OmegaConf

    root = setting.checkouts / REPOSITORY
    sys.modules["dfot"] = package = ModuleType("dfot")
    package.__path__ = [str(root / "algorithms/dfot")]
    diffusion = OmegaConf.load(root / "configurations/algorithm/dfot_video.yaml").diffusion
    diffusion.sampling_timesteps = SOLVER_STEPS
    backbone = OmegaConf.merge(
        OmegaConf.load(root / "configurations/algorithm/backbone/dit3d.yaml"),
        OmegaConf.load(root / "configurations/shortcut/DiT/B.yaml").algorithm.backbone,
        {"patch_size": 4},
    )
    model = setting.peer(REPOSITORY, "dfot.diffusion").DiscreteDiffusion(diffusion, backbone, (3, 64, 64), FRAMES, 0)
    return model.to(setting.device), setting.random(setting.batch(*BATCHES), FRAMES, 3, 64, 64)


def _their_step(setting: Setting) -> Work:
    model, clip = _authors(setting)
    levels = torch.randint(1000, clip.shape[:2], device=setting.device)
    return their_step(model, lambda: model(clip, None, levels)[1].mean(), torch.optim.AdamW)


def _their_prediction(setting: Setting) -> Work:
    model, clip = _authors(setting)
    steps = torch.arange(SOLVER_STEPS, -1, -1, device=setting.device)[:, None, None].repeat(1, len(clip), FRAMES)
    steps[..., : TASK.context] = 0

    @torch.no_grad()
    @torch.autocast("cuda", torch.float16, enabled=clip.is_cuda)  # as their tests are configured
    def sample() -> Tensor:
        x = clip
        for levels, following in pairwise(model.eval().ddim_idx_to_noise_level(steps)):
            x = model.sample_step(x, levels, following, None)
        return x

    return sample


JOBS: Jobs = {
    "Diffusion Forcing, training step": (_our_step, _their_step),
    "Diffusion Forcing, 3 frames at equal solver steps": (_our_prediction, _their_prediction),
}
