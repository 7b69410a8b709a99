import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

import vpbench
from helpers import noise, write_frames, write_video
from vpbench import UserError
from vpbench.api import MetricSpec, SetMetric
from vpbench.evaluation import pairs


def mse(pred, truth, **options):
    return vpbench.score(pred, truth, **options)["metrics"]["mse"]


def test_data_in_another_range_asks_for_it_and_then_scores_like_the_normalised_copy():
    pred, truth = noise(2, 6, 16, 16, 1) / 255, noise(2, 6, 16, 16, 1, seed=1) / 255
    with pytest.raises(UserError, match="--range LO HI"):
        mse(250 + 60 * pred, 250 + 60 * truth)
    expected = pytest.approx(((pred - truth) ** 2).mean())
    assert mse(250 + 60 * pred, 250 + 60 * truth, range=(250, 310))["mean"] == expected
    assert mse(2 * pred - 1, truth, range=(-1, 1), truth_range=(0, 1))["mean"] == expected


def test_wide_integers_get_no_guessed_range():
    with pytest.raises(UserError, match="uint16 with no stated range"):
        mse(np.ones((6, 16, 16, 1), np.uint16), noise(6, 16, 16, 1))


def test_the_layout_is_inferred_only_where_one_is_possible(capsys):
    clips = noise(2, 6, 16, 20, 3)
    assert vpbench.score(torch.from_numpy(clips).movedim(4, 1), clips)["layouts"] == {"pred": "NCTHW", "truth": "NTHWC"}
    assert "pred: read as NCTHW" in capsys.readouterr().err
    for shape in ((2, 3, 3, 16, 16), (20, 10, 16, 16)):
        with pytest.raises(UserError, match=r"could be .* --layout"):
            mse(noise(*shape), noise(*shape))


def test_a_stated_layout_gives_way_where_the_truth_cannot_have_it():
    clips = noise(2, 3, 16, 16, 3)
    assert mse(clips.transpose(0, 1, 4, 2, 3), clips, layout="NTCHW")["mean"] == 0


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((3, 6, 16, 16, 3), "3 clips"),
        ((2, 7, 16, 16, 3), "7 frames"),
        ((2, 6, 16, 18, 3), "18x16"),
        ((2, 6, 16, 16, 1), "--colour"),
    ],
)
def test_nothing_is_resized_or_trimmed_to_fit(shape, cause):
    with pytest.raises(UserError, match=cause):
        mse(noise(*shape), noise(2, 6, 16, 16, 3))


def test_folders_are_paired_by_name_whatever_their_forms_and_lengths():
    short, long = np.zeros((2, 16, 16, 3), np.uint8), np.zeros((4, 16, 16, 3), np.uint8)
    write_video("truth/a.mkv", short)
    write_video("truth/b.v1.mkv", long)
    write_frames("pred/a", short + 255)
    np.save("pred/b.v1.npy", long)
    assert mse("pred", "truth") == {"mean": 0.5, "per_frame": [0.5, 0.5, 0, 0]}
    write_video("truth/c.mkv", short)
    with pytest.raises(UserError, match=re.escape(f"{Path('truth/c.mkv')} has no partner")):
        mse("pred", "truth")


def test_a_long_clip_scored_in_pieces_gets_the_same_values(monkeypatch):
    pred, truth = noise(2, 13, 16, 16, 1), noise(2, 14, 16, 16, 1, seed=1)
    whole = vpbench.score(pred, truth, metric="temporal", context=1)
    monkeypatch.setattr(pairs, "PIECE_VALUES", 4 * 256)
    pieces = vpbench.score(pred, truth, metric="temporal", context=1)
    for name, found in whole["metrics"].items():
        assert pieces["metrics"][name]["per_frame"] == pytest.approx(found["per_frame"], rel=1e-4)
        assert pieces["metrics"][name]["mean"] == pytest.approx(found["mean"], rel=1e-4)


def test_ten_times_the_clips_take_no_more_memory():
    peaks = []
    for clips in (40, 400):
        np.save("clips.npy", np.zeros((clips, 10, 64, 64, 3), np.uint8))
        tracemalloc.start()
        vpbench.score("clips.npy", "clips.npy")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize(
    ("given", "truth_white", "dtype"),
    [
        ((-1, 1), 255, np.uint8),
        ((0, 1), 255, np.uint8),
        ((0, 1), 1, np.uint8),
        ((0, 70), 70, np.uint8),
        ((0, 65535), 255, np.uint8),
        ((0, 255), 255, np.float32),
        ((0, 4000), 4000, np.uint16),
    ],
)
def test_the_truth_takes_the_predictions_range_where_only_that_can_be_meant(given, truth_white, dtype):
    truth = (noise(2, 5, 16, 16, 1) / 255 * truth_white).round().astype(dtype)
    pred = given[0] + (given[1] - given[0]) * (truth / truth_white)
    assert mse(pred, truth, range=given)["mean"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("given", "truth"),
    [
        ((-1, 1), noise(5, 16, 16) / 255),
        ((0, 255), noise(5, 16, 16) / 255),
        ((0, 70), noise(5, 16, 16)),
        ((-32, 95), noise(5, 16, 16) // 4),
    ],
)
def test_a_truth_that_may_have_another_range_is_asked_for_it(given, truth):
    with pytest.raises(UserError, match="--truth-range"):
        mse(np.zeros(truth.shape), truth, range=given)


def test_one_late_value_shows_that_the_truth_shares_the_range():
    truth = noise(2, 5, 16, 16, 1) / 255
    truth[-1, -1] = -1
    assert mse(truth, truth, range=(-1, 1))["mean"] == 0


def test_eight_bit_predictions_are_not_clamped_to_a_range_meant_for_floats():
    with pytest.raises(UserError, match="outside the range 0 to 1"):
        mse(noise(5, 16, 16), noise(5, 16, 16) / 255, range=(0, 1))


@pytest.mark.parametrize("piece_values", [1 << 24, 2 * 256])
def test_clamping_is_counted_and_left_out_for_openstl(piece_values, monkeypatch, capsys):
    monkeypatch.setattr(pairs, "PIECE_VALUES", piece_values)
    truth = np.ones((2, 5, 16, 16, 1))
    pred = truth.copy()
    pred[:, :, 0, :4], pred[:, :, 1, 0] = 1.5, -1
    found = vpbench.score(pred, truth, range=[0, 1], metric=["mse_sum", "mse_sum_openstl"])
    assert [found["metrics"][name]["mean"] for name in ("mse_sum", "mse_sum_openstl")] == [1, 4 * 0.25 + 4]
    assert found["clamped"] == {"values": 50, "share": 5 / 256, "furthest": 1}
    assert "Clamped 50 of 2,560" in capsys.readouterr().err


class Brightness(SetMetric):
    def features(self, clips):
        return clips.flatten(1).mean(1, keepdim=True)

    def distance(self, pred, truth):
        return abs(pred.mean() - truth.mean())


def test_unpaired_sets_may_differ_in_size_and_names_but_not_in_shape():
    metric = MetricSpec(name="brightness", summary="", target=Brightness, min_clips=2, reliable_clips=3)
    made, real = noise(2, 5, 16, 16, 3) // 2, noise(4, 6, 16, 16, 3)
    for i, video in enumerate(real):
        write_video(f"real/{i}.mkv", video)
    with pytest.raises(UserError, match="--unpaired"):
        vpbench.score(made, "real", metric=metric)
    found = vpbench.score(made, "real", metric=metric, unpaired=True, context=1)
    assert (found["clips"], found["truth_clips"], list(found["metrics"])) == (2, 4, ["brightness"])
    assert found["metrics"]["brightness"]["mean"] == pytest.approx((real[:, 1:].mean() - made.mean()) / 255, rel=1e-5)
    assert "unreliable" in found["metrics"]["brightness"]["note"]
    for options, cause in (({"metric": metric}, "one length"), ({"metric": "psnr"}, "own truth"), ({}, "fvd")):
        with pytest.raises(UserError, match=cause):
            vpbench.score(made, "real", unpaired=True, **options)
