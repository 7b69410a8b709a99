"""One batch in several passes or several processes."""

import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load

import vpbench
from helpers import TINY_SWIN, flags, rows, run, weight_files
from test_survival import wait_for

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


def torchrun(keys, out):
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
    words = ["run", "--model", "swinlstm_d", "--sampler", "sss", "--no-control", "--seeds", "1", "--device", "cpu"]
    return subprocess.Popen(
        [*launcher, "-m", "vpbench", *words, "--out", out, *flags(keys)], stdout=subprocess.PIPE, text=True
    )


@pytest.mark.slow
def test_two_processes_train_and_score_as_one_does_and_resume(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", next(name for name in psutil.net_if_addrs() if name.startswith("lo")))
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
