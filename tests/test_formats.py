"""Each format gives the frames that were saved in it."""

from datetime import datetime, timedelta
from fractions import Fraction
from pathlib import Path

import av
import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

import vpbench
from helpers import TINY_DATA, frame_ids, noise, numbered, protocol, read, stored, write_frames, write_video
from vpbench import UserError
from vpbench.api import Video, find_videos
from vpbench.api.folders import ARRAY_SUFFIXES
from vpbench.data import array_files
from vpbench.data.segments import segments_of
from vpbench.data.shaping import Shaping
from vpbench.hashing import digest, file_digest
from vpbench_datasets import KTHOptions, kth

DEEP = np.random.default_rng(0).integers(0, 65536, (3, 12, 16, 4), np.uint16)


def segments(video):
    """The name of each, and which frames it holds."""
    return [
        (s.name, [number for _, number in frame_ids(s.stored.read(s.clip, s.frames))])
        for s in segments_of("v", video, stored(video.path))
    ]


def write_named(names):
    Path("frames").mkdir()
    for name, frame in zip(names, numbered(len(names)), strict=True):
        Image.fromarray(frame).save(f"frames/{name}.png")
    return Path("frames")


def write_with(path, frames, codec, pixels, source, aspect=1):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 25)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames.shape[1:3], pixels
        encoder.sample_aspect_ratio = Fraction(aspect)
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, source)))
        file.mux(stream.encode())
    return path


def test_every_suffix_of_an_array_has_a_reader():
    assert array_files.FORMATS.keys() == ARRAY_SUFFIXES


@pytest.mark.parametrize("form", ["npy", "png8", "png16", "pgm", "tiff", "float tiff", "stack", "video8", "video16"])
def test_a_stated_range_holds_for_every_form(form):
    values = noise(5, 16, 16) % 71
    wide, path = values.astype(np.uint16), Path("frames")
    if form == "npy":
        np.save(path := "a.npy", values)
    elif form == "stack":
        tifffile.imwrite(path := "a.tif", wide)
    elif form == "video8":
        path = write_with("a.mkv", values, "ffv1", "gray", "gray")
    elif form == "video16":
        path = write_with("a.mkv", wide, "ffv1", "gray16le", "gray16le")
    elif form == "pgm":
        path.mkdir()
        for i, frame in enumerate(wide):
            (path / f"{i}.pgm").write_bytes(b"P5 16 16 4000\n" + frame.astype(">u2").tobytes())
    else:
        frames = {"png8": values, "float tiff": values.astype(np.float32)}.get(form, wide)
        write_frames(path, frames, "{}.tif" if "tiff" in form else "{}.png")
    np.testing.assert_allclose(read(path, range=(0, 70))[..., 0], values / 70, atol=1e-6)
    with pytest.raises(UserError, match="outside the range 0 to 35"):
        read(path, range=(0, 35))


@pytest.mark.parametrize(("suffix", "channels"), [("png", 2), ("png", 3), ("png", 4), ("tif", 3), ("ppm", 3)])
def test_sixteen_bit_colour_keeps_all_its_bits(suffix, channels):
    Path("frames").mkdir()
    for i, frame in enumerate(np.ascontiguousarray(DEEP[..., :channels])):
        path = Path(f"frames/{i}.{suffix}")
        if suffix == "tif":
            tifffile.imwrite(path, frame, photometric="rgb", compression="lzw")
        elif suffix == "ppm":
            path.write_bytes(b"P6 16 12 65535\n" + frame.astype(">u2").tobytes())
        else:
            path.write_bytes(imagecodecs.png_encode(frame))
    np.testing.assert_array_equal((read("frames") * 65535).round(), DEEP[..., : 1 if channels == 2 else 3])


@pytest.mark.parametrize(
    ("delays", "expected"),
    [
        ([100, 200, 100], [0, 1, 1, 2]),
        ([200, 300, 200], [0, 0, 1, 1, 1, 2, 2]),
        ([30, 40, 30], [0, 1, 2]),
        ([30, 40, 70], [0, 1, 2, 2]),
        ([500, 500, 500], [0, 1, 2]),
    ],
)
def test_frames_that_a_gif_merged_are_given_back(delays, expected):
    first, *others = map(Image.fromarray, numbered(3))
    first.save("a.gif", save_all=True, append_images=others, duration=delays)
    assert [number for _, number in frame_ids(read("a.gif"))] == expected


def test_wide_pixels_keep_their_shape_when_padded_or_cropped():
    video = np.zeros((1, 32, 32, 3), np.uint8)
    video[:, :, 8:24] = 200  # shown as a square in a frame twice as wide as high
    path = write_with("a.mp4", video, "libx264", "yuv444p", "rgb24", aspect=2)
    white = {fit: read(path, shaping=Shaping((8, 8), fit, "grey"))[0, ..., 0] > 150 for fit in ("crop", "pad")}
    assert white["crop"].all()
    assert white["pad"].sum() == white["pad"][2:6, 2:6].sum() == 16
    assert read(path).shape == video.shape


@pytest.mark.parametrize("version", [5, 7.3])
def test_a_matlab_array_has_the_axes_that_matlab_shows(version):
    video = noise(12, 16, 6)
    if version == 5:
        scipy.io.savemat("a.mat", {"u": video, "t": np.arange(6.0)})
    else:
        with h5py.File("a.mat", "w", userblock_size=512) as file:
            file["u"], file["t"] = video.T, np.arange(6.0)
    np.testing.assert_array_equal(read("a.mat", layout="HWT", keys=("u",))[..., 0], np.moveaxis(video, 2, 0))
    with pytest.raises(UserError, match="several arrays"):
        read("a.mat")
    assert list(find_videos(Path())) == [Path("a.mat")]
    assert [write_frames("frames", numbered(3))] == list(find_videos(Path()))


@pytest.mark.parametrize("suffix", sorted(ARRAY_SUFFIXES))
@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>" * 20])
def test_a_file_of_another_kind_is_named(suffix, content):
    Path(f"a{suffix}").write_bytes(content)
    with pytest.raises(UserError, match=rf"a\{suffix}: it "):
        read(f"a{suffix}")


@pytest.mark.parametrize("writer", ["pillow", "whole", "page by page", "imagej"])
def test_the_pages_of_a_tiff_are_frames_and_a_cut_one_is_noticed(writer):
    video = noise(6, 12, 16, 3)
    Path("own").mkdir()
    path = Path("own/a.tif")
    if writer == "pillow":
        first, *others = map(Image.fromarray, video)
        first.save(path, save_all=True, append_images=others, compression="tiff_lzw")
    elif writer == "whole":
        tifffile.imwrite(path, video)
    elif writer == "imagej":
        tifffile.imwrite(path, np.moveaxis(video, 3, 1), imagej=True, metadata={"axes": "TCYX"})
    else:
        for frame in video:
            tifffile.imwrite(path, frame, append=True)
    np.testing.assert_array_equal(read(path), video)
    assert list(find_videos(Path("own"))) == [path]
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UserError, match=r"a\.tif"):
        read(path)


@pytest.mark.parametrize("shape", [(32, 32, 25), (3, 32, 32, 25), (2, 1, 32, 32, 25), (48, 64, 10)])
def test_an_array_whose_time_may_be_last_asks_for_its_layout(shape):
    np.save("a.npy", noise(*shape))
    with pytest.raises(UserError, match=r"or \w*HWT; say which with --set data\.layout"):
        read("a.npy")


@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("%Y%m%d%H%M_rain", timedelta(minutes=5)),
        ("radar2_%Y%m%d_%H%M%S", timedelta(seconds=200)),
        ("%Y-%m-%dT%H-%M", timedelta(hours=6)),
        ("%Y%m%d", timedelta(days=1)),
    ],
)
def test_frames_named_by_the_clock_run_on_past_the_hour_and_a_gap_still_shows(form, step):
    names = [(datetime(2020, 12, 31, 23, 50) + i * step).strftime(form) for i in range(8)]
    folder = write_named(names)
    assert frame_ids(read(folder)) == [(0, i) for i in range(8)]
    (folder / f"{names[4]}.png").unlink()
    with pytest.raises(UserError, match=f"gap between {names[3]}"):
        read(folder)


def test_frames_named_in_seconds_run_on_past_the_second():
    assert len(read(write_named([f"{1305031102.8 + i / 10:.6f}" for i in range(6)]))) == 6


def test_snippets_in_one_folder_are_videos_of_their_own():
    folder = write_named(
        [f"town_{snippet:02}_{i:02}_left8" for snippet, count in enumerate((3, 2)) for i in range(count)]
    )
    assert segments(Video(folder)) == [("v/town_00", [0, 1, 2]), ("v/town_01", [3, 4])]
    assert vpbench.score(folder, folder)["clips"] == 2


def test_cameras_that_take_turns_in_one_folder_are_not_taken_for_frames():
    assert "different videos" in str(stored(write_named([f"{i}_cam{c}" for i in range(4) for c in range(3)])))


def test_no_clip_crosses_a_gap_and_each_start_reports_it(capsys):
    folder = write_named([1, 2, 3, 7, 8])
    for _ in range(2):
        assert segments(Video(folder)) == [("v", [0, 1, 2]), ("v", [3, 4])]
        assert "frame 4 is missing" in capsys.readouterr().err


def test_kths_ranges_go_by_the_numbers_of_the_frames_that_a_folder_kept():
    folder = Path("kth/boxing/person01_boxing_d1_uncomp")
    for start, stop in ((11, 15), (21, 29)):
        write_frames(folder, numbered(30)[start:stop], "image_{:04}.png", first=start)
    Path("kth/00sequences.txt").write_text("person01_boxing_d1\tframes\t12-22, 25-40\n")
    [video] = kth.kth(Path("kth"), KTHOptions()).videos
    assert [frames for _, frames in segments(video)] == [[12, 13, 14], [21, 22], [25, 26, 27, 28]]


def test_kth_is_used_with_gaps_and_without_its_index():
    for person in (1, 2, 21):
        for start, stop in ((11, 14), (21, 29)):
            folder = f"kth/boxing/person{person:02}_boxing_d1_uncomp"
            write_frames(folder, numbered(30, person)[start:stop], "image_{:04}.png", first=start)
    scored = protocol("kth", TINY_DATA | {"data.colour": "rgb"}, root="kth").scored
    assert [frame_ids(scored.get(i)[0]) for i in range(len(scored))] == [[(21, i) for i in range(21, 26)]]


@pytest.mark.parametrize(
    ("starts", "expected"),
    [([0, 4], [("v#0", [0, 1, 2, 3]), ("v#1", [4, 5, 6, 7])]), ([0, 2], [("v#0", [0, 1, 2, 3, 4, 5])])],
)
def test_predrnns_sequences_are_kept_apart_unless_they_overlap(starts, expected):
    clips = [[[start, 3] for start in starts], [[start + 3, 1] for start in starts]]
    np.savez("a.npz", clips=clips, dims=[[3, 16, 16]], input_raw_data=np.moveaxis(numbered(8), 3, 1))
    assert segments(Video(Path("a.npz"))) == expected


def test_only_what_is_read_in_another_way_than_by_release_0_1_gets_another_id():
    def id_then(path, settings):
        return digest([file_digest(Path(path)), settings, 1])

    np.save("a.npy", numbered(5))
    write_video("a.mkv", numbered(5))
    write_with("wide.mp4", numbered(5), "libx264", "yuv444p", "rgb24", aspect=2)
    first, *others = map(Image.fromarray, numbered(3))
    first.save("even.gif", save_all=True, append_images=others, duration=100)
    first.save("merged.gif", save_all=True, append_images=others, duration=[100, 200, 100])
    for path in ("a.npy", "a.mkv", "wide.mp4", "even.gif"):
        assert stored(path).id == id_then(path, {})
    for stated in ((0, 255), (-1, 1)):
        assert stored("a.npy", range=stated).id == id_then("a.npy", {"range": stated})
    assert stored("a.npy", range=(0, 70)).id != id_then("a.npy", {"range": (0, 70)})
    assert stored("merged.gif").id != id_then("merged.gif", {})
    padded = {"size": (8, 8), "fit": "pad"}
    assert stored("a.mkv", shaping=Shaping(**padded)).id == id_then("a.mkv", padded)
    assert stored("wide.mp4", shaping=Shaping(**padded)).id != id_then("wide.mp4", padded)
