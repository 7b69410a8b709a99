"""Digests, and the random streams that derive from them."""

import hashlib
import json
from pathlib import Path

import numpy as np


def digest(value: object) -> str:
    """Sixteen hex digits that stand for a JSON value."""
    return bytes_digest(json.dumps(value, sort_keys=True).encode())


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def derive_seed(*parts: object) -> int:
    """Every random choice starts from (seed, purpose, step), so no generator's state need be stored to resume."""
    return int(digest(parts), 16) >> 1


def stream(*parts: object) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*parts))
