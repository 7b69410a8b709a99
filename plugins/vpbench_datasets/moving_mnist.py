"""Moving MNIST: endless training clips from MNIST's digits, and the standard test file."""

import gzip
import zlib
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vpbench.api import ClipGenerator, DataOptions, Listing, Split, UserError, Video
from vpbench_datasets.layout import find_file

SIDE, DIGIT, STEP = 64, 28, 0.1


def listing(root: Path, options: DataOptions) -> Listing:
    names = [
        [f"{part}-images{dash}idx3-ubyte{end}" for dash in "-." for end in ("", ".gz")] for part in ("train", "t10k")
    ]
    training_file, test_file = (find_file(root, *spellings) for spellings in names)
    if (digit_file := training_file or test_file) is None:
        raise UserError(f"{root} holds no MNIST digits ({names[0][1]}). Check --data-root.")
    # The standard test clips show MNIST's test digits, so they cannot be set against a training on those.
    standard = find_file(root, "mnist_test_seq.npy") if training_file else None
    files = (training_file, test_file) if training_file and test_file and not standard else (digit_file,)
    digits, *test_digits = map(_read_digits, files)
    shares = np.array([0 if standard or test_digits else options.test_share, options.val_share])
    test, val = np.ceil(shares * len(digits)).astype(int)
    pools = {
        "test": test_digits[0] if test_digits else digits[:test],
        "val": digits[test : test + val],
        "train": digits[test + val :],
    }
    frames, stride = options.frames, options.stride

    def make(rng: np.random.Generator, split: Split) -> tuple[np.ndarray, None]:
        video = np.zeros((frames, SIDE, SIDE), np.uint8)
        patches = sliding_window_view(video, (DIGIT, DIGIT), (1, 2), writeable=True)
        for digit in pools[split][rng.integers(len(pools[split]), size=2)]:
            tops, lefts = _path(rng, frames * stride)[:, ::stride]
            places = np.arange(frames), tops, lefts
            patches[places] = np.maximum(patches[places], digit)
        return video[..., None], None

    generator = ClipGenerator(make, files=files)
    if standard:
        return Listing([Video(standard, "test", independent=True)], generator)
    source = "MNIST's test digits" if test_digits else f"{test} held-out digits"
    return Listing(generator=generator, notes=[f"Not the standard test set: generated from {source}."])


def _path(rng: np.random.Generator, frames: int) -> np.ndarray:
    """The rows and the columns of a digit's corner, (2, frames)."""
    heading = 2 * np.pi * rng.random()
    steps = float(STEP * np.sin(heading)), float(STEP * np.cos(heading))
    axes = []
    for place, step in zip(rng.random(2).tolist(), steps, strict=True):
        places = []
        for _ in range(frames):
            place += step
            if not 0 < place < 1:
                place, step = min(max(place, 0), 1), -step
            places.append(int((SIDE - DIGIT) * place))
        axes.append(places)
    return np.array(axes)


def _read_digits(path: Path) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return np.frombuffer(content, np.uint8, offset=16).reshape(int.from_bytes(content[4:8]), DIGIT, DIGIT)
    except OSError, EOFError, ValueError, zlib.error:
        raise UserError(f"{path} is damaged, or not a file of MNIST digits. Fetch it again.") from None
