"""Checkpoints: safetensors files named by their step and their own digest, so that any damage shows."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from vpbench import console, files
from vpbench.errors import UserError
from vpbench.hashing import bytes_digest, file_digest
from vpbench.records.store import RunFolder

FORMAT_VERSION = 1
KEPT = 2

Groups = dict[str, dict[str, Tensor]]


def serialise(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    # Copies, since safetensors refuses tensors that share memory, as tied weights do.
    return save({key: value.detach().to("cpu", copy=True).contiguous() for key, value in tensors.items()}, metadata)


def write(folder: RunFolder, step: int, groups: Groups, state: dict[str, Any]) -> None:
    tensors = {f"{group}/{key}": value for group, members in groups.items() for key, value in members.items()}
    content = serialise(tensors, {"vpbench": json.dumps(state | {"version": FORMAT_VERSION, "step": step})})
    files.write(folder.checkpoint(step, bytes_digest(content)), content)
    for old in folder.checkpoints()[:-KEPT]:
        old.path.unlink()


def latest(folder: RunFolder) -> Path | None:
    """The newest whole checkpoint. Damaged ones are reported and renamed."""
    for checkpoint in reversed(folder.checkpoints()):
        if file_digest(path := checkpoint.path) == checkpoint.digest:
            return path
        console.say(f"{path} is damaged. Training goes on from the checkpoint before it, or from the start.")
        path.replace(path.with_suffix(".damaged"))
    return None


def read(path: Path) -> tuple[Groups, dict[str, Any]]:
    groups: Groups = {}
    with safe_open(path, "pt") as file:
        state = json.loads(file.metadata()["vpbench"])
        if state["version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a later vpbench. Upgrade vpbench.")
        for name in file.keys():  # noqa: SIM118
            group, _, key = name.partition("/")
            groups.setdefault(group, {})[key] = file.get_tensor(name).clone()
    return groups, state
