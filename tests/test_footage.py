"""A user's own files: reading, splitting, and the protocol's id."""

import os
import shutil
import socket
import unicodedata
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import vpbench
from helpers import TINY, TINY_DATA, frame_ids, noise, numbered, protocol, read, run, stamps, write_frames, write_video
from toys import Tiny
from vpbench import UserError
from vpbench.data.clips import Cutter
from vpbench.data.reading import Flags, Reading, open_footage
from vpbench.data.shaping import Shaping
from vpbench.plan.datasets import plan_one


def folder_of(count, root="own", frames=12, name="v{}.npy"):
    for i in range(count):
        (path := Path(root, name.format(i))).parent.mkdir(parents=True, exist_ok=True)
        np.save(path, numbered(frames, i))
    return Path(root)


def frames_by_split(root, keys):
    """Every frame that any clip of each split can hold, read from the clips themselves."""
    dataset, found = plan_one(root, None, "quick", keys).dataset(), {}
    for split in ("train", "val", "test"):
        part = dataset.part(split)
        assert isinstance(part, Cutter)
        clips = part.fixed(None, overlap=True)
        found[split] = {frame for i in range(len(clips)) for frame in frame_ids(clips.get(i)[0])}
    return found["train"], found["val"], found["test"]


SEEDED = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
LENGTHS = st.fixed_dictionaries(
    {"data.context": st.integers(1, 3), "data.horizon": st.integers(1, 4), "data.stride": st.integers(1, 3)}
)
SHARES = st.fixed_dictionaries({"data.test_share": st.floats(0.01, 0.4), "data.val_share": st.floats(0.01, 0.3)})


@settings(SEEDED, max_examples=25)
@given(LENGTHS, SHARES, st.integers(3, 9))
def test_no_source_is_in_two_splits_and_none_is_empty(tmp_path_factory, lengths, shares, count):
    root = folder_of(count, tmp_path_factory.mktemp("own"), frames=20)
    videos = [{video for video, _ in frames} for frames in frames_by_split(root, lengths | shares | {"data.size": 16})]
    assert all(videos)
    assert sorted(video for part in videos for video in part) == list(range(count))


@settings(SEEDED, max_examples=25)
@given(LENGTHS, SHARES, st.integers(190, 260))
def test_one_recording_is_split_along_time_with_gaps(tmp_path_factory, lengths, shares, frames):
    root = folder_of(1, tmp_path_factory.mktemp("own"), frames)
    train, val, test = frames_by_split(root, lengths | shares | {"data.size": 16})
    span = (lengths["data.context"] + lengths["data.horizon"] - 1) * lengths["data.stride"] + 1
    assert max(train)[1] + span < min(val)[1]
    assert max(val)[1] + span < min(test)[1]


@settings(SEEDED, max_examples=10)
@given(st.integers(5, 8), st.integers(1, 8))
def test_an_array_of_sliding_windows_leaks_no_frame(tmp_path_factory, length, hop):
    video, path = numbered(100 * hop + length), tmp_path_factory.mktemp("own") / "windows.npy"
    np.save(path, [video[start : start + length] for start in range(0, 100 * hop, hop)])
    train, val, test = frames_by_split(path, TINY_DATA)
    assert not (train & val or train & test or val & test)
    scored = protocol(path, TINY_DATA).scored
    frames = [frame for i in range(len(scored)) for frame in frame_ids(scored.get(i)[0])]
    assert len(frames) == len(set(frames))


@settings(SEEDED, max_examples=10)
@given(st.permutations(range(6)), LENGTHS)
def test_the_test_clips_depend_on_neither_the_order_nor_the_place_of_the_files(tmp_path_factory, order, lengths):
    first, second = folder_of(6, tmp_path_factory.mktemp("a"), frames=30), tmp_path_factory.mktemp("elsewhere")
    for i in order:
        shutil.copy(first / f"v{i}.npy", second)
    one, other = (protocol(root, TINY_DATA | lengths) for root in (first, second))
    assert one.info.id == other.info.id
    assert all(np.array_equal(one.scored.get(i)[0], other.scored.get(i)[0]) for i in range(one.info.clips))


def test_every_seed_is_scored_on_the_same_clips():
    run(Tiny, TINY, dataset=folder_of(6, frames=40), seeds=3)
    truths = {np.load(path)["truth"][:3].tobytes() for path in Path("runs").rglob("samples-*")}
    assert len(truths) == 1


def test_moving_the_folder_trains_nothing_and_one_changed_byte_is_another_protocol():
    before = run(Tiny, TINY, dataset=folder_of(5))["tables"][0]["protocol"]["id"]
    trained, moved = stamps(), Path("own").rename("moved")
    assert run(Tiny, TINY, dataset=moved)["tables"][0]["protocol"]["id"] == before
    assert stamps() == trained
    ids = {before}
    for path in moved.iterdir():
        status, content = path.stat(), path.read_bytes()
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        ids.add(protocol(moved, TINY_DATA).info.id)
    assert len(ids) == 6


def test_runs_inside_the_data_folder_are_not_taken_for_footage():
    folder_of(5, ".")
    assert run(Tiny, TINY, dataset=".") == run(Tiny, TINY, dataset=".")


def test_a_name_is_the_same_however_its_accents_are_stored():
    roots = [folder_of(6, form, name=unicodedata.normalize(form, "vidéo{}.npy")) for form in ("NFC", "NFD")]
    assert len({protocol(root, TINY_DATA).info.id for root in roots}) == 1


def test_folders_give_the_split_and_the_labels():
    for i, name in enumerate(["Train/cat/a", "Train/dog/b", "validation/cat/c", "TEST/dog/d"]):
        write_frames(f"own/{name}", numbered(6, i))
    found = vpbench.inspect("own", set=TINY_DATA)
    assert {split: part["names"] for split, part in found["splits"].items()} == {
        "train": ["Train/cat/a", "Train/dog/b"], "val": ["validation/cat/c"], "test": ["TEST/dog/d"],
    }  # fmt: skip
    assert found["labels"] == {"cat": 2, "dog": 2}
    assert protocol("own", TINY_DATA).scored.get(0)[1] == 1
    assert Path(found["sheet"]).read_bytes().startswith(b"\x89PNG")


def test_the_same_content_in_two_splits_is_an_error():
    folder_of(3, "own/train")
    folder_of(1, "own/test", name="other.npy")
    with pytest.raises(UserError, match="same content"):
        protocol("own", TINY_DATA)


def test_copies_of_a_video_stay_in_one_split():
    folder_of(3, name="copy of {}.npy")
    train, val, test = frames_by_split(folder_of(3), TINY_DATA)
    assert not (train & val or train & test or val & test)


def test_stray_files_are_ignored_and_damaged_ones_stop_the_run_by_name():
    for i in range(3):
        write_video(f"own/good{i}.mkv", numbered(30, i))
    whole = Path("own/good0.mkv").read_bytes()
    for name, content in {
        "._good0.mkv": b"\0\5",
        "notes.txt": b"hi",
        "empty.mp4": b"",
        "cut.mkv": whole[: len(whole) // 2],
    }.items():
        Path("own", name).write_bytes(content)
    with pytest.raises(UserError) as caught:
        run(Tiny, TINY, dataset="own")
    named = [name for name in ("empty.mp4", "cut.mkv", "skip_bad", "._", "notes") if name in str(caught.value)]
    assert named == ["empty.mp4", "cut.mkv", "skip_bad"]
    assert (
        "Damaged files left out: 2." in run(Tiny, TINY | {"data.skip_bad": True}, dataset="own")["tables"][0]["notes"]
    )
    assert [item["name"] for item in vpbench.inspect("own", set=TINY_DATA)["skipped"]] == ["cut.mkv", "empty.mp4"]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.webm", "libvpx-vp9"), ("a.ts", "libx264"), ("a.avi", "mpeg4")],
)
def test_every_container_gives_all_frames_in_order_and_a_cut_file_is_noticed(name, codec):
    video = (noise(1, 32, 32, 3) // 8 + 5 * np.arange(40)[:, None, None, None]).astype(np.uint8)
    index_first = {"movflags": "+faststart"} if name.endswith(".mp4") else {}
    path = write_video(name, video, codec, "yuv420p", **index_first)
    brightness = read(path).mean((1, 2, 3))
    assert brightness == pytest.approx(video.mean((1, 2, 3)), abs=6)
    assert (np.diff(brightness) >= 0).all()
    if path.suffix != ".ts":  # a transport stream states no length
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
        with pytest.raises(UserError, match="cut"):
            read(path)


def test_a_stream_that_changes_its_size_half_way_is_followed():
    parts = [
        write_video(f"{side}.ts", np.full((3, side, side, 3), shade, np.uint8), "libx264", "yuv420p").read_bytes()
        for side, shade in ((16, 50), (32, 200))
    ]
    Path("a.ts").write_bytes(b"".join(parts))
    assert read("a.ts", shaping=Shaping((8, 8))).mean((1, 2, 3)) == pytest.approx([50] * 3 + [200] * 3, abs=3)
    with pytest.raises(UserError, match="frame 4 differs from the first in size"):
        read("a.ts")


def test_a_video_can_be_read_again_and_twice_at_once():
    with open_footage(write_video("a.mkv", numbered(4)), Reading(), Flags()) as footage:
        both = list(zip(footage.frames(0), footage.frames(0), strict=True))
        np.testing.assert_array_equal(both, np.stack([numbered(4)] * 2, 1))
        np.testing.assert_array_equal(list(footage.frames(0)), numbered(4))


def test_tags_in_another_encoding_do_no_harm():
    path = write_video("a.avi", numbered(3))
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Vid\xe9"))
    assert len(read(path)) == 3


def test_frames_are_in_numeric_order_and_a_gap_is_reported():
    folder = write_frames("frames", numbered(12), "frame{}.png", first=1)
    assert frame_ids(read(folder)) == [(0, i) for i in range(12)]
    (folder / "frame7.png").unlink()
    with pytest.raises(UserError, match="frame 7 is missing"):
        read(folder)


def test_thumbnails_are_ignored_but_frames_beside_a_video_are_not():
    write_frames(folder_of(3), numbered(3), "v{}.jpg")
    assert protocol("own", TINY_DATA).info.clips == 2
    write_video(write_frames("frames", numbered(5)) / "preview.mkv", numbered(5, 9))
    with pytest.raises(UserError, match=r"both numbered frames and preview\.mkv"):
        vpbench.score("frames", numbered(5))


def test_two_videos_in_one_folder_of_frames_are_not_joined():
    write_frames("frames", numbered(5), "clip1_{}.png")
    with pytest.raises(UserError, match="different videos"):
        read(write_frames("frames", numbered(5), "clip2_{}.png"))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_a_playlist_opens_no_other_file_or_address(suffix):
    write_video("secret.ts", numbered(12), "libx264", "yuv420p")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        for text in ("ffconcat version 1.0\nfile secret.ts\n", hls.format("secret.ts"), hls.format(address)):
            (path := Path(f"list{suffix}")).write_text(text)
            with pytest.raises(UserError, match="not a readable video"):
                read(path)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("form", ["video", "frames"])
def test_squash_crop_and_pad(form):
    video = np.zeros((1, 32, 64, 3), np.uint8)
    video[:, :, 16:48] = 200
    path = write_video("a.mkv", video) if form == "video" else write_frames("a", video)
    white = {
        fit: read(path, shaping=Shaping((8, 8), fit, "grey"))[0, ..., 0] > 150 for fit in ("squash", "crop", "pad")
    }
    assert white["crop"].all()
    assert white["squash"].sum() == white["squash"][:, 2:6].sum() == 32
    assert white["pad"].sum() == white["pad"][2:6, 2:6].sum() == 16


@pytest.mark.parametrize("form", ["video", "frames"])
def test_shrinking_averages_instead_of_aliasing(form):
    stripes = np.zeros((1, 64, 64, 3), np.uint8)
    stripes[:, :, ::4] = 240
    path = write_video("a.mkv", stripes) if form == "video" else write_frames("a", stripes)
    assert np.abs(read(path, shaping=Shaping((8, 8))).astype(int) - 60).max() <= 2


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5", ".pt"])
@pytest.mark.parametrize("channels", [2, 5])
def test_floats_and_odd_channel_counts_keep_their_precision(suffix, channels):
    values = np.random.default_rng(0).uniform(250, 310, (60, channels, 12, 12))
    if suffix == ".h5":
        with h5py.File("a.h5", "w") as file:
            file["fields/air"], file["times"] = values, np.arange(60)
    else:
        save = {".npy": np.save, ".npz": np.savez_compressed, ".pt": lambda path, x: torch.save(torch.tensor(x), path)}
        save[suffix](f"a{suffix}", values)
    keys = (
        TINY_DATA
        | {"data.size": "native", "data.layout": "TCHW"}
        | ({"data.key": "fields/air"} if suffix == ".h5" else {})
    )
    scored = protocol(f"a{suffix}", keys | {"data.range": [250, 310]}).scored
    start = scored.locations[0, 2]
    np.testing.assert_allclose(scored.get(0)[0], np.moveaxis(values[start : start + 5] - 250, 1, 3) / 60, atol=1e-7)


def test_a_large_folder_gives_a_fixed_subset_and_says_so():
    found = protocol(folder_of(8), TINY_DATA | {"data.max_videos": 4})
    assert found.info.notes[0].startswith("A fixed subset: 4 of 8 videos")


def test_the_order_of_the_test_clips_says_nothing_of_their_class():
    for i, name in enumerate(["train/a", "train/b", "test/a", "test/b"]):
        write_video(f"own/{name}/v.mkv", numbered(100, i))
    scored = protocol("own", TINY_DATA | {"eval.clips": "all"}).scored
    assert np.abs(np.diff([scored.get(i)[1] for i in range(len(scored))])).sum() > 10


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("colour", ["keep", "grey", "rgb"])
def test_a_clip_that_is_halved_at_once_equals_its_frames_halved_alone(channels, colour):
    video, shaping = noise(5, 12, 20, channels), Shaping((6, 10), colour=colour)
    np.testing.assert_array_equal(shaping.of_clip(video), np.stack([shaping(frame) for frame in video]), strict=True)
