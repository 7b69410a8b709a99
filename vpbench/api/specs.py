"""What a plugin says of itself. A spec is plain data: the code that it points to is imported only when it runs."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from vpbench.api.dataset import DataOptions, Download
from vpbench.api.options import Options
from vpbench.api.task import Task
from vpbench.api.weights import Weights

API_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Spec:
    kind: ClassVar[str]

    name: str
    summary: str
    target: Any
    """The implementation, as `"module:attribute"`."""
    options: type[Options] = Options
    details: str = ""
    """The formula or method, for `vpbench describe`."""
    citation: str = ""
    revision: int = 1
    """Raise it whenever the same options would give another result."""
    api: int = 1
    """The version of the plugin API that this was written for."""
    check: Callable[[Task, Any], str | None] | None = None
    """Given the task and the options, the reason why this plugin cannot take them, or None."""

    def load(self) -> Any:
        return pkgutil.resolve_name(self.target) if isinstance(self.target, str) else self.target


Scales = Mapping[str, Mapping[str, Any]]
"""`--set` keys and values for each scale.

On top of `"quick"` come those under `"quick:recorded"` for recorded footage, then those under `"quick:kth"` for that
dataset; likewise for the other scales.
"""


@dataclass(frozen=True, kw_only=True)
class ModelSpec(Spec):
    kind = "model"

    scales: Scales = field(default_factory=dict)
    recurrent: bool = False
    sampler: str = "none"
    """The sampler of a recurrent model when the user names none."""
    labels: bool = False
    """Whether it can run under `frames+label`."""
    conditions: tuple[str, ...] = ()
    """The other conditions that it takes, such as `actions`; `*` for whichever its task lists."""
    stochastic: bool = False
    trained: bool = True
    """False for a model with no gradient steps, which may look at the training clips in `fit`."""
    weights: tuple[Weights, ...] = ()
    """Pretrained weights that it loads. They count in a run's identity, and tables show them as pretraining."""
    space: Mapping[str, str | Sequence[Any]] = field(default_factory=dict)
    """What `--tune` searches besides the learning rate: `{"model.dropout": "0..0.5", "model.kernel": [3, 5]}`."""
    width: tuple[str, ...] = ()
    """The options that `train.parameters` scales, all by one factor. Each is a whole number, or a tuple of them."""
    tuned_on: tuple[str, ...] = ()
    """Where its learning rate was tuned by hand, as `"SCALE:DATASET"`. Tables count it as tuned there."""

    def __post_init__(self) -> None:
        for name in ("width", "tuned_on"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))


@dataclass(frozen=True, kw_only=True)
class SamplerSpec(Spec):
    kind = "sampler"


@dataclass(frozen=True, kw_only=True)
class DatasetSpec(Spec):
    """Its target is a function of (root, options) that returns a `Listing`."""

    kind = "dataset"

    options: type[DataOptions] = DataOptions
    scales: Scales = field(default_factory=dict)
    embedded: bool = False
    """True if it needs no files."""
    recorded: bool = False
    """True for footage from a camera. At quick and small it is augmented, and models take their recipes for it."""
    terms: str = ""
    homepage: str = ""
    downloads: tuple[Download, ...] = ()
