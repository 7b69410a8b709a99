"""The one way in for footage, whether it is to be trained on, scored or continued."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from vpbench.api.dataset import MAX_SIDE
from vpbench.api.folders import ARRAY_SUFFIXES
from vpbench.data import array_files, field_readers, norpix, robots
from vpbench.data.array_files import Array
from vpbench.data.file_series import holds_fields, is_series
from vpbench.data.footage import Flags, Footage, Reading, Request
from vpbench.data.frame_folders import frame_files, read_frames, read_picture
from vpbench.data.frame_names import stretches
from vpbench.data.layouts import choose_layout, possible_layouts
from vpbench.data.levels import NotPicturesError
from vpbench.errors import UserError, sentence

MAX_CHANNELS = 256


@contextmanager
def _about(name: object) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        kind = type(error) if isinstance(error, NotPicturesError) else UserError
        raise kind(f"{name}: {sentence(error)}") from None
    except (FileNotFoundError, PermissionError) as error:
        raise UserError(f"{name}: {error.strerror}.") from None


@contextmanager
def open_footage(
    source: Any,
    reading: Reading,
    flags: Flags,
    *,
    name: object = None,
    threads: int = 1,
    snippets: bool = False,
    gaps: bool = False,
) -> Iterator[Footage]:
    """`source` is a path, an array or a tensor. Whatever is wrong with it is reported under its name.

    A folder of frames may hold several videos with `snippets`, and gaps with `gaps`. Each stretch is then a clip.
    """
    name = source if isinstance(source, Path) else name
    with ExitStack() as stack:
        with _about(name):
            reader = field_readers.read_fields if reading.parts else _reader_of(source)
            footage = reader(source, Request(reading, flags, threads, stack, snippets, gaps))
            if reading.clips:
                footage = _chosen(footage, reading.clips)
            if reading.every > 1:
                footage = _slowed(footage, reading)
            if reading.as_field:
                footage = field_readers.with_grid(footage, reading.as_field)

        def frames(clip: int) -> Iterator[np.ndarray]:
            first = None
            with _about(name):
                for index, frame in enumerate(footage.frames(clip)):
                    first = first or (frame.shape, frame.dtype)
                    if (frame.shape, frame.dtype) != first:
                        raise UserError(f"frame {index + 1} differs from the first in size, channels or bit depth")
                    if max(frame.shape[:2]) > MAX_SIDE or frame.shape[2] > MAX_CHANNELS:
                        raise UserError(
                            f"its frames exceed the limit of {MAX_SIDE} pixels a side or {MAX_CHANNELS} channels"
                        )
                    yield frame
                if first is None:
                    raise UserError("it holds no frames")

        yield replace(footage, frames=frames)


def _chosen(footage: Footage, clips: tuple[int, ...]) -> Footage:
    if max(clips) >= footage.clips:
        raise UserError(f"it has {footage.clips} clips, and the dataset asks for clip {max(clips)}")
    return replace(footage, clips=len(clips), frames=lambda clip: footage.frames(clips[clip]))


def _slowed(footage: Footage, reading: Reading) -> Footage:
    every = reading.every
    if reading.as_field:
        raise UserError("a field's frames cannot be skipped as they are read; use data.stride")

    def frames(clip: int) -> Iterator[np.ndarray]:
        kept = islice(footage.frames(clip), every - 1, None, every)
        if (first := next(kept, None)) is None:
            raise UserError(f"it has fewer than {every} frames")
        yield first
        yield from kept

    return replace(footage, expected_frames=footage.expected_frames // every, frames=frames)


def _in_memory(source: Any, request: Request) -> Footage:
    return _from_arrays([Array(source if hasattr(source, "shape") else np.asarray(source))], request)


def _array_file(path: Path, request: Request) -> Footage:
    if request.reading.as_field and len(request.reading.keys) == 1 and "," in request.reading.keys[0]:
        return field_readers.as_channels(path, request, _array_file)
    keys: tuple[str | None, ...] = request.reading.keys or (None,)
    return _from_arrays([array_files.open_array(path, key, request.flags.key, request.stack) for key in keys], request)


def _video_file(path: Path, request: Request) -> Footage:
    from vpbench.data.video_files import VideoFile, read_video

    if request.reading.as_field:
        raise UserError("a video file cannot be read as a field, with units, dates or missing values")
    reading, levels, steps = request.reading, request.levels(), set[str]()
    file = VideoFile(path, request.stack)

    def frames(clip: int) -> Iterator[np.ndarray]:
        return read_video(file, levels, reading.shaping, steps, ends_early=reading.ends_early, threads=request.threads)

    return Footage(1, file.expected_frames, frames, levels, steps=steps)


def _frame_folder(folder: Path, request: Request) -> Footage:
    if not (files := frame_files(folder)):
        raise UserError("it holds no videos or pictures")
    found, levels, steps = stretches(files), request.levels(), set[str]()
    gaps = [stretch.gap for stretch in found if stretch.gap]
    if gaps and not request.gaps:
        raise UserError(gaps[0])
    if len(found) > len(gaps) + 1 and not request.snippets:
        first, last = found[0].files[0], found[-1].files[-1]
        raise UserError(f"{first.name} and {last.name} belong to different videos; give each its own folder")

    def frames(clip: int) -> Iterator[np.ndarray]:
        return read_frames(found[clip].files, levels, request.reading.shaping, steps, request.threads)

    names = tuple(f"/{stretch.video}" if stretch.video else "" for stretch in found) if len(found) > 1 else ()
    first_gap = gaps[0] if gaps else None
    return Footage(len(found), len(files) // len(found), frames, levels, names=names, first_gap=first_gap, steps=steps)


def _parquet_file(path: Path, request: Request) -> Footage:
    table, levels, steps = robots.Table(path), request.levels(), set[str]()
    request.stack.callback(table.file.close)
    if not request.reading.keys:
        raise UserError(f"name its column of pictures ({', '.join(table.columns[:8])}) with {request.flags.key}NAME")

    def frames(clip: int) -> Iterator[np.ndarray]:
        for picture in table.pictures(request.reading.keys[0]):
            yield request.reading.shaping(read_picture(picture, levels, steps))

    return Footage(1, table.rows, frames, levels, steps=steps)


def _record_file(path: Path, request: Request) -> Footage:
    records, levels = robots.Records(request.stack.enter_context(path.open("rb"))), request.levels()
    if not request.reading.keys:
        raise UserError(f"name its pictures with {request.flags.key}image_aux1/encoded, or use --dataset bair")
    key = request.reading.keys[0]
    length = len(records.frames(0, key))

    def frames(clip: int) -> Iterator[np.ndarray]:
        if len(found := records.frames(clip, key)) != length:
            raise UserError(f"record {clip + 1} has {len(found)} frames, and the first has {length}")
        for frame in found:
            yield request.reading.shaping(levels.of_picture(frame))

    return Footage(len(records.spans), length, frames, levels)


def _norpix_file(path: Path, request: Request) -> Footage:
    sequence = norpix.Sequence(request.stack.enter_context(path.open("rb")))
    levels, steps = request.levels(), set[str]()

    def frames(clip: int) -> Iterator[np.ndarray]:
        for picture in sequence.pictures():
            yield request.reading.shaping(read_picture(picture, levels, steps))

    return Footage(1, sequence.count, frames, levels, steps=steps)


Reader = Callable[[Any, Request], Footage]

READERS: dict[str, Reader] = dict.fromkeys(array_files.FORMATS, _array_file) | {
    ".parquet": _parquet_file,
    ".seq": _norpix_file,
    ".tfrecord": _record_file,
    ".tfrecords": _record_file,
}
"""By suffix. Any other file is tried as a video, as FFmpeg goes by the content."""


def _reader_of(source: Any) -> Reader:
    if not isinstance(source, Path):
        return _in_memory
    source.stat()
    if holds_fields(source):
        return field_readers.read_fields
    if source.is_dir() and is_series(source):
        return field_readers.read_steps
    return _frame_folder if source.is_dir() else READERS.get(source.suffix.lower(), _video_file)


def is_array(source: Any) -> bool:
    if not isinstance(source, Path) or holds_fields(source):
        return True
    return is_series(source) if source.is_dir() else source.suffix.lower() in ARRAY_SUFFIXES


def _from_arrays(arrays: list[Array], request: Request) -> Footage:
    """Several arrays are joined along time."""
    first, levels = arrays[0], request.levels()
    shape = tuple(first.values.shape)
    if 0 in shape:
        raise UserError(f"its shape {shape} is empty")
    stated = _stated_layout(first, request.reading)
    layout = choose_layout(shape, stated or first.layout, request.flags.layout)
    inferred = None if stated else layout

    def read(array: Array, clip: int, span: range) -> Iterator[np.ndarray]:
        for part in array_files.read_clip(array.values, layout, clip, span):
            yield from map(request.reading.shaping, (levels.of_picture if array.pictures else levels.of_array)(part))

    if spans := first.sequences:
        if layout[0] != "T" or "N" in layout:
            raise UserError(f"it lists its own sequences, so its layout is {first.layout}")
        names = tuple(f"#{number}" for number in range(len(spans)))
        length = sum(map(len, spans)) // len(spans)
        return Footage(len(spans), length, lambda clip: read(first, 0, spans[clip]), levels, inferred, names)

    lengths = [array.values.shape[layout.index("T")] for array in arrays]

    def frames(clip: int) -> Iterator[np.ndarray]:
        for array, length in zip(arrays, lengths, strict=True):
            yield from read(array, clip, range(length))

    clips, samples = (shape[layout.index(axis)] if axis in layout else 1 for axis in "NK")
    return Footage(clips * samples, sum(lengths), frames, levels, inferred, samples=samples)


def _stated_layout(array: Array, reading: Reading) -> str | None:
    stated, shape = reading.layout, tuple(array.values.shape)
    if not (stated and reading.layout_is_hint):
        return stated
    if array.layout:
        return None
    stated = stated.upper().replace("K", "")
    if len(possible := possible_layouts(shape)) != 1:
        return stated
    if len(stated) != len(shape):
        return None
    if "C" not in stated.upper():
        return None if "C" in possible[0] else stated
    channels = shape[stated.upper().index("C")]
    return stated if channels == shape[possible[0].find("C")] else None
