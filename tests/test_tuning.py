import json
import math
import signal
import subprocess
import time
from pathlib import Path
from threading import Event

import numpy as np
import pytest
import torch

import vpbench
from helpers import COMMAND, TINY, TOYS, flags, mse, noise, rows, run, stamps
from made_up_fields import FIELD, saved, weather
from toys import Diverges, Fragile, Tiny, Wide
from vpbench import UserError
from vpbench.api import ModelSpec, Update
from vpbench.launch.execute import execute
from vpbench.plan.spaces import RATE, RATES, Choice, Range, read_space
from vpbench.registry.transfer import pack
from vpbench.runtime.callbacks import Callbacks
from vpbench.stats.differences import difference
from vpbench.stats.searches import expected_best
from vpbench.tuning.search import edges, search

KEYS = TINY | {"train.steps": 12}


def drive(score, own=2e-3, count=8, space=None, sign=1, allowed=lambda values: True):
    """A whole search on `score(values, short)`: its trials, and the winner's index."""
    space = space or {RATE: RATES}
    waves = search(space, dict.fromkeys(space) | {RATE: own}, count, sign, allowed)
    try:
        while wave := next(waves):
            for trial in wave.trials:
                setattr(trial, "short" if wave.short else "full", score(trial.values, wave.short))
    except StopIteration as end:
        return end.value


def bowl(best):
    """10% worse at half or twice the best rate, which is half as high again for a short training."""
    return lambda values, short: 1 + 0.1 * math.log2(values[RATE] / best / (1.5 if short else 1)) ** 2


@pytest.mark.parametrize("off", [1 / 30, 1, 30])
def test_eight_trials_find_the_rate_wherever_it_lies_and_wherever_they_start(off):
    for best in np.geomspace(2e-5, 0.1, 9):
        trials, winner = drive(bowl(best), best * off)
        assert len(trials) == 8
        assert trials[winner].full < 1.1
        assert sum(trial.full is not None for trial in trials) == 3


def test_a_longer_search_begins_with_the_trials_of_a_shorter_one():
    longest = [trial.values for trial in drive(bowl(3e-3), count=40)[0]]
    assert len({values[RATE] for values in longest}) == 40
    for count in (1, 2, 5, 8, 17):
        assert [trial.values for trial in drive(bowl(3e-3), count=count)[0]] == longest[:count]


def test_the_rates_widen_towards_a_best_beyond_them_and_a_stated_range_does_not():
    trials, winner = drive(bowl(0.6), count=16)
    assert 0.3 < trials[winner].values[RATE] < 1.2
    assert not edges({RATE: RATES}, trials, winner)
    stated = read_space(["train.lr=log:1e-4..1e-3"])
    trials, winner = drive(bowl(0.6), space=stated)
    assert max(trial.values[RATE] for trial in trials) == trials[winner].values[RATE] == 1e-3
    assert edges(stated, trials, winner) == [RATE]


def test_a_search_climbs_a_metric_where_higher_is_better_and_keeps_to_allowed_points():
    space = {RATE: RATES, "model.depth": Range(1, 6, whole=True), "model.kind": Choice(("a", "b"))}

    def score(values, short):
        return -bowl(1e-3)(values, short) + (values["model.kind"] == "b")

    trials, winner = drive(score, count=24, space=space, sign=-1, allowed=lambda values: values["model.depth"] != 3)
    assert trials[winner].values["model.kind"] == "b"
    assert 4e-4 < trials[winner].values[RATE] < 2.5e-3
    assert {trial.values["model.depth"] for trial in trials} <= {1, 2, 4, 5, 6}


def test_if_every_finalist_diverges_the_next_ones_get_their_turn():
    def score(values, short):
        return 1 / values[RATE] if short or values[RATE] < 0.02 else None

    trials, winner = drive(score)
    assert 0.01 <= trials[winner].values[RATE] < 0.02


def test_the_expected_best_is_that_of_all_possible_draws():
    scores = np.array([3.0, 1.0, 2.0, 2.0])
    assert expected_best(scores, lower_is_better=True)[:2] == pytest.approx(
        [2, np.minimum.outer(scores, scores).mean()]
    )
    assert expected_best(scores, lower_is_better=False)[1] == pytest.approx(np.maximum.outer(scores, scores).mean())


@pytest.mark.slow
def test_false_claims_between_equal_methods_stay_near_their_nominal_rate_after_tuning(monkeypatch):
    """Seeds and trials vary by 4%. The two methods start from rates that are 900 times apart."""
    monkeypatch.setattr("vpbench.tuning.search.CANDIDATES", 5)  # the same gaps are filled, sooner
    rng, claims, count = np.random.default_rng(0), 0, 1000
    for _ in range(count):
        best = 10 ** rng.uniform(-3.5, -1.5)
        truth, finals = bowl(best), []
        for own in (best / 30, best * 30):
            trials, winner = drive(lambda values, short, truth=truth: truth(values, short) + 0.04 * rng.normal(), own)
            finals.append(truth(trials[winner].values, False) + 0.04 * rng.normal(size=(3, 1)))
        claims += difference(*finals, paired=False, clustering=None).p < 0.05
    print(f"false claims {claims / count:.3f}")
    assert claims / count <= 0.075


def records(folder):
    return [json.loads(path.read_text()) for path in Path(folder).glob("*/*/record.json")]


class Slow(Tiny):
    scales = {"quick": {"train.lr": 1e-5}}  # noqa: RUF012


class Fast(Tiny):
    scales = {"quick": {"train.lr": 0.03}}  # noqa: RUF012


@pytest.mark.slow
def test_two_copies_with_different_rates_are_resolved_apart_only_without_tuning():
    def verdict(out, **options):
        run([Slow, Fast], KEYS | {"train.steps": 40, "eval.clips": 16}, seeds=5, out=out, **options)
        return vpbench.leaderboard(out, baseline="Fast").to_dict()["contrasts"][0]["verdict"]

    assert verdict("plain") == "worse"
    assert verdict("tuned", tune=8) == "unresolved"


def test_only_the_winner_meets_the_test_clips_on_seeds_that_the_search_did_not_use():
    board = run(Tiny, KEYS, tune=4, seeds=2)
    row, trials = rows(board)["Tiny"], records("runs/.trials")
    assert (len(board["tables"]), set(rows(board))) == (1, {"Tiny", "copy_last", "mean_frame"})
    assert (row["trials"], row["tuned"], row["seeds"]) == (4, "search", [0, 1])
    assert {e["protocol"]["split"] for record in trials for e in record["evaluations"]} == {"val"}
    assert not {record["seed"] for record in trials} & {0, 1}
    assert sorted(record["training_clips"] for record in trials) == [6, 6, 6, 6, 24, 24]
    full = {trial["full"]: trial["values"][RATE] for trial in row["search"]["trials"] if trial["full"]}
    assert row["settings"][RATE] == full[min(full)]
    assert mse(run(Tiny, KEYS | {RATE: full[min(full)]}, seeds=2, out="by_hand"), "Tiny") == mse(board, "Tiny")

    vpbench.evaluate("runs", model=Tiny, set={"data.horizon": 4}, out="longer", device="cpu", jobs=1)
    assert [one["trials"] for one in vpbench.leaderboard("longer").to_dict()["tables"][0]["rows"]].count(4) == 1
    assert len(records("longer")) == 4
    vpbench.leaderboard("runs", publish="public", figures="svg")
    assert len(vpbench.status("public")) == 4
    assert rows(vpbench.leaderboard("public").to_dict())["Tiny"]["search"] == row["search"]
    assert {"search", "trials"} <= {path.stem.rpartition("-")[2] for path in Path("public/figures").iterdir()}


def test_more_trials_reuse_the_earlier_ones_and_a_dry_run_knows_what_is_left():
    def plan(tune):
        return vpbench.run(model=Tiny, set=KEYS, seeds=1, tune=tune, dry_run=True)

    assert "4 short and 2 full trials, 1 to run" in plan(4)
    assert not Path("runs").exists()
    run(Tiny, KEYS, tune=4)
    before = stamps("runs/.trials")
    assert "trials" not in plan(4)
    assert "2 short and 2 full trials" in plan(6)
    run(Tiny, KEYS, tune=6)
    assert before.items() < stamps("runs/.trials").items()
    assert sum(record["training_clips"] == 6 for record in records("runs/.trials")) == 6


def test_noise_in_place_of_the_test_clips_changes_no_choice():
    def searched(name, test_clips):
        for part, clips in {"train": fading(0), "val": fading(1), "test": test_clips}.items():
            Path(name, part).mkdir(parents=True)
            np.save(Path(name, part, "clips.npy"), clips)
        return rows(run(Tiny, KEYS, dataset=Path(name), tune=6, out=f"runs_{name}"))["Tiny"]

    def fading(seed):
        return (noise(8, 1, 16, 16, 1, seed=seed) * 0.7 ** np.arange(5).reshape(5, 1, 1, 1)).astype(np.uint8)

    real, noisy = searched("real", fading(2)), searched("noisy", noise(8, 5, 16, 16, 1, seed=3))
    assert real["search"] == noisy["search"]
    assert real["metrics"]["mse"]["mean"] != noisy["metrics"]["mse"]["mean"]


@pytest.mark.slow
def test_a_search_that_is_killed_resumes_to_the_same_winner():
    model, keys = f"{TOYS}:Tiny", KEYS | {"train.steps": 80}
    words = ["run", "--model", model, "--tune", "8", "--seeds", "1", "--jobs", "1", "--device", "cpu", *flags(keys)]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(Path().glob("runs/.trials/*/*/record.json"))) < 6:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not records("runs/moving_shapes")
    assert all(one["run"].startswith(".trials/") for one in vpbench.status())
    resumed, whole = (rows(run(model, keys, tune=8, out=out))["Tiny"] for out in ("runs", "undisturbed"))
    assert (resumed["search"], resumed["metrics"]) == (whole["search"], whole["metrics"])


def test_on_slurm_each_command_submits_the_next_wave(monkeypatch):
    def submit(runs, *options):
        for one in runs:
            execute(pack(one).open(), "cpu", Callbacks(lambda *progress: None, Event()), wait=True)
        waves.append(len(runs))
        return "Submitted."

    waves = []
    monkeypatch.setattr("vpbench.launch.slurm.submit_array", submit)
    while isinstance(board := vpbench.run(model=Tiny, set=KEYS, seeds=1, tune=6, launcher="slurm"), str):
        assert len(waves) <= 4
    assert waves == [4, 2, 2, 3]
    assert rows(board.to_dict())["Tiny"]["search"] == rows(run(Tiny, KEYS, tune=6, out="here"))["Tiny"]["search"]


def test_a_trial_that_diverges_loses_and_one_that_fails_keeps_every_row_from_the_test_clips():
    with pytest.raises(vpbench.RunsFailedError) as failed:
        run([Tiny, Diverges], KEYS, tune=3)
    assert "3 diverged" in str(failed.value.leaderboard)
    Path("mood").write_text("raise")
    with pytest.raises(vpbench.RunsFailedError, match=r"(?s)on purpose.*No row has been scored on the test clips"):
        run([Tiny, Fragile], KEYS, tune=2, out="other")
    assert not Path("other/moving_shapes").exists()


class OwnOptimiser(Wide):
    def configure_updates(self):
        return [Update(optimiser=torch.optim.SGD)]


class Searchable(Wide):
    space = {"model.width": [4, 12]}  # noqa: RUF012


def test_a_plugin_and_the_user_add_dimensions_and_any_metric_ranks_the_trials():
    board = run(Searchable, KEYS, tune=3, tune_on="psnr", space=["train.weight_decay=log:1e-3..0.1"])
    row = rows(board)["Searchable"]
    trials = row["search"]["trials"]
    assert {trial["values"]["model.width"] for trial in trials} == {4, 12}
    assert all(1e-3 <= trial["values"]["train.weight_decay"] <= 0.1 for trial in trials)
    best = max(trials, key=lambda trial: trial["full"] or 0)
    assert best["full"] > 3
    assert best["values"].items() <= row["settings"].items()


def test_the_plot_of_a_narrow_search_labels_enough_rates_to_read_it_by():
    run(Tiny, KEYS | {"train.lr": 5e-3}, tune=4, space={"train.lr": "log:1e-3..4e-2"})
    (plot,) = Path("runs/figures").glob("*-search.svg")
    assert all(f">{rate}<" in plot.read_text("utf-8") for rate in ("0.005", "0.01"))


def test_a_pooled_score_ranks_trials_and_checkpoints_as_its_table_would():
    keys = FIELD | {"data.key": "t2m,u10", "train.steps": 4, "train.validations": 2, "train.select": "rmse"}
    options = {"dataset": saved(weather()), "primary": "rmse", "split": "val"}
    search = rows(run(Tiny, keys, tune=2, **options))["Tiny"]["search"]
    shown = vpbench.leaderboard("runs/.trials", primary="rmse").to_dict()["tables"][0]
    assert shown["rows"][0]["metrics"][shown["primary"]]["mean"] == pytest.approx(
        search["trials"][search["winner"]]["full"]
    )


def test_a_stranger_gets_our_optimiser_unless_it_brings_its_own_and_the_table_shows_it():
    board = vpbench.run(model=[Wide, OwnOptimiser, Tiny], set=TINY, seeds=1, jobs=1, device="cpu")
    found = {name: (row["optimiser"], row["settings"].get("train.muon")) for name, row in rows(board.to_dict()).items()}
    assert (found["Wide"], found["OwnOptimiser"], found["Tiny"]) == (("Muon + AdamW", 2), ("SGD", 0), ("AdamW", 0))
    assert "Muon + AdamW" in str(board)
    assert '""train.muon"": 2.0' in board.render("csv")
    assert "train.muon" in vpbench.report().read_text()
    assert rows(run(Wide, TINY | {"train.muon": 0}, out="plain"))["Wide"]["optimiser"] == "AdamW"
    assert rows(run(Wide, scale="paper", out="paper"))["Wide"]["optimiser"] == "AdamW"


def test_a_verdict_between_a_tuned_and_an_untuned_row_says_so():
    ours = ModelSpec(name="ours", summary="", target=Tiny, tuned_on=("quick:moving_shapes",))

    def notes(out, keys=TINY, **options):
        run([ours, Tiny], keys, seeds=2, out=out, **options)
        return vpbench.leaderboard(out, baseline="ours").to_dict()["contrasts"][0]["notes"]

    assert notes("here") == ["ours is tuned and Tiny is untuned"]
    assert notes("elsewhere", dataset="turning_shapes") == notes("changed", TINY | {RATE: 0.1}) == []
    assert notes("searched", tune=2) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tune": 8, "space": ["train.lrr=1..2"]}, "Did you mean 'train.lr'"),
        ({"tune": 8, "space": ["train.lr="]}, "needs a list of values"),
        ({"tune": 8, "space": {"model.width": []}}, "needs a list of values"),
        ({"tune": 8, "space": ["train.lr=0.1..0.1"]}, "is empty"),
        ({"tune": 8, "space": ["train.lr=log:0..1"]}, "above 0"),
        ({"tune": 8, "space": ["train.lr=a..b"]}, "A range is like"),
        ({"tune": 8, "space": ["train.warmup=0..2"]}, "train.warmup cannot be 2"),
        ({"tune": 8, "space": ["train.schedule=linear,cosin"]}, "train.schedule cannot be"),
        ({"tune": 8, "space": ["train.clips=8,16"]}, "cannot be searched"),
        ({"tune": 8, "space": ["data.size=8,16"]}, "nothing here takes"),
        ({"tune": 8, "sweep": ["train.lr=0.1,0.2"]}, "both swept and searched"),
        ({"tune": 8, "tune_on": "psnrr"}, "Did you mean 'psnr'"),
        ({"tune": 8, "model": "copy_last", "set": {}}, "nothing to search"),
        ({"space": ["model.width=4,8"]}, "add --tune"),
        ({"tune": -1}, "--tune"),
        ({"tune": 10**9}, "--tune"),
        ({"tune": 256, "sweep": {"model.width": list(range(1, 50))}}, "the limit for one study"),
        ({"sweep": ["model.widht=4,8"]}, "Did you mean 'model.width'"),
        ({"sweep": ["model.width="]}, "needs a list of values"),
        ({"sweep": ["model.width=4,,8"]}, "needs a list of values"),
        ({"sweep": ["model.width"]}, "--sweep takes KEY=VALUE"),
        ({"sweep": ["model.width=4,wide"]}, "model.width cannot be"),
        ({"sweep": ["train.steps=4,8"]}, "both swept and given"),
        ({"sweep": {f"model.k{i}": list(range(100)) for i in range(20)}}, "the limit for one study"),
        ({"set": {"model.width": [4, 8]}}, "as a sweep"),
        ({"set": {"train.select": "bets"}}, "Did you mean 'best'"),
        ({"set": {"train.epochs": 2}}, "endless"),
        ({"set": {"train.flop": 10}}, "less than one step"),
        ({"set": {"train.parameters": 2}}, "No width gives"),
        ({"model": Tiny, "set": {"train.parameters": 1000}}, "does not name its width"),
    ],
)
def test_a_mistake_is_refused_before_any_training(options, message):
    with pytest.raises(UserError, match=message):
        vpbench.run(**{"model": Wide, "set": TINY, "jobs": 1} | options)
    assert not Path("runs").exists()
