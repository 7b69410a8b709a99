"""Taking weights that OpenSTL trained: a model's state dict, or that of its Lightning module."""

import json
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from torch import Tensor

from vpbench.api import Model

NO_KEYS = "$^"  # a pattern that matches none


class Source(NamedTuple):
    """Their tensors behind one of ours."""

    keys: tuple[str, ...]
    join: Callable[..., Tensor] = lambda tensor: tensor


def load(model: Model, state: dict[str, Tensor], sources: Mapping[str, Source], unused: str = NO_KEYS) -> None:
    """Our own state dict loads as it is. `unused` is a pattern for the keys that never reach their output.

    A parameter with no source, such as those that read conditions, keeps its first value.
    """
    own = model.state_dict()
    if len(own.keys() & state.keys()) > len(own) / 2:
        model.load_state_dict(state)
        return
    state = {key.removeprefix("model."): tensor for key, tensor in state.items()}
    needed = {key for source in sources.values() for key in source.keys}
    lacking = sorted(needed - state.keys())
    extra = sorted(key for key in state.keys() - needed if not re.search(unused, key))
    if lacking or extra:  # in the words of load_state_dict
        raise RuntimeError(f"Missing key(s): {json.dumps(lacking)}\nUnexpected key(s): {json.dumps(extra)}")
    model.load_state_dict(own | {name: one.join(*(state[key] for key in one.keys)) for name, one in sources.items()})


def renamed(model: Model, names: Mapping[str, str]) -> dict[str, Source]:
    """For those of our keys whose start a pattern matches. The first pattern that does gives their name."""
    sources = {}
    for key in model.state_dict():
        for ours, theirs in names.items():
            if match := re.match(ours, key):
                sources[key] = Source((match.expand(theirs) + key[match.end() :],))
                break
    return sources
