"""BAIR robot pushing: its TFRecords with their actions, or extracted frames."""

import math
from dataclasses import replace
from pathlib import Path

from vpbench.api import DataOptions, Listing, Split, UserError, Video, find_videos
from vpbench_datasets.layout import partial_note

TEST_CLIPS = 256
CLIPS_IN_A_FILE = 256
CAMERA = "image_aux1"  # the one that papers use; the other is image_main
FEATURES = {"actions": "action", "joints": "endeffector_pos"}


def listing(root: Path, options: DataOptions) -> Listing:
    records = [path for path in sorted(root.rglob("[!.]*.tfrecord*")) if path.is_file()]
    paths = records or [path for path in find_videos(root) if path.is_dir()]
    parts: dict[Split, list[Path]] = {
        "train": [path for path in paths if "train" in path.relative_to(root).parts],
        "test": [path for path in paths if "test" in path.relative_to(root).parts],
    }
    if not all(parts.values()):
        raise UserError(f"{root} must hold folders train and test, with TFRecords or a folder of frames for each clip.")
    first_clip = ((0, options.span),)  # the standard test clips start at frame 0
    train = [Video(path, "train") for path in parts["train"]]
    test = [Video(path, "test", ranges=first_clip) for path in parts["test"]]
    if not records:
        return Listing(train + test, notes=partial_note(len(test), TEST_CLIPS, "test clips"))

    notes = []
    if options.max_videos and len(train) > (most := math.ceil(options.max_videos / CLIPS_IN_A_FILE)):
        notes.append(f"A fixed subset: {most} of {len(train)} training files (data.max_videos=all uses them all).")
        train = train[:most]
    frames = (f"{options.camera or CAMERA}/encoded",)
    videos = [replace(video, keys=frames, independent=True, conditions=FEATURES) for video in train + test]
    return Listing(videos, notes=notes, conditions={"actions": "step", "joints": "observed"})
