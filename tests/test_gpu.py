import pytest
import torch

import vpbench
from helpers import TINY, TINY_ARFREE, TINY_SWIN, noise, rows, run

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]


@pytest.mark.parametrize(
    ("model", "keys", "sampler"),
    [("swinlstm_d", TINY_SWIN, "sss"), ("arfree", TINY_ARFREE, None), ("predrnn_v2", TINY, "sss"), ("tau", TINY, None)],
)
def test_a_gpu_in_mixed_precision_scores_about_as_the_cpu_does(model, keys, sampler):
    cpu, gpu = (rows(run(model, keys, sampler=sampler, device=device, out=device)) for device in ("cpu", "cuda"))
    for name, row in cpu.items():
        assert gpu[name]["metrics"]["mse"]["mean"] == pytest.approx(row["metrics"]["mse"]["mean"], rel=0.05)


def test_metrics_on_a_gpu_equal_those_on_the_cpu(weights):
    videos = noise(3, 9, 64, 64, 3), noise(3, 9, 64, 64, 3, seed=1) // 2
    cpu, gpu = (vpbench.score(*videos, metric=["fvd", "lpips"], device=device)["metrics"] for device in ("cpu", "cuda"))
    for name, found in cpu.items():
        assert gpu[name]["mean"] == pytest.approx(found["mean"], rel=1e-3)
