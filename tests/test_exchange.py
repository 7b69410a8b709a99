import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import vpbench
from helpers import TINY, TINY_ARFREE, TINY_DATA, flags, frame_ids, noise, numbered, rows, run, write_video
from toys import Tiny
from vpbench import UserError
from vpbench.hashing import bytes_digest, digest


def copied(export="ex"):
    return np.load(f"{export}/context.npy")[:, -1:].repeat(3, 1)


def test_copy_last_made_outside_gets_the_built_in_rows_scores(cli):
    assert cli("export", "--out", "ex", *flags(TINY_DATA)).status == 0
    assert sorted(path.name for path in Path("ex").iterdir()) == ["context.npy", "protocol.json"]
    assert np.load("ex/context.npy").shape == (6, 2, 16, 16, 1)
    np.save("pred.npy", copied())
    assert cli("submit", "ex", "--name", "mine", "--pred", "pred.npy", "--metric", "temporal").status == 0
    found = rows(run(Tiny, TINY))
    assert found["mine (self-reported)"]["metrics"] == found["copy_last"]["metrics"]
    assert found["mine (self-reported)"]["self_reported"]


@pytest.mark.parametrize(
    "change", [lambda p: p[:-1], lambda p: p[:, :-1], lambda p: p[:, :, :-1], lambda p: p.repeat(3, 4)]
)
def test_a_wrong_shape_or_count_is_refused_and_nothing_is_stored(change):
    vpbench.export("ex", set=TINY_DATA)
    with pytest.raises(UserError, match=r"asks for \(6, 3, 16, 16, 1\)"):
        vpbench.submit("ex", name="mine", pred=[copied(), change(copied())])
    assert not list(Path().rglob("record.json"))


def test_files_are_seeds_and_a_submission_is_never_overwritten():
    vpbench.export("ex", set=TINY_DATA)
    board = vpbench.submit("ex", name="../mine", pred=[copied(), copied() // 2]).to_dict()
    assert rows(board)["../mine (self-reported)"]["seeds"] == [0, 1]
    assert all(path.parents[2].name == "runs" for path in Path().rglob("record.json"))
    with pytest.raises(UserError, match="other predictions"):
        vpbench.submit("ex", name="../mine", pred=copied() // 3)
    with pytest.raises(UserError, match="not two seeds"):
        vpbench.submit("ex", name="twice", pred=[copied(), copied()])


def test_labels_are_exported_only_under_frames_and_label():
    vpbench.export("ex", dataset="turning_shapes", conditioning="frames+label", train_clips=5, set=TINY_DATA)
    assert np.load("ex/labels.npy").shape == (6,)
    assert np.load("ex/train.npy").shape == (5, 5, 16, 16, 1)
    vpbench.export("ex", dataset="turning_shapes", train_clips=5, set=TINY_DATA)
    assert not list(Path("ex").glob("*labels*"))
    assert json.loads(Path("ex/protocol.json").read_text())["classes"] == []


def test_a_negative_number_of_training_clips_is_refused():
    with pytest.raises(UserError, match="--train-clips"):
        vpbench.export("ex", train_clips=-1)


def test_no_exported_frame_is_any_clips_future():
    video = write_video("long.mkv", numbered(200))
    vpbench.export("ex", dataset=video, train_clips=50, set=TINY_DATA)
    contexts = [frame_ids(clip) for clip in np.load("ex/context.npy")]
    futures = {(0, context[-1][1] + ahead) for context in contexts for ahead in (1, 2, 3)}
    given = [*contexts, *map(frame_ids, np.load("ex/train.npy"))]
    assert not futures & {frame for clip in given for frame in clip}
    with pytest.raises(UserError, match="give away"):
        vpbench.export("leaky", dataset=video, set=TINY_DATA | {"eval.overlap": True, "eval.clips": 30})


def test_a_submission_notices_changed_data():
    vpbench.export("ex", dataset=write_video("long.mkv", numbered(200)), set=TINY_DATA)
    write_video("long.mkv", numbered(200, number=1))
    with pytest.raises(UserError, match="no longer"):
        vpbench.submit("ex", name="mine", pred=copied())


def test_predict_continues_from_the_last_frames_of_a_video(cli):
    run("copy_last", TINY_DATA, dataset=write_video("long.mkv", numbered(200)))
    folder = next(Path("runs").glob("*/copy_last*"))
    write_video("mine.mkv", numbered(2, number=7, size=(32, 48)))
    for name in ("out.npy", "out.mp4", "out.gif"):
        assert cli("predict", folder, "mine.mkv", "--output", name, "--horizon", 5).status == 0
    np.testing.assert_allclose(np.load("out.npy"), np.broadcast_to([7 / 255, 0, 1 / 255], (5, 16, 16, 3)), atol=1e-6)
    with av.open("out.mp4") as file:
        assert len(list(file.decode(video=0))) == 5
    with Image.open("out.gif") as gif:
        assert gif.size == (16, 16)
    write_video("one.mkv", numbered(1))
    assert "needs 2 of context" in cli("predict", folder, "one.mkv", "--output", "out.npy").err
    assert "--condition takes" in cli("predict", folder, "mine.mkv", "--output", "out.npy", "--condition", "a.csv").err
    assert "overwrite the input" in cli("predict", folder, "out.mp4", "--output", "out.mp4").err


def test_predict_takes_a_label_a_solver_and_a_far_frame_alone():
    run("arfree", TINY_ARFREE, conditioning="frames+label")
    folder, video = next(Path("runs").glob("*/arfree*")), noise(6, 16, 16, 1)
    with pytest.raises(UserError, match="needs --label"):
        vpbench.predict(folder, video)
    whole = vpbench.predict(folder, video, label="reverse")
    np.testing.assert_allclose(vpbench.predict(folder, video, label="reverse", skip=2), whole[2:], atol=1e-5)
    assert not np.array_equal(vpbench.predict(folder, video, label="reverse", set={"model.solver_steps": 4}), whole)
    with pytest.raises(UserError, match="nothing here takes"):
        vpbench.predict(folder, video, label="reverse", set={"model.motion": False})


@pytest.mark.parametrize(
    "saved", [lambda p: (255 * p).round().astype(np.uint8), lambda p: (255 * p).astype(np.uint8), np.float16]
)
def test_one_prediction_at_two_precisions_is_not_two_seeds(saved):
    vpbench.export("ex", set=TINY_DATA)
    pred = np.random.default_rng(0).random(copied().shape, np.float32)
    with pytest.raises(UserError, match="not two seeds"):
        vpbench.submit("ex", name="twice", pred=[pred, saved(pred)])


def test_a_submission_is_known_by_its_clamped_values_and_scored_unclamped_for_openstl():
    vpbench.export("ex", set=TINY_DATA)
    pred = np.full(copied().shape, -1, np.float32)
    board = vpbench.submit("ex", name="mine", pred=pred, range=(0, 1), metric=["mse_sum", "mae_sum", "mse_sum_openstl"])
    means = {name: cell["mean"] for name, cell in rows(board.to_dict())["mine (self-reported)"]["metrics"].items()}
    assert means["mse_sum_openstl"] == pytest.approx(means["mse_sum"] + 2 * means["mae_sum"] + 256)  # (t + 1)²
    [record] = Path("runs").glob("*/mine*/record.json")
    assert json.loads(record.read_text())["weights"] == digest([bytes_digest(bytes(pred[0].nbytes))] * len(pred))


def test_an_export_that_names_no_augmentation_was_made_without_it():
    video = write_video("long.mkv", numbered(200))
    vpbench.export("ex", dataset=video, set=TINY_DATA | {"data.augment": "none"})
    manifest = json.loads(Path("ex/protocol.json").read_text())
    del manifest["set"]["data.augment"]
    Path("ex/protocol.json").write_text(json.dumps(manifest))
    assert "mine (self-reported)" in rows(vpbench.submit("ex", name="mine", pred=copied()).to_dict())
