"""NATOPS gestures, prepared as in LFDM and ARFree."""

import re
from collections import defaultdict
from pathlib import Path

from PIL import Image

from vpbench.api import DataOptions, Listing, UserError, Video
from vpbench_datasets.layout import find_file, matching_videos, partial_note, read_index

TRAINING_SUBJECTS = {3, 4, 8, 9, 12, 13, 15, 17, 19, 20}
GESTURES, SUBJECTS = 24, 20
FRAMES = 40
RAW_SIZE, CROP = (320, 240), (10, 239, 30, 290)


def read_segmentation(path: Path) -> dict[tuple[int, int], list[tuple[int, int]]]:
    """The repeats of each (gesture, subject). Both are numbered by the order of their blocks in the file."""
    repeats = defaultdict(list)
    subject = gesture = 0
    for number, text in enumerate(read_index(path), 1):
        line = "".join(text.split())
        if line.lower().startswith("//subject"):
            subject, gesture = subject + 1, 0
        elif re.fullmatch(r"\d+,\d+,\d+", line):
            gesture += 1
        elif row := re.fullmatch(r"\d+:(\d+),(\d+)", line):
            repeats[gesture, subject].append((int(row[1]) - 1, int(row[2])))
        elif subject and line and not line.startswith("//"):
            raise UserError(f"{path}, line {number}, is neither a gesture's heading nor a row like '1:10,55'.")
    return dict(repeats)


def listing(root: Path, options: DataOptions) -> Listing:
    found = matching_videos(root, r"g(\d\d)s(\d\d)(p\d\d)?", "g01s01.avi or g01s01p01/")
    recorded = [(path, match) for path, match in found if not match[3]]
    index = find_file(root, "segmentation.txt") if recorded else None
    if recorded and index is None:
        raise UserError(f"{root} has no segmentation.txt, which says where in each video the repeats are.")
    repeats = read_segmentation(index) if index else {}
    videos = []
    for path, match in recorded or found:
        gesture, subject = int(match[1]), int(match[2])
        if recorded and (gesture, subject) not in repeats:
            raise UserError(f"{index} has no block for gesture {gesture} of subject {subject}.")
        videos.append(
            Video(
                path,
                split="train" if subject in TRAINING_SUBJECTS else "test",
                label=f"gesture{gesture:02}",
                group=f"subject{subject:02}",
                ranges=tuple(repeats[gesture, subject]) if recorded else None,
                thin_to=FRAMES,
                crop=CROP if recorded or _is_raw(path) else None,
            )
        )
    present = {(video.label, video.group) for video in videos}
    return Listing(videos, notes=partial_note(len(present), GESTURES * SUBJECTS))


def _is_raw(folder: Path) -> bool:
    """Extracted frames of another size have been cropped already."""
    with Image.open(min(folder.glob("[gG]*.*"))) as frame:
        return frame.size == RAW_SIZE
