"""Which runs Slurm still holds."""

import getpass
import shutil
import subprocess

from vpbench import files
from vpbench.errors import UserError
from vpbench.records.store import RunFolder

JOB_FILE = ".slurm-job"


def job_of(run: RunFolder) -> str:
    path = run.path / JOB_FILE
    return path.read_text() if path.exists() else ""


def remember_job(run: RunFolder, job: str) -> None:
    files.write(run.path / JOB_FILE, job)


def slurm_states() -> dict[str, str]:
    """The state of each of this user's jobs that has not ended."""
    if shutil.which("squeue") is None:
        return {}
    command = ["squeue", "--noheader", "--array", "--format=%i %T", f"--user={getpass.getuser()}"]
    reply = subprocess.run(command, capture_output=True, text=True)
    if reply.returncode:
        raise UserError(f"squeue failed: {reply.stderr.strip()}")
    return dict(line.split(maxsplit=1) for line in reply.stdout.splitlines())
