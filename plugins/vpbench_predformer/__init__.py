"""PredFormer: gated transformers over space and time, with no recurrence and no convolution."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from vpbench.api import ModelSpec, Options, hookimpl


class PredFormerOptions(Options):
    order: Literal["tsst", "stts", "tst", "sts", "ts", "st", "fac_ts", "fac_st", "full"] = "tsst"
    """The paper's nine variants. A layer attends over time (t) and space (s) in this order; `fac_ts` has all its
    blocks over time before those over space; `full` attends over both at once. As in the authors' code, `fac_st`
    reads its output tokens in the wrong order."""
    layers: PositiveInt = 6
    """How many times each block of `model.order` is repeated (the authors' Ndepth)."""
    patch: PositiveInt = 8
    """The side of a patch."""
    width: int = Field(256, ge=2, multiple_of=2)
    """A token's channels."""
    head_width: PositiveInt = 32
    """The width of an attention head."""
    mlp_ratio: PositiveInt = 4
    """The width of the gated feed-forward layer, as a multiple of a token's."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout after attention and in the feed-forward layer."""
    drop_path: float = Field(0.0, ge=0, lt=1)
    """Stochastic depth, the same in every block."""
    change: bool = False
    """Predict the change from the last frame, instead of generating the frames from scratch."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.width % self.head_width:
            raise ValueError("model.head_width must divide model.width")
        return self


QUICK = {
    "model.layers": 2,
    "model.width": 64,
    "model.head_width": 8,
    "model.mlp_ratio": 2,
    "train.lr": 7e-3,
}
SMALL = QUICK | {"model.layers": 3, "model.width": 128, "model.head_width": 16, "train.lr": 3e-3}
RECORDED = {"model.change": True}
PAPER = {
    "train.clips": 2000 * 10_000,
    "train.batch_size": 16,
    "train.lr": 1e-3,
    "train.betas": (0.9, 0.999),
    "train.weight_decay": 0.01,
    "train.schedule": "one_cycle",
    "train.warmup": 0.3,
    "train.clip_norm": 0.0,
}
TAXIBJ = {
    "model.order": "sts",
    "model.layers": 2,
    "model.patch": 4,
    "model.dropout": 0.1,
    "model.drop_path": 0.1,
    "train.epochs": 200,
}
WEATHERBENCH = {
    "model.order": "fac_ts",
    "model.layers": 4,
    "model.patch": 4,
    "model.mlp_ratio": 2,
    "model.dropout": 0.1,
    "model.drop_path": 0.25,
    "train.epochs": 50,
    "train.lr": 5e-4,
    "train.schedule": "cosine",
    "train.warmup": 0.0,
}


@hookimpl
def vpbench_models() -> list[ModelSpec]:
    return [
        ModelSpec(
            name="predformer",
            summary="Gated transformers that attend over time and space in turn; one shot",
            details="It predicts as many frames as it is given, and feeds them back for more, in training too.",
            citation="Tang et al. Video Prediction Transformers without Recurrence or Convolution. arXiv:2410.04733",
            target="vpbench_predformer.model:PredFormer",
            options=PredFormerOptions,
            width=("width",),
            tuned_on=("quick:moving_shapes",),
            labels=True,
            conditions=("*",),
            scales={
                "quick": QUICK,
                "small": SMALL,
                "quick:recorded": RECORDED,
                "small:recorded": RECORDED,
                "paper": PAPER,
                "paper:taxibj": TAXIBJ,
                "paper:weatherbench": WEATHERBENCH,
            },
        )
    ]
