"""Small footage, tiny settings, and ways to look at what a run left."""

import json
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
from PIL import Image

import vpbench
from vpbench.data import cache
from vpbench.data.footage import Flags, Reading
from vpbench.data.reading import open_footage
from vpbench.plan.datasets import plan_one

COMMAND = [sys.executable, "-m", "vpbench"]
TOYS = Path(__file__).with_name("toys.py")

TINY_DATA = {"data.size": 16, "data.context": 2, "data.horizon": 3, "eval.clips": 6}
TINY = TINY_DATA | {"train.steps": 4, "train.batch_size": 2, "train.validations": 1, "train.validation_clips": 2}
# Every key that the quick scale sets, so that tuning that scale leaves the runs in stored/ valid.
TINY_SWIN = TINY | {
    "model.width": 4,
    "model.patch": 2,
    "model.depths": [1, 1, 1, 1],
    "model.heads": [1, 1, 1, 1],
    "model.drop_path": 0.0,
    "model.head_bias": -2.0,
    "model.head_gain": 1.0,
    "model.locality": 0.0,
    "model.change": False,
    "train.lr": 3e-3,
    "train.muon": 0.0,
    "train.momentum": 0.9,
    "train.betas": [0.9, 0.95],
}
TINY_ARFREE = TINY | {
    "model.widths": [8, 8],
    "model.head_width": 8,
    "model.feed_forward": [8, 8],
    "model.mapping": [1, 8, 8],
    "model.motion_width": 2,
    "model.solver_steps": 2,
}


def flags(keys):
    return [word for key, value in keys.items() for word in ("--set", f"{key}={json.dumps(value)}")]


def command(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=280, **options)


def run(model, keys=TINY, **options):
    """The leaderboard as a dict."""
    return vpbench.run(model=model, set=keys, **{"seeds": 1, "jobs": 1, "device": "cpu"} | options).to_dict()


def rows(board, table=0):
    return {row["name"]: row for row in board["tables"][table]["rows"]}


def mse(board, name, table=0):
    return rows(board, table)[name]["metrics"]["mse"]["per_seed"]


def weight_files(out="runs", pattern="*"):
    """Each run's weights, by its folder's name less the id."""
    found = sorted(Path(out).glob(f"*/{pattern}/weights.safetensors"))
    return {path.parent.name.rpartition("-")[0]: path.read_bytes() for path in found}


def stamps(out="runs"):
    """Changes if any run is trained again."""
    return {path: path.stat().st_mtime_ns for path in Path(out).rglob("weights.safetensors")}


def protocol(dataset, keys=None, *, root=None, scale="quick", split="test"):
    plan = plan_one(dataset, root, scale, keys)
    return plan.protocol(plan.dataset(), split)


def read(path, **reading):
    """The frames of its first clip."""
    with open_footage(Path(path), Reading(**reading), Flags()) as footage:
        return np.stack(list(footage.frames(0)))


def stored(path, **reading):
    """Its entry in the cache, or what is wrong with it."""
    return cache.fill([(Path(path), Reading(**reading))])[0]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def numbered(frames, number=0, size=(16, 16)):
    """RGB frames that say which they are: red is the video's number, green and blue the frame's."""
    video = np.zeros((frames, *size, 3), np.uint8)
    index = np.arange(frames)[:, None, None]
    video[..., 0], video[..., 1], video[..., 2] = number, index // 256, index % 256
    return video


def frame_ids(clip):
    return [(int(red), int(green) * 256 + int(blue)) for red, green, blue in clip[:, 0, 0]]


def write_video(path, frames, codec="ffv1", pixels="bgr0", **options):
    """Lossless by default, which needs .mkv or .avi."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, 25)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames.shape[1:3], pixels
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        file.mux(stream.encode())
    return path


def write_frames(folder, frames, name="{}.png", first=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for i, frame in enumerate(frames, first):
        Image.fromarray(frame).save(Path(folder, name.format(i)))
    return Path(folder)
