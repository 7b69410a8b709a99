"""ARFree: a diffusion model that predicts any tuple of future frames straight from the context."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from vpbench.api import AtPrediction, ModelSpec, Options, Task, hookimpl


class ARFreeOptions(Options):
    tuple_frames: PositiveInt = 5
    """Frames that are denoised together (Ff); at most the horizon is used."""
    motion: bool = True
    """Use the motion encoder and predictor."""
    consistency: NonNegativeFloat = 0.1
    """The weight λ of the loss on two tuples' common frames; 0 is the ablation without it."""
    autoregressive: bool = False
    """The autoregressive ablation: train on the next tuple only, and feed predictions back as context."""
    motion_width: PositiveInt = 64
    """The motion encoder's first width (w)."""
    motion_depth: NonNegativeInt = 6
    """The motion predictor's blocks (L)."""
    patch: int = Field(4, ge=2)
    """The side of a patch."""
    widths: tuple[PositiveInt, PositiveInt] = (256, 512)
    """The hourglass's two widths."""
    depths: tuple[PositiveInt, PositiveInt] = (2, 10)
    """Its layers at each level."""
    feed_forward: tuple[PositiveInt, PositiveInt] = (768, 1536)
    """Its feed-forward widths."""
    mapping: tuple[NonNegativeInt, PositiveInt, PositiveInt] = (2, 256, 768)
    """The mapping network's depth, width and feed-forward width."""
    head_width: int = Field(64, ge=8, multiple_of=8)
    """The width of an attention head."""
    neighbourhood: PositiveInt = 7
    """The side of the first level's attention window (K)."""
    sigma_min: PositiveFloat = 0.001
    """The lowest noise level."""
    sigma_max: PositiveFloat = 1000.0
    """The highest noise level."""
    sigma_size: PositiveInt | None = None
    """D in the formula of the training noise; by default the frame's longer side. Larger means noisier."""
    weighting: Literal["paper", "uniform"] = "paper"
    """The loss weight w(σ). The paper's gives little weight to high noise levels, where a small model learns motion."""
    skip: bool = True
    """EDM's skip connection from the noisy input. A tiny network never learns to cancel it, and leaves speckle."""
    change: bool = False
    """Diffuse the difference from the last context frame, and estimate it by warping that frame."""
    solver: Annotated[Literal["multistep", "heun", "dpmpp"], AtPrediction] = "multistep"
    """The authors' fourth-order linear multistep method, Heun's, or DPM-Solver++ (2M)."""
    solver_steps: Annotated[int, AtPrediction] = Field(50, ge=1, le=1000)
    """The solver's steps."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(width % self.head_width for width in self.widths):
            raise ValueError("model.head_width must divide both of model.widths")
        if self.mapping[1] % 2:
            raise ValueError("the width in model.mapping must be even")
        if self.sigma_min >= self.sigma_max:
            raise ValueError("model.sigma_min must be below model.sigma_max")
        return self


def _check(task: Task, options: ARFreeOptions) -> str | None:
    if options.motion and task.context < 2:
        return "its motion encoder needs two context frames. Raise data.context, or set model.motion=false"
    observed = [condition.name for condition in task.conditions if condition.kind == "observed"]
    if options.autoregressive and observed:
        return f"its autoregressive twin would need the future's {observed[0]}"
    return None


QUICK = {
    "model.tuple_frames": 2,
    "model.motion_width": 8,
    "model.motion_depth": 1,
    "model.widths": (32, 64),
    "model.depths": (1, 1),
    "model.feed_forward": (48, 96),
    "model.mapping": (1, 48, 96),
    "model.head_width": 32,
    "model.neighbourhood": 5,
    "model.sigma_min": 0.2,
    "model.sigma_max": 80.0,
    "model.sigma_size": 512,
    "model.weighting": "uniform",
    "model.skip": False,
    "model.solver": "dpmpp",
    "model.solver_steps": 5,
    "train.muon": 2.0,
}
SMALL = QUICK | {
    "model.motion_width": 16,
    "model.motion_depth": 2,
    "model.widths": (64, 128),
    "model.feed_forward": (128, 256),
    "model.mapping": (1, 64, 128),
    "model.depths": (1, 2),
    "model.sigma_min": 0.02,
    "model.solver_steps": 12,
    "train.lr": 2e-3,
}
RECORDED = {"model.change": True}
# A few hundred steps learn more with less momentum and a higher rate. Recorded footage keeps the usual ones.
FAST_OPTIMISER = {"train.lr": 1.2e-2, "train.momentum": 0.8, "train.betas": (0.8, 0.95)}
USUAL_OPTIMISER = {"train.lr": 5e-3, "train.momentum": 0.9, "train.betas": (0.9, 0.95)}
PAPER = {
    "train.lr": 1e-4,
    "train.betas": (0.9, 0.999),
    "train.weight_decay": 0.01,
    "train.schedule": "constant",
    "train.warmup": 0.0,
    "train.clip_norm": 0.3,
    "train.steps": 200_000,
    "train.batch_size": 8,
    "train.accumulate": 2,
    "train.average_decay": 0.995,
    "train.average_every": 10,
}
NATOPS = {
    "model.depths": (2, 8),
    "model.feed_forward": (512, 1024),
    "model.mapping": (1, 512, 1536),
    "train.batch_size": 2,
}


@hookimpl
def vpbench_models() -> list[ModelSpec]:
    return [
        ModelSpec(
            name="arfree",
            summary="Diffusion over tuples of future frames, with no autoregression",
            details="The label enters the motion predictor and the conditioning vector. Under `frames` both get a "
            "learned constant instead: the same network, with less information.",
            citation="Ko, Park and Chun. ARFree. ICIP 2025. arXiv:2505.22111",
            target="vpbench_arfree.model:ARFree",
            options=ARFreeOptions,
            width=("widths", "feed_forward"),
            tuned_on=("quick:moving_shapes",),
            check=_check,
            labels=True,
            conditions=("*",),
            stochastic=True,
            scales={
                "quick": QUICK | FAST_OPTIMISER,
                "small": SMALL,
                "quick:recorded": RECORDED | USUAL_OPTIMISER,
                "small:recorded": RECORDED,
                "paper": PAPER,
                "paper:natops": NATOPS,
            },
        )
    ]
