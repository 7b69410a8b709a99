"""torch's `meta` device, which has shapes but no values, and on which a large model's operations are counted."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

META = torch.device("meta")


@contextmanager
def autocast_on_meta() -> Iterator[None]:
    """A model may call `torch.autocast(x.device.type)`, which torch refuses for `meta`."""
    original = torch.autocast.__init__

    def start(self: torch.autocast, device_type: str, *args: Any, **kwargs: Any) -> None:
        original(self, "cpu" if device_type == "meta" else device_type, *args, **kwargs)

    torch.autocast.__init__ = start  # type: ignore[method-assign]
    try:
        yield
    finally:
        torch.autocast.__init__ = original  # type: ignore[method-assign]
