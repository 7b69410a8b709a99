"""The harness's own `--set` keys: `train.*` and `eval.*`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from vpbench.api import Options

Scale = Literal["quick", "small", "paper"]
Precision = Literal["float32", "bfloat16", "float16"]
Beta = Annotated[float, Field(ge=0, lt=1)]

MAX_CLIPS = 1_000_000

SCALES: dict[str, dict[str, Any]] = {
    "quick": {"train.clips": 4800, "eval.clips": 128},
    "small": {"train.clips": 48_000, "eval.clips": 256},
    "paper": {"train.clips": 2_000_000, "train.validations": 50, "train.validation_clips": 128},
}
DEFAULT_MUON = {"quick": 2.0, "small": 2.0}
"""`train.muon` for a model that does not set it, and has weights that Muon would train."""


class Train(Options):
    clips: NonNegativeInt | None = None
    """The training budget, in clips. At quick and small it is the same for every model."""
    steps: NonNegativeInt | None = None
    """The budget in optimiser steps instead."""
    epochs: float | None = Field(None, gt=0, le=1e9)
    """The budget in passes over the training clips instead. Every window of the footage counts as a clip."""
    flop: PositiveFloat | None = None
    """The budget in floating-point operations instead, counted as three times those of the loss's forward pass."""
    parameters: int | None = Field(None, ge=1, le=10**10)
    """Scale the model's width until it has about this many parameters."""
    batch_size: int = Field(8, ge=1, le=65_536)
    """Clips in an optimiser step, summed over all processes."""
    lr: PositiveFloat = 2e-3
    """The peak learning rate."""
    muon: NonNegativeFloat = 0.0
    """Above 0, Muon trains the linear and convolutional weights in AdamW's place, at this many times train.lr.
    At quick and small, it is 2 for a model that sets none."""
    momentum: Beta = 0.9
    """Muon's momentum."""
    betas: tuple[Beta, Beta] = (0.9, 0.95)
    """AdamW's betas."""
    weight_decay: NonNegativeFloat = 0.0
    """The decoupled weight decay."""
    schedule: Literal["linear", "cosine", "constant", "one_cycle"] = "linear"
    """How the learning rate falls after the warm-up."""
    warmup: float = Field(0.1, ge=0, lt=1)
    """The fraction of the steps over which the learning rate warms up."""
    clip_norm: NonNegativeFloat = 1.0
    """The largest gradient norm; 0 does not clip."""
    average_decay: Beta = 0.0
    """If above 0, evaluate an exponential moving average of the weights, with this decay."""
    average_every: PositiveInt = 1
    """Steps between updates of that average."""
    init_from: Path | Annotated[tuple[Path, ...], Field(min_length=1)] | None = None
    """Weights to start from (safetensors, or a torch state dict), or a list with one file for each seed. With
    train.steps=0 they are only evaluated."""
    select: str = "last"
    """Evaluate the `last` weights, the `best` by validation MSE, or the best by the metric of this name."""
    precision: Literal["auto"] | Precision = "auto"
    """`auto` uses mixed precision where the hardware makes that faster."""
    validations: NonNegativeInt = 4
    """How many times validation MSE is measured. This and train.validation_clips are lowered until validation costs at
    most a tenth of the training, unless you set either of them or train.select."""
    validation_clips: int = Field(16, ge=1, le=1024)
    """How many clips each validation uses."""
    accumulate: PositiveInt = 1
    """Accumulate each batch's gradient over this many passes, to save memory. Changing it retrains only a model with
    batch norm."""
    checkpoint_activations: bool = False
    """Recompute a recurrent model's steps in the backward pass, to save memory."""
    compile: bool = False
    """Run the loss through torch.compile. Changing it retrains nothing."""
    cuda_graphs: bool = False
    """On CUDA, record a training step once and replay it without running the model's Python. All built-in models
    allow that. Changing it retrains nothing."""
    checkpoint_seconds: NonNegativeFloat = 180
    """Seconds between checkpoints, of training and of scoring."""

    @field_validator("select")
    @classmethod
    def _one_name_for_mse(cls, select: str) -> str:
        return "best" if select == "mse" else select

    @field_validator("init_from")
    @classmethod
    def _absolute(cls, given: Path | tuple[Path, ...] | None) -> Path | tuple[Path, ...] | None:
        if given is None:
            return None
        if isinstance(given, Path):
            whole = "," not in str(given) or given.expanduser().exists()
            given = (given,) if whole else tuple(Path(part.strip()) for part in str(given).split(","))
        paths = tuple(path.expanduser().absolute() for path in given)
        return paths if len(paths) > 1 else paths[0]


HOW_IT_RUNS = {"accumulate", "checkpoint_activations", "checkpoint_seconds", "compile", "cuda_graphs"}
VALIDATION = {"validations", "validation_clips"}  # these change the result only where they select the weights


class ClipSelection(Options):
    """The `eval.*` keys that belong to the protocol."""

    clips: int | None = Field(None, ge=1, le=MAX_CLIPS)
    """How many clips are scored, or `all`."""
    overlap: bool = False
    """Let scored clips share frames."""

    @field_validator("clips", mode="before")
    @classmethod
    def _read_all(cls, clips: Any) -> Any:
        return None if clips == "all" else clips


class Predict(Options):
    """The `eval.*` keys that belong to an entry."""

    samples: int = Field(1, ge=1, le=1000)
    """Futures that a stochastic model draws for each clip."""
    batch_size: PositiveInt | None = None
    """Clips at a time; by default as many as suit the frame size. It is halved when memory runs out.
    Scores do not depend on it."""
    precision: Precision = "float32"
    """The precision in which the model predicts. Metrics are never computed in reduced precision."""
