"""Video files, through PyAV. Frames are decoded in order and counted; no header's count or seek is trusted."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from vpbench.data.shaping import Shaping
from vpbench.errors import UserError

# Containers only. FFmpeg also knows playlists, which would make it open whatever files or addresses they name.
OPEN_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mpegvideo,m4v,h264,hevc,gif,asf,flv,ogg,yuv4mpegpipe,mxf",
    "protocol_whitelist": "file",
}
# The scaler's defaults cost several dB. AREA averages when shrinking, and is bilinear when enlarging.
SCALING = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.BITEXACT


@contextmanager
def _open(path: Path) -> Iterator[tuple[Any, Any]]:
    if path.stat().st_size == 0:
        raise UserError("the file is empty")
    try:
        container = av.open(f"file:{path.absolute()}", container_options=OPEN_OPTIONS)
    except av.FFmpegError:
        raise UserError("it is not a readable video: cut before its index, or a page or playlist misnamed") from None
    with container:
        streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not streams or streams[0].codec_context is None:
            raise UserError("it holds no video stream that can be decoded")
        try:
            yield container, streams[0]
        except av.FFmpegError as error:
            raise UserError(f"it is damaged or cut short ({error.strerror})") from None


def expected_frames(path: Path) -> int:
    """From the header: good for estimates only."""
    with _open(path) as (container, stream):
        return stream.frames or int((container.duration or 0) / av.time_base * (stream.average_rate or 25))


def frame_rate(path: Path) -> Fraction | None:
    with _open(path) as (_, stream):
        return stream.average_rate


def read_video(path: Path, shaping: Shaping, *, ends_early: bool = False, threads: int = 1) -> Iterator[np.ndarray]:
    with _open(path) as (container, stream):
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
        scaler, count, end = VideoReformatter(), 0, 0.0
        for packet in container.demux():
            if packet.dts is not None or packet.pts is not None:
                end = max(
                    end, float((max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)) * packet.time_base)
                )
            if packet.stream is not stream:
                continue
            for frame in packet.decode():
                if (frame.is_corrupt or packet.is_corrupt) and not ends_early:
                    raise UserError(f"it is damaged or cut short at frame {count + 1}")
                count += 1
                yield _convert(frame, scaler, shaping)
        if count == 0:
            raise UserError("it holds no frames")
        # A cut file just ends, with no error. Only the length in its header gives it away.
        period = 1 / float(stream.average_rate or 25)
        stated = stream.frames * float(stream.time_base) if container.format.name == "avi" else 0.0
        stated = max(stated, (container.duration or 0) / av.time_base)
        if stated - end > max(2.5 * period, 0.1) and not ends_early:
            raise UserError(f"it is cut short: it ends after {count} frames, at {end:.2f} s of {stated:.2f} s")


def _convert(frame: av.VideoFrame, scaler: VideoReformatter, shaping: Shaping) -> np.ndarray:
    turns = round(frame.rotation / 90) % 4
    order = -1 if turns % 2 else 1
    size = frame.height, frame.width
    height, width = size if shaping.crop else shaping.scaled(*size[::order])[::order]
    deep = frame.format.components[0].bits > 8
    grey = frame.format.name.startswith("gray")
    # Planar for deep colour: with these flags FFmpeg's packed rgb48 comes out wrong.
    target = ("gray16le" if grey else "gbrp16le") if deep else ("gray" if grey else "rgb24")
    pixels = scaler.reformat(frame, width, height, target, interpolation=SCALING, threads=1).to_ndarray()
    pixels = np.rot90(np.atleast_3d(pixels / np.float32(65535) if deep else pixels), turns)
    return shaping(pixels, resized=not shaping.crop)


def write_video(target: Any, frames: Iterable[np.ndarray], container: str, rate: Fraction | int) -> None:
    """Encode uint8 RGB frames as "mp4" (H.264) or "webm" (VP9) into a path or a file."""
    frames = iter(frames)
    first = next(frames)
    codec, quality = (
        ("libx264", {"crf": "12"}) if container == "mp4" else ("libvpx-vp9", {"crf": "18", "cpu-used": "5"})
    )
    with av.open(target, "w", format=container, container_options={"fflags": "+bitexact"}) as file:
        stream: Any = file.add_stream(codec, rate, options=quality | {"b": "0"})
        encoder = stream.codec_context
        encoder.height, encoder.width = first.shape[:2]
        encoder.pix_fmt = "yuv444p" if encoder.height % 2 or encoder.width % 2 else "yuv420p"
        for pixels in chain([first], frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            file.mux(stream.encode(frame.reformat(format=encoder.pix_fmt, interpolation=SCALING)))
        file.mux(stream.encode())
