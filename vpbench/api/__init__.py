"""All that a plugin may import from vpbench.

The names that need torch load on first use, so a plugin's manifest can import the others and stay light.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vpbench.api.dataset import ClipGenerator, DataOptions, Download, Listing, Split, Video
from vpbench.api.fields import Channel, FieldInfo
from vpbench.api.folders import find_videos, visible
from vpbench.api.hooks import hookimpl
from vpbench.api.logger import LoggedRun, Logger, LoggerSpec
from vpbench.api.metric_spec import MetricSpec
from vpbench.api.options import AtPrediction, Options
from vpbench.api.specs import API_VERSION, DatasetSpec, ModelSpec, SamplerSpec
from vpbench.api.task import Condition, Task
from vpbench.api.weights import Weights, read_tensors
from vpbench.errors import UserError

if TYPE_CHECKING:
    from vpbench.api.change import FrameChange, FrameCoding, frame_coding
    from vpbench.api.diffusion import (
        SIGMA_DATA,
        clip_noise,
        clip_noise_like,
        edm_preconditioning,
        karras_sigmas,
        sinusoids,
    )
    from vpbench.api.encoders import ClipEncoder, FutureEncoder, StepEncoder, modulate, window
    from vpbench.api.layers import GroupNorm, Pointwise, group_norm, lowered, stochastic_depth
    from vpbench.api.layout import channels_last, for_group_norms
    from vpbench.api.metric import FrameMetric, SampleMetric, SetMetric, SwapMetric, TorchMetric
    from vpbench.api.model import Generators, Model, RecurrentModel
    from vpbench.api.pooled_metric import Column, PooledMetric, TrainingFrames
    from vpbench.api.products import ONEDNN, onednn_linear
    from vpbench.api.sampler import Probe, Sampler
    from vpbench.api.solvers import SOLVERS, ancestral
    from vpbench.api.update import Loss, Update

_NEED_TORCH = {
    "FrameChange": "change",
    "FrameCoding": "change",
    "frame_coding": "change",
    "SIGMA_DATA": "diffusion",
    "clip_noise": "diffusion",
    "clip_noise_like": "diffusion",
    "edm_preconditioning": "diffusion",
    "karras_sigmas": "diffusion",
    "sinusoids": "diffusion",
    "SOLVERS": "solvers",
    "ancestral": "solvers",
    "ClipEncoder": "encoders",
    "FutureEncoder": "encoders",
    "StepEncoder": "encoders",
    "modulate": "encoders",
    "window": "encoders",
    "GroupNorm": "layers",
    "Pointwise": "layers",
    "group_norm": "layers",
    "lowered": "layers",
    "stochastic_depth": "layers",
    "channels_last": "layout",
    "for_group_norms": "layout",
    "FrameMetric": "metric",
    "SampleMetric": "metric",
    "SetMetric": "metric",
    "SwapMetric": "metric",
    "TorchMetric": "metric",
    "Column": "pooled_metric",
    "PooledMetric": "pooled_metric",
    "TrainingFrames": "pooled_metric",
    "Generators": "model",
    "Model": "model",
    "RecurrentModel": "model",
    "ONEDNN": "products",
    "onednn_linear": "products",
    "Probe": "sampler",
    "Sampler": "sampler",
    "Loss": "update",
    "Update": "update",
}

__all__ = [
    "API_VERSION", "ONEDNN", "SIGMA_DATA", "SOLVERS", "AtPrediction", "Channel", "ClipEncoder", "ClipGenerator",
    "Column", "Condition", "DataOptions", "DatasetSpec", "Download", "FieldInfo", "FrameChange", "FrameCoding",
    "FrameMetric", "FutureEncoder", "Generators", "GroupNorm", "Listing", "LoggedRun", "Logger", "LoggerSpec", "Loss",
    "MetricSpec", "Model", "ModelSpec", "Options", "Pointwise", "PooledMetric", "Probe", "RecurrentModel",
    "SampleMetric", "Sampler", "SamplerSpec", "SetMetric", "Split", "StepEncoder", "SwapMetric", "Task", "TorchMetric",
    "TrainingFrames", "Update", "UserError", "Video", "Weights", "ancestral", "channels_last", "clip_noise",
    "clip_noise_like", "edm_preconditioning", "find_videos", "for_group_norms", "frame_coding", "group_norm",
    "hookimpl", "karras_sigmas", "lowered", "modulate", "onednn_linear", "read_tensors", "sinusoids",
    "stochastic_depth", "visible", "window",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module 'vpbench.api' has no attribute '{name}'")
    return getattr(import_module(f"vpbench.api.{_NEED_TORCH[name]}"), name)
