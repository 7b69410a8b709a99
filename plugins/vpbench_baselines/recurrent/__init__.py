"""The convolutional recurrent networks. Each works under every sampler."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveInt

from vpbench.api import ModelSpec, hookimpl
from vpbench_baselines.recipes import LESS_MOMENTUM, USUAL_OPTIMISER, BaselineOptions, Keys, everywhere, scales


def _odd(kernel: int) -> int:
    if kernel % 2 == 0:
        raise ValueError("it must be odd")
    return kernel


Kernel = Annotated[PositiveInt, AfterValidator(_odd)]


class RecurrentOptions(BaselineOptions):
    layers: PositiveInt = 4
    """The number of stacked cells."""
    width: PositiveInt = 128
    """Each cell's hidden channels."""
    kernel: Kernel = 5
    """The kernel size of the cells' convolutions."""
    patch: PositiveInt = 4
    """The patch size: each square of this side is reshaped into channels."""
    separate_init: bool = False
    """Initialise the weights of each input to a gate from that input's own fan-in, as OpenSTL does, instead of the
    total fan-in."""


class TwoLayerOptions(RecurrentOptions):
    layers: int = Field(4, ge=2)
    """The number of stacked cells."""


class PredRNNOptions(RecurrentOptions):
    decoupling: NonNegativeFloat = 0.1
    """The weight of the loss that keeps the two memories' updates apart."""


class E3DOptions(RecurrentOptions):
    recall: PositiveInt | None = None
    """How many earlier memories a cell attends to (τ); by default all."""
    stride: PositiveInt = 1
    """The stride of the gates' convolutions, whose outputs are repeated to full size, as in OpenSTL's KTH model."""


class MAUOptions(BaselineOptions):
    layers: PositiveInt = 4
    """The number of stacked cells."""
    width: PositiveInt = 64
    """Each cell's hidden channels."""
    kernel: Kernel = 5
    """The kernel size of the cells' convolutions."""
    patch: Literal[2, 4, 8, 16] = 4
    """The encoder shrinks a frame by this factor."""
    recall: PositiveInt = 5
    """How many earlier states a cell attends to (τ)."""
    skips: bool = False
    """Add the encoder's features to the decoder's: the paper's information recalling."""
    residual: bool = False
    """Add each cell's input to its output."""


class PhyDNetOptions(BaselineOptions):
    width: int = Field(32, ge=2, multiple_of=2)
    """The encoder's first channels. Both branches have twice as many."""
    hidden: tuple[PositiveInt, ...] = (128, 128)
    """The widths of the residual branch's ConvLSTM cells, before a last one of the branch's own width."""
    kernel: Kernel = 7
    """PhyCell's kernel size k. Its filters approximate the derivatives of orders 0 to k - 1 along each axis."""
    patch: Literal[2, 4] = 4
    """The encoder shrinks a frame by this factor."""
    moments: NonNegativeFloat = 1.0
    """The weight of the moment loss, which keeps those filters close to their derivatives."""


# OpenSTL's schedules count steps, whatever the budget. A short training ends before they do.
REVERSAL, LAST_STEP, TIME_CONSTANT = 25_000, 50_000, 5000


def scheduled(epochs: int, steps: int) -> Keys:
    """ε falls from 1 to 0."""
    return {"sampler.ss.span": (0.0, min(LAST_STEP / steps, 1.0)), "sampler.ss.end": max(1 - steps / LAST_STEP, 0.0)}


def both_ways(epochs: int, steps: int) -> Keys:
    """Both ε stay at 0.5 until the reversal. Then the context's rises to 1 and the future's falls to 0."""
    keys: Keys = {"start": 0.5, "end": 0.5, "span": (0.0, 1.0), "context_end": 0.5}
    if steps > REVERSAL:
        span = REVERSAL / steps, min(LAST_STEP / steps, 1.0)
        keys |= {"span": span, "end": 0.5 * max(LAST_STEP - steps, 0) / (LAST_STEP - REVERSAL)}
        keys |= {"context_span": span, "context_end": 1.0, "context_tau": TIME_CONSTANT / steps}
    return {f"sampler.ss_rss.{key}": value for key, value in keys.items()}


def by_epoch(epochs: int, steps: int) -> Keys:
    """PhyDNet's ε falls by 0.003 in an epoch."""
    return {"sampler.ss.end": round(1 - 0.003 * epochs, 3)}


def _sizes(layers: int, width: int) -> Keys:
    return {"model.layers": layers, "model.width": width, "model.kernel": 3}


TUNED = LESS_MOMENTUM | {"train.lr": 1.5e-2}
SMALL = _sizes(3, 48)
# The columns are Moving MNIST, KTH, KITTI and Caltech, TaxiBJ, and WeatherBench.
PATCHED = {"model.patch": (4, 2, 2, 2, 2), "model.separate_init": everywhere(True)}
SCALES = {
    "convlstm": scales(
        _sizes(2, 32) | TUNED,
        SMALL,
        PATCHED | {"train.lr": (5e-4, 1e-3, 5e-3, 5e-4, 5e-4)},
        recorded=USUAL_OPTIMISER,
        sampling=scheduled,
    ),
    "predrnn": scales(_sizes(2, 24), SMALL, PATCHED | {"train.lr": (5e-4, 1e-3, 1e-2, 1e-4, 5e-4)}, sampling=scheduled),
    "predrnn_pp": scales(
        _sizes(2, 16), SMALL, PATCHED | {"train.lr": (1e-4, 1e-3, 5e-3, 1e-4, 5e-4)}, sampling=scheduled
    ),
    "predrnn_v2": scales(
        _sizes(2, 16) | TUNED,
        SMALL,
        PATCHED | {"train.lr": (5e-4, 1e-3, 1e-3, 5e-4, 5e-4), "model.decoupling": (0.1, 0.01, 0.1, 0.1, 0.1)},
        recorded=USUAL_OPTIMISER,
        sampling=both_ways,
    ),
    "mim": scales(
        _sizes(2, 16),
        SMALL,
        PATCHED | {"train.lr": (5e-4, 1e-4, 1e-2, 1e-2, 1e-3), "model.patch": (4, 4, 2, 2, 4)},
        sampling=scheduled,
    ),
    "e3d_lstm": scales(
        _sizes(2, 16) | {"model.recall": 2},
        _sizes(3, 32) | {"model.recall": 4},
        PATCHED
        | {
            "train.lr": (1e-4, 5e-4, 2.5e-3, 5e-3, 1e-3),
            "model.patch": (4, 8, 4, 2, 4),
            "model.stride": (1, 2, 1, 1, 1),
        },
        sampling=scheduled,
    ),
    "mau": scales(
        _sizes(2, 16),
        _sizes(3, 32),
        {"train.lr": (1e-3, 5e-4, 1e-3, 1e-3, 1e-4), "model.patch": (4, 2, 2, 2, 2)},
        sampling=scheduled,
    ),
    "phydnet": scales(
        {"model.width": 8, "model.hidden": (16,), "model.kernel": 3},
        {"model.width": 16, "model.hidden": (48, 48), "model.kernel": 5},
        {"train.lr": (1e-3, 1e-3, 5e-3, 5e-4, 1e-4), "model.patch": (4, 4, 4, 2, 2)},
        sampling=by_epoch,
    ),
}


def _spec(name: str, target: str, options: type[BaselineOptions], summary: str, citation: str, **own: Any) -> ModelSpec:
    usual: Keys = {"sampler": "ss", "width": ("width",)}
    return ModelSpec(
        name=name,
        summary=summary,
        details="Takes OpenSTL's state dicts and Lightning checkpoints through train.init_from.",
        citation=citation,
        target=f"vpbench_baselines.recurrent.{target}",
        options=options,
        scales=SCALES[name],
        recurrent=True,
        labels=True,
        conditions=("*",),
        **usual | own,
    )


@hookimpl
def vpbench_models() -> list[ModelSpec]:
    tuned = ("quick:moving_shapes",)
    return [
        _spec(
            "convlstm",
            "convlstm:ConvLSTM",
            RecurrentOptions,
            "Stacked convolutional LSTMs",
            "Shi et al. Convolutional LSTM Network. NeurIPS 2015",
            tuned_on=tuned,
        ),
        _spec(
            "predrnn",
            "predrnn:PredRNN",
            RecurrentOptions,
            "Spatiotemporal LSTMs, with a memory that zigzags through the layers",
            "Wang et al. PredRNN: Recurrent Neural Networks for Predictive Learning using Spatiotemporal LSTMs. "
            "NeurIPS 2017",
        ),
        _spec(
            "predrnn_pp",
            "predrnn_pp:PredRNNpp",
            TwoLayerOptions,
            "Causal LSTMs, with a gradient highway above the first",
            "Wang et al. PredRNN++: Towards A Resolution of the Deep-in-Time Dilemma in Spatiotemporal Predictive "
            "Learning. ICML 2018",
        ),
        _spec(
            "predrnn_v2",
            "predrnn:PredRNNv2",
            PredRNNOptions,
            "Spatiotemporal LSTMs with a zigzag memory and the decoupling loss",
            "Wang et al. PredRNN: A Recurrent Neural Network for Spatiotemporal Predictive Learning. TPAMI 2023",
            sampler="ss_rss",
            tuned_on=tuned,
        ),
        _spec(
            "mim",
            "mim:MIM",
            TwoLayerOptions,
            "Spatiotemporal LSTMs whose forget gate is replaced by two LSTMs on differences of hidden states",
            "Wang et al. Memory In Memory: A Predictive Neural Network for Learning Higher-Order Non-Stationarity "
            "from Spatiotemporal Dynamics. CVPR 2019",
        ),
        _spec(
            "e3d_lstm",
            "e3d_lstm:E3DLSTM",
            E3DOptions,
            "3D-convolutional LSTMs that recall earlier memories by attention, in OpenSTL's form",
            "Wang et al. Eidetic 3D LSTM: A Model for Video Prediction and Beyond. ICLR 2019",
        ),
        _spec(
            "mau",
            "mau:MAU",
            MAUOptions,
            "Motion-aware units, which weigh earlier temporal states by how alike their frames look",
            "Chang et al. MAU: A Motion-Aware Unit for Video Prediction and Beyond. NeurIPS 2021",
        ),
        _spec(
            "phydnet",
            "phydnet:PhyDNet",
            PhyDNetOptions,
            "A learned differential equation in a latent space, beside ConvLSTMs for what it leaves out",
            "Le Guen and Thome. Disentangling Physical Dynamics from Unknown Factors for Unsupervised Video "
            "Prediction. CVPR 2020",
            width=("width", "hidden"),
        ),
    ]
