"""Finished trainings on other protocols."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import vpbench
from helpers import TINY, TINY_ARFREE, TINY_DATA, TINY_SWIN, TOYS, mse, noise, rows, run, stamps, write_video
from made_up_datasets import generated
from toys import Fragile, Tiny, TinyRecurrent
from vpbench import RunsFailedError, UserError
from vpbench.api import Model, Options


def evaluate(*folder, **options):
    return vpbench.evaluate(*folder, **{"jobs": 1, "device": "cpu"} | options).to_dict()


def footage(root, count, first=0, frames=30, size=16):
    for i in range(first, first + count):
        write_video(f"{root}/{chr(97 + i % 26) * (1 + i // 26)}.mkv", noise(frames, size, size, 3, seed=i))
    return Path(root)


@pytest.mark.parametrize(("model", "keys"), [("simvp", TINY), ("swinlstm_d", TINY_SWIN), ("arfree", TINY_ARFREE)])
def test_a_longer_horizon_trains_nothing_and_goes_on_from_the_trained_one(model, keys, cli):
    trained = run(model, keys, seeds=2)
    before = stamps()
    assert cli("evaluate", "runs", "--set", "data.horizon=8", "--jobs", 1).status == 0
    longer = evaluate(set={"data.horizon": 8})
    (table,) = longer["tables"]
    assert stamps() == before
    assert (table["protocol"]["horizon"], table["trained_on"]["dataset"], table["trained_on"]["horizon"]) == (
        8, "moving_shapes", 3,
    )  # fmt: skip
    for name, row in rows(trained).items():
        ours = rows(longer)[name]
        assert ours["seeds"] == row["seeds"]
        assert ours["metrics"]["mse"]["per_frame"][:3] == pytest.approx(row["metrics"]["mse"]["per_frame"], rel=1e-4)
    assert "trained on moving_shapes for horizon 3" in Path("runs/leaderboard.md").read_text("utf-8")
    assert "trained_on" not in trained["tables"][0]
    assert cli("leaderboard", "runs", "--check").status == 0


@pytest.mark.parametrize("horizon", [2, 7])
def test_a_one_shot_model_rolls_on_in_blocks(horizon):
    def dot(rng, split):
        video, start = np.zeros((12, 16, 16, 1), np.uint8), rng.integers(4)
        video[range(12), 8, range(start, start + 12)] = 255
        return video

    class Oracle(Model):
        trained = False

        def predict(self, context):
            return torch.stack([context[:, -1].roll(ahead, -1) for ahead in (1, 2, 3)], 1)

    run(Oracle, TINY_DATA, dataset=generated(lambda rng, split: (dot(rng, split)[:5], None)))
    longer = generated(lambda rng, split: (dot(rng, split)[: 2 + horizon], None))
    board = evaluate(model=Oracle, dataset=longer, set={"data.horizon": horizon})
    assert (mse(board, "Oracle"), mse(board, "copy_last")) == ([0], [2 / 256])


def test_the_own_protocol_gains_a_metric_in_its_own_table():
    trained = run(Tiny, TINY, dataset=footage("own", 8))
    board = evaluate(model=Tiny, metric="mse_sum")
    assert board["tables"][0]["protocol"] == trained["tables"][0]["protocol"]
    assert rows(board)["Tiny"]["metrics"]["mse_sum"]["mean"] == pytest.approx(16 * 16 * 3 * mse(trained, "Tiny")[0])
    assert len(vpbench.leaderboard("runs").to_dict()["tables"]) == 1


def test_other_footage_is_all_test_and_is_brought_to_the_trained_size():
    run(Tiny, TINY, dataset=footage("own", 8))
    before = stamps()
    other = footage("other", 1, first=20, frames=50, size=24)
    (table,) = evaluate(model=Tiny, dataset=other, set={"eval.clips": "all"})["tables"]
    assert (table["protocol"]["dataset"], table["protocol"]["clips"], table["protocol"]["width"]) == ("other", 10, 16)
    assert (table["trained_on"]["dataset"], stamps()) == ("own", before)


def test_trainings_on_different_data_never_share_a_table():
    run(Tiny, TINY, dataset=[footage("one", 8), footage("two", 8, first=8)])
    tables = evaluate(model=Tiny, dataset=footage("other", 2, first=20))["tables"]
    assert sorted(table["trained_on"]["dataset"] for table in tables) == ["one", "two"]


def test_footage_that_the_training_saw_is_refused_even_after_its_folder_is_gone():
    run(Tiny, TINY, dataset=footage("own", 8))
    seen = vpbench.inspect("own", set=TINY_DATA)["splits"]["train"]["names"][0]
    shutil.copy(Path("own", seen), footage("other", 2, first=20) / "renamed.mkv")
    shutil.rmtree("own")
    with pytest.raises(UserError, match=r"has seen the test footage in renamed\.mkv\."):
        evaluate(model=Tiny, dataset="other")


def test_a_larger_test_share_cannot_bring_training_videos_into_the_test():
    run(Tiny, TINY, dataset=footage("own", 12))
    with pytest.raises(UserError, match="has seen the test footage"):
        evaluate(model=Tiny, set={"data.test_share": 0.7})


def test_a_run_that_keeps_no_trace_of_its_data_is_refused_until_it_does():
    run(Tiny, TINY, dataset=footage("own", 8))
    for path in [*Path("runs").rglob(".seen.npz"), *Path("runs").rglob(".source.json")]:
        path.unlink()
    with pytest.raises(UserError, match="--dataset"):
        evaluate(model=Tiny)
    with pytest.raises(UserError, match="leak cannot be ruled out"):
        evaluate(model=Tiny, dataset=footage("other", 2, first=20))
    moved = Path("own").rename("moved")
    assert evaluate(model=Tiny, dataset=moved, set={"data.stride": 2})["tables"][0]["protocol"]["stride"] == 2
    run(Tiny, TINY, dataset=moved)
    assert mse(evaluate(model=Tiny, dataset="other"), "Tiny")


def test_another_out_leaves_the_runs_as_they_are_and_keeps_count_of_lost_seeds():
    Path("mood").write_text("fine")
    run([Fragile, TinyRecurrent], TINY, sampler="ss", seeds=2)
    Path("mood").write_text("raise")
    with pytest.raises(RunsFailedError):
        run(Fragile, TINY, seeds=3)
    before = {path: path.read_bytes() for path in Path("runs").rglob("*") if path.is_file()}
    board = evaluate(model=[Fragile, TinyRecurrent], set={"data.horizon": 5}, out="elsewhere")
    assert {path: path.read_bytes() for path in Path("runs").rglob("*") if path.is_file()} == before
    assert (rows(board)["Fragile"]["seeds"], rows(board)["Fragile"]["failed_seeds"]) == ([0, 1], [2])
    assert ("TinyRecurrent + ss", "TinyRecurrent + none") in [(c["a"], c["b"]) for c in board["contrasts"]]


def test_labels_go_by_their_names_on_another_dataset():
    class Told(Model):
        trained, labels = False, True

        def predict(self, context, horizon, label):
            return (label / 2).view(-1, 1, 1, 1, 1).expand(-1, horizon, 1, 16, 16)

    def shades(classes):
        def make(rng, split):
            label = rng.integers(len(classes))
            return np.full((5, 16, 16, 1), "abc".find(classes[label]) / 2), label

        return generated(make, classes)

    run(Told, TINY_DATA, dataset=shades(("a", "b", "c")), conditioning="frames+label")
    assert mse(evaluate(model=Told, dataset=shades(("c", "b"))), "Told") == [0]
    with pytest.raises(UserError, match="None of the runs"):
        evaluate(model=Told, dataset=shades(("c", "d")))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": Tiny, "set": {"data.context": 3}}, "data.context cannot be set"),
        ({"model": Tiny, "set": {"train.lr": 0.1}}, "nothing here takes the key 'train.lr'"),
        ({"model": [Tiny, "simvp"]}, "Unknown model under"),
        ({}, "--model path/to/file.py:Class"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_scored(options, cause):
    run(Tiny, TINY)
    with pytest.raises(UserError, match=cause):
        evaluate(**options)


def test_edited_code_is_never_evaluated_with_the_old_weights():
    code = TOYS.read_text()
    Path("mine.py").write_text(code)
    run("mine.py:Tiny", TINY)
    Path("mine.py").write_text(code.replace("context[:, -1]", "context[:, 0]"))
    with pytest.raises(UserError, match="has been edited since it was trained"):
        evaluate(model="mine.py:Tiny", set={"data.horizon": 5})


def test_a_file_that_an_option_names_is_found_again():
    class Shade(Options):
        file: Path = Path("shade.json")

    class FromFile(Model):
        trained, options = False, Shade

        def predict(self, context, horizon):
            return torch.full((len(context), horizon, 1, 16, 16), json.loads(self.options.file.read_text()))

    Path("mine.json").write_text("0.5")
    run(FromFile, TINY_DATA | {"model.file": "mine.json"})
    assert mse(evaluate(model=FromFile, set={"data.horizon": 5}), "FromFile")
    Path("mine.json").write_text("0.6")
    with pytest.raises(RunsFailedError, match="has changed"):
        evaluate(model=FromFile, set={"data.horizon": 6})


def test_load_gives_the_trained_module_in_evaluation_mode():
    run("simvp", TINY)
    folder, video = next(Path("runs").glob("*/simvp*")), noise(2, 16, 16, 1)
    model = vpbench.load(folder)
    assert isinstance(model, nn.Module)
    assert not any(part.training for part in model.modules())
    with torch.no_grad():
        frames = model.predict(torch.tensor(video).movedim(3, 1)[None] / 255, 3, None, None)
    np.testing.assert_allclose(frames[0].movedim(1, 3).clamp(0, 1), vpbench.predict(folder, video), atol=1e-6)
