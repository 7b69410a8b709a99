"""Reading, scaling and splitting fields, and training on them."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import xarray as xr
from PIL import Image

import vpbench
from helpers import TINY_ARFREE, noise, protocol, rows, run, weight_files
from made_up_fields import FIELD, in_units, saved, weather, with_holes
from vpbench.api import Channel, FieldInfo, Model, ModelSpec, Options, SamplerSpec, Task, Update, UserError
from vpbench.data import field_files
from vpbench.data.clips import Clip
from vpbench.plan.entries import plan_entry
from vpbench.registry.installed import find
from vpbench.runtime.batches import collate
from vpbench.tables.colour_maps import MISSING
from vpbench.train.models import new_model
from vpbench.train.objective import Objective, Stage

BOTH = FIELD | {"data.key": "t2m,u10"}
STEPS = {"train.steps": 2, "train.batch_size": 2, "train.validations": 1, "train.validation_clips": 2}


def first_test_clip(found):
    return int(found.scored.locations[0, 2]), in_units(found, found.scored.get(0))


def test_each_channel_is_scaled_by_its_training_range_and_the_test_is_not_clamped():
    data = weather()
    data.t2m[-30:] += 40
    found = protocol(saved(data), BOTH | {"data.test_from": "2020-01-09", "data.val_from": "2020-01-08"})
    training = data.isel(time=slice(7 * 24))
    assert [(c.name, c.unit, c.low, c.high) for c in found.info.field.channels] == [
        (name, training[name].units, training[name].min(), training[name].max()) for name in ("t2m", "u10")
    ]
    deviations = [channel.deviation * channel.span for channel in found.info.field.channels]
    assert deviations == pytest.approx([float(training[name].std()) for name in ("t2m", "u10")], rel=1e-4)
    assert (found.scored.locations[:, 2].min(), found.validation.locations[:, 2].min()) == (8 * 24, 7 * 24)
    assert max(found.scored.get(i).frames.max() for i in range(found.info.clips)) > 2


def test_a_range_for_each_channel_takes_the_place_of_the_trainings():
    path = saved(weather())
    stated = protocol(path, BOTH | {"data.range": [[270, 290], [-1, 1]]})
    assert [(c.low, c.high) for c in stated.info.field.channels] == [(270, 290), (-1, 1)]
    assert stated.training_id != protocol(path, BOTH).training_id


@pytest.mark.parametrize("form", ["zarr", "north first", "transposed", "packed", "a file a day", "a file a variable"])
def test_every_way_of_saving_gives_the_same_clips_with_north_up(form):
    data = weather()
    Path("many").mkdir()
    if form == "a file a day":  # whose names are not in the order of time
        for day in range(10):
            saved(data.isel(time=slice(24 * day, 24 * day + 24)), f"many/{9 - day}.nc")
    if form == "a file a variable":
        for name in data:
            saved(data[[name]], f"many/{name}.nc")
    if form == "packed":
        data.t2m.encoding = {"dtype": "int16", "scale_factor": 1e-3, "add_offset": 280, "_FillValue": -32767}
    changed = {"north first": data.isel(lat=slice(None, None, -1)), "transposed": data.transpose("lon", "time", "lat")}
    path = "./many" if "file" in form else saved(changed.get(form, data), "a.zarr" if form == "zarr" else "a.nc")
    found = protocol(path, BOTH)
    start, clip = first_test_clip(found)
    np.testing.assert_allclose(
        clip, data.to_dataarray().values[:, start : start + 5, ::-1].transpose(1, 2, 3, 0), 3e-6, 1e-8
    )
    assert found.info.field.latitudes == pytest.approx(data.lat.values[::-1])


def test_levels_become_channels_and_a_key_picks_some():
    data = xr.concat([weather(60, seed=i).t2m for i in range(3)], xr.DataArray([850, 500, 150], dims="level"))
    path = saved(data)
    assert [c.name for c in protocol(path, FIELD).info.field.channels] == ["t2m@850", "t2m@500", "t2m@150"]
    start, clip = first_test_clip(protocol(path, FIELD | {"data.key": "t2m@150,t2m@850"}))
    np.testing.assert_allclose(clip[..., 0], data.sel(level=150)[start : start + 5, ::-1], 1e-6)


def test_no_clip_spans_a_gap_in_time():
    data = weather().drop_isel(time=[50, 53, 120, 215])
    data["t2m"] = 0 * data.t2m + (data.time - data.time[0]) / np.timedelta64(1, "h")
    found = protocol(saved(data[["t2m"]]), FIELD | {"eval.overlap": True})
    clips = [found.train.draw(np.random.default_rng(i)) for i in range(300)]
    clips += [found.scored.get(i) for i in range(found.info.clips)]
    assert {tuple(np.diff(in_units(found, clip)[:, 0, 0, 0]).round()) for clip in clips} == {(1, 1, 1, 1)}


def test_runs_of_a_simulation_are_videos_of_their_own():
    Path("many").mkdir()
    for seed in range(4):
        saved(weather(8, seed=seed)[["t2m"]], f"many/{'abcd'[seed]}.nc")
    assert sum(split["videos"] for split in vpbench.prepare("./many", set=FIELD)["splits"].values()) == 4


def test_small_frames_keep_their_shape_and_large_ones_shrink_over_their_valid_pixels():
    values = np.random.default_rng(0).uniform(5, 50, (40, 64, 128)).astype(np.float32)
    values[:, ::2, 1::2] = values[:, :2, :2] = np.nan
    np.save("a.npy", values)
    start, clip = first_test_clip(protocol("./a.npy", FIELD | {"data.layout": "THW"}))
    with pytest.warns(RuntimeWarning, match="empty slice"):
        expected = np.nanmean(values[start : start + 5].reshape(5, 32, 2, 64, 2), (2, 4))
    np.testing.assert_allclose(clip[..., 0], expected, 1e-5)
    path = saved(weather(40))
    assert protocol(path, BOTH).scored.get(0).frames.shape == (5, 12, 16, 2)
    halved = protocol(path, BOTH | {"data.size": "8x6"}).info
    assert halved.field.latitudes == pytest.approx(np.linspace(70, 10, 12).reshape(6, 2).mean(1))


def test_a_folder_of_steps_takes_its_dates_from_the_names_and_asks_about_a_fill_value():
    Path("radar").mkdir()
    for step in range(40):
        with h5py.File(f"radar/rain_20200106{step // 6:02}{step % 6}0.h5", "w") as file:
            file["image"] = np.where(np.eye(8), 65535, step).astype(np.uint16)
    with pytest.raises(UserError, match=r"data\.fill=65535"):
        protocol("./radar", FIELD)
    found = protocol("./radar", FIELD | {"data.fill": 65535})
    start, clip = first_test_clip(found)
    assert np.array_equal(np.isnan(clip[0, ..., 0]), np.eye(8))
    phase = 2 * np.pi * start / 144  # 6 January 2020 was a Monday
    expected = [np.sin(phase), np.cos(phase), np.sin(phase / 7), np.cos(phase / 7)]
    assert found.scored.get(0).conditions["time"][0, :4] == pytest.approx(expected, abs=1e-6)


def test_counts_need_no_range_are_not_augmented_and_can_be_given_dates():
    counts = np.random.default_rng(0).integers(0, 300, (2, 60, 8, 6, 1), np.int16)
    np.savez("a.npz", taxi=counts[0], bike=counts[1])
    keys = FIELD | {"data.key": "taxi"}
    for _ in range(2):  # decoded, and from the cache
        found = protocol("./a.npz", keys)
        assert (found.info.field.channels[0].high, found.augmented.id) == (299, found.train.id)
    dated = protocol("./a.npz", keys | {"data.key": "bike,taxi", "data.start": "2020-01-01", "data.step": "30min"})
    assert ([c.name for c in dated.info.field.channels], dated.offered) == (["bike", "taxi"], ("time",))


def test_the_note_on_the_scale_keeps_a_channels_number_apart_from_its_range():
    np.save("a.npy", np.random.default_rng(0).integers(0, (300, 20), (60, 8, 6, 2), np.int16))
    (note,) = (note for note in protocol("./a.npy", FIELD | {"data.units": "trips"}).info.notes if "scale" in note)
    assert note.endswith("stands for 0 to 299 trips in channel 0, 0 to 19 trips in channel 1.")


def test_an_edit_in_a_store_or_a_folder_is_noticed():
    Path("many").mkdir()
    data = weather(60)
    for i in range(2):
        saved(data.isel(time=slice(30 * i, 30 * i + 30)), f"many/{i}.nc")
    before = [protocol(path, BOTH).info.id for path in (saved(data, "a.zarr"), "./many")]
    (data + 1).to_zarr("a.zarr", mode="w", consolidated=False)
    saved((data + 1).isel(time=slice(30, 60)).assign(t2m=data.t2m[30:], u10=data.u10[30:] * 2), "many/1.nc")
    assert not set(before) & {protocol(path, BOTH).info.id for path in ("./a.zarr", "./many")}


def test_a_file_that_is_unclear_is_refused_with_what_it_holds(cli, monkeypatch):
    def refusal(data, name, *flags):
        done = cli("data", "inspect", saved(data, name), *flags)
        assert done.status == 2
        return done.err

    data = weather(40)
    assert "t2m (time: 40, lat: 12, lon: 16), u10 (time: 40" in refusal(data, "several.nc")
    assert "no time axis" in (still := refusal(data.isel(time=0), "still.nc", "--set", "data.key=u10"))
    assert "t2m (lat: 12, lon: 16)" in still
    assert "no variable 't2'. It holds t2m" in refusal(data, "wrong.nc", "--set", "data.key=t2")
    assert "2020-01-01T01:00:00 comes twice" in refusal(data[["t2m"]].isel(time=[0, 1, 1, 2]), "twice.nc")
    assert "no clip for test" in refusal(data[["t2m"]], "early.nc", "--set", "data.test_from=2021-01-01")
    Path("cut.nc").write_bytes(Path("early.nc").read_bytes()[:5000])
    assert "damaged" in cli("data", "inspect", "./cut.nc").err
    monkeypatch.setattr(field_files, "find_spec", lambda name: None)
    assert ".[fields]" in refusal(data, "new.nc")


def gradients(name, future_in_holes=0.0):
    task = Task(1, 8, 8, 2, 3, field=FieldInfo((Channel("", neutral=0.4),)))
    plugin = find(ModelSpec, name)
    entry = plan_entry(
        plugin, find(SamplerSpec, "none") if plugin.spec.recurrent else None, "frames", "quick", None, []
    )
    model = new_model(plugin, entry.model_options, task, 0)
    frames = np.random.default_rng(0).random((5, 8, 8, 1), np.float32)
    frames[2:, :4] = np.nan
    batch = collate([Clip(frames)] * 2, torch.device("cpu")).for_training(task)
    batch.frames[:, 2:, :, :4] = future_in_holes
    Objective(model, entry, Update())(batch, Stage(0.5), torch.zeros(2, 3)).total.backward()
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])


@pytest.mark.parametrize("name", ["simvp", "convlstm", "tau", "arfree", "mcvd", "diffusion_forcing"])
def test_what_stands_in_for_missing_truth_teaches_nothing(name):
    one, other = gradients(name), gradients(name, future_in_holes=7.0)
    assert one.isfinite().all()
    assert one.abs().sum() > 0
    assert torch.equal(one, other)


class OwnLoss(Model):
    def __init__(self, task, options):
        super().__init__(task, options)
        self.frame = torch.nn.Parameter(torch.zeros(1, 8, 8))

    def predict(self, context, horizon, mask):
        self.given = context, mask
        return self.frame.expand(len(context), horizon, -1, -1, -1)

    def loss(self, context, future):
        return (self.frame - future).abs().mean()


def test_a_plugins_own_loss_has_no_gradient_in_holes_and_a_model_gets_the_mean_and_the_mask():
    task = Task(1, 8, 8, 2, 3, field=FieldInfo((Channel("", neutral=0.4),)))
    model, frames = OwnLoss(task, Options()), np.ones((5, 8, 8, 1), np.float32)
    frames[1:, :4] = np.nan
    entry = plan_entry(find(ModelSpec, "simvp"), None, "frames", "quick", None, [])
    Objective(model, entry, Update())(
        collate([Clip(frames)], torch.device("cpu")).for_training(task), Stage(0), None
    ).total.backward()
    assert (model.frame.grad[0] != 0).tolist() == [[row >= 4] * 8 for row in range(8)]
    context, mask = model.given
    assert mask.shape == context.shape
    assert context[~mask].tolist() == pytest.approx([0.4] * 32)


@pytest.mark.slow
def test_the_test_period_changes_no_scaling_no_climatology_and_no_weight():
    data, fields, scores = with_holes(weather()), [], []
    for out in ("one", "other"):
        options = {"dataset": saved(data, f"{out}.nc"), "conditioning": "frames+time", "out": out, "metric": "acc"}
        scores.append(rows(run(["convlstm", "climatology"], BOTH | STEPS, **options))["climatology"]["metrics"])
        fields.append(json.loads(next(Path(out).rglob("record.json")).read_text())["trained_on"]["field"])
        data = data.where(data.time < data.time[192], 3 * data.fillna(0) + 100)
    assert fields[0] == fields[1]
    assert len(weight_files("one")) == 4
    assert weight_files("one") == weight_files("other")
    assert scores[0]["mse"] != scores[1]["mse"]


def test_evaluate_predict_and_submit_keep_the_trainings_scale():
    data = weather(120)
    data["t2m"] = data.t2m.where(data.lat < 60)
    run("copy_last", BOTH, dataset=saved(data))
    warmer = weather(20, seed=1, start="2021-06-01")
    warmer["t2m"] = (3 * warmer.t2m - 500).assign_attrs(units="K").where(data.lat < 60)
    board = vpbench.evaluate("runs", dataset=saved(warmer, "b.nc"), metric="acc", set={"data.key": "t2m,u10"}, jobs=1)
    table = next(table for table in board.to_dict()["tables"] if table["protocol"]["dataset"] == "b.nc")
    scores = {row["name"]: row["metrics"] for row in table["rows"]}
    folder = next(Path("runs").glob("*/mean_frame*"))
    mean = vpbench.predict(folder, "b.nc", output="next.nc")[0, ..., 0]
    assert np.nanmean(mean) == pytest.approx(280, abs=1)
    errors = (warmer.t2m.values.reshape(4, 5, 12, 16)[:, 2:] - mean) ** 2
    assert scores["mean_frame"]["rmse t2m [K]"]["mean"] == pytest.approx(np.sqrt(np.nanmean(errors, (0, 2, 3))).mean())
    with pytest.raises(UserError, match="another order"):
        vpbench.evaluate("runs", dataset="./b.nc", set={"data.key": "u10,t2m"}, jobs=1)

    vpbench.predict(next(Path("runs").glob("*/copy_last*")), "b.nc", output="next.nc", horizon=4, skip=1)
    with xr.open_dataset("next.nc") as written:
        assert (written.time.values == warmer.time.values[-1] + np.arange(2, 5) * np.timedelta64(1, "h")).all()
        assert written.t2m.units == "K"
        xr.testing.assert_allclose(written.isel(time=0, drop=True), warmer.isel(time=-1, drop=True))

    vpbench.export("exported", dataset="./a.nc", set=BOTH)
    context = np.load("exported/context.npy")
    assert np.nanmean(context[..., 0]) == pytest.approx(280, abs=5)
    board = vpbench.submit("exported", name="mine", pred=context[:, -1:].repeat(3, 1)).to_dict()
    found = next(rows(board, i) for i, table in enumerate(board["tables"]) if table["protocol"]["dataset"] == "a.nc")
    ours, theirs = (found[name]["metrics"]["rmse t2m [K]"]["mean"] for name in ("mine (self-reported)", "copy_last"))
    assert ours == pytest.approx(theirs, rel=1e-5)

    picture = np.asarray(Image.open(next(Path("runs/figures").glob("a*predictions.png"))).convert("RGB"))
    truth = picture[18:90, -60:-4]  # below the time labels
    assert (truth[:12] == MISSING).all()  # the north
    assert (np.ptp(truth[12:], axis=-1) > 20).all()


@pytest.mark.slow
def test_era5_scores_the_same_in_every_form(shared):
    grib = shared / "data/fields/era5-2mt-2019-03-uk.grib"
    with xr.open_dataset(grib, engine="cfgrib", backend_kwargs={"indexpath": ""}) as data:
        forms = [grib, saved(data), saved(data, "a.zarr"), saved(data.sortby("latitude"), "b.nc")]
    boards = [
        run("copy_last", {}, dataset=form, metric=["rmse_area", "acc"], out=str(i)) for i, form in enumerate(forms)
    ]
    scores = [{name: row["metrics"] for name, row in rows(board).items()} for board in boards]
    assert "rmse_area t2m [K]" in scores[0]["copy_last"]
    assert all(one == scores[0] for one in scores)


def test_a_folder_for_each_day_is_split_along_time():
    data = weather()[["t2m"]]
    for day in range(10):
        Path(f"days/{day}").mkdir(parents=True)
        saved(data.isel(time=slice(24 * day, 24 * day + 24)), f"days/{day}/a.nc")
    assert vpbench.prepare("./days", set=FIELD)["splits"]["test"]["names"] == ["8/a.nc", "9/a.nc"]


def test_a_stray_array_beside_pictures_makes_no_field_of_them():
    Path("clips").mkdir()
    for i in range(4):
        np.save(f"clips/{i}.npy", noise(8, 8, 8, 1, seed=i))
    before = protocol("./clips", FIELD).info
    np.save("clips/stray.npy", np.ones((8, 8, 8, 1), np.int64))
    for _ in range(2):
        with pytest.raises(UserError, match=r"stray\.npy: its values are int64"):
            protocol("./clips", FIELD)
    assert protocol("./clips", FIELD | {"data.skip_bad": True}).info.id == before.id


def test_the_training_period_in_another_file_is_no_test():
    data = weather(120)[["t2m"]]
    run("copy_last", FIELD, dataset=saved(data))
    with pytest.raises(UserError, match="has seen the test footage"):
        vpbench.evaluate("runs", dataset=saved(data.isel(time=slice(20, 60), lat=slice(None, None, -1)), "b.zarr"))


@pytest.mark.slow
def test_a_stochastic_model_trains_on_holes_and_is_scored_as_an_ensemble_at_any_horizon():
    keys = TINY_ARFREE | BOTH | {"data.size": "native", "eval.samples": 2}
    board = run("arfree", keys, dataset=saved(with_holes(weather())), metric=["crps", "spread_skill"])
    assert {"crps t2m [K]", "spread_skill u10"} <= rows(board)["arfree"]["metrics"].keys()
    copied = rows(board)["copy_last"]["metrics"]
    assert copied["crps u10 [m/s]"]["mean"] < copied["rmse u10 [m/s]"]["mean"] < 0.02
    longer = vpbench.evaluate("runs", set={"data.horizon": 7}, metric="acc", jobs=1).to_dict()["tables"]
    assert [len(table["rows"]) for table in longer if table["protocol"]["horizon"] == 7] == [3]


def test_predict_takes_the_time_from_the_inputs_dates():
    data = weather()[["t2m"]]
    run("climatology", FIELD | {"data.stride": 2}, dataset=saved(data), conditioning="frames+time")
    future = vpbench.predict(next(Path("runs").glob("*/climatology*")), saved(data.isel(time=slice(29)), "b.nc"))
    assert future.mean((1, 2, 3)) == pytest.approx(280 + 5 * np.sin(2 * np.pi * np.array([6, 8, 10]) / 24), abs=0.1)


def test_a_models_calendar_gives_order_and_gaps_but_no_dates():
    days = xr.date_range("2001-02-01", periods=61, calendar="360_day", use_cftime=True)
    found = vpbench.inspect(saved(weather(61)[["t2m"]].assign_coords(time=days).drop_isel(time=20)), set=FIELD)
    assert found["splits"]["test"]["frames"] == 12
    assert protocol("./a.nc", FIELD).offered == ()
