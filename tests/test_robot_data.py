"""Frames and actions, from each way of storing them."""

import json
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from helpers import TINY, TINY_DATA, run, stored, write_frames
from robots import CAMERAS, dot, write_bair, write_beside, write_lerobot
from vpbench import UserError
from vpbench.plan.datasets import plan_one

EPISODES = [dot(seed, 12 + seed % 3) for seed in range(10)]
EVEN = [dot(seed) for seed in range(10)]


def prepared(dataset, keys=None, root=None):
    return plan_one(dataset, root, "quick", TINY_DATA | (keys or {})).dataset()


def episodes_of(dataset, splits=("train", "val", "test")):
    """Each whole episode's frames and actions, in no order."""
    found = set()
    for split in splits:
        part = dataset.part(split, ["actions"])
        for segment in part.segments:
            frames = segment.stored.read(segment.clip, segment.frames)
            found.add((frames.tobytes(), part.series["actions"].of_segment(segment).tobytes()))
    return found


def expected(episodes):
    return {(video.tobytes(), actions[:-1].tobytes()) for video, actions in episodes}


def text(pattern, header="", encoding="utf-8", name="{}.csv"):
    def save(stem, actions):
        lines = [pattern.format(*row, i=i) for i, row in enumerate(actions)]
        Path(name.format(stem)).write_bytes((header + "".join(lines)).encode(encoding))

    return save


@pytest.mark.parametrize("pictures", [False, True])
@pytest.mark.parametrize("version", [2, 3])
def test_lerobot(version, pictures):
    root = write_lerobot("data", EPISODES, version, pictures)
    dataset = prepared(root)
    assert episodes_of(dataset) == expected(EPISODES)
    assert dataset.classes == ("task 0", "task 1")
    assert f"Camera: {CAMERAS[0]}, of 2 (data.camera)." in dataset.notes
    wrist = prepared(root, {"data.camera": "wrist"})
    assert episodes_of(wrist) == expected([(255 - video, actions) for video, actions in EPISODES])
    with pytest.raises(UserError, match="wrist"):
        prepared(root, {"data.camera": "wirst"})


@pytest.mark.parametrize(
    ("column", "ending"), [("image", "it holds no frames."), ("depth", "Choose from: image."), ("imag", "'image'?")]
)
def test_an_empty_table_or_a_wrong_column_gets_a_whole_sentence(column, ending):
    parquet.write_table(pyarrow.table({"image": pyarrow.array([], pyarrow.binary())}), "a.parquet")
    assert str(stored("a.parquet", keys=(column,))).endswith(ending)


def test_a_partial_copy_is_announced(shared):
    dataset = prepared(shared / "data/robot/lerobot_g1")
    assert "A partial copy: 93 of 100 episodes." in dataset.notes
    assert dataset.offered == {"actions": "step", "joints": "observed"}


def test_lerobots_paths_stay_in_its_folder():
    info = write_lerobot("data", EPISODES) / "meta/info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"video_path": "../{episode_index}.mkv"}))
    with pytest.raises(UserError, match="outside its folder"):
        prepared("data")


@pytest.mark.parametrize(
    "save",
    [
        lambda stem, actions: np.save(f"{stem}.npy", actions[:-1].astype(np.int64)),
        lambda stem, actions: np.savez(f"{stem}.npz", actions),
        lambda stem, actions: np.savez(f"{stem}_actions.npz", states=actions + 1, actions=actions),
        text("{},{}\n"),
        text("{},{}\r\n", "dx,dy\r\n", "utf-8-sig", "{}_actions.csv"),
        text("{i},{},{}\n", ",0,1\n"),
        text("{i},{},{}\n", "frame,dx,dy\n"),
        text("9,{},{}\n", "state_0,action_0,action_1\n"),
        text("{:.0f},0;{:.0f},0\n", "dx;dy\n"),
        text("{}\t{}\n", name="{}.tsv"),
        lambda stem, actions: np.savetxt(f"{stem}.csv", actions, header="dx dy"),
    ],
)
def test_actions_beside_each_video(save):
    assert episodes_of(prepared(write_beside("data", EPISODES, save))) == expected(EPISODES)


def test_a_column_of_observations_is_not_taken_for_an_action():
    write_beside("data", EPISODES, text("{},{}\n", "dx,state\n"))
    with pytest.raises(UserError, match="'state' would give the future away"):
        episodes_of(prepared("data"))


def test_columns_in_another_order_are_refused():
    write_beside("data", EPISODES, text("{},{}\n", "dx,dy\n"))
    text("{1},{0}\n", "dy,dx\n")("data/d", EPISODES[3][1])
    with pytest.raises(UserError, match=r"columns are d., d., and those of .\.csv d., d."):
        episodes_of(prepared("data"))


def test_actions_among_a_folders_frames():
    for name, (video, actions) in zip("abcdefghij", EPISODES, strict=True):
        np.save(write_frames(f"data/{name}", video) / "actions.npy", actions)
    assert episodes_of(prepared("data")) == expected(EPISODES)


def test_arrays_with_an_actions_key():
    videos, actions = map(np.stack, zip(*EVEN, strict=True))
    np.savez("all.npz", frames=videos, actions=actions)
    assert episodes_of(prepared("all.npz")) == expected(EVEN)
    with h5py.File("all.h5", "w") as file:
        file["frames"], file["controls"] = videos, actions
    assert episodes_of(prepared("all.h5", {"data.key": "frames", "data.actions": "controls"})) == expected(EVEN)
    Path("each").mkdir()
    for name, (video, own) in zip("abcdefghij", EPISODES, strict=True):
        np.savez(f"each/{name}.npz", image=video, action=own)
    assert episodes_of(prepared("each")) == expected(EPISODES)


def test_bair_as_it_is_downloaded():
    write_bair("bair/softmotion30_44k/train/traj_0_to_3.tfrecords", EVEN[:4])
    write_bair("bair/softmotion30_44k/train/traj_4_to_7.tfrecords", EVEN[4:8])
    test = write_bair("bair/softmotion30_44k/test/traj_0_to_1.tfrecords", EVEN[8:])
    dataset = prepared("bair", root="bair")
    assert episodes_of(dataset, ["train", "val"]) == expected(EVEN[:8])
    assert episodes_of(dataset, ["test"]) == expected([(video[:5], actions[:5]) for video, actions in EVEN[8:]])
    content = bytearray(test.read_bytes())
    content[1000] ^= 1
    test.write_bytes(content)
    with pytest.raises(UserError, match=r"traj_0_to_1.*damaged"):
        prepared("bair", root="bair")


def with_nan(actions):
    return np.where(np.arange(len(actions))[:, None] == 4, np.nan, actions)


@pytest.mark.parametrize(
    ("write", "name"),
    [(write_beside, "d.mkv"), (write_lerobot, "episode_000003"), (partial(write_lerobot, version=3), "episode_000003")],
)
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (with_nan, "not finite in row 5"),
        (lambda actions: actions[:-3], "9 rows, and it has 12 frames|rows in file-001"),
        (lambda actions: actions[:, :1], "columns|differ in length"),
    ],
)
def test_bad_actions_are_refused_by_name_before_any_training(write, name, spoil, cause):
    episodes = [(video, spoil(actions) if i == 3 else actions) for i, (video, actions) in enumerate(EPISODES)]
    dataset = write("data", episodes)
    with pytest.raises(UserError, match=cause) as raised:
        run("simvp", TINY, dataset=dataset, conditioning=["frames", "frames+actions"])
    assert name in str(raised.value)
    assert not list(Path().rglob("record.json"))


def test_missing_actions_are_refused_by_name_and_frames_need_none():
    (write_beside("data", EPISODES) / "d.npy").unlink()
    with pytest.raises(UserError, match=r"d\.mkv: it has no actions"):
        run("simvp", dataset="data", conditioning="frames+actions")
    assert run("copy_last", TINY_DATA, dataset="data")["tables"]
