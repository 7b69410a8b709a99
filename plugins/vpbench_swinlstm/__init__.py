"""SwinLSTM-D and SwinLSTM-B."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from vpbench.api import ModelSpec, Options, hookimpl

CITATION = "Tang, Li, Zhang and Tang. SwinLSTM. ICCV 2023. arXiv:2308.09891"


class SwinOptions(Options):
    patch: int = Field(2, ge=2, multiple_of=2)
    """The side of a patch."""
    width: int = Field(128, ge=2, multiple_of=2)
    """The width of the embedded patches."""
    window: PositiveInt = 4
    """The side of an attention window."""
    drop_path: float = Field(0.1, ge=0, lt=1)
    """The highest rate of stochastic depth."""
    head_bias: float | None = None
    """The initial bias of the output's logits. Below zero, training starts from a dark frame. Not used with
    model.change."""
    head_gain: PositiveFloat = 1.0
    """Multiplies the head's input. Above 1, a short training leaves less haze on a black background."""
    locality: float = Field(0.0, ge=0)
    """If above 0, each attention head is initialised to attend to a neighbouring token, each in its own direction."""
    change: bool = False
    """Predict a warp of the last frame and a residual, instead of generating the next frame from scratch."""


class SwinDOptions(SwinOptions):
    depths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (2, 6, 2, 6)
    """The blocks of the four cells, in the order in which a frame meets them."""
    heads: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (4, 8, 8, 4)
    """Their attention heads."""

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if any(self.width * factor % heads for factor, heads in zip((1, 2, 4, 2), self.heads, strict=True)):
            raise ValueError("model.heads must divide the cells' widths, which are 1, 2, 4 and 2 times model.width")
        return self


class SwinBOptions(SwinOptions):
    depth: PositiveInt = 12
    """The cell's blocks."""
    heads: PositiveInt = 4
    """Its attention heads."""

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.width % self.heads:
            raise ValueError("model.heads must divide model.width")
        return self


SMALL = {
    "model.patch": 4,
    "model.width": 48,
    "model.drop_path": 0.0,
    "model.head_bias": -2.0,
    "model.locality": 2.0,
    "train.lr": 1e-3,
    "train.muon": 4.0,
}
# At this size time goes with the number of operations more than with their size: hence few blocks and larger batches.
QUICK = SMALL | {"model.width": 20, "model.head_gain": 1.7, "train.lr": 2.5e-3, "train.batch_size": 24}
CHANGE: dict[str, Any] = {"model.change": True, "model.head_gain": 0.3}
# A few hundred steps learn more with less momentum and higher rates. Recorded footage keeps the usual ones.
FAST_OPTIMISER = {"train.lr": 1e-2, "train.muon": 1.5, "train.momentum": 0.8, "train.betas": (0.8, 0.95)}
USUAL_OPTIMISER = {"train.lr": 2.5e-3, "train.muon": 4.0, "train.momentum": 0.9, "train.betas": (0.9, 0.95)}
QUICK_D = QUICK | CHANGE | FAST_OPTIMISER | {"train.batch_size": 32}
PAPER = {
    "train.lr": 1e-4,
    "train.batch_size": 16,
    "train.clips": 2000 * 10_000,
    "train.betas": (0.9, 0.999),
    "train.schedule": "constant",
    "train.warmup": 0.0,
    "train.clip_norm": 0.0,
}
# As the first author gives it in github.com/SongTang-x/SwinLSTM/issues/5.
TAXIBJ = {"model.patch": 4, "model.heads": 8, "model.window": 8, "train.batch_size": 4}


@hookimpl
def vpbench_models() -> list[ModelSpec]:
    return [
        ModelSpec(
            name="swinlstm_d",
            summary="Four SwinLSTM cells in a U: two going down, two going up",
            details="Loads the authors' checkpoints through train.init_from. The label, where allowed, is an embedding "
            "added to every patch; that is ours, not the paper's.",
            citation=CITATION,
            target="vpbench_swinlstm.model:SwinLSTMD",
            options=SwinDOptions,
            width=("width",),
            tuned_on=("quick:moving_shapes",),
            recurrent=True,
            labels=True,
            conditions=("*",),
            scales={
                "quick": QUICK_D | {"model.depths": (1, 1, 1, 1), "model.heads": (4, 4, 4, 4)},
                "small": SMALL | {"model.depths": (2, 2, 2, 2), "model.heads": (4, 4, 4, 4)},
                "quick:recorded": USUAL_OPTIMISER | {"train.batch_size": 24},
                "small:recorded": CHANGE,
                "paper": PAPER,
            },
        ),
        ModelSpec(
            name="swinlstm_b",
            summary="One SwinLSTM cell between a patch embedding and its inverse",
            details="Loads the authors' checkpoints through train.init_from.",
            citation=CITATION,
            target="vpbench_swinlstm.model:SwinLSTMB",
            options=SwinBOptions,
            width=("width",),
            tuned_on=("quick:moving_shapes",),
            recurrent=True,
            labels=True,
            conditions=("*",),
            scales={
                # No norm lies between its cell and its head, whose input therefore starts far smaller.
                "quick": QUICK | {"model.depth": 2, "model.width": 32, "model.head_gain": 8.0},
                "small": SMALL | {"model.depth": 6, "model.head_gain": 8.0},
                "quick:recorded": CHANGE | {"model.head_gain": 1.5},
                "small:recorded": CHANGE | {"model.head_gain": 1.5},
                "paper": PAPER,
                "paper:taxibj": TAXIBJ,
            },
        ),
    ]
