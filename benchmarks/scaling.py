"""How time and memory grow with the input, through the command line: python benchmarks/scaling.py [PART ...]"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from footage import write_folder, write_video
from measure import measure

VPBENCH = "-m", "vpbench"
BRIEF = "--seeds 1 --set train.steps=30 --set eval.clips=8"


def _report(job: str, command: str) -> None:
    seconds, megabytes = measure(*VPBENCH, *command.split())
    print(f"| {job} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


def scoring() -> None:
    for clips in (300, 3000):
        for seed, name in enumerate(("pred.npy", "truth.npy")):
            np.save(name, np.random.default_rng(seed).integers(0, 256, (clips, 10, 64, 64, 3), np.uint8))
        _report(f"`score`, {clips} clips of 10 x 64 x 64 x 3", "score --pred pred.npy --truth truth.npy")


def footage() -> None:
    for count in (20, 200):
        write_folder(name := f"videos{count}", count, 250, 240, 320)
        _report(f"`data prepare`, {count} videos of 250 x 320 x 240", f"data prepare {name}")
        _report("`run` on them, 30 steps of `simvp`", f"run --model simvp --dataset {name} --out runs{count} {BRIEF}")
    write_video("hour.mp4", 90_000, 96, 128)
    _report("`data prepare`, one hour of 128 x 96 (3.3 GB of frames)", "data prepare hour.mp4")


def many() -> None:
    write_folder("many", 10_000, 30, 32, 32)
    for start in ("first", "second"):
        _report(f"`data prepare`, 10,000 videos, {start} start", "data prepare many --set data.max_videos=all")


def exchange() -> None:
    for clips, side, horizon in ((50, 48, 7), (1000, 96, 20)):
        keys = f"--set eval.clips={clips} --set data.size={side} --set data.horizon={horizon}"
        _report(f"`export`, {clips} clips of {horizon} x {side} x {side}", f"export --out export{clips} {keys}")
        np.save("pred.npy", np.load(f"export{clips}/context.npy")[:, -1:].repeat(horizon, 1) // 2)
        _report("`submit` for them", f"submit export{clips} --name mine --pred pred.npy --out runs{clips}")
        _report("`report` of that", f"report runs{clips}")


def predicting() -> None:
    measure(*VPBENCH, *f"run --model convlstm {BRIEF}".split())
    folder = next(Path("runs").glob("*/convlstm*"))
    for frames, height, width, horizon in ((50, 240, 320, 10), (1500, 720, 1280, 500)):
        write_video("video.mp4", frames, height, width)
        job = f"`predict`, {horizon} frames after a video of {frames} x {width} x {height}"
        _report(job, f"predict {folder} video.mp4 --output next.mp4 --horizon {horizon}")
        _report("`data inspect` of that video", "data inspect video.mp4 --set data.horizon=4")


def tables() -> None:
    measure(*VPBENCH, *f"run --model simvp {BRIEF}".split())
    for command in ("--help", "list", "describe arfree", "status runs", "leaderboard runs"):
        _report(f"`{command}`", command)
    print('| `python -c "import torch"` | {:.2f} | {:.0f} |'.format(*measure("-c", "import torch")))
    original = next(Path("runs").glob("*/simvp*"))
    record = json.loads((original / "record.json").read_text())
    for i in range(1000):
        copy = shutil.copytree(original, Path("runs", f"copy-{i}"), ignore=shutil.ignore_patterns("*.safetensors"))
        changed = {"seed": i % 5, "identity": record["identity"] | {"train.lr": i // 5}}
        (copy / "record.json").write_text(json.dumps(record | changed))
    for command in ("status", "leaderboard", "report"):
        _report(f"`{command}`, 1,000 runs in 200 rows", f"{command} runs")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scoring, footage, many, exchange, predicting, tables)}
    print("| job | seconds | MB |\n|---|---|---|")
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            os.environ["VPBENCH_CACHE"] = scratch
            parts[name]()
