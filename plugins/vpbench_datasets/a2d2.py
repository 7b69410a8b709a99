"""A2D2's Gaimersheim drive, through the front centre camera."""

from pathlib import Path

from vpbench.api import DataOptions, Listing, UserError, Video, find_videos
from vpbench_datasets.layout import partial_note

FRAME = "20180810150607_camera_frontcenter_*.png"
FRAMES = 15_688


def listing(root: Path, options: DataOptions) -> Listing:
    for folder in find_videos(root):
        if frames := len(list(folder.glob(FRAME))):
            # One recording with no split: the harness holds out its end.
            return Listing([Video(folder)], notes=partial_note(frames, FRAMES, "frames"))
    raise UserError(f"{root} holds no frames named like {FRAME}. Check --data-root.")
