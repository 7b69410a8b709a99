"""A dataset from a function, and small trees in the layouts of UCF101, KITTI and Caltech Pedestrian."""

import io
import struct
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from helpers import numbered, write_frames, write_video
from vpbench.api import ClipGenerator, DatasetSpec, Listing

ACTIONS = "Archery", "HandStandPushups"
TEST_GROUP = {1: 1, 3: 15}


def generated(make, classes=()):
    return DatasetSpec(
        name="made",
        summary="",
        embedded=True,
        target=lambda root, options: Listing(generator=ClipGenerator(make, classes)),
    )


def ucf101(frames=20):
    """Red is a video's group. The lists have Windows line ends, and a class number after each training video."""
    lists = {}
    for label, action in enumerate(ACTIONS, 1):
        for group in (1, 2, 15):
            for clip in (1, 2):
                name = f"{action.replace('Stand', 'stand')}/v_{action}_g{group:02}_c{clip:02}.avi"
                write_video(Path("data/UCF-101", name), numbered(frames + clip + 2 * label, group, (12, 16)))
                for fold, tested in TEST_GROUP.items():
                    file, row = ("test", name) if group == tested else ("train", f"{name} {label}")
                    lists.setdefault(f"{file}list{fold:02}.txt", []).append(f"{row}\r\n")
    Path("data/ucfTrainTestlist").mkdir()
    for file, rows in lists.items():
        Path("data/ucfTrainTestlist", file).write_text("".join(rows), newline="")


def write_seq(path, frames, kind="PNG", padding=8):
    """As Dollár's toolbox writes it."""
    height, width = frames.shape[1:3]
    header = struct.pack("<I24sii512x", 0xFEED, "Norpix seq".encode("utf-16-le"), 3, 1024)
    header += struct.pack("<9Id", width, height, 24, 8, 0, {"PNG": 2, "JPEG": 201}[kind], len(frames), 0, 0, 30)
    parts = [header.ljust(1024, b"\0")]
    for second, frame in enumerate(frames):
        Image.fromarray(frame).save(picture := io.BytesIO(), kind)
        parts += [struct.pack("<I", picture.tell() + 4), picture.getvalue(), struct.pack("<Q", second), bytes(padding)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(b"".join(parts))
    return Path(path)


def caltech():
    """Red is the set's number."""
    for number in (0, 6, 10):
        write_seq(f"data/caltech/set{number:02}/V000.seq", numbered(75, number, (12, 16)))


def kitti_caltech(folder="{day}/{drive}"):
    """Red is the drive's number, or 255 for the left camera."""
    caltech()
    for day, number in (("2011_09_26", 1), ("2011_09_26", 5), ("2011_09_26", 104), ("2011_09_28", 16)):
        drive = Path("data/kitti", folder.format(day=day, drive=f"{day}_drive_{number:04}_sync"))
        write_frames(drive / "image_03/data", numbered(12, number, (8, 26)), "{:010}.png")
        write_frames(drive / "image_02/data", numbered(1, 255, (8, 26)), "{:010}.png")


def prednet_files(folder, hickle=2):
    """As that version of hickle writes them."""
    Path(folder).mkdir(parents=True)
    key = "data_0" if hickle == 2 else "data"
    for split, drives in {"train": (1, 2), "val": (5,)}.items():
        with h5py.File(Path(folder, f"X_{split}.hkl"), "w") as file:
            file[key] = np.concatenate([numbered(12, drive, (8, 10)) for drive in drives])
        names = np.array([f"city-2011_09_26_drive_{drive:04}_sync" for drive in drives], "S").repeat(12)
        with h5py.File(Path(folder, f"sources_{split}.hkl"), "w") as file:
            if hickle < 5:
                file[key] = names
                continue
            for i, name in enumerate(names):
                file[f"data/data{i}"] = (
                    file[f"data/data{i - i % 12}"].ref if i % 12 else np.frombuffer(name, "S1")[None]
                )
