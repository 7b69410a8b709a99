"""Made-up footage to time things on."""

from pathlib import Path

import av
import numpy as np


def write_video(path: str, frames: int, height: int, width: int) -> None:
    scene = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, options={"preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = height, width
        for i in range(frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(scene, i, 1), "rgb24")))
        file.mux(stream.encode())


def write_folder(name: str, count: int, frames: int, height: int, width: int) -> None:
    """Copies of one video, each made distinct by a box at its end that players skip."""
    write_video("one.mp4", frames, height, width)
    content = Path("one.mp4").read_bytes()
    Path(name).mkdir()
    for i in range(count):
        tag = f"{name}{i}".encode()
        Path(name, f"{i}.mp4").write_bytes(content + (8 + len(tag)).to_bytes(4) + b"free" + tag)
