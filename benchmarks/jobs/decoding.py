"""Preparing a folder of videos at 64 x 64, beside a loop that reads and resizes them with OpenCV and keeps nothing."""

import shutil
from functools import partial
from pathlib import Path

from footage import write_folder

from jobs.common import Jobs, Setting, Work
from vpbench import files
from vpbench.commands.data import prepare

Sizes = tuple[int, int, int, int]  # videos, frames, height, width
SIDE = 64


def _ours(sizes: Sizes, setting: Setting) -> Work:
    write_folder("videos", *sizes)

    def work() -> None:
        shutil.rmtree(files.cache_root(), ignore_errors=True)
        prepare("videos", set={"data.size": SIDE})

    return work


def _opencv(setting: Setting) -> Work:
    import cv2

    def work() -> None:
        for path in Path("videos").iterdir():
            video = cv2.VideoCapture(str(path))
            while (frame := video.read()[1]) is not None:
                cv2.cvtColor(cv2.resize(frame, (SIDE, SIDE), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB)

    return work


JOBS: Jobs = {
    f"preparing {sizes[0]} videos of {sizes[1]} x {sizes[3]} x {sizes[2]}": (partial(_ours, sizes), _opencv)
    for sizes in ((20, 250, 240, 320), (6, 100, 720, 1280))
}
