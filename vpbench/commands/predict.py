"""`predict`: a trained run continues the user's own video."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from vpbench import files
from vpbench.api import DataOptions, Task, UserError
from vpbench.api.dataset import MAX_FRAMES
from vpbench.api.fields import is_clamped
from vpbench.api.folders import ARRAY_SUFFIXES
from vpbench.commands.load import restore
from vpbench.conditioning import ACTIONS, FRAMES, TIME, conditions_of
from vpbench.data.clips import Clip
from vpbench.data.continuing import read_context, write_netcdf
from vpbench.data.field_files import need_extra
from vpbench.data.given_conditions import given_conditions
from vpbench.data.shaping import as_bytes, colour_with
from vpbench.data.video_files import frame_rate, write_video
from vpbench.errors import choose
from vpbench.evaluation.predicting import Predictor
from vpbench.plan.overrides import Keys, Layer, read_overrides, resolve
from vpbench.plan.stored import finished_run
from vpbench.records.schema import Record
from vpbench.registry.versions import one_version
from vpbench.runtime.batches import collate
from vpbench.runtime.devices import devices

DEFAULT_RATE = 10
OF_THE_INPUT = "layout", "key", "range", "stride", "fill", "units", "start", "step"
"""The data keys that the new footage may need changed."""


@one_version()
def predict(
    run: str | Path,
    input: Any,
    *,
    output: str | Path | None = None,
    horizon: int | None = None,
    skip: int = 0,
    label: str | None = None,
    actions: Any = None,
    condition: Keys = None,
    seed: int = 0,
    model: Any = None,
    set: Keys = None,
    device: str = "auto",
) -> np.ndarray:
    """The frames that follow the end of `input`, at the run's frame size: float32 (T, H, W, C) in [0, 1].

    A field comes in its units, with its rows in the order of the input, and NaN where the whole context is missing.
    """
    source = Path(input).expanduser() if isinstance(input, str | Path) else input
    target = Path(output).expanduser() if output else None
    folder, record = finished_run(Path(run).expanduser())
    info = record.trained_on
    assert info is not None
    horizon = info.horizon if horizon is None else horizon
    if not 0 <= skip < horizon <= MAX_FRAMES:
        raise UserError(f"--horizon must be from 1 to {MAX_FRAMES}, and --skip below it.")
    if target:
        _check_target(target, source, info.task(FRAMES))
    task = info.task(record.conditioning)
    classes = info.classes if task.classes else []
    if bool(classes) != (label is not None):
        raise UserError(
            f"This run needs --label, one of: {', '.join(classes)}." if classes else "This run takes no label."
        )
    number = -1 if label is None else classes.index(choose("label", label, classes))

    layer = Layer(read_overrides(set), "--set")
    network = restore(folder, record, model, layer)
    options = _data_options(record, task, layer, source)
    layer.check_all_taken(" (Only options that affect prediction or reading can be set here.)")
    place = torch.device(devices(device)[0])
    context = read_context(source, options, task)
    given = read_overrides(condition, "--condition", "joints=joints.csv")
    if actions is not None:
        given[ACTIONS] = actions
    conditions, left = {}, task.conditions
    if context.grid and TIME in conditions_of(record.conditioning) and TIME not in given:
        conditions[TIME] = context.time_condition(horizon)
        left = tuple(one for one in left if one.name != TIME)
    conditions |= given_conditions(given, replace(task, conditions=left), horizon, options.stride, context.length)
    batch = collate([Clip(context.frames, number, conditions)], place)
    future = Predictor(network.to(place), place, seed)(batch, [0], horizon, first=skip)
    frames = context.like_the_input(future[0].movedim(1, -1).cpu().numpy())
    if target and target.suffix.lower() == ".nc":
        write_netcdf(target, frames, context, skip)
    elif target:
        is_video = isinstance(source, Path) and source.is_file() and source.suffix.lower() not in ARRAY_SUFFIXES
        rate = frame_rate(source) if is_video else None
        _write(target, frames, rate / options.stride if rate else Fraction(DEFAULT_RATE))
    return frames


def _data_options(record: Record, task: Task, layer: Layer, source: Any) -> DataOptions:
    trained = {f"data.{key}": record.settings[f"data.{key}"] for key in ("fit", "stride", "range")}
    trained |= {"data.size": (task.height, task.width), "data.colour": colour_with(task.channels)}
    if not is_clamped(task.field):
        trained |= {f"data.{key}": record.settings[f"data.{key}"] for key in ("fill", "units", "layout")}
        if isinstance(source, Path) and source.suffix.lower() != ".npy":
            trained["data.key"] = record.settings["data.key"]
    given = {f"data.{key}": value for key, value in layer.take(["data"], OF_THE_INPUT).items()}
    return resolve(DataOptions, "data", "input", [Layer(trained, "The run"), Layer(given, "--set")])


def _check_target(target: Path, source: Any, task: Task) -> None:
    kinds: tuple[str, ...] = (".mp4", ".gif", ".npy") if task.channels in (1, 3) else (".npy",)
    if not is_clamped(task.field):
        kinds = ".nc", ".npy"
    if target.suffix.lower() not in kinds:
        raise UserError(f"--output must end in {' or '.join(kinds)}.")
    if target.suffix.lower() == ".nc":
        need_extra("netCDF4")
    if isinstance(source, Path) and target.resolve() == source.resolve():
        raise UserError("--output would overwrite the input.")


def _write(target: Path, frames: np.ndarray, rate: Fraction) -> None:
    with files.atomic(target) as scratch, scratch.open("wb") as file:
        if target.suffix.lower() == ".npy":
            np.save(file, frames)
            return
        pixels = as_bytes(frames).repeat(3 // frames.shape[-1], -1)
        if target.suffix.lower() == ".mp4":
            write_video(file, pixels, "mp4", rate.limit_denominator(1001))
        else:
            first, *others = map(Image.fromarray, pixels)
            first.save(file, "GIF", save_all=True, append_images=others, duration=max(round(1000 / rate), 20), loop=0)
