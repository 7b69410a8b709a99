"""Two diffusion models with a table of 1,000 noise levels: MCVD, and the Diffusion Forcing transformer."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from vpbench.api import AtPrediction, ModelSpec, Options, hookimpl

LEVELS = 1000
Solver = Literal["ddpm", "ddim", "dpmpp"]


class DiffusionOptions(Options):
    clean_target: bool = False
    """Predict the clean frames, with equal loss weight at all noise levels. The authors' targets need the network to
    cancel the noise in its input, which a tiny one never learns."""
    noise_scale: PositiveFloat = 1.0
    """Multiplies every noise level. A small model learns motion mostly at high noise."""
    change: bool = False
    """Estimate the clean frames by warping the last known one."""

    @model_validator(mode="after")
    def _change_is_clean(self) -> Self:
        if self.change and not self.clean_target:
            raise ValueError("model.change needs model.clean_target=true")
        return self


class MCVDOptions(DiffusionOptions):
    block: PositiveInt = 5
    """Frames that are denoised together; at most the horizon is used."""
    past: PositiveInt | None = None
    """How many of the latest frames a block is given; by default, and at most, the context's length."""
    masking: float = Field(0.0, ge=0, lt=1)
    """The share of training clips whose past is blanked out. The authors' models that also generate have 0.5."""
    width: int = Field(64, ge=4, multiple_of=4)
    """The U-Net's first width (the authors' ngf)."""
    multiples: tuple[PositiveInt, ...] = Field((1, 2, 3, 4), min_length=1)
    """Each level's width, as a multiple of that. Each level halves the frame."""
    depth: PositiveInt = 2
    """Residual blocks at each level on the way down; there is one more on the way up."""
    attention_from: NonNegativeInt = 1
    """The first level, counted from 0, that has attention. The middle always has it."""
    head_width: PositiveInt = 64
    """The width of an attention head. A narrower level has one head."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """Dropout in the residual blocks."""
    solver: Annotated[Solver, AtPrediction] = "ddpm"
    """The authors' ancestral sampler, DDIM, or DPM-Solver++ (2M)."""
    solver_steps: Annotated[int, AtPrediction] = Field(100, ge=1, le=LEVELS)
    """The solver's steps for each block."""

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        widths = [self.width * multiple for multiple in (*self.multiples[self.attention_from :], self.multiples[-1])]
        if any(width > self.head_width and width % self.head_width for width in widths):
            raise ValueError(f"model.head_width must divide the widths that have attention: {sorted(set(widths))}")
        return self


class ForcingOptions(DiffusionOptions):
    patch: PositiveInt = 4
    """The side of a patch."""
    width: PositiveInt = 768
    """A token's channels."""
    depth: PositiveInt = 12
    """The transformer's blocks."""
    head_width: int = Field(64, ge=6, multiple_of=2)
    """The width of an attention head."""
    mlp_ratio: PositiveInt = 4
    """The width of the feed-forward layer, as a multiple of a token's."""
    rotary_base: float = Field(10_000.0, ge=1)
    """The base of the rotary embedding, whose frequencies fall from 1 towards 1 / base. A narrow head has few
    frequencies, so it needs a small base."""
    locality: NonNegativeFloat = 0.0
    """How strongly the heads start out looking at nearby patches."""
    snr_decay: float = Field(0.9, ge=0, lt=1)
    """In the loss weight, how much of a frame's signal is taken to reach the next frame."""
    clean_context: float = Field(0.0, ge=0, le=1)
    """The share of context frames that training leaves without noise, and out of the loss."""
    solver: Annotated[Solver, AtPrediction] = "ddim"
    """The authors' DDIM, the ancestral sampler, or DPM-Solver++ (2M)."""
    solver_steps: Annotated[int, AtPrediction] = Field(50, ge=1, le=LEVELS)
    """The solver's steps for each chunk."""
    chunk: Annotated[PositiveInt | None, AtPrediction] = None
    """Frames that are denoised together, while later ones stay pure noise: by default all, and 1 is autoregressive."""
    guidance: Annotated[NonNegativeFloat, AtPrediction] = 1.0
    """The scale of vanilla history guidance. Any but 1 doubles the cost."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.width % self.head_width:
            raise ValueError("model.head_width must divide model.width")
        if self.guidance != 1 and (self.change or self.clean_context == 1):
            raise ValueError(
                "model.guidance needs a model that can do without its context: "
                "one trained with model.change=false and model.clean_context below 1"
            )
        return self


RECORDED = {"model.change": True}
TINY_DIFFUSION = {"model.clean_target": True, "model.solver": "ddim", "model.solver_steps": 5}

MCVD_QUICK = TINY_DIFFUSION | {
    "model.noise_scale": 2.0,
    "model.width": 16,
    "model.multiples": (1, 2, 4),
    "model.depth": 1,
    "model.attention_from": 3,
    "model.dropout": 0.0,
    "train.lr": 3e-3,
}
MCVD_SMALL = MCVD_QUICK | {
    "model.noise_scale": 1.0,
    "model.width": 32,
    "model.attention_from": 2,
    "model.solver_steps": 10,
    "train.lr": 2e-3,
}


def _mcvd_paper(width: int, steps: int, warmup: int, lr: float) -> dict[str, float]:
    sizes = {"model.width": width, "model.head_width": width}
    return sizes | {"train.steps": steps, "train.warmup": warmup / steps, "train.lr": lr}


MCVD_PAPER = _mcvd_paper(64, 700_000, 1000, 2e-4) | {
    "train.batch_size": 64,
    "train.betas": (0.9, 0.999),
    "train.schedule": "constant",
    "train.average_decay": 0.999,
}

FORCING_QUICK = TINY_DIFFUSION | {
    "model.noise_scale": 32.0,
    "model.clean_context": 0.9,
    "model.patch": 8,
    "model.width": 96,
    "model.depth": 4,
    "model.head_width": 16,
    "model.mlp_ratio": 2,
    "model.rotary_base": 8.0,
    "model.locality": 6.0,
    "train.lr": 4e-3,
}
FORCING_SMALL = FORCING_QUICK | {
    "model.noise_scale": 16.0,
    "model.width": 128,
    "model.depth": 6,
    "model.solver_steps": 10,
    "train.lr": 2e-3,
}
FORCING_PAPER = {
    "train.steps": 200_000,
    "train.batch_size": 96,
    "train.accumulate": 12,
    "train.lr": 1e-4,
    "train.betas": (0.9, 0.99),
    "train.weight_decay": 1e-3,
    "train.schedule": "constant",
    "train.warmup": 0.05,
    "train.average_decay": 0.9999,
}


@hookimpl
def vpbench_models() -> list[ModelSpec]:
    return [
        ModelSpec(
            name="mcvd",
            summary="Diffusion of a block of frames by a U-Net that is given the past as channels, block after block",
            details="The authors' concat variant, for prediction. Conditions are added to the noise level's embedding.",
            citation="Voleti, Jolicoeur-Martineau and Pal. MCVD: Masked Conditional Video Diffusion. NeurIPS 2022",
            target="vpbench_diffusion.mcvd:MCVD",
            options=MCVDOptions,
            width=("width", "head_width"),
            tuned_on=("quick:moving_shapes",),
            labels=True,
            conditions=("*",),
            stochastic=True,
            scales={
                "quick": MCVD_QUICK,
                "small": MCVD_SMALL,
                "quick:recorded": RECORDED,
                "small:recorded": RECORDED,
                "paper": MCVD_PAPER,
                "paper:moving_mnist": {"model.past": 5},
                "paper:kth": _mcvd_paper(96, 400_000, 5000, 2e-4),
                "paper:bair": _mcvd_paper(192, 450_000, 5000, 1e-4),
                "paper:ucf101": _mcvd_paper(288, 1_050_000, 5000, 1e-4)
                | {"model.block": 4, "model.past": 4, "train.batch_size": 32},
            },
        ),
        ModelSpec(
            name="diffusion_forcing",
            summary="A diffusion transformer over the whole clip, with a noise level for each frame",
            details="The authors' DiT, on pixels. Each frame's conditions are added to its noise level's embedding.",
            citation="Chen et al. Diffusion Forcing. NeurIPS 2024. "
            "Song et al. History-Guided Video Diffusion. ICML 2025",
            target="vpbench_diffusion.forcing:DiffusionForcing",
            options=ForcingOptions,
            width=("width",),
            tuned_on=("quick:moving_shapes",),
            labels=True,
            conditions=("*",),
            stochastic=True,
            scales={
                "quick": FORCING_QUICK,
                "small": FORCING_SMALL,
                "quick:recorded": RECORDED,
                "small:recorded": RECORDED,
                "paper": FORCING_PAPER,
            },
        ),
    ]
