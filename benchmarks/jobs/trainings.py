"""The peers' own models and recipes, at the sizes of our options."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import Optimizer

from jobs import arfree, openstl
from jobs.common import Setting, paper_entry
from vpbench.api import Task


@dataclass
class Training:
    """Videos are (B, T, C, H, W)."""

    optimiser: Optimizer
    loss: Callable[[Tensor, float], Tensor]
    """Of whole clips, at a share of the training."""
    predict: Callable[[Tensor], Tensor]
    """From the context."""
    clip_norm: float = 0.0
    after_step: Callable[[], object] = field(default=lambda: None)


@dataclass(frozen=True)
class Peer:
    start: Callable[[Setting, Task, Any, float, int], Training]
    """From our options, the learning rate and the number of steps."""
    batch: int
    rates: tuple[float, ...]
    same_network: dict[str, Any] = field(default_factory=dict)
    """What our quick scale needs to have their architecture."""


def _one_cycle(model: nn.Module, rate: float, steps: int, loss: Any, predict: Any) -> Training:
    adam = torch.optim.Adam(model.parameters(), rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, rate, total_steps=steps)

    def predict_in_evaluation_mode(context: Tensor) -> Tensor:
        model.eval()
        return predict(context)

    return Training(adam, loss, predict_in_evaluation_mode, after_step=schedule.step)


def _recurrent(name: str, theirs: str, sampler_name: str) -> Peer:
    def start(setting: Setting, task: Task, options: Any, rate: float, steps: int) -> Training:
        given = openstl.configuration(task, filter_size=options.kernel, reverse_scheduled_sampling=1)
        model = getattr(openstl.models(setting), theirs)(options.layers, [options.width] * options.layers, given)
        model.to(setting.device)
        patches = setting.peer("OpenSTL", "openstl.utils")
        entry: Any = paper_entry(name, sampler_name)  # their schedule, as shares of the training
        sampler = entry.sampler.load()(entry.sampler_options)

        def run(clips: Tensor, context: float, future: float) -> tuple[Tensor, Tensor]:
            chances = torch.tensor([context] * (task.context - 1) + [future] * (task.horizon - 1))
            true = (torch.rand(len(clips), len(chances)) < chances).float()[..., None, None, None]
            return model(patches.reshape_patch(clips.movedim(2, 4), options.patch), true.to(clips.device))

        def predict(context: Tensor) -> Tensor:
            frames = run(F.pad(context, (0, 0, 0, 0, 0, 0, 0, task.horizon)), 1.0, 0.0)[0]
            return patches.reshape_patch_back(frames, options.patch).movedim(4, 2)[:, -task.horizon :]

        def loss(clips: Tensor, progress: float) -> Tensor:
            return run(clips, sampler.context(progress), sampler.future(progress, None))[1]

        return _one_cycle(model, rate, steps, loss, predict)

    return Peer(start, 16, (3e-3, 1e-2, 3e-2))


def _one_shot(translator: str) -> Peer:
    def start(setting: Setting, task: Task, o: Any, rate: float, steps: int) -> Training:
        sizes = o.spatial_width, o.temporal_width, o.spatial_layers, o.temporal_layers
        model = (
            openstl.models(setting)
            .SimVP_Model(openstl.configuration(task).in_shape, *sizes, translator, o.mlp_ratio)
            .to(setting.device)
        )

        def loss(clips: Tensor, progress: float) -> Tensor:
            pred, future = model(clips[:, : task.context].contiguous()), clips[:, task.context :]
            if translator != "tau":
                return F.mse_loss(pred, future)
            # Their term lives in a class that needs an older timm to import.
            p, q = ((video.diff(dim=1).flatten(2) / 0.1).log_softmax(2) for video in (pred, future))
            return F.mse_loss(pred, future) + 0.1 * F.kl_div(q, p, log_target=True, reduction="none").mean()

        return _one_cycle(model, rate, steps, loss, lambda context: model(context.contiguous()))

    return Peer(start, 16, (1e-2, 3e-2, 1e-1))


def _swinlstm(setting: Setting, task: Task, o: Any, rate: float, steps: int) -> Training:
    down, up = list(o.depths[:2]), list(o.depths[2:])
    sizes = task.height, o.patch, task.channels, o.width, down, up, list(o.heads[:2]), o.window
    model = setting.peer("SwinLSTM", "SwinLSTM_D").SwinLSTM(*sizes).to(setting.device)
    roll_out = setting.peer("SwinLSTM", "functions").model_forward_multi_layer

    def frames(context: Tensor, training: bool) -> Tensor:
        return torch.stack(roll_out(model.train(training), context, task.horizon, down), 1)

    return Training(
        torch.optim.Adam(model.parameters(), rate),
        lambda clips, progress: F.mse_loss(frames(clips[:, : task.context], True), clips[:, 1:]),
        lambda context: frames(context, False)[:, -task.horizon :],
    )


def _arfree(setting: Setting, task: Task, o: Any, rate: float, steps: int) -> Training:
    from ema_pytorch import EMA

    given, size, known = arfree.configuration(setting), o.tuple_frames, task.context
    given.dataset.dataset_params.update(frame_shape=task.height, num_action_classes=1)
    given.dataset.direct.max_temporal_distance = task.horizon
    given.dataset.train_params.update(cond_frames=known, pred_frames=size, total_frames=known + size)
    denoiser = given.model.denoiser.model_params
    denoiser.update(in_channels=task.channels, out_channels=task.channels, motion_dim=o.widths[0])
    denoiser.update(depth_levels=o.depths, width_levels=o.widths, d_ff_levels=o.feed_forward)
    denoiser.update(zip(("mapping_depth", "mapping_width", "mapping_d_ff"), o.mapping, strict=True))
    denoiser.self_attn_specs[0].update(d_head=o.head_width, kernel_size=o.neighbourhood)
    denoiser.self_attn_specs[1].d_head = o.head_width
    given.model.motion_encoder.model_params.update(in_channels=task.channels, model_channels=o.motion_width)
    given.model.motion_predictor.model_params.update(attn_dim_head=o.head_width, depth=o.motion_depth)
    given.model.diffusion.diffusion_params.channels = task.channels
    model = setting.peer("ARFree", "model.video_prediction").ARFree_prediction(given).to(setting.device)
    average: Any = EMA(model, beta=0.995, update_every=10)
    draw_noise = setting.peer("ARFree", "model.util").noise_sampling

    def indices(starts: Tensor, frames: int) -> Tensor:
        both = torch.arange(known).expand(len(starts), -1), known + starts + torch.arange(frames)
        return torch.cat(both, 1).to(setting.device)

    def loss(clips: Tensor, progress: float) -> Tensor:
        chosen = indices(torch.randint(task.horizon - 2 * size + 2, (len(clips), 1)), 2 * size - 1)
        video = 2 * clips[torch.arange(len(clips), device=clips.device)[:, None], chosen].transpose(1, 2) - 1
        return model(video, chosen, chosen[:, 0])["total_loss"]

    def predict(context: Tensor) -> Tensor:
        video, tuples = 2 * context.transpose(1, 2) - 1, []
        shape = len(video), task.channels, task.horizon, task.height, task.width
        noise = draw_noise(shape, video.device, given.model.diffusion.noise_params)
        for start in range(0, task.horizon, size):
            chosen = indices(torch.full((len(video), 1), start), size)
            own = noise[:, :, start : start + size]
            tuples.append(average.ema_model.eval().sample_video(own, video, chosen, chosen[:, 0]))
        return torch.cat(tuples, 2).transpose(1, 2)

    return Training(torch.optim.AdamW(model.parameters(), rate), loss, predict, 0.3, average.update)


PEERS = {
    "simvp": _one_shot("gsta"),
    "tau": _one_shot("tau"),
    "convlstm": _recurrent("convlstm", "ConvLSTM_Model", "ss"),
    "predrnn_v2": _recurrent("predrnn_v2", "PredRNNv2_Model", "ss_rss"),
    # Their head fits no other patch. The gain is the one that suits it without model.change.
    "swinlstm_d": Peer(_swinlstm, 16, (1e-3, 3e-3, 1e-2), {"model.patch": 2, "model.head_gain": 1.7}),
    "arfree": Peer(_arfree, 8, (1e-3, 3e-3, 1e-2)),
}
