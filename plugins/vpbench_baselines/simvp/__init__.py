"""SimVP and its descendants: an encoder, a translator and a decoder, with no recurrence."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveInt

from vpbench.api import ModelSpec, Task, hookimpl
from vpbench_baselines.recipes import LESS_MOMENTUM, USUAL_OPTIMISER, BaselineOptions, Keys, everywhere, scales

Rate = Annotated[float, Field(ge=0, lt=1)]


class FrameworkOptions(BaselineOptions):
    spatial_width: int = Field(64, ge=2, multiple_of=2)
    """The channels of the encoder and the decoder."""
    spatial_layers: int = Field(4, ge=2, multiple_of=2)
    """Their layers; every second one halves or doubles the frame."""
    temporal_width: int = Field(512, ge=4)
    """The channels of the translator."""
    temporal_layers: int = Field(8, ge=2)
    """The translator's blocks."""
    recursive: bool = False
    """Predict as many frames as the context has, and feed them back to predict more, as the authors do."""


class InceptionOptions(FrameworkOptions):
    temporal_width: int = Field(512, ge=16, multiple_of=16)
    """The channels of the translator."""
    temporal_layers: int = Field(8, ge=2)
    """Its blocks on the way in. As many follow on the way out."""
    kernels: tuple[PositiveInt, ...] = Field((3, 5, 7, 11), min_length=1)
    """The sides of a block's filters."""


class SimVPOptions(FrameworkOptions):
    mlp_ratio: PositiveInt = 8
    """How much wider a block's MLP is."""
    drop_path: tuple[Rate, Rate] = (0.0, 0.0)
    """The rates of stochastic depth in the first and the last block."""


class TAUOptions(SimVPOptions):
    divergence: NonNegativeFloat = 0.1
    """The weight of the KL term on frame differences."""


def _check(task: Task, options: FrameworkOptions) -> str | None:
    observed = [condition.name for condition in task.conditions if condition.kind == "observed"]
    if options.recursive and task.horizon > task.context and observed:
        return f"feeding its frames back would need the future's {observed[0]}. Set model.recursive=false"
    return None


def _sizes(spatial: int, temporal: int, layers: int) -> Keys:
    return {"model.spatial_width": spatial, "model.temporal_width": temporal, "model.temporal_layers": layers}


def _drop_path(*last: float) -> dict[str, list[tuple[float, float]]]:
    return {"model.drop_path": [(0.01, rate) for rate in last]}


QUICK = _sizes(8, 64, 3) | LESS_MOMENTUM | {"model.mlp_ratio": 2, "train.lr": 4e-2, "train.muon": 1.0}
SMALL = _sizes(16, 128, 4) | {"model.mlp_ratio": 4}
RECORDED = USUAL_OPTIMISER | {"train.lr": 1e-2}
# The columns are Moving MNIST, KTH, KITTI and Caltech, TaxiBJ, and WeatherBench. Where OpenSTL's table and its
# configuration file disagree on a size, this is the table's, which its checkpoint has.
PAPER: dict[str, Any] = {
    "model.recursive": everywhere(True),
    "model.spatial_width": (64, 64, 64, 32, 32),
    "model.spatial_layers": (4, 2, 2, 2, 2),
    "model.temporal_width": (512, 256, 256, 256, 256),
    "model.temporal_layers": (8, 6, 6, 8, 8),
}
INCEPTION = PAPER | {"model.temporal_layers": (8, 6, 4, 8, 8), "train.lr": (1e-3, 1e-3, 5e-3, 1e-3, 1e-2)}
GATED = PAPER | _drop_path(0.0, 0.2, 0.2, 0.1, 0.1) | {"train.lr": (1e-3, 1e-3, 5e-3, 5e-4, 5e-3)}
TAU = (
    PAPER
    | _drop_path(0.0, 0.1, 0.1, 0.1, 0.1)
    | {
        "model.spatial_layers": (4, 2, 4, 2, 2),
        "model.temporal_width": (512, 256, 512, 256, 256),
        "model.temporal_layers": (8, 6, 8, 8, 8),
        "train.lr": (1e-3, 1e-3, 1e-2, 5e-4, 5e-3),
    }
)


@hookimpl
def vpbench_models() -> list[ModelSpec]:
    common: dict[str, Any] = {
        "details": "Takes OpenSTL's state dicts and Lightning checkpoints through train.init_from.",
        "width": ("temporal_width",),
        "check": _check,
        "labels": True,
        "conditions": ("*",),
    }
    citation = "Gao, Tan, Wu and Li. SimVP: Simpler yet Better Video Prediction. CVPR 2022"
    return [
        ModelSpec(
            name="simvp",
            summary="A convolutional encoder, the gSTA translator of SimVPv2, and a decoder; one shot",
            citation=citation,
            target="vpbench_baselines.simvp.gated:SimVP",
            options=SimVPOptions,
            tuned_on=("quick:moving_shapes",),
            scales=scales(QUICK, SMALL, GATED, recorded=RECORDED),
            **common,
        ),
        ModelSpec(
            name="simvp_v1",
            summary="The first SimVP, whose translator is a U of Inception blocks",
            citation=citation,
            target="vpbench_baselines.simvp.inception:SimVPv1",
            options=InceptionOptions,
            scales=scales(_sizes(8, 64, 2) | {"model.kernels": (3, 5, 7)}, _sizes(16, 128, 3), INCEPTION),
            **common,
        ),
        ModelSpec(
            name="tau",
            summary="SimVP with temporal attention units, and a KL term on frame differences",
            citation="Tan et al. Temporal Attention Unit. CVPR 2023",
            target="vpbench_baselines.simvp.tau:TAU",
            options=TAUOptions,
            tuned_on=("quick:moving_shapes",),
            scales=scales(QUICK, SMALL, TAU, recorded=RECORDED),
            **common,
        ),
    ]
