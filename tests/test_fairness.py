"""What a model may see, and what a seed decides."""

from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import TINY, TINY_ARFREE, TINY_DATA, TINY_SWIN, mse, noise, rows, run, weight_files
from made_up_datasets import generated
from toys import Tiny
from vpbench import UserError
from vpbench.api import Model


def kept_predictions(out, model):
    with np.load(next(Path(out).glob(f"*/{model}*/samples-*.npz"))) as samples:
        return samples["pred"][:3]


class Spy(Tiny):
    def note(self, stage, context, label):
        stored = context.untyped_storage().nbytes() // context.element_size()
        with Path("seen").open("a") as file:
            print(stage, self.task.classes, label is not None, context.shape[1], stored == context.numel(), file=file)

    def loss(self, context, future, label):
        self.note("train", context, label)
        return (Tiny.predict(self, context, 3, None, None) - future).square().mean()

    def predict(self, context, horizon, label, generators):
        self.note("predict", context, label)
        return super().predict(context, horizon, label, generators)


@pytest.mark.parametrize(("conditioning", "told"), [("frames", "0 False"), ("frames+label", "5 True")])
def test_a_model_gets_the_context_alone_and_the_label_only_where_allowed(conditioning, told):
    run(Spy, TINY, dataset="turning_shapes", conditioning=conditioning)
    assert set(Path("seen").read_text().splitlines()) == {f"train {told} 2 True", f"predict {told} 2 True"}


def test_replacing_the_test_futures_with_noise_changes_no_prediction():
    def data(scrambled):
        def make(rng, split):
            video = rng.random((5, 16, 16, 1))
            video[2:] = rng.random((3, 16, 16, 1)) if scrambled and split == "test" else video[2:]
            return video, None

        return generated(make)

    boards = [run("swinlstm_d", TINY_SWIN, dataset=data(flag), out=str(flag)) for flag in (False, True)]
    assert mse(boards[0], "swinlstm_d + none") != mse(boards[1], "swinlstm_d + none")
    np.testing.assert_array_equal(kept_predictions("False", "swinlstm"), kept_predictions("True", "swinlstm"))


def test_a_model_that_writes_to_its_context_spoils_no_score():
    class Vandal(Model):
        trained = False

        def predict(self, context, horizon, label, generators):
            future = context[:, -1:].repeat(1, horizon, 1, 1, 1)
            context.zero_()
            return future

    found = rows(
        run(Vandal, TINY_DATA, metric="temporal", dataset=generated(lambda rng, _: (rng.random((5, 16, 16, 1)), None)))
    )
    assert found["Vandal"]["metrics"] == found["copy_last"]["metrics"]


@pytest.mark.parametrize(("model", "keys"), [("swinlstm_d", TINY_SWIN), ("arfree", TINY_ARFREE)])
@pytest.mark.parametrize("conditioning", ["frames", "frames+label"])
def test_permuting_the_labels_matters_only_to_a_model_that_is_told_them(model, keys, conditioning):
    for shift in (0, 1):
        data = generated(
            lambda rng, _, shift=shift: (rng.random((5, 16, 16, 1)), (rng.integers(3) + shift) % 3), ("a", "b", "c")
        )
        run(model, keys, dataset=data, conditioning=conditioning, out=str(shift))
    same_weights = weight_files("0", f"{model}*") == weight_files("1", f"{model}*")
    assert same_weights == (conditioning == "frames")
    if same_weights:
        np.testing.assert_array_equal(kept_predictions("0", model), kept_predictions("1", model))


def test_asking_for_a_label_that_is_not_there_is_a_clear_error():
    np.save("clips.npy", noise(40, 5, 16, 16, 1))
    with pytest.raises(UserError, match="has no labels"):
        run(Tiny, TINY, dataset="clips.npy", conditioning="frames+label")


@pytest.mark.parametrize(
    ("model", "keys"), [("swinlstm_d", TINY_SWIN | {"model.drop_path": 0.3}), ("arfree", TINY_ARFREE)]
)
def test_one_seed_gives_the_same_numbers_twice_and_another_seed_others(model, keys):
    first = run(model, keys, seeds=2, out="a")
    torch.rand(3)
    assert run(model, keys, seeds=2, out="b") == first
    assert weight_files("a") == weight_files("b")
    assert len(set(weight_files("a", f"{model}*").values())) == 2


def test_an_oracle_scores_zero_and_copy_last_does_not():
    def dot(rng, split):
        video, start = np.zeros((5, 16, 16, 1), np.uint8), rng.integers(10)
        video[range(5), 8, range(start, start + 5)] = 255
        return video, None

    class Oracle(Model):
        trained = False

        def predict(self, context, horizon, label, generators):
            return torch.stack([context[:, -1].roll(ahead, -1) for ahead in range(1, horizon + 1)], 1)

    board = run(Oracle, TINY_DATA, dataset=generated(dot))
    assert mse(board, "Oracle") == [0]
    assert mse(board, "copy_last") == [2 / 256]


def test_scores_do_not_depend_on_the_evaluations_batch_size():
    keys = TINY_ARFREE | {"eval.clips": 9}
    one, seven = (rows(run("arfree", keys | {"eval.batch_size": n}, out=str(n)))["arfree"]["metrics"] for n in (1, 7))
    for name, cell in one.items():
        assert seven[name]["per_frame"] == pytest.approx(cell["per_frame"], rel=1e-4)


def test_mean_frame_is_the_mean_of_the_training_clips_alone():
    board = run(
        "copy_last",
        TINY_DATA,
        dataset=generated(lambda rng, split: (np.full((5, 16, 16, 1), 0.25 + 0.5 * (split != "train")), None)),
    )
    assert mse(board, "mean_frame") == [pytest.approx(0.25)]
