"""The study of distorted true futures."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import vpbench
from conftest import ROOT
from helpers import TINY_DATA, protocol, run
from vpbench.api import MetricSpec, SetMetric
from vpbench.errors import UserError
from vpbench.evaluation.distorting import distort
from vpbench.records.distortions import Distortion
from vpbench.stats.set_sizes import by_size


class Brightness(SetMetric):
    def features(self, clips):
        return clips.mean((2, 3, 4))

    def distance(self, pred, truth):
        return float(abs(pred.mean(0) - truth.mean(0)).sum())


def study(distortions="frozen = [1, 3]\nnoisy = 0.1", head="", **options):
    Path("study.toml").write_text(f"{head}\n[distortions]\n{distortions}\n")
    return vpbench.run("study.toml", **{"set": TINY_DATA} | options)


def scores(board):
    (table,) = board.to_dict()["distortions"]
    return {row["name"]: row["metrics"] for row in table["rows"]}


def order(kind, strength):
    """The frames that a clip shows, if its context is 0 and 1 and its future 2 to 6."""
    video = torch.arange(7.0).view(1, 7, 1, 1, 1)
    return distort(Distortion(kind, strength), video[:, :2], video[:, 2:], range(1)).flatten().tolist()


def test_distortions_in_time_change_the_last_frames():
    assert order("unchanged", 0) == [2, 3, 4, 5, 6]
    assert order("frozen", 2) == [2, 3, 4, 4, 4]
    assert order("frozen", 5) == [1, 1, 1, 1, 1]
    assert order("reversed", 3) == [2, 3, 6, 5, 4]
    assert order("shuffled", 2) == [2, 3, 4, 6, 5]
    assert order("shuffled", 5) != sorted(order("shuffled", 5)) == [2, 3, 4, 5, 6]


def test_distortions_in_space_match_numpy_and_scipy():
    truth = torch.rand(2, 3, 3, 20, 24, generator=torch.Generator().manual_seed(0))

    def made(kind, strength):
        return distort(Distortion(kind, strength), truth[:, :1], truth, range(2)).numpy()

    np.testing.assert_allclose(
        made("blurred", 1.5), gaussian_filter(truth, 1.5, mode="nearest", axes=(3, 4)), atol=1e-5
    )
    np.testing.assert_array_equal(made("shifted", 2), np.pad(truth, [(0, 0)] * 4 + [(2, 0)], "edge")[..., :24])
    assert (made("noisy", 0.1) - truth.numpy()).std() == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("distortion", [Distortion("noisy", 0.1), Distortion("shuffled", 6)], ids=str)
def test_a_clips_distortion_does_not_depend_on_its_batch(distortion):
    truth = torch.rand(3, 6, 1, 4, 4)
    assert distort(distortion, truth, truth, range(3))[2:].equal(distort(distortion, truth[2:], truth[2:], range(2, 3)))


def test_the_spread_by_set_size_is_the_standard_error():
    values = np.random.default_rng(0).normal(size=(1024, 1))
    found = by_size(lambda a, b: a.mean() - b.mean(), values, values, 2, paired=False)
    assert list(found) == [32, 64, 128, 256, 512]
    assert found[32][1] == pytest.approx((2 / 32) ** 0.5, rel=0.3)
    assert found[512][1] is None  # no two pairs of sets without a common clip
    assert by_size(lambda a, b: a.mean() - b.mean(), values + 1, values, 2, paired=True)[64] == pytest.approx((1, 0))


def test_a_wholly_frozen_future_scores_as_copy_last_and_is_never_ranked_with_it():
    rows = scores(study())
    assert list(rows) == ["unchanged", "frozen 1", "frozen 3", "noisy 0.1"]
    assert (rows["unchanged"]["mse"]["mean"], rows["unchanged"]["ssim"]["mean"]) == (0, 1)
    clips = protocol("moving_shapes", TINY_DATA).scored
    frames = np.stack([clips.get(i).frames for i in range(6)]) / 255
    assert rows["frozen 1"]["mse"]["mean"] == pytest.approx(((frames[:, 4] - frames[:, 3]) ** 2).mean() / 3, rel=1e-5)

    assert run("copy_last", TINY_DATA)["distortions"] == []
    both = vpbench.leaderboard("runs")
    ranked = {row["name"]: row["metrics"] for row in both.to_dict()["tables"][0]["rows"]}
    assert ranked.keys() == {"copy_last", "mean_frame"}
    for metric in ("mse", "psnr", "ssim"):
        assert scores(both)["frozen 3"][metric]["mean"] == pytest.approx(ranked["copy_last"][metric]["mean"])
    lines = csv.DictReader(io.StringIO(both.render("csv")))
    assert {line["conditioning"] for line in lines if line["name"] in rows} == {"distorted truth"}
    with pytest.raises(UserError, match="frozen"):
        run("frozen", TINY_DATA)


def test_a_second_command_scores_only_what_is_new(monkeypatch):
    before, made = scores(study()), set()
    monkeypatch.setattr(
        "vpbench.evaluation.distortions.distort", lambda one, *rest: made.add(str(one)) or distort(one, *rest)
    )
    after = scores(study("frozen = [1, 3]\nshifted = 2"))
    assert made == {"shifted 2"}
    assert after == before | {"shifted 2": after["shifted 2"]}


def test_a_published_study_is_checked_and_has_every_format(cli):
    metric = MetricSpec(name="brightness", summary="", target=Brightness, min_clips=2)
    rows = scores(study(metric=metric, set=TINY_DATA | {"eval.clips": 16}))
    unchanged = rows["unchanged"]["brightness"]
    assert list(rows["unchanged"]) == ["mse", "mae", "psnr", "ssim", "brightness"]
    assert {size: one["mean"] for size, one in unchanged["by_clips"].items()} == {"2": 0, "4": 0, "8": 0}
    assert unchanged["against_others"]["2"]["mean"] > unchanged["against_others"]["8"]["mean"] > 0

    assert cli("leaderboard", "runs", "--publish", "public").status == 0
    (record,) = Path("public/records").iterdir()
    assert str(Path.cwd()) not in record.read_text()
    assert cli("leaderboard", "public", "--check").status == 0
    board = vpbench.leaderboard("public", row="frozen", show=["scores", "breakdowns"])
    assert list(board.to_pandas()["name"]) == ["frozen 1", "frozen 3"]
    for text in (*map(board.render, ("markdown", "text", "latex", "json")), vpbench.report("public").read_text()):
        assert "frozen 3" in text
        assert "not predictions" in text
    assert "Image Quality" in board.render("bibtex")
    record.write_text(record.read_text().replace('"mean": 0.0', '"mean": 0.1'))
    assert cli("leaderboard", "public", "--check").status == 1


@pytest.mark.parametrize(
    ("distortions", "head", "said"),
    [
        ("frozen = 4", "", "horizon of moving_shapes is only 3"),
        ("shifted = 16", "", "only 16 wide"),
        ("shuffled = 1", "", "distortions.shuffled"),
        ("noisy = nan", "", "distortions.noisy"),
        ("blured = 1", "", "blurred"),
        ("frozen = 1", "seeds = 7", "takes no seeds"),
        ("frozen = 1", '[[entries]]\nmodel = "simvp"', "takes no entries"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(distortions, head, said):
    with pytest.raises(UserError, match=said):
        study(distortions, head)
    assert not Path("runs").exists()


def test_a_stored_record_opens_with_the_scores_that_its_study_gives():
    stored = scores(vpbench.leaderboard(shutil.copytree(ROOT / "tests/stored/distortions", "stored")))
    again = scores(study("frozen = [1, 3]"))
    assert list(stored) == ["unchanged", "frozen 1", "frozen 3"]
    for name, metrics in stored.items():
        assert metrics.keys() == again[name].keys()
        assert metrics["mse"]["mean"] == pytest.approx(again[name]["mse"]["mean"], rel=1e-4)
