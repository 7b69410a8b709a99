"""The metrics, beside scikit-image, torchmetrics and common_metrics_on_video_quality."""

import shutil
from functools import partial
from pathlib import Path
from threading import Event

import numpy as np
import torch

import vpbench
from jobs.common import Jobs, Setting, Work
from vpbench import files
from vpbench.api import weights
from vpbench.evaluation.batching import default_batch_size
from vpbench.evaluation.loop import evaluate
from vpbench.plan.datasets import plan_one
from vpbench.plan.metrics import plan_for_files
from vpbench.runtime.callbacks import Callbacks
from vpbench_fvd import I3D_WEIGHTS
from vpbench_metrics import ALEXNET

Shape = tuple[int, int, int, int, int]
COMMON = "common_metrics_on_video_quality"
SEEDS = 3
ENTRY: dict[str, Shape] = {"fvd": (8, 10, 64, 64, 3), "lpips": (32, 10, 64, 64, 3)}


def _videos(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    truth = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    return truth // 2 + 30, truth


def _our_pixels(shape: Shape, setting: Setting) -> Work:
    return partial(vpbench.score, *_videos(shape), layout="NTHWC", device=str(setting.device))


def _scikit_image(shape: Shape, setting: Setting) -> Work:
    from skimage import metrics

    def score(a: np.ndarray, b: np.ndarray) -> tuple[float, ...]:
        mse = metrics.mean_squared_error(a, b)
        ssim = metrics.structural_similarity(
            a, b, gaussian_weights=True, use_sample_covariance=False, data_range=1, channel_axis=2
        )
        return mse, np.abs(a - b).mean(), -10 * np.log10(mse), ssim

    pairs = list(zip(*map(np.concatenate, _videos(shape)), strict=True))
    return lambda: [score(*(frame / np.float32(255) for frame in pair)) for pair in pairs]


def _torchmetrics(shape: Shape, setting: Setting) -> Work:
    from torchmetrics.functional.image import structural_similarity_index_measure

    def score(*clips: np.ndarray) -> tuple[object, ...]:
        a, b = (torch.from_numpy(clip).to(setting.device).movedim(3, 1) / 255 for clip in clips)
        mse = (a - b).square().mean((1, 2, 3))
        ssim = structural_similarity_index_measure(a, b, data_range=1.0, reduction="none")
        return mse, (a - b).abs().mean((1, 2, 3)), -10 * mse.log10(), ssim

    pred, truth = _videos(shape)
    return lambda: list(map(score, pred, truth, strict=True))


def _our_entry(metric: str, setting: Setting) -> Work:
    """Three seeds through the evaluation loop, with neither the true features nor the network at hand."""
    clips, frames, side, _, _ = shape = ENTRY[metric]
    keys = {"data.size": side, "data.horizon": frames, "data.colour": "rgb", "eval.clips": clips}
    plan = plan_one("moving_shapes", None, "quick", keys)
    protocol, plans = plan.protocol(plan.dataset(), "test"), plan_for_files([metric], None)[-1:]
    pred = torch.from_numpy(_videos(shape)[0]).to(setting.device).movedim(4, 2) / 255
    size, callbacks = default_batch_size(protocol, setting.device), Callbacks(lambda *_: None, Event())

    def work() -> None:
        shutil.rmtree(files.cache_root() / "features", ignore_errors=True)
        weights._built.cache_clear()
        for _ in range(SEEDS):
            evaluate(lambda _, numbers, *__: pred[list(numbers)], protocol, plans, 1, size, setting.device, callbacks)

    return work


def _their_entry(metric: str, setting: Setting) -> Work:
    """With the weights where their code looks for them, so that it downloads nothing."""
    i3d = setting.checkouts / COMMON / "fvd" / "videogpt" / "i3d_pretrained_400.pt"
    if not i3d.exists():
        torch.save(I3D_WEIGHTS.load(), i3d)
    torch.hub.set_dir("hub")
    Path("hub", "checkpoints").mkdir(parents=True)
    if metric == "lpips":
        from torchvision.models import alexnet

        torch.save(alexnet().state_dict() | ALEXNET.load(), "hub/checkpoints/alexnet-owt-7be5be79.pth")
    calculate = getattr(setting.peer(COMMON, f"calculate_{metric}"), f"calculate_{metric}")
    options = {"method": "videogpt"} if metric == "fvd" else {}
    pred, truth = (torch.from_numpy(video).movedim(4, 2) / 255 for video in _videos(ENTRY[metric]))
    return lambda: [calculate(pred, truth, setting.device, only_final=True, **options) for _ in range(SEEDS)]


JOBS: Jobs = {
    f"MSE, MAE, PSNR and SSIM, {shape[0] * shape[1]} frames of {shape[3]} x {shape[2]}": tuple(
        partial(side, shape) for side in (_our_pixels, _scikit_image, _torchmetrics)
    )
    for shape in ((64, 10, 64, 64, 3), (4, 12, 224, 320, 3))
} | {
    f"{metric.upper()}, three seeds of {shape[0]} clips": (partial(_our_entry, metric), partial(_their_entry, metric))
    for metric, shape in ENTRY.items()
}
