"""A textured plane under a camera that pans, zooms and rolls, with shapes that move in front of it."""

import numpy as np

from vpbench.api import ClipGenerator, Listing, Split
from vpbench_datasets import CameraOptions
from vpbench_datasets.drawing import bounce, draw, frame_size, frame_times, random_radii

# Places are complex numbers, x + iy, so that zoom and roll are one factor.
PATCHES, GRAIN = 2.0, 5.0  # cycles across the frame's shorter side
SHARPNESS = 4.0  # of the patches' edges
CONTRAST = 0.07  # of the grain


def listing(root: None, options: CameraOptions) -> Listing:
    height, width = frame_size(options)
    side, count = min(height, width), options.shapes
    time = frame_times(options)
    pixels = (np.arange(width) - width / 2 + 1j * (np.arange(height)[:, None] - height / 2)).astype(np.complex64)
    bands = _bands(2 * max(height, width), side)

    def make(rng: np.random.Generator, split: Split) -> tuple[np.ndarray, None]:
        texture = _texture(rng, bands)
        pan = side * options.pan * rng.uniform(0.5, 1.5) * np.exp(2j * np.pi * rng.random())
        rate = options.zoom * rng.uniform(-1, 1) + 1j * np.radians(options.roll) * rng.uniform(-1, 1)
        factor = np.exp((rate.real * time).clip(-1, 1) + 1j * rate.imag * time)
        video = _sample(texture, pixels * factor[..., None].astype("c8") + (pan * time)[..., None].astype("c8"))

        radius = random_radii(rng, options)
        room_x, room_y = width - 2 * radius, height - 2 * radius
        velocity = side * options.speed * np.exp(2j * np.pi * rng.random(count))
        free = room_x * rng.random(count) + 1j * room_y * rng.random(count) + time * velocity
        places = bounce(free.real, room_x) + 1j * bounce(free.imag, room_y) + radius * (1 + 1j)
        cover = draw(places, radius, rng.random(count) < 0.5, height, width)[..., 0] / np.float32(255)
        clip = np.empty((options.frames, height, width, 3), np.uint8)
        for channel, shade in enumerate(rng.permutation([0, 1, rng.random()]).astype(np.float32)):
            plane = video[channel]
            clip[..., channel] = np.rint(255 * (plane + cover * (shade - plane)))
        return clip, None

    return Listing(generator=ClipGenerator(make, shareable=True))


def _bands(size: int, side: int) -> np.ndarray:
    """The spectra of a texture's three fields of noise."""
    frequency = side * np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))
    peaks = np.array([PATCHES, PATCHES, GRAIN])[:, None, None]
    return frequency * np.exp(-0.5 * (frequency / peaks) ** 2)


def _texture(rng: np.random.Generator, bands: np.ndarray) -> np.ndarray:
    """(3, size, size) in [0, 1], which tiles: patches of four colours, under a fine grain."""
    size = bands.shape[1]
    noise = np.fft.irfft2(bands * np.fft.rfft2(rng.standard_normal((3, size, size))))
    first, second, grain = (noise / noise.std((1, 2), keepdims=True)).astype(np.float32)
    a, b = (1 / (1 + np.exp(-SHARPNESS * field)) for field in (first, second))
    # Each colour has a brightness of its own, so that the patches show in grey too.
    colours = rng.permutation([0.2, 0.4, 0.6, 0.8])[:, None] + rng.uniform(-0.15, 0.15, (4, 3))
    colours = colours[..., None, None].astype(np.float32)
    patches = a * (b * colours[0] + (1 - b) * colours[1]) + (1 - a) * (b * colours[2] + (1 - b) * colours[3])
    return (patches + CONTRAST * grain).clip(0, 1)


def _sample(texture: np.ndarray, places: np.ndarray) -> list[np.ndarray]:
    """Each channel of the tiled texture, bilinearly. numpy is several times faster on planes than on RGB triples."""
    size = texture.shape[1]
    x, y = places.real.copy(), places.imag.copy()
    left, top = np.floor(x), np.floor(y)
    across, down = x - left, y - top
    back, up = 1 - across, 1 - down
    # With the first row and column again after the last, a pixel's neighbours are a fixed step away.
    wrapped = np.arange(size + 1) % size
    planes = texture.take(wrapped, 1).take(wrapped, 2).reshape(3, -1)
    corner = (_wrap(top, size) * (size + 1) + _wrap(left, size)).astype(np.intp)

    def along_row(plane: np.ndarray) -> np.ndarray:
        return back * plane.take(corner, mode="wrap") + across * plane[1:].take(corner, mode="wrap")

    return [up * along_row(plane) + down * along_row(plane[size + 1 :]) for plane in planes]


def _wrap(places: np.ndarray, size: int) -> np.ndarray:
    whole = places.astype(np.int32)
    return whole - whole // size * size  # numpy vectorises this division, and not the remainder
