"""What is recorded beside a run's identity. No paths, host names or user names."""

import platform
import subprocess
from importlib.metadata import version
from typing import Any


def environment(providers: dict[str, str]) -> dict[str, Any]:
    packages = {name: version(name) for name in ("vpbench", "torch", "numpy")}
    return {
        "versions": {"python": platform.python_version()} | packages | providers,
        "system": f"{platform.system()} {platform.machine()}",
        "git": _git_state(),
    }


def _git_state() -> str | None:
    """Of the working directory, where the user's study and code are."""
    command = ["git", "describe", "--always", "--dirty", "--exclude=*", "--abbrev=12"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip() or None
    except OSError, subprocess.TimeoutExpired:
        return None
