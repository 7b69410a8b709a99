"""What only a real GPU can show. `benchmarks/gpu.py` runs these; test_devices.py has what can be shown without one."""

import gc

import numpy as np
import pytest
import torch

from devices import TRAINED, Training, ours, shake
from helpers import TINY, TINY_SWIN, mse, run
from test_survival import steps  # noqa: F401
from vpbench.api import MetricSpec
from vpbench.registry.installed import find
from vpbench.runtime.devices import full_precision
from vpbench.testing import metrics
from vpbench.testing.contract import Subject

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

GPU = "cuda:0"


@pytest.mark.parametrize("name", TRAINED)
def test_the_same_weights_predict_on_a_gpu_as_on_the_cpu(name):
    on_cpu, on_gpu = (Training(name, device, rich=True) for device in ("cpu", GPU))
    on_gpu.model.load_state_dict(shake(on_cpu.model).state_dict())
    torch.testing.assert_close(on_gpu.predict().cpu(), on_cpu.predict(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize("name", TRAINED)
def test_a_step_in_mixed_precision_never_waits_for_the_gpu(name, precision, graphs):
    training = Training(name, GPU, {"train.precision": precision, "train.cuda_graphs": graphs}, "sss", rich=True)
    for _ in range(2):  # the second is recorded
        training.step(0.75)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = training.step(0.75)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.parametrize("name", ours("metric"))
def test_a_metric_on_a_gpu_equals_that_on_the_cpu(name, request):
    plugin = find(MetricSpec, name)
    if plugin.spec.weights:
        request.getfixturevalue("weights")
    trial = metrics._Trial(Subject(plugin, None))
    with full_precision():
        expected = trial.values()
        torch.testing.assert_close(trial.to(torch.device(GPU)).values().cpu(), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("model", "keys", "sampler"), [("swinlstm_d", TINY_SWIN, "sss"), ("tau", TINY, None)])
def test_a_run_on_a_gpu_scores_about_as_on_the_cpu(model, keys, sampler):
    cpu, gpu = (run(model, keys, sampler=sampler, device=device, out=device[:3]) for device in ("cpu", GPU))
    for row in cpu["tables"][0]["rows"]:
        assert mse(gpu, row["name"]) == pytest.approx(mse(cpu, row["name"]), rel=0.05)


def test_a_resumed_run_ends_as_an_undisturbed_one_within_rounding(steps):  # noqa: F811
    keys = TINY_SWIN | {"model.change": True, "model.drop_path": 0.2, "train.steps": 8, "train.precision": "float32"}
    expected = run("swinlstm_d", keys, device=GPU, out="calm")
    steps.stop_at = 3
    with pytest.raises(KeyboardInterrupt):
        run("swinlstm_d", keys, device=GPU)
    assert mse(run("swinlstm_d", keys, device=GPU), "swinlstm_d + none") == pytest.approx(
        mse(expected, "swinlstm_d + none"), rel=1e-3
    )


def losses(model, keys, **options):
    training = Training(model, GPU, keys, **options)
    return [training.step(progress).item() for progress in np.linspace(0, 0.9, 8)]


@pytest.mark.parametrize("name", TRAINED)
def test_a_cuda_graph_trains_as_plain_steps_do(name):
    replayed, plain = (losses(name, {"train.cuda_graphs": on}, sampler="ss_rss", rich=True) for on in (True, False))
    assert replayed == pytest.approx(plain, rel=0.02)


@pytest.mark.parametrize("compiled", [False, True])
def test_so_it_does_with_accumulation_and_a_probe(compiled):
    keys = {"train.accumulate": 2}
    replayed = losses("convlstm", keys | {"train.compile": compiled, "train.cuda_graphs": True}, sampler="sss")
    assert replayed == pytest.approx(losses("convlstm", keys, sampler="sss"), rel=0.02)


def test_a_run_gives_its_graphs_memory_back():
    def reserved_after_a_run(out):
        run("swinlstm_d", TINY_SWIN | {"train.steps": 8, "train.cuda_graphs": True}, sampler="sss", device=GPU, out=out)
        gc.collect()
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()

    assert reserved_after_a_run("first") >= reserved_after_a_run("second")
