"""Video files, through PyAV. Frames are decoded in order and counted; no header's count or seek is trusted."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from vpbench.api.dataset import MAX_FRAMES
from vpbench.data.levels import Levels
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


class VideoFile:
    """Opening takes as long as decoding several frames, so the first reading goes on from where the header was read."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path, self._closer = path, stack.enter_context(ExitStack())
        container, stream = self._closer.enter_context(_open(path))
        self._unread: tuple[Any, Any] | None = container, stream
        seconds = (container.duration or 0) / av.time_base
        self.expected_frames: int = stream.frames or int(seconds * (stream.average_rate or 25))
        """From the header: good for estimates only."""

    @contextmanager
    def from_start(self) -> Iterator[tuple[Any, Any]]:
        unread, self._unread = self._unread, None
        with self._closer.pop_all() as stack:
            yield unread or stack.enter_context(_open(self.path))


def frame_rate(path: Path) -> Fraction | None:
    with _open(path) as (_, stream):
        return stream.average_rate


def _gif_repeats(path: Path) -> list[int]:
    """How many frames each picture stands for. Encoders merge equal frames into one with the sum of their delays."""
    with _open(path) as (container, stream):
        delays = [packet.duration for packet in container.demux(stream) if packet.duration]
    if not delays:
        return []
    # Delays are in hundredths of a second, so those of a steady rate may differ by one.
    period = math.gcd(*delays) if math.gcd(*delays) > 1 else min(delays)
    repeats = [1 if delay <= period + 1 else round(delay / period) for delay in delays]
    if max(repeats) > MAX_FRAMES:
        raise UserError(f"it holds one picture for more than {MAX_FRAMES} frames")
    return repeats


def read_video(
    file: VideoFile, levels: Levels, shaping: Shaping, steps: set[str], *, ends_early: bool = False, threads: int = 1
) -> Iterator[np.ndarray]:
    with file.from_start() as (container, stream):
        repeats = _gif_repeats(file.path) if container.format.name == "gif" else []
        if max(repeats, default=1) > 1:
            steps.add("merged frames")
        aspect = float(stream.sample_aspect_ratio or 1)
        if aspect != 1 and shaping.size and shaping.fit != "squash":
            steps.add("pixel aspect")
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
        convert, count, end = None, 0, 0.0
        for packet in container.demux():
            if packet.dts is not None or packet.pts is not None:
                ticks, tick = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0), packet.time_base
                end = max(end, ticks * tick.numerator / tick.denominator)
            if packet.stream is not stream:
                continue
            for frame in packet.decode():
                if (frame.is_corrupt or packet.is_corrupt) and not ends_early:
                    raise UserError(f"it is damaged or cut short at frame {count + 1}")
                times = repeats[count] if count < len(repeats) else 1
                count += 1
                if convert is None or convert.kind != _kind(frame):
                    convert = _Converter(frame, levels, shaping, aspect)
                yield from repeat(convert(frame), times)
        # A cut file just ends, with no error. Only the length in its header gives it away.
        period = 1 / float(stream.average_rate or 25)
        stated = stream.frames * float(stream.time_base) if container.format.name == "avi" else 0.0
        stated = max(stated, (container.duration or 0) / av.time_base)
        if count and stated - end > max(2.5 * period, 0.1) and not ends_early:
            raise UserError(f"it is cut short: it ends after {count} frames, at {end:.2f} s of {stated:.2f} s")


class _Converter:
    """From decoded frames to arrays. What follows from a frame's format is worked out once, as frames may be tiny."""

    def __init__(self, frame: av.VideoFrame, levels: Levels, shaping: Shaping, aspect: float) -> None:
        self.kind, self.levels, self.shaping = _kind(frame), levels, shaping
        self.scaler = VideoReformatter()
        self.turns = round(frame.rotation / 90) % 4
        self.aspect = 1 / aspect if self.turns % 2 else aspect
        if shaping.crop:  # it is in the stored pixels, so it comes before any resizing
            self.height, self.width = frame.height, frame.width
        elif self.turns % 2:
            self.width, self.height = shaping.scaled(frame.width, frame.height, self.aspect)
        else:
            self.height, self.width = shaping.scaled(frame.height, frame.width, self.aspect)
        bits, grey = frame.format.components[0].bits, frame.format.name.startswith("gray")
        self.white: int | None = None
        self.target = "gray" if grey else "rgb24"
        if bits > 8:
            self.white = 2 ** min(bits, 16) - 1
            self.target = "gray16le" if grey else "gbrp16le"  # with these flags FFmpeg's packed rgb48 comes out wrong

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        scaled = self.scaler.reformat(frame, self.width, self.height, self.target, interpolation=SCALING, threads=1)
        pixels = np.atleast_3d(scaled.to_ndarray())
        if self.turns:
            pixels = np.rot90(pixels, self.turns)
        pixels = self.levels.of_picture(pixels, self.white)
        return self.shaping(pixels, resized=not self.shaping.crop, aspect=self.aspect)


def _kind(frame: av.VideoFrame) -> tuple[int, int, str, int]:
    """A stream may change any of these half way."""
    return frame.width, frame.height, frame.format.name, frame.rotation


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
