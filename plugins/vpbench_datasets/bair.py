"""BAIR robot pushing, as extracted frames."""

from pathlib import Path

from vpbench.api import DataOptions, Listing, UserError, Video, find_videos
from vpbench_datasets.layout import partial_note

TEST_CLIPS = 256


def listing(root: Path, options: DataOptions) -> Listing:
    train, test = [], []
    first_clip = ((0, (options.frames - 1) * options.stride + 1),)  # the standard test clips start at frame 0
    for folder in filter(Path.is_dir, find_videos(root)):
        parts = folder.relative_to(root).parts
        if "train" in parts:
            train.append(Video(folder, "train"))
        elif "test" in parts:
            test.append(Video(folder, "test", ranges=first_clip))
    if not (train and test):
        raise UserError(f"{root} must hold folders train and test, with a folder of frames for each clip.")
    return Listing(train + test, notes=partial_note(len(test), TEST_CLIPS, "test clips"))
