"""One batch in several passes or several processes."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load

import vpbench
from helpers import TINY, TINY_SWIN, TOYS, flags, rows, run, weight_files
from test_survival import wait_for
from vpbench import UserError
from vpbench.runtime import process_group
from vpbench.runtime.seeding import seed_globals

KEYS = TINY_SWIN | {"train.batch_size": 5, "train.steps": 6, "eval.clips": 11, "train.lr": 1e-4}


def train(keys=KEYS, **options):
    return run("swinlstm_d", keys, sampler="sss", control=False, **options)


def assert_same_weights(a, b, tolerance):
    one, other = (load(*weight_files(out, "swinlstm*").values()) for out in (a, b))
    torch.testing.assert_close(one, other, atol=tolerance, rtol=0)


def test_accumulation_trains_the_same_weights_within_rounding():
    train(out="whole")
    train(KEYS | {"train.accumulate": 3}, out="parts")
    assert_same_weights("whole", "parts", 2e-5)


def test_recomputing_activations_trains_the_same_weights_even_with_stochastic_depth():
    keys = KEYS | {"model.drop_path": 0.3}
    train(keys, out="kept")
    train(keys | {"train.checkpoint_activations": True}, out="recomputed")
    assert_same_weights("kept", "recomputed", 2e-5)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_trains_and_is_recorded(precision):
    exact, mixed = train(out="exact"), train(KEYS | {"train.precision": precision})
    scores = [rows(board)["swinlstm_d + sss"]["metrics"]["mse"]["mean"] for board in (exact, mixed)]
    assert scores[0] != scores[1] == pytest.approx(scores[0], rel=0.01)
    assert f'"precision": "{precision}"' in next(Path("runs").glob("*/swin*/record.json")).read_text()


@pytest.fixture
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", next(name for name in psutil.net_if_addrs() if name.startswith("lo")))


def torchrun(keys, out, models=("--model", "swinlstm_d", "--sampler", "sss", "--no-control"), **streams):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    words = ["run", *models, "--seeds", "1", "--device", "cpu"]
    return subprocess.Popen(
        [*launcher, "-m", "vpbench", *words, "--out", out, *flags(keys)], stdout=subprocess.PIPE, text=True, **streams
    )


@pytest.mark.slow
def test_two_processes_train_and_score_as_one_does_and_resume(loopback):
    keys = KEYS | {"train.steps": 20, "train.checkpoint_seconds": 0}
    alone = rows(train(keys, out="alone"))
    with torchrun(keys, "team") as process:
        wait_for(process, lambda: list(Path("team").glob("*/*/checkpoint-0000000004*")))
        process.terminate()
    assert [r["status"] for r in vpbench.status("team")] == ["interrupted"]
    with torchrun(keys, "team") as process:
        printed = process.communicate(timeout=250)[0]
    assert (process.returncode, printed.count("== moving_shapes")) == (0, 1)

    assert_same_weights("alone", "team", 5e-5)
    for name, row in rows(vpbench.leaderboard("team").to_dict()).items():
        for metric, cell in row["metrics"].items():
            assert cell["per_frame"] == pytest.approx(alone[name]["metrics"][metric]["per_frame"], rel=1e-3)
            assert cell["per_class"] == pytest.approx(alone[name]["metrics"][metric]["per_class"], rel=1e-3)


FAILING = """
class Everywhere(Tiny):
    def loss(self, context, future, label):
        raise ValueError("in all processes")

class InOne(Tiny):
    def loss(self, context, future, label):
        if os.environ["RANK"] == "1":
            raise ZeroDivisionError("in one process")
        return super().loss(context, future, label)
"""


@pytest.mark.slow
def test_an_error_in_all_processes_ends_the_run_and_an_error_in_one_ends_the_job(loopback):
    Path("m.py").write_text(TOYS.read_text() + FAILING)
    models = "--model", "m.py:Everywhere", "--model", "m.py:InOne"
    with Path("said").open("w") as said, torchrun(TINY, "runs", models, stderr=said) as process:
        try:
            wait_for(process, lambda: "ValueError: in all processes" in Path("said").read_text())
            assert process.wait(30) != 0
        finally:
            for child in psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []:
                child.kill()
    assert "failed in process 1. ZeroDivisionError: in one process" in Path("said").read_text()


def test_torchruns_processes_take_the_gpus_that_were_named(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert process_group.own_device(["cuda:2", "cuda:3"]) == "cuda:3"
    with pytest.raises(UserError, match="a GPU of its own"):
        process_group.own_device(["cuda:2"])


def test_the_gpu_that_a_run_is_on_is_the_one_that_is_seeded(monkeypatch):
    current, seeded = [0], []

    @contextmanager
    def device(chosen):
        current.append(chosen.index)
        yield
        current.pop()

    # As in torch, where manual_seed seeds default_generators[current_device()].
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda seed: seeded.append(current[-1]))
    seed_globals(torch.device("cuda:1"), 0)
    assert seeded == [1]
