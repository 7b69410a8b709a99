"""MSE, MAE, PSNR and SSIM for each frame, beside scikit-image and torchmetrics: python benchmarks/frame_metrics.py"""

import timeit
from functools import partial

import numpy as np
import torch
from skimage import metrics
from torchmetrics.functional import image

import vpbench


def ours(pred: np.ndarray, truth: np.ndarray) -> float:
    return vpbench.score(pred, truth, layout="NTHWC", device="cpu")["metrics"]["ssim"]["mean"]


def scikit_image(pred: np.ndarray, truth: np.ndarray) -> float:
    values = []
    for a, b in zip(np.concatenate(pred) / np.float32(255), np.concatenate(truth) / np.float32(255), strict=True):
        mse = metrics.mean_squared_error(a, b)
        ssim = metrics.structural_similarity(
            a, b, gaussian_weights=True, use_sample_covariance=False, data_range=1, channel_axis=2
        )
        values.append((mse, np.abs(a - b).mean(), -10 * np.log10(mse), ssim))
    return float(np.mean(values, 0)[-1])


def torchmetrics(pred: np.ndarray, truth: np.ndarray) -> float:
    values = []
    for clips in zip(pred, truth, strict=True):
        a, b = (torch.from_numpy(clip).movedim(3, 1) / 255 for clip in clips)
        mse = (a - b).square().mean((1, 2, 3))
        ssim = image.structural_similarity_index_measure(a, b, data_range=1.0, reduction="none")
        values.append([mse, (a - b).abs().mean((1, 2, 3)), -10 * mse.log10(), ssim])
    return float(np.mean(values, (0, 2))[-1])


if __name__ == "__main__":
    print("| frames | vpbench | scikit-image | torchmetrics | ratio to the faster |\n|---|---|---|---|---|")
    for shape in ((64, 10, 64, 64, 3), (4, 12, 224, 320, 3)):
        truth = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        pred = truth // 2 + 30
        assert abs(ours(pred, truth) - scikit_image(pred, truth)) < 1e-4
        times = [
            min(timeit.repeat(partial(one, pred, truth), number=1, repeat=3))
            for one in (ours, scikit_image, torchmetrics)
        ]
        cells = " | ".join(f"{seconds:.2f} s" for seconds in times)
        print(f"| {shape[0] * shape[1]} of {shape[3]} x {shape[2]} | {cells} | {min(times[1:]) / times[0]:.1f}x |")
