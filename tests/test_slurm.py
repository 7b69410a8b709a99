"""A study on a real one-node Slurm, which the fixture starts on loopback. `tox -e slurm` runs this, as root."""

import getpass
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import vpbench
from conftest import unavailable
from helpers import TINY_SWIN, flags, weight_files

pytestmark = pytest.mark.slurm

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
KillWait=5
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def ask(*words):
    return subprocess.run(words, capture_output=True, text=True).stdout.strip()


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, ask("squeue") + ask("sinfo")
        time.sleep(0.2)


def task_pid(job):
    step = ask("squeue", "--noheader", "--format=%A", f"--jobs={job}") + ".0"
    rows = [line.split() for line in ask("scontrol", "listpids", step).splitlines()[1:]]
    return next(int(pid) for pid, _, _, task, _ in rows if task == "0")


@pytest.fixture
def cluster(monkeypatch):
    if not (shutil.which("slurmctld") and shutil.which("munged") and os.geteuid() == 0):
        unavailable("needs slurm-wlm and munge, and root")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
            ports = [probe.getsockname()[1] for probe in (one, two)]
        host = socket.gethostname().partition(".")[0]
        (home / "slurm.conf").write_text(
            CONFIGURATION.format(home=home, host=host, ports=ports, user=getpass.getuser())
        )
        monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))

        def start(*words):
            stack.callback(stack.enter_context(subprocess.Popen(words)).terminate)

        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        start("munged", "--foreground", "--force", *(f"--{flag}={home}/munge.{name}" for flag, name in files.items()))
        until((home / "munge.socket").exists, 20)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        until(lambda: ask("sinfo", "--noheader", "--format=%T") == "idle", 60)
        yield
        ask("scancel", f"--user={getpass.getuser()}")
        until(lambda: not ask("squeue", "--noheader"), 60)


def test_a_study_ends_through_a_requeue_with_the_weights_of_a_local_run(cluster, cli):
    Path("study.toml").write_text('seeds = 2\n[[entries]]\nmodel = "swinlstm_d"\nsampler = "sss"\n')
    words = "run", "study.toml", "--no-control", *flags(TINY_SWIN | {"train.steps": 150})
    out = Path("our runs; $(touch pwned)")
    on_slurm = *words, "--out", out, "--launcher", "slurm", "--slurm", "time=30", "--slurm", "comment=a b `c`"
    assert "Slurm refused" in cli(*on_slurm, "--slurm", "partition=nowhere").err
    assert "must exceed signal_delay_s" in cli(*on_slurm, "--slurm", "signal_delay_s=1700").err
    assert "Submitted 4 runs" in cli(*on_slurm).out
    assert "Submitted 0 runs; 4 were queued" in cli(*on_slurm).out

    until(lambda: list(out.glob("*/*seed0*/tensorboard")))
    assert {run["status"] for run in vpbench.status(out)} == {"running", "queued"}
    job = next(out.glob("*/swin*seed0*/.slurm-job")).read_text()
    # USR2 is what Slurm sends before the time limit. Not through scancel: while other tasks of the array wait, it
    # sends the signal again and again, and one of them may hit the job as it restarts.
    os.kill(task_pid(job), signal.SIGUSR2)
    until(lambda: "PENDING" in ask("squeue", "--noheader", "--format=%T", f"--jobs={job}"))
    assert any("saved at step" in run["detail"] for run in vpbench.status(out))
    ask("scontrol", "update", f"jobid={job}", "StartTime=now")
    until(lambda: not ask("squeue", "--noheader"))

    assert re.search("Restarts=[1-9]", ask("scontrol", "show", "job", job))
    assert [run["status"] for run in vpbench.status(out)] == ["done"] * 4
    assert cli(*on_slurm).out == cli(*words, "--out", "local", "--jobs", 2).out
    assert weight_files(out) == weight_files("local")
    assert not list(Path().rglob("pwned"))
