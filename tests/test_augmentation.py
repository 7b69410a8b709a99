"""Augmentation, the recipes' choice by the kind of data, and the advice on strides."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import vpbench
from helpers import TINY, TINY_DATA, noise, protocol, run, weight_files
from vpbench.api import DatasetSpec, UserError
from vpbench.data.augmentation import SHARE, SMALLEST_CROP, STEPS, augment
from vpbench.hashing import stream
from vpbench.plan import grid
from vpbench.plan.datasets import plan_one
from vpbench.plan.study import Study
from vpbench.registry.installed import find

OFF = {"data.augment": "none"}


def footage(folder="videos", labels=("",), channels=3):
    for i in range(8):
        path = Path(folder, labels[i % len(labels)], f"{'abcdefgh'[i]}.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, noise(12, 16, 16, channels, seed=i))
    return Path(folder)


def augmentation_notes(found):
    return [note for note in found.info.notes if "data.augment" in note]


@pytest.mark.parametrize("channels", [1, 3])
def test_all_frames_of_a_clip_change_alike(channels):
    frame = noise(1, 10, 14, channels)
    for seed in range(10):
        changed = augment(frame.repeat(5, 0), STEPS, stream(seed))
        assert (changed.shape, changed.dtype) == ((5, 10, 14, channels), np.uint8)
        assert (changed == changed[0]).all()
        assert (changed[0] != frame[0]).any()


@pytest.mark.parametrize(("step", "axis"), [("flip", 2), ("reverse", 0)])
def test_a_clip_is_mirrored_or_left_alone(step, axis):
    video = noise(5, 10, 14, 3)
    found = {augment(video, [step], stream(seed)).tobytes() for seed in range(20)}
    assert found == {video.tobytes(), np.flip(video, axis).tobytes()}


def test_a_crop_enlarges_both_sides_alike_and_mixes_no_frames():
    video = np.zeros((3, 20, 40, 3), np.uint8)
    video[..., 0], video[..., 1] = 12 * np.arange(20)[:, None], 6 * np.arange(40)
    video[..., 2] = np.array([0, 255, 0])[:, None, None]
    shares = []
    for seed in range(30):
        cropped = augment(video, ["crop"], stream(seed))
        shares.append(np.ptp(cropped[..., 0]) / np.ptp(video[..., 0]))
        assert np.ptp(cropped[..., 1]) / np.ptp(video[..., 1]) == pytest.approx(shares[-1], abs=0.02)
        np.testing.assert_array_equal(cropped[..., 2], video[..., 2])
    assert SMALLEST_CROP - 0.02 < min(shares) < 0.7 < 0.9 < max(shares) <= 1


def test_the_changed_context_tells_nothing_of_the_future():
    video = noise(6, 10, 14, 3)
    other = np.concatenate([video[:3], 0 * video[3:]])
    one, two = (augment(clip, ["flip", "crop", "light"], stream(0)) for clip in (video, other))
    np.testing.assert_array_equal(one[:3], two[:3])


def test_only_the_clips_of_gradient_steps_change():
    on, off = protocol(footage(), TINY_DATA), protocol("videos", TINY_DATA | OFF)
    assert (on.train.id, on.validation.id, on.scored.id) == (off.train.id, off.validation.id, off.scored.id)
    assert on.training_id != off.training_id
    assert off.augmented is off.train
    changed = [(on.augmented.draw(stream(i))[0] != off.train.draw(stream(i))[0]).any() for i in range(200)]
    assert np.mean(changed) == pytest.approx(SHARE, abs=0.1)
    np.testing.assert_array_equal(on.train.draw(stream(0))[0], off.train.draw(stream(0))[0])


def test_it_reaches_the_training_and_the_table_but_not_the_mean_frame():
    keys = TINY | {"train.steps": 8}
    board = vpbench.run(model="simvp", dataset=footage(), set=keys, seeds=1, jobs=1, device="cpu", out="on")
    assert "augmented (data.augment)" in board.render()
    run("simvp", keys | OFF, dataset="videos", out="off")
    assert weight_files("on", "simvp*") != weight_files("off", "simvp*")
    assert weight_files("on", "mean_frame*") == weight_files("off", "mean_frame*") != {}


def test_labelled_clips_are_neither_flipped_nor_reversed_unless_the_user_asks():
    folder = footage(labels=("left", "right"))
    assert protocol(folder, TINY_DATA).info.id == protocol(folder, TINY_DATA | {"data.augment": "light,crop"}).info.id
    assert "flips" in augmentation_notes(protocol(folder, TINY_DATA | {"data.augment": "flip"}))[0]


def test_it_is_off_at_paper_for_generated_data_and_for_what_is_not_pictures():
    assert augmentation_notes(protocol(footage(), TINY_DATA))
    assert not augmentation_notes(protocol("videos", TINY_DATA, scale="paper"))
    assert not augmentation_notes(protocol("moving_shapes", TINY_DATA))
    np.save("field.npy", noise(200, 16, 16, 3) / 255)
    assert not augmentation_notes(protocol("field.npy", TINY_DATA))
    with pytest.raises(UserError, match="needs 8-bit grey or RGB"):
        protocol("field.npy", TINY_DATA | {"data.augment": "flip"})


def test_a_dataset_plugin_is_augmented_only_if_it_says_that_it_is_recorded():
    spec = replace(find(DatasetSpec, "taxibj").spec, name="mine")
    assert plan_one(spec, None, "quick", None).augmentation.augment == ()
    assert plan_one(replace(spec, recorded=True), None, "quick", None).augmentation.augment == "auto"


@pytest.mark.parametrize("typed", ["rotate", "flip,rotate", "true", "3"])
def test_an_unknown_step_is_refused_with_the_known_ones(typed):
    with pytest.raises(UserError, match="some of flip,reverse,crop,light"):
        plan_one("kth", None, "quick", [f"data.augment={typed}"])


@pytest.mark.parametrize("keys", [{}, OFF, {"data.augment": "flip"}])
def test_an_export_holds_plain_clips_and_its_submission_finds_the_protocol(keys):
    vpbench.export("export", dataset=footage(), train_clips=20, set=TINY_DATA | keys)
    plain = protocol("videos", TINY_DATA | OFF).train
    np.testing.assert_array_equal(np.load("export/train.npy"), [plain.draw(stream(0, "clip", i))[0] for i in range(20)])
    pred = np.load("export/context.npy")[:, -1:].repeat(3, 1)
    board = vpbench.submit("export", name="mine", pred=pred, device="cpu").to_dict()
    assert {row["name"] for row in board["tables"][0]["rows"]} == {"mine (self-reported)", "copy_last", "mean_frame"}


@pytest.mark.parametrize(
    "model",
    [
        "swinlstm_d",
        "swinlstm_b",
        "arfree",
        "convlstm",
        "predrnn_v2",
        "simvp",
        "tau",
        "predformer",
        "mcvd",
        "diffusion_forcing",
    ],
)
def test_the_small_recipes_predict_change_on_recorded_footage_and_only_quick_swinlstm_d_elsewhere(model):
    def predicts_change(dataset, scale):
        study = Study(scale=scale, protocols=[{"dataset": dataset}], entries=[{"model": model}])
        return grid.expand(study, {}, None, print)[0].entries[0].model_options.change

    for scale in ("quick", "small"):
        assert all(predicts_change(dataset, scale) for dataset in ("kth", "./moving_shapes"))
        elsewhere = {predicts_change(dataset, scale) for dataset in ("moving_shapes", "moving_mnist", "taxibj")}
        assert elsewhere == {(model, scale) == ("swinlstm_d", "quick")}
    assert not predicts_change("kth", "paper")


def drifting(frames, radians):
    """Stripes whose phase moves by `radians` a frame, so that two frames differ by that share of their contrast."""
    phase = np.arange(16) * np.pi / 4 + radians * np.arange(frames)[:, None, None] + np.zeros((16, 1))
    video = 128 + 100 * np.sin(phase) + noise(16, 16) % 8
    np.save("drift.npy", video[..., None].round().astype(np.uint8))
    return "drift.npy"


def advice(dataset, **keys):
    notes = protocol(dataset, {"data.size": 16} | {f"data.{key}": value for key, value in keys.items()}).info.notes
    return next((note for note in notes if "hardly differ" in note), None)


def test_slow_footage_gets_a_stride_that_fixes_it():
    assert advice(drifting(2000, 0.055)).endswith("Try --set data.stride=5.")
    assert advice("drift.npy", stride=5) is None


def test_the_advised_stride_leaves_room_for_a_clip():
    stride = int(advice(drifting(600, 0.01)).rstrip(".").rpartition("=")[2])
    assert 1 < stride < 13
    assert "no room for a larger data.stride" in advice("drift.npy", stride=stride)
