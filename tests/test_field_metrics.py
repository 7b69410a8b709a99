"""The metrics of fields against the `scores` package and their definitions, and the baselines."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scores
import scores.spatial
import torch
import xarray as xr
from scipy import signal
from skimage.metrics import structural_similarity

import vpbench
from helpers import flags, protocol, rows, run
from made_up_fields import FIELD, in_units, saved, weather, with_holes
from toys import Tiny
from vpbench.api import Task, UserError
from vpbench.data.times import time_condition
from vpbench.evaluation import pairs, streaming
from vpbench.stats import pooled
from vpbench.stats.clusters import clusters
from vpbench.stats.differences import pooled_difference
from vpbench_fields import AdvectOptions
from vpbench_fields.advect import Advect
from vpbench_fields.climate import Climate

AXES = "clip", "lead", "y", "x"
BY_LEAD = {"preserve_dims": ["lead"]}


def reference(pred, truth, threshold, window=5):
    """Each lead time's score by `scores`. `pred` is (members, clips, T, H, W), and the first is the single forecast."""
    truth = xr.DataArray(truth.astype(float), dims=AXES)
    members = xr.DataArray(pred.astype(float), dims=("member", *AXES)).where(truth.notnull())
    one, threshold = members[0], float(np.float32(threshold))
    events = scores.categorical.ThresholdEventOperator(default_op_fn=np.greater_equal)
    table = events.make_contingency_manager(one, truth, event_threshold=threshold).transform(**BY_LEAD)
    fractions = {"event_threshold": threshold, "window_size": (window, window), "threshold_operator": np.greater_equal}
    single = {
        "rmse": scores.continuous.rmse(one, truth, **BY_LEAD),
        "crps": scores.continuous.mae(one, truth, **BY_LEAD),
        "csi": table.critical_success_index(),
        "hss": table.heidke_skill_score(),
        "fss": scores.spatial.fss_2d(one, truth, spatial_dims=("y", "x"), **fractions, **BY_LEAD),
    }
    if len(pred) == 1:
        return single, {}
    spread = members.var("member", ddof=1, skipna=False).mean(["clip", "y", "x"]) * (len(pred) + 1) / len(pred)
    return single, {
        "crps": scores.probability.crps_for_ensemble(members, truth, "member", method="fair", **BY_LEAD),
        "spread_skill": np.sqrt(spread) / scores.continuous.rmse(members.mean("member"), truth, **BY_LEAD),
    }


def thresholds(threshold):
    return {f"metric.{name}.threshold": threshold for name in ("csi", "hss", "fss")} | {"metric.fss.window": 5}


def check_scored(pred, truth, threshold):
    single, ensemble = reference(pred, truth, threshold)
    found = vpbench.score(pred[0], truth, layout="NTHW", metric=list(single), set=thresholds(threshold))["metrics"]
    together = vpbench.score(pred, truth, layout="KNTHW", truth_layout="NTHW", metric=list(ensemble))["metrics"]
    for ours, theirs in ((found, single), (together, ensemble)):
        for name, values in theirs.items():
            assert ours[name]["per_frame"] == pytest.approx(values.values, rel=1e-6), name
            assert ours[name]["mean"] == pytest.approx(values.values.mean(), rel=1e-6), name


@pytest.mark.parametrize(("members", "room"), [(3, 1 << 21), (3, 1), (17, 1 << 21)])
def test_score_agrees_with_the_scores_package_in_any_batches(members, room, monkeypatch):
    monkeypatch.setattr(streaming, "BATCH_VALUES", room)
    monkeypatch.setattr(pairs, "PIECE_VALUES", room)
    rng = np.random.default_rng(0)
    truth = rng.poisson(3, (4, 5, 11, 13)).astype(np.float32)
    pred = (truth + rng.integers(-2, 3, (members, *truth.shape))).astype(np.float32)
    truth[1:][rng.random(truth[1:].shape) < 0.2] = truth[2, 1] = np.nan
    check_scored(pred, truth, 4)


def radar(shared, name):
    files = sorted((shared / "data/fields/radar" / name).iterdir())[30:54]
    if name == "bom":
        return np.stack([xr.load_dataset(file).precipitation.values for file in files]).astype(np.float32)
    stored = np.stack([xr.load_dataset(file, group="image1", engine="netcdf4").image_data.values for file in files])
    return np.where(stored == 65535, np.nan, stored).astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "threshold"), [("bom", 0.35), ("knmi", 5)])
def test_real_radar_agrees_with_the_scores_package(shared, name, threshold):
    clips = np.stack(np.split(radar(shared, name)[..., ::2, ::2], 4))
    lagged = np.nan_to_num(clips[:, 2::-1].swapaxes(0, 1))[:, :, None].repeat(3, 2)
    check_scored(lagged, clips[:, 3:], threshold)


def scored_clips(path, keys):
    found = protocol(path, keys)
    return found, np.stack([in_units(found, found.scored.get(i))[..., 0] for i in range(found.info.clips)])


def run_scores(board, name="copy_last"):
    return {heading.split()[0]: cell["mean"] for heading, cell in rows(board)[name]["metrics"].items()}


@pytest.mark.parametrize("batch", [1, 4])
def test_a_run_agrees_too_with_values_that_equal_the_threshold(batch):
    data = weather()[["t2m"]].round(1)
    data["t2m"] = data.t2m.where(data.lat < 60)
    path, keys = saved(data), FIELD | {"data.test_from": "2020-01-09", "data.val_from": "2020-01-08"}
    names = ["rmse", "crps", "csi", "hss", "fss", "rmse_area", "acc"]
    found = run_scores(
        run("copy_last", keys | thresholds(280.3) | {"eval.batch_size": batch}, dataset=path, metric=names)
    )

    starts = protocol(path, keys).scored.locations[:, 2]
    clips = np.stack([data.t2m.values[start : start + 5] for start in starts])
    pred, truth = clips[:, 1:2].repeat(3, 1), clips[:, 2:]
    expected = {name: values.values for name, values in reference(pred[None], truth, 280.3)[0].items()}
    weights = np.cos(np.radians(data.lat.values))[:, None] * ~np.isnan(truth)

    def mean(values):
        return np.nansum(weights * values, (0, 2, 3)) / weights.sum((0, 2, 3))

    by_hour = data.t2m.values[: 7 * 24].astype(float).reshape(7, 24, 12, 16).mean(0)
    usual = by_hour[(starts[:, None] + np.arange(2, 5)) % 24]
    expected["rmse_area"] = np.sqrt(mean((pred - truth.astype(float)) ** 2))
    forecast, observed = pred - usual, truth - usual
    expected["acc"] = mean(forecast * observed) / np.sqrt(mean(forecast**2) * mean(observed**2))
    assert {name: found[name] for name in names} == pytest.approx({k: v.mean() for k, v in expected.items()}, abs=1e-6)


@pytest.mark.slow
def test_two_processes_give_the_same_scores():
    path, keys = saved(with_holes(weather())), FIELD | {"data.key": "t2m"} | thresholds(281)
    names = ["csi", "hss", "fss", "crps", "rmse_area", "acc"]
    words = ["run", "--model", "advect", "--dataset", path, "--out", "two", *flags(FIELD)]
    words += [*flags(thresholds(281)), "--set", "data.key=t2m", *(f"--metric={name}" for name in names)]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "-m", "vpbench"]
    subprocess.run([*launcher, *words], check=True, capture_output=True, timeout=280)
    alone = run_scores(run("advect", keys, dataset=path, metric=names), "advect")
    assert run_scores(vpbench.leaderboard("two").to_dict(), "advect") == pytest.approx(alone, rel=1e-6)


def test_pixel_metrics_skip_missing_truth_and_an_empty_frame_counts_for_nothing():
    pred, truth = np.random.default_rng(0).random((2, 3, 2, 24, 24), np.float32)
    truth[0, :, 16:] = truth[1, 0] = np.nan
    found = vpbench.score(pred, truth, layout="NTHW", range=(0, 1), truth_range=(0, 1))["metrics"]
    assert found["mse"]["per_frame"] == pytest.approx(np.nanmean((pred - truth) ** 2, (0, 2, 3)))
    assert found["mae"]["per_frame"] == pytest.approx(np.nanmean(abs(pred - truth), (0, 2, 3)))
    settings = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1}
    each = [structural_similarity(pred[i, 0, :rows], truth[i, 0, :rows], **settings) for i, rows in ((0, 16), (2, 24))]
    assert found["ssim"]["per_frame"][0] == pytest.approx(np.average(each, weights=[16, 24]), abs=1e-5)


def test_what_cannot_be_scored_is_refused():
    pred, truth = 50 * np.random.default_rng(0).random((2, 3, 40, 40), np.float32)
    holes = np.where(np.eye(40), np.nan, truth)
    for arguments, options, cause in [
        ((pred, holes), {"metric": "lpips", "range": (0, 50)}, "cannot skip missing"),
        ((holes, truth), {"metric": "rmse"}, "NaN"),
        ((pred, truth), {"metric": "csi"}, r"metric\.csi\.threshold"),
        ((pred, truth), {"metric": "rmse_area"}, "no latitudes"),
        ((pred, truth), {"metric": "acc"}, "--train"),
        ((pred, truth), {"metric": "spread_skill"}, "several samples"),
        ((pred, truth), {"metric": ["rmse", "psnr"]}, "--range"),
    ]:
        with pytest.raises(UserError, match=cause):
            vpbench.score(*arguments, **options)
    dry = vpbench.score(pred, truth, metric="csi", set={"metric.csi.threshold": [4, 99]})["metrics"]
    assert dry["csi ≥ 99"]["mean"] is None


def test_score_lines_up_two_files_by_their_coordinates():
    data = weather(120)
    train, truth = data.isel(time=slice(96)), data.isel(time=slice(96, None))
    pred = truth.copy(data=weather(24, seed=1).data_vars)
    names = {"metric": ["acc", "rmse_area"], "train": saved(train, "train.nc"), "key": "t2m,u10"}
    found = vpbench.score(saved(pred.sortby("lat", ascending=False), "p.nc"), saved(truth, "t.nc"), **names)["metrics"]
    weights = np.cos(np.radians(truth.lat.astype(float)))
    expected = scores.continuous.rmse(pred.u10, truth.u10, weights=weights, preserve_dims=["time"])
    assert found["rmse_area u10"] == {
        "mean": pytest.approx(expected.mean()),
        "per_frame": pytest.approx(expected.values),
        "unit": "m/s",
    }
    usual = train.t2m.values.astype(float).reshape(4, 24, 12, 16).mean(0)
    a, b = ((one.t2m - usual) * np.sqrt(weights) for one in (pred, truth))
    correlation = (a * b).sum(["lat", "lon"]) / np.sqrt((a * a).sum(["lat", "lon"]) * (b * b).sum(["lat", "lon"]))
    assert found["acc t2m"]["per_frame"] == pytest.approx(correlation.values, abs=1e-5)
    with pytest.raises(UserError, match="is for 2020-01-04T23"):
        vpbench.score(saved(data.isel(time=slice(95, 119)), "early.nc"), "t.nc", key="t2m")
    with pytest.raises(UserError, match="another grid"):
        vpbench.score(saved(pred.assign_coords(lon=pred.lon + 1), "east.nc"), "t.nc", key="t2m")


def test_forecasts_from_several_starts_are_clips_and_members_are_samples():
    values = np.random.default_rng(0).normal(size=(4, 3, 2, 6, 7)).astype(np.float32)
    axes = "time", "step", "y", "x"
    saved(xr.Dataset({"rain": (("number", *axes), values[1:])}).transpose("time", "number", ...), "p.nc")
    found = vpbench.score("p.nc", saved(xr.Dataset({"rain": (axes, values[0])}), "t.nc"), metric="crps")
    assert found["metrics"]["crps"]["per_frame"] == pytest.approx(reference(values[1:], values[0], 0)[1]["crps"].values)


@pytest.mark.parametrize(
    ("cycle", "hours", "steps"), [("day", 1, 500), ("week", 1, 900), ("year", 24, 1500), ("none", 1, 40)]
)
def test_climatology_finds_the_cycle_that_the_data_has(cycle, hours, steps):
    times = 1_600_041_600 + 3600 * hours * np.arange(steps)
    time = torch.from_numpy(time_condition(times))
    pattern = {
        "day": time[:, 0],
        "week": time[:, 0] * torch.from_numpy(times // 86_400 % 7 < 2),
        "year": time[:, 4],
        "none": time[:, 0],
    }
    frames = pattern[cycle].view(-1, 1, 1, 1) + 0.2 * torch.randn(
        steps, 1, 4, 4, generator=torch.Generator().manual_seed(0)
    )
    climate = Climate()
    climate.fit(lambda: zip(frames.split(100), time.split(100), strict=True), "auto")
    assert climate.cycle == cycle
    if cycle == "week":
        assert torch.allclose(climate(time[5]), frames[5::168].mean(0), atol=1e-6)


def test_advect_carries_a_pattern_along():
    rows, columns = torch.arange(40.0)[:, None], torch.arange(56.0)
    video = torch.stack([torch.exp(-((rows - 24 + t) ** 2 + (columns - 12 - 2.5 * t) ** 2) / 30) for t in range(10)])
    pred = Advect(Task(1, 40, 56, 4, 6), AdvectOptions()).predict(video[None, :4, None], 6)[0, :, 0]
    assert (pred - video[4:]).square().mean() < 0.02 * (video[3] - video[4:]).square().mean()


@pytest.mark.slow
def test_advect_beats_copying_on_real_radar(shared):
    board = run("advect", {}, dataset=shared / "data/fields/radar/bom", split="val")
    assert run_scores(board, "advect")["rmse"] < run_scores(board)["rmse"]


def test_a_pooled_score_can_be_the_primary_one_and_gets_a_verdict():
    path = saved(weather(600, 4, 4))
    options = {"dataset": path, "conditioning": "frames+time", "primary": "rmse"}
    board = vpbench.run(model="climatology", set=FIELD | {"data.key": "t2m"}, jobs=1, **options)
    assert next(iter(rows(board.to_dict()))) == "climatology"
    assert "†" not in Path("runs/leaderboard.md").read_text("utf-8")


def test_a_summary_over_different_quantities_names_the_unit_of_neither():
    data = weather(60, 4, 4)
    paths = [saved(data[[name]], f"{name}.nc") for name in data]
    board = run(Tiny, FIELD | {"train.steps": 1, "train.validations": 0}, dataset=paths, primary="rmse")
    assert [summary["metric"] for summary in board["summaries"]] == ["rmse"]


def made_up_sums(pooling, weight, skill, rng):
    """For each seed, clip and one frame. A storm makes one clip weigh as much as many."""
    shape = skill.shape
    if pooling == "root":
        return np.stack([weight * np.exp(skill), np.ones(shape)], -1)[:, :, None]
    good = 1 / (1 + np.exp(-skill))
    if pooling == "correlation":
        return np.stack([weight * good, weight + 0 * good, weight + 0 * good], -1)[:, :, None]
    events = np.ceil(50 * weight).astype(int)
    hits, alarms = rng.binomial(events, good), rng.poisson(events * (1 - good))
    terms = [hits, events + alarms] if pooling == "ratio" else [hits, events - hits, alarms, 20_000 - events - alarms]
    return np.stack(terms, -1)[:, :, None].astype(float)


def claim_rate(pooling, footage, seed_sd, gap=0.0, seeds=3, trials=1000, clips=240):
    rng = np.random.default_rng(0)
    if footage == "groups":
        group = rng.integers(0, 30, clips)
        places = np.stack([group, group, 0 * group, 0 * group + 10], 1)
        noise = 0.6 * rng.normal(size=(3, trials, 30))[..., group] + 0.8 * rng.normal(size=(3, trials, clips))
    else:
        places = np.array([(0, 0, 10 * i, 10 * i + 10) for i in range(clips)])
        noise = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(3, trials, clips + 30)))[..., 30:]
    clustering, claims = clusters(places), 0
    for storm, ours, theirs in noise.swapaxes(0, 1):
        skills = 0.3 * np.stack([ours, theirs])[:, None] + seed_sd * rng.normal(size=(2, seeds, 1))
        a, b = (made_up_sums(pooling, np.exp(storm), skill, rng) for skill in (skills[0] + gap, skills[1]))
        claims += pooled_difference(pooling, a, b, paired=False, clustering=clustering).p < 0.05
    return claims / trials


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pooling", "footage"), [*((name, "recording") for name in pooled.FORMULAS), ("ratio", "groups")]
)
def test_false_claims_about_pooled_scores_stay_near_their_nominal_rate(pooling, footage):
    rate = claim_rate(pooling, footage, seed_sd=0.03)
    print(f"false claims {rate:.3f}")
    assert rate <= 0.075  # 6%, and two standard errors of the simulation
    assert claim_rate(pooling, footage, seed_sd=0.03, gap=0.8, trials=50) > 0.8


def test_a_cluster_that_outweighs_the_others_leaves_few_degrees_of_freedom():
    clustering, sums = clusters(np.array([(i, i, 0, 5) for i in range(8)])), np.ones((8, 3, 2))
    assert pooled.degrees_of_freedom("ratio", sums, clustering) == 7
    sums[:2] *= 1000
    assert pooled.degrees_of_freedom("ratio", sums, clustering) == 1
