"""One clip, saved in many ordinary ways. Each is read as that clip, or refused with its cause."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import vpbench
from helpers import write_frames, write_video
from vpbench import UserError

TIME, ROW, COLUMN, CHANNEL = np.ogrid[:6, :32, :48, :3]
CLIP = (128 + 90 * np.sin(ROW / 11 + COLUMN / 17 + TIME / 2 + 2 * CHANNEL)).astype(np.uint8)


def encoded(name, frames=CLIP, pixels="yuv444p", turn=0, **colour):
    with av.open(name, "w") as file:
        stream = file.add_stream("libx264", 25, options={"crf": "4"})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames.shape[1:3], pixels
        if colour:
            encoder.colorspace, encoder.color_range = 1, 2  # BT.709, full range
        if turn:
            stream.set_display_rotation(turn)
        for frame in frames:
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
            file.mux(stream.encode(picture.reformat(format=pixels, **colour)))
        file.mux(stream.encode())
    return name


def pictures(change, suffix="png", **options):
    Path("frames").mkdir()
    for i, frame in enumerate(CLIP):
        change(Image.fromarray(frame)).save(f"frames/{i}.{suffix}", **options)
    return "frames"


def sideways():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    return pictures(lambda image: image.rotate(90, expand=True), "jpg", exif=exif, quality=100, subsampling=0)


def array(values):
    np.save("clip.npy", values)
    return "clip.npy"


def written(name, content):
    Path(name).write_bytes(content)
    return name


def without_index():
    content = write_video("whole.mp4", CLIP, "libx264", "yuv420p").read_bytes()
    return written("cut.mp4", content[: content.index(b"moov") - 4])


def two_arrays():
    np.savez("clip.npz", first=CLIP, second=CLIP)
    return "clip.npz"


READ = {
    "turned by 90": lambda: encoded("clip.mov", np.rot90(CLIP, -1, (1, 2)), turn=90),
    "turned by 180": lambda: encoded("clip.mov", np.rot90(CLIP, 2, (1, 2)), turn=180),
    "ten bits": lambda: encoded("clip.mp4", pixels="yuv444p10le"),
    "BT.709, full range": lambda: encoded("clip.mp4", dst_colorspace="ITU709", dst_color_range="JPEG"),
    "accents and capitals": lambda: encoded("Vidéo prédite n° 1.MP4"),
    "alpha": lambda: pictures(lambda image: image.convert("RGBA")),
    "palette": lambda: pictures(lambda image: image.quantize()),
    "EXIF rotation": sideways,
    "channels first": lambda: array(CLIP.transpose(3, 0, 1, 2)[None]),
    "float16": lambda: array((CLIP / 255).astype("f2")),
    "big-endian": lambda: array((CLIP / 255).astype(">f4")),
    "Fortran order": lambda: array(np.asfortranarray(CLIP)),
}
REFUSED = {
    "empty": lambda: written("clip.mp4", b""),
    "cut before its index": without_index,
    "not a readable video": lambda: written("clip.mp4", b"<html>Sign in</html>"),
    "another size": lambda: write_frames("frames", [*CLIP[:5], CLIP[5, :16]]),
    "--range": lambda: array(CLIP.astype("f4")),
    "NaN": lambda: array(np.where(TIME == 3, np.nan, CLIP / 255)),
    "pickled": lambda: array(np.array([CLIP, None], object)),
    "--key": two_arrays,
}


@pytest.mark.parametrize("way", READ)
def test_it_is_read_as_the_clip(way):
    assert min(vpbench.score(Path(READ[way]()), CLIP, metric="psnr")["metrics"]["psnr"]["per_frame"]) > 38


@pytest.mark.parametrize("cause", REFUSED)
def test_it_is_refused_with_its_cause(cause):
    with pytest.raises(UserError) as caught:
        vpbench.score(Path(REFUSED[cause]()), CLIP, metric="psnr")
    assert cause in str(caught.value).replace(str(Path.cwd()), "")


CAUSES = {
    "empty.mp4": "empty",
    "no_moov.mp4": "cut before its index",
    "cut_half.mkv": "cut short",
    "web_page.mp4": "not a readable video",
    "frames_gap": "frame 7 is missing",
    "frames_mixed_sizes": "another size",
    "float_minus1_to_1.npy": "--range",
    "float_0_to_255.npy": "--range",
    "has_nan.npy": "NaN",
    "object_dtype.npy": "pickled",
    "several_arrays.npz": "--key",
}


def test_each_reference_input_is_read_or_refused_with_its_cause(shared, cli):
    folder, wrong = shared / "inputs", {}
    cases = json.loads((folder / "cases.json").read_text("utf-8"))
    for case in cases:
        done = cli("score", "--pred", folder / case["path"], "--truth", folder / case["truth"], "--json")
        if case["expect"] == "refuse":
            right = done.status == 2 and case["path"] in done.err and CAUSES[case["path"]] in done.err
        else:
            right = done.status == 0 and min(json.loads(done.out)["metrics"]["psnr"]["per_frame"]) > case["min_psnr"]
        if not right:
            wrong[case["path"]] = done.err or json.loads(done.out)["metrics"]["psnr"]
    assert len(cases) > 40
    assert not wrong
