"""Choosing the device and the precision."""

import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from vpbench.errors import UserError

LARGE_MODEL = 3_000_000  # parameters; below this, a step's time goes to per-operation overhead, and casts add to it


def devices(requested: str) -> list[str]:
    """The devices that runs are shared out over."""
    gpus = [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    mps = ["mps"] if torch.backends.mps.is_available() else []
    if requested == "auto":
        requested = os.environ.get("VPBENCH_DEVICE") or requested
    if requested == "auto":
        return gpus or mps or ["cpu"]
    chosen = gpus if requested == "cuda" else requested.split(",")
    if not chosen or not set(chosen) <= {"cpu", *gpus, *mps}:
        raise UserError(f"--device {requested} is not available. This machine has: {', '.join([*gpus, *mps, 'cpu'])}.")
    return chosen


def training_precision(requested: str, device: torch.device, parameters: int) -> str:
    if requested != "auto":
        return requested
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        return "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native and parameters >= LARGE_MODEL else "float32"


def autocast(device: torch.device, precision: str) -> AbstractContextManager[object]:
    mixed = precision != "float32"
    return torch.autocast(device.type, getattr(torch, precision) if mixed else None, enabled=mixed)


@contextmanager
def full_precision() -> Iterator[None]:
    """No gradients, no autocast of a caller, and no TensorFloat-32, which GPUs otherwise use for convolutions."""
    backends: Any = torch.backends.cudnn.conv, torch.backends.cudnn.rnn, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


@contextmanager
def tuned_convolutions(parameters: int) -> Iterator[None]:
    """cuDNN tries its kernels on each new shape and keeps the fastest. Only a large model repays those seconds."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = before or parameters >= LARGE_MODEL
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} {torch.backends.cpu.get_cpu_capability() if device.type == 'cpu' else device.type}"


def is_out_of_memory(error: BaseException) -> bool:
    words = "out of memory", "can't allocate memory"
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(w in str(error) for w in words)
