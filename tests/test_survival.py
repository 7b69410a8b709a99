"""Kills, signals, full disks and crashes. VPBENCH_KILLS sets how many kills the slow test deals out."""

import errno
import fcntl
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import vpbench
from helpers import COMMAND, TINY, TINY_ARFREE, TINY_SWIN, TOYS, command, flags, rows, run, stamps, weight_files
from toys import Diverges, Fragile, Tiny
from vpbench import RunsFailedError, UserError
from vpbench.train.loop import Trainer

SWIN = "swinlstm_d", TINY_SWIN | {"model.drop_path": 0.2, "train.steps": 8}
ARFREE = "arfree", TINY_ARFREE | {"train.average_decay": 0.9, "train.average_every": 2, "train.steps": 8}
EVERY_STEP = {"train.checkpoint_seconds": 0}


@pytest.fixture
def steps(monkeypatch):
    """The steps that were trained. After the one in `stop_at`, the process gets Ctrl-C."""

    class Steps(list):
        stop_at = None

    taken, step = Steps(), Trainer.step

    def counted(self):
        step(self)
        taken.append(self.done)
        if self.done == taken.stop_at:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Trainer, "step", counted)
    return taken


def logs(out):
    return [json.loads(path.read_text())["lines"] for path in sorted(Path(out).rglob("log.json"))]


@pytest.mark.parametrize(("model", "keys", "sampler"), [(*SWIN, "ss"), (*SWIN, "sss"), (*ARFREE, None)])
def test_ctrl_c_saves_and_the_same_command_ends_as_an_undisturbed_run(model, keys, sampler, steps):
    expected = run(model, keys, sampler=sampler, control=False, out="calm")
    steps.clear()
    for steps.stop_at in (3, 5):
        with pytest.raises(KeyboardInterrupt, match="same command"):
            run(model, keys, sampler=sampler, control=False)
    assert [(r["status"], r["detail"]) for r in vpbench.status()] == [("interrupted", "saved at step 5 of 8")]
    assert run(model, keys, sampler=sampler, control=False) == expected
    assert steps == list(range(1, 9))
    assert (weight_files(), logs("runs")) == (weight_files("calm"), logs("calm"))
    assert not list(Path("runs").rglob("checkpoint-*"))


def test_a_damaged_checkpoint_gives_way_to_the_one_before(steps, capsys):
    run(Tiny, TINY, out="calm")
    steps.stop_at = 3
    with pytest.raises(KeyboardInterrupt):
        run(Tiny, TINY | EVERY_STEP)
    latest = max(Path("runs").rglob("checkpoint-*"))
    content = latest.read_bytes()
    latest.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    steps.clear()
    steps.stop_at = None
    run(Tiny, TINY)
    assert f"{latest.name} is damaged" in capsys.readouterr().err
    assert (steps, weight_files()) == ([3, 4], weight_files("calm"))


@pytest.mark.parametrize(
    ("full_at", "left"), [("checkpoint-0000000003", [3, 4]), ("weights", []), ("scores", []), ("leaderboard", [])]
)
def test_a_full_disk_is_named_and_loses_nothing_that_was_saved(full_at, left, steps, monkeypatch):
    expected, write_bytes, full = run(Tiny, TINY | EVERY_STEP, out="calm"), Path.write_bytes, []

    def write(path, content):
        if full or full_at in path.name:
            full.append(write_bytes(path, content[:10]))
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    with monkeypatch.context() as patch, pytest.raises(RunsFailedError, match=r"disk is full|No space left"):
        patch.setattr(Path, "write_bytes", write)
        run(Tiny, TINY | EVERY_STEP)
    steps.clear()
    assert run(Tiny, TINY) == expected
    assert steps == left
    assert not list(Path("runs").rglob("*.partial"))


def test_a_loss_that_turns_nan_ends_that_run_alone_and_is_not_tried_again(steps):
    for _ in range(2):
        steps.clear()
        with pytest.raises(RunsFailedError, match="diverged") as caught:
            run([Diverges, Tiny], TINY)
    found = rows(caught.value.leaderboard.to_dict())
    assert (found["Diverges"]["diverged_seeds"], found["Tiny"]["seeds"], steps) == ([0], [0], [])


def test_predictions_that_are_not_finite_fail_the_run():
    class Infinite(Tiny):
        trained = False

        def predict(self, context, horizon, label, generators):
            return context[:, :1].expand(-1, horizon, -1, -1, -1) / 0

    with pytest.raises(RunsFailedError, match="not finite"):
        run([Infinite, Tiny], TINY)


@pytest.mark.parametrize(
    ("mood", "jobs", "message"),
    [
        ("raise", 1, "on purpose"),
        ("memory", 1, "train.accumulate"),
        pytest.param("crash", 2, "status 3", marks=pytest.mark.slow),
    ],
)
def test_one_runs_failure_stops_no_other_and_is_tried_again(mood, jobs, message):
    Path("mood").write_text(mood)
    with pytest.raises(RunsFailedError, match=message):
        run([Fragile, Tiny], TINY, jobs=jobs)
    before = stamps()
    assert len(before) == 3
    Path("mood").write_text("fine")
    assert rows(run([Fragile, Tiny], TINY))["Fragile"]["seeds"] == [0]
    assert before.items() < stamps().items()


def test_damaged_scores_are_made_again_and_damaged_records_or_weights_are_never_overwritten(steps):
    expected = run(Tiny, TINY)
    folder = next(Path("runs").glob("*/Tiny*"))
    next(folder.glob("scores-*")).write_bytes(b"")
    assert run(Tiny, TINY) == expected
    (folder / "weights.safetensors").write_bytes(b"")
    with pytest.raises(RunsFailedError, match=r"weights\.safetensors is damaged"):
        run(Tiny, TINY, metric="mse_sum")
    (folder / "record.json").write_text("{")
    with pytest.raises(UserError, match="--retrain"):
        run(Tiny, TINY)
    assert len(steps) == 4


def words_for(model, keys, *more):
    sampler = ["--sampler", "sss", "--no-control"] if model == "swinlstm_d" else []
    return ["run", "--model", model, *sampler, "--seeds", "2", *flags(keys), *more]


def wait_for(process, condition, seconds=200):
    deadline = time.monotonic() + seconds
    while process.poll() is None and not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def outcome(out):
    return weight_files(out), vpbench.leaderboard(out).to_dict(), Path(out, "leaderboard.md").read_text("utf-8")


# A kill lands when a file like this appears, or a moment later.
MOMENTS = {
    "a checkpoint's write": "*/*/.checkpoint-*.partial",
    "training": "*/*/checkpoint-*",
    "evaluation": "*/*/weights.safetensors",
    "a table's write": ".leaderboard.lock",
}


@pytest.mark.slow
@pytest.mark.parametrize(("model", "keys"), [SWIN, ARFREE], ids=["swinlstm_d", "arfree"])
def test_kill_9_at_any_moment_changes_no_bit_and_leaves_no_worker(model, keys):
    kills, rng = int(os.environ.get("VPBENCH_KILLS", 4)), random.Random(0)
    words = words_for(model, keys | EVERY_STEP | {"train.steps": 30, "eval.clips": 24}, "--jobs", "2")
    assert command(*words, "--out", "calm").returncode == 0
    landed = 0
    for round_ in range(kills // len(MOMENTS)):
        out = Path(f"rough{round_}")
        for moment, pattern in MOMENTS.items():
            there = set(out.glob(pattern))
            with subprocess.Popen([*COMMAND, *words, "--out", out], stdout=subprocess.DEVNULL) as process:
                wait_for(process, lambda out=out, pattern=pattern, there=there: set(out.glob(pattern)) - there)
                time.sleep(rng.random() * {"training": 0.3, "a checkpoint's write": 0}.get(moment, 0.03))
                workers = psutil.Process(process.pid).children() if process.poll() is None else []
                process.kill()
            landed += process.returncode == -signal.SIGKILL
            alive = psutil.wait_procs(workers, timeout=0)[1]
            deadline = time.monotonic() + 20
            while alive and time.monotonic() < deadline:
                alive = [worker for worker in alive if worker.is_running() and not _has_ended(worker)]
                time.sleep(0.01)
            assert not alive
        assert command(*words, "--out", out).returncode == 0
        assert outcome(out) == outcome("calm")
    print(f"{landed} of {kills} kills landed")
    assert landed >= 0.75 * kills


def _has_ended(worker):
    try:
        return worker.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_sigterm_makes_every_worker_save_and_says_how_to_go_on():
    words = words_for(SWIN[0], SWIN[1] | {"train.steps": 100_000}, "--jobs", "2")
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True) as process:
        wait_for(process, lambda: len(list(Path("runs").glob("*/*/tensorboard"))) == 2)
        process.terminate()
        assert "Run the same command again" in process.communicate(timeout=100)[1]
    assert process.returncode == 130
    assert [(r["status"], r["detail"][:8]) for r in vpbench.status()] == [("interrupted", "saved at")] * 2


POOLED = """
import multiprocessing, time

class Pooled(Tiny):
    pool = None

    def loss(self, context, future, label):
        if Pooled.pool is None:
            with multiprocessing.get_context("fork").Pool(1) as brief:  # its end is a SIGTERM, in mid-task
                brief.apply_async(time.sleep, [600])
                time.sleep(0.1)
            Pooled.pool = multiprocessing.get_context("fork").Pool(1)
            Pooled.pool.apply_async(time.sleep, [600])
            Path(f"{os.getpid()}.pid").touch()
        return super().loss(context, future, label)
"""


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["worker", "command"])
def test_a_kill_leaves_nothing_of_a_models_process_pool(victim):
    Path("pooled.py").write_text(TOYS.read_text() + POOLED)
    words = words_for("pooled.py:Pooled", TINY | {"train.steps": 10**6}, "--jobs", "2")
    with Path("said").open("w") as said:
        process = psutil.Popen([*COMMAND, *words], stderr=said)
    family = [process]
    try:
        wait_for(process, lambda: len(list(Path().glob("*.pid"))) == 2)
        family += process.children(recursive=True)
        assert len(family) == 5
        if victim == "worker":
            os.kill(int(next(Path().glob("*.pid")).stem), signal.SIGKILL)
            wait_for(process, lambda: "status -9" in Path("said").read_text(), seconds=20)
            family += process.children(recursive=True)
            process.terminate()
            assert process.wait(60) == 130
            assert any(r["detail"].startswith("saved at") for r in vpbench.status())
        else:
            process.kill()
        deadline = time.monotonic() + 20
        while not all(map(_has_ended, family)):
            assert time.monotonic() < deadline
            time.sleep(0.01)
    finally:
        for member in {*family, *([] if _has_ended(process) else process.children(recursive=True))}:
            if not _has_ended(member):
                member.kill()
        process.wait()


def test_a_file_system_without_locks_is_refused(monkeypatch):
    def flock(*given):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.raises(UserError, match="has no file locks"):
        run(Tiny, TINY)


@pytest.mark.slow
def test_two_commands_on_one_folder_train_nothing_twice():
    words = [*COMMAND, *words_for(SWIN[0], SWIN[1] | {"train.steps": 40}, "--jobs", "1")]
    both = [subprocess.Popen(words, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    first, second = (process.communicate(timeout=250)[0] for process in both)
    assert [process.returncode for process in both] == [0, 0]
    assert first == second
    assert [len(list(folder.iterdir())) for folder in Path("runs").glob("*/*/tensorboard")] == [1, 1]
