import json

import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity
from torchmetrics.functional.image import multiscale_structural_similarity_index_measure
from torchmetrics.image import UniversalImageQualityIndex

import vpbench
from helpers import TINY, noise, rows, run, stamps
from toys import Tiny
from vpbench import UserError
from vpbench.api import MetricSpec, TorchMetric, Weights
from vpbench.evaluation.gallery import Gallery
from vpbench_fvd import I3D_WEIGHTS
from vpbench_fvd.distances import frechet_distance, kernel_distance
from vpbench_fvd.i3d import I3D


def flat(value, dtype=np.float32, shape=(1, 2, 16, 16, 3)):
    return np.full(shape, value, dtype)


def score(name, pred, truth, **options):
    return vpbench.score(pred, truth, metric=name, layout="NTHWC", **options)["metrics"][name]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lpips", "lpips_vgg", "fvd"])
def test_matches_the_reference_with_the_pretrained_weights(name, shared, weights):
    folder = shared / "reference/metrics"
    expected = json.loads((folder / "expected.json").read_text())[name]
    found = score(name, folder / "pred.npy", folder / "truth.npy")
    assert found["mean"] == pytest.approx(expected["mean"], rel=1e-3 if name == "fvd" else 1e-4)
    assert found["per_frame"] == pytest.approx(expected.get("per_frame", []), rel=1e-4)
    assert ("unreliable" in found.get("note", "")) == (name == "fvd")


@pytest.mark.slow
@torch.no_grad()
def test_i3d_matches_the_reference_logits(shared, weights):
    network, clips = I3D(I3D_WEIGHTS.load()), torch.from_numpy(np.load(shared / "reference/metrics/truth.npy"))
    clips = clips.movedim(4, 2) / 255
    expected = np.load(shared / "reference/metrics/i3d_logits_truth.npy")
    np.testing.assert_allclose(torch.cat([network(clip[None]) for clip in clips]), expected, atol=1e-3, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(("frames", "expected"), [(30, 151.392), (10, 569.77)])
def test_fvd_of_black_against_white_is_the_original_codes(frames, expected, weights):
    shape = 2, frames, 16, 16, 1
    assert score("fvd", flat(0, shape=shape), flat(1, shape=shape))["mean"] == pytest.approx(expected, abs=0.006)


@pytest.mark.slow
def test_fvd_context_puts_the_true_context_in_front(seeded_weights):
    truth, future = noise(2, 9, 16, 16, 1), noise(2, 5, 16, 16, 1, seed=1) // 4
    joined = np.concatenate([truth[:, :4], future], 1)
    assert score("fvd_context", future, truth, context=4)["mean"] == pytest.approx(score("fvd", joined, truth)["mean"])


@pytest.mark.slow
def test_lpips_of_black_against_white_is_the_packages(weights):
    shape = 1, 1, 64, 64, 3
    assert score("lpips", flat(0, shape=shape), flat(1, shape=shape))["mean"] == pytest.approx(0.8140, abs=1e-4)


@pytest.mark.slow
def test_adding_fvd_and_lpips_to_finished_runs_trains_nothing_and_shares_features(seeded_weights, monkeypatch):
    keys = TINY | {"data.size": 32, "data.horizon": 9, "eval.clips": 2}
    run(Tiny, keys)
    before, calls, forward = stamps(), [], I3D.forward
    monkeypatch.setattr(I3D, "forward", lambda self, clips: calls.append(len(clips)) or forward(self, clips))
    board = run(Tiny, keys, metric=["fvd", "kvd", "lpips"])
    assert stamps() == before
    assert all({"fvd", "kvd", "lpips"} <= row["metrics"].keys() for row in rows(board).values())
    assert sum(calls) == 2 * (3 + 1)  # two clips: once for each row, and once for the truth
    assert any("fvd is unreliable on 2 clips" in note for note in board["tables"][0]["notes"])


def test_a_pretrained_network_is_built_once_for_each_file_and_never_shared(tmp_path, monkeypatch):
    monkeypatch.setenv("VPBENCH_WEIGHTS", str(tmp_path))
    weights, built = Weights("w.pt", "", ""), []

    def build(state):
        built.append(state["w"].tolist())
        return state["w"]

    torch.save({"w": torch.ones(1)}, "w.pt")
    weights.network(build).zero_()
    assert weights.network(build).tolist() == [1]
    torch.save({"w": torch.ones(100)}, "w.pt")
    assert len(weights.network(build)) == 100
    assert list(map(len, built)) == [1, 100]


@torch.no_grad()
def test_i3d_gives_the_same_logits_with_and_without_onednn(seeded_weights, monkeypatch):
    monkeypatch.setattr("vpbench_fvd.i3d.SIDE", 32)
    network, clip = I3D_WEIGHTS.network(I3D), torch.from_numpy(noise(1, 9, 3, 16, 16)) / 255
    fast = network(clip)
    monkeypatch.setattr("vpbench_fvd.i3d.ONEDNN_ON_X86", False)
    torch.testing.assert_close(network(clip), fast, rtol=0, atol=1e-5 * float(fast.abs().max()))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"data.horizon": 7}, "at least 9 frames"), ({"data.horizon": 9, "eval.clips": 1}, "at least 2 clips")],
)
def test_fvd_refuses_short_or_single_clips_before_training(keys, cause):
    with pytest.raises(UserError, match=cause):
        run(Tiny, TINY | keys, metric="fvd")
    assert not stamps()


def test_the_frechet_distance_is_sound_for_rank_deficient_features():
    rng = np.random.default_rng(0)
    features, shift = 50 * rng.normal(size=(5, 400)), rng.normal(size=400)
    assert 0 <= frechet_distance(features, features) < 1e-6
    assert frechet_distance(features + shift, features) == pytest.approx(shift @ shift)


def test_kvd_is_the_unbiased_estimate():
    a, b = np.random.default_rng(0).normal(size=(2, 4, 400))

    def mean_kernel(xs, ys, distinct):
        return np.mean(
            [(x @ y / 400 + 1) ** 3 for i, x in enumerate(xs) for j, y in enumerate(ys) if i != j or not distinct]
        )

    assert kernel_distance(a, b) == pytest.approx(
        mean_kernel(a, a, True) + mean_kernel(b, b, True) - 2 * mean_kernel(a, b, False)
    )


@pytest.mark.parametrize(("other", "expected"), [(255, 0), (16, 24.05), (0, 100)])
def test_psnr_does_not_subtract_in_eight_bits(other, expected):
    assert score("psnr", flat(0, np.uint8), flat(other, np.uint8))["mean"] == pytest.approx(expected, abs=0.005)


def test_ssim_has_range_one_and_never_exceeds_one():
    assert score("ssim", flat(0), flat(0.02))["mean"] == pytest.approx(0.2, abs=1e-3)
    assert 0.9999 < score("ssim", flat(0.6), flat(0.6 + 1e-7))["mean"] <= 1


@pytest.mark.parametrize("size", [(11, 11), (43, 59), (75, 200)])
def test_ssim_equals_scikit_image_at_any_size(size):
    truth = noise(1, 1, *size, 2) / 255
    pred = (0.7 * truth + 0.2 * noise(1, 1, *size, 2, seed=1) / 255).round(3)
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": 2}
    assert score("ssim", pred, truth)["mean"] == pytest.approx(
        structural_similarity(pred[0, 0], truth[0, 0], **settings), rel=1e-5
    )


def test_mae_sum_adds_up_a_frame():
    assert score("mae_sum", flat(0), flat(0.5))["mean"] == pytest.approx(0.5 * 16 * 16 * 3)


def test_an_error_in_the_last_frame_raises_only_the_last_point():
    pred = flat(0, shape=(1, 4, 16, 16, 1))
    pred[:, -1] = 0.5
    assert score("mse", pred, 0 * pred)["per_frame"] == [0, 0, 0, 0.25]


def test_temporal_sees_changes_and_not_a_steady_offset():
    truth = flat(0, shape=(1, 5, 16, 16, 1))
    pred = truth[:, 1:] + np.array([0.5, 0.5, 0, 0], np.float32).reshape(4, 1, 1, 1)
    assert score("temporal", pred, truth, context=1)["per_frame"] == [0.25, 0, 0.25, 0]
    with pytest.raises(UserError, match="--context"):
        score("temporal", pred, pred)


def test_ms_ssim_is_torchmetrics_and_says_when_frames_are_too_small():
    truth = torch.rand(1, 2, 176, 176, 1, generator=torch.Generator().manual_seed(0))
    pred = truth * torch.tensor([0.9, 0.5]).view(2, 1, 1, 1)
    pairs = zip(pred.movedim(4, 2).unbind(1), truth.movedim(4, 2).unbind(1), strict=True)
    expected = [multiscale_structural_similarity_index_measure(*pair, data_range=1.0).item() for pair in pairs]
    assert score("ms_ssim", pred, truth)["per_frame"] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(UserError, match="too small"):
        score("ms_ssim", flat(0), flat(0))


def test_any_torchmetrics_image_metric_becomes_a_plugin():
    class Quality(TorchMetric):
        def build(self):
            return UniversalImageQualityIndex()

    truth = noise(1, 2, 16, 16, 1)
    pred = np.concatenate([truth[:, :1], 255 - truth[:, 1:]], 1)
    spec = MetricSpec(name="uqi", summary="", target=Quality, better="higher")
    assert vpbench.score(pred, truth, metric=spec)["metrics"]["uqi"]["per_frame"] == pytest.approx([1, -1], abs=0.1)


@pytest.mark.parametrize("size", [1, 4, 9])
def test_the_gallery_keeps_the_first_liveliest_and_worst_clips_in_any_batches(size):
    truth = torch.tensor([1.0, 1, 1, 2, 9, 3, 8, 7, 4]).view(9, 1, 1, 1, 1) / 255
    context, pred = torch.zeros_like(truth), truth.index_fill(0, torch.tensor(5), 1)
    gallery = empty = Gallery()
    for start in range(0, 9, size):
        clips = range(9)[start : start + size]
        gallery = gallery.with_clips(clips, context[clips], truth[clips], pred[clips])
    assert gallery.arrays()["clips"].tolist() == [0, 1, 2, 4, 6, 7, 5]
    assert gallery.arrays()["pred"].flatten().tolist() == [1, 1, 1, 9, 8, 7, 255]
    assert empty == Gallery()
