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
from measure import measure, report

VPBENCH = "-m", "vpbench"
BRIEF = "--seeds", 1, "--set", "train.steps=30", "--set", "eval.clips=8"


def scoring() -> None:
    for clips in (300, 3000):
        for seed, name in enumerate(("pred.npy", "truth.npy")):
            np.save(name, np.random.default_rng(seed).integers(0, 256, (clips, 10, 64, 64, 3), np.uint8))
        report(
            f"`score`, {clips} clips of 10 x 64 x 64 x 3",
            *VPBENCH,
            "score",
            "--pred",
            "pred.npy",
            "--truth",
            "truth.npy",
        )


def footage() -> None:
    for count in (20, 200):
        write_folder(name := f"videos{count}", count, 250, 240, 320)
        report(f"`data prepare`, {count} videos of 250 x 320 x 240", *VPBENCH, "data", "prepare", name)
        report(
            "`run` on them, 30 steps of `simvp`",
            *VPBENCH,
            "run",
            "--model",
            "simvp",
            "--dataset",
            name,
            "--out",
            f"runs{count}",
            *BRIEF,
        )
    write_video("hour.mp4", 90_000, 96, 128)
    report("`data prepare`, one hour of 128 x 96 (3.3 GB of frames)", *VPBENCH, "data", "prepare", "hour.mp4")


def many() -> None:
    write_folder("many", 10_000, 30, 32, 32)
    for start in ("first", "second"):
        report(
            f"`data prepare`, 10,000 videos, {start} start",
            *VPBENCH,
            "data",
            "prepare",
            "many",
            "--set",
            "data.max_videos=all",
        )


def tables() -> None:
    measure(*VPBENCH, "run", "--model", "simvp", "--seeds", 1, "--set", "train.steps=1")
    for command in (["--help"], ["list"], ["leaderboard", "runs"]):
        report(f"`{' '.join(command)}`", *VPBENCH, *command)
    report('`python -c "import torch"`', "-c", "import torch")
    original = next(Path("runs").glob("*/simvp*"))
    record = json.loads((original / "record.json").read_text())
    for i in range(1000):
        copy = shutil.copytree(original, Path("runs", f"copy{i}"), ignore=shutil.ignore_patterns("*.safetensors"))
        changed = {"seed": i % 5, "identity": record["identity"] | {"train.lr": i // 5}}
        (copy / "record.json").write_text(json.dumps(record | changed))
    report("`leaderboard`, 1,000 runs in 200 rows", *VPBENCH, "leaderboard", "runs")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scoring, footage, many, tables)}
    print("| job | seconds | MB |\n|---|---|---|")
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            os.environ["VPBENCH_CACHE"] = scratch
            parts[name]()
