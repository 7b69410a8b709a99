"""Whether the disk has room for what is about to be decoded."""

import shutil
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from vpbench import console
from vpbench.data.fingerprints import source_files
from vpbench.data.footage import Flags, Reading
from vpbench.data.reading import open_footage
from vpbench.errors import UserError


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in source_files(path))


def check_room(sources: Sequence[tuple[Path, Reading]], folder: Path, workers: int) -> None:
    """Estimate disk and time from the first frames of a few sources, in proportion to the files' sizes."""
    sizes = [sum(map(_size, reading.parts or [path])) for path, reading in sources]
    sampled = needed = seconds = 0.0
    for i in range(0, len(sources), -(-len(sources) // 4)):
        try:
            with open_footage(*sources[i], Flags(), snippets=True, gaps=True) as footage:
                started = time.perf_counter()
                frames = list(islice(footage.frames(0), 8))
                seconds += (time.perf_counter() - started) / len(frames) * footage.clips * footage.expected_frames
                needed += frames[0].nbytes * footage.clips * footage.expected_frames
                sampled += sizes[i]
        except UserError:
            continue  # reported with the others, once all have been tried
    if not sampled:
        return
    needed, seconds = needed * sum(sizes) / sampled, seconds * sum(sizes) / sampled / workers
    if needed > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"Decoding needs about {console.size(needed)}, and {folder} has {console.size(free)} free. "
            "Lower data.size, point VPBENCH_CACHE at a larger disk, or run `vpbench data cache --clear`."
        )
    count = f"{len(sources)} videos" if len(sources) > 1 else sources[0][0].name
    console.say(f"Decoding {count} once: about {console.size(needed)} of cache and {console.duration(seconds + 1)}.")
