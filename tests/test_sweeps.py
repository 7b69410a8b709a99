import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import kendalltau

import vpbench
from helpers import TINY, TINY_DATA, TOYS, flags, mse, noise, rows, run, stamps
from made_up import write_row
from toys import Tiny, TinyRecurrent, Wide
from vpbench import UserError
from vpbench.api import ModelSpec, Task
from vpbench.evaluation.cost import count_gflop
from vpbench.launch.estimate import Estimator
from vpbench.plan.entries import plan_entry
from vpbench.plan.metrics import plan_metrics
from vpbench.plan.overrides import Layer
from vpbench.plan.sweeps import read_sweep
from vpbench.registry.installed import find
from vpbench.registry.unpackaged import resolve
from vpbench.tuning.sizes import sized

UNBUDGETED = {key: value for key, value in TINY.items() if key != "train.steps"}


def trained(board, table=0):
    return {name: row for name, row in rows(board, table).items() if row["optimiser"]}


def test_commas_inside_brackets_do_not_part_values():
    assert read_sweep(["model.widths=[8,16], [16,32]", "train.lr=1e-3"]) == {
        "model.widths": ["[8,16]", "[16,32]"],
        "train.lr": ["1e-3"],
    }


def test_a_sweep_makes_a_row_for_each_combination_named_by_what_varies():
    board = run([Wide, Tiny], UNBUDGETED, sweep=["model.width=8,16", "train.clips=4,8"])
    wide = {f"Wide (width={width}, train.clips={clips})" for width in (8, 16) for clips in (4, 8)}
    assert set(trained(board)) == wide | {"Tiny (train.clips=4)", "Tiny (train.clips=8)"}
    before = stamps()
    run(Wide, UNBUDGETED | {"model.width": 8, "train.clips": 8})
    assert stamps() == before


def test_a_sweep_of_the_data_makes_a_table_for_each_value(cli):
    keys = {key: value for key, value in TINY.items() if key != "data.horizon"}
    done = cli("run", "--model", f"{TOYS}:Tiny", "--seeds", 1, "--jobs", 1, "--sweep", "data.horizon=2,3", *flags(keys))
    assert done.status == 0
    assert sorted(re.findall(r"2 → (\d) frames", done.out)) == ["2", "3"]


def write_study(text):
    keys = "\n".join(f"{key} = {value}" for key, value in UNBUDGETED.items())
    Path("study.toml").write_text(f"seeds = 2\n{text}\n[set]\n{keys}\n")


def test_a_study_compares_its_rows_at_each_point_of_a_sweep_and_after_their_searches():
    write_study(f"""baseline = "ours"
tune = 1
sweep = {{ train.clips = [4, 8] }}
entries = [{{ name = "ours", model = '{TOYS}:Tiny' }}, {{ model = '{TOYS}:TinyRecurrent' }}]""")
    contrasts = vpbench.run("study.toml", jobs=1).to_dict()["contrasts"]
    assert {(c["a"], c["b"], c["exploratory"], c["verdict"] is None) for c in contrasts} == {
        (f"TinyRecurrent + none (train.clips={clips})", f"ours (train.clips={clips})", False, False) for clips in (4, 8)
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('baseline = "nobody"\nentries = [{ model = "simvp" }]', "Unknown row 'nobody'"),
        (
            'entries = [{ name = "a", model = "simvp" }, { name = "b", model = "simvp", set = { train.lr = 0.1 } }]',
            "differ only in what --tune searches",
        ),
        ('entries = [{ model = "simvp", sweep = { data.stride = [1, 2] } }]', r"entries\[1\].sweep: nothing here"),
        ('entries = [{ model = "simvp", sweep = { train.clips = [] } }]', r"entries\[1\].sweep: .* needs a list"),
    ],
)
def test_a_mistake_in_a_study_does_not_wait_for_the_search(text, message):
    write_study(f"tune = 8\n{text}")
    with pytest.raises(UserError, match=message):
        vpbench.run("study.toml")
    assert not Path("runs").exists()


def test_a_tuned_row_is_told_from_untuned_ones_of_its_model():
    for rate in (1e-5, 2e-5):
        run(Tiny, TINY | {"train.lr": rate})
    names = set(trained(run(Tiny, tune=2)))
    assert names == {"Tiny (2 trials)", "Tiny (train.lr=1e-05)", "Tiny (train.lr=2e-05)"}


def test_a_tuned_sampler_keeps_its_control():
    board = run(TinyRecurrent, sampler="ss", tune=3)
    assert [(c["a"], c["b"]) for c in board["contrasts"]] == [("TinyRecurrent + ss", "TinyRecurrent + none")]


def test_equal_operations_are_equal_budgets():
    # One 3x3 convolution of a 16x16 frame is 2 * 9 * 256 operations, and training counts three times that.
    per_clip = 3 * 2 * 9 * 256
    run([Tiny, Wide], UNBUDGETED | {"train.flop": 40.5 * per_clip}, seeds=2)
    board = vpbench.leaderboard(baseline="Tiny").to_dict()
    assert [rows(board)[name]["training_clips"] for name in ("Tiny", "Wide")] == [40, 4]
    assert rows(board)["Tiny"]["training_flop"] == pytest.approx(40 * per_clip)
    assert board["contrasts"][0]["verdict"] is not None
    assert not any("budgets differ" in note for note in board["tables"][0]["notes"])


def test_an_epoch_is_every_window_of_the_training_footage():
    for seed, part in enumerate(("train", "val", "test")):
        Path("clips", part).mkdir(parents=True)
        np.save(f"clips/{part}/clips.npy", noise(4, 7, 16, 16, 1, seed=seed))
    board = run(Tiny, UNBUDGETED | {"train.epochs": 1.5}, dataset=Path("clips"))
    assert rows(board)["Tiny"]["training_clips"] == 1.5 * 4 * 3


def test_a_model_is_sized_to_a_parameter_count():
    row = rows(run(Wide, TINY | {"train.parameters": 420}))["Wide"]
    assert (row["settings"]["model.width"], row["parameters"]) == (38, 11 * 38 + 1)


def test_any_metric_selects_the_weights():
    keys = TINY_DATA | {"train.steps": 8, "train.validations": 8, "train.validation_clips": 6, "train.lr": 0.3}
    keys |= {"train.schedule": "constant"}
    chosen = rows(run(Tiny, keys | {"train.select": "ssim"}, split="val"))["Tiny"]["metrics"]["ssim"]["mean"]
    (log,) = Path("runs").glob("*/Tiny*/log.json")
    scores = [line["val_ssim"] for line in json.loads(log.read_text())["lines"]]
    assert chosen == pytest.approx(max(scores))
    assert max(scores) > scores[-1]
    by_name = [mse(run(Tiny, keys | {"train.select": name}, out="same"), "Tiny") for name in ("best", "mse")]
    assert by_name[0] == by_name[1]


def test_the_table_says_whether_the_ranking_held_from_one_budget_to_the_next():
    for model, levels in {"hare": (0.3, 0.25, 0.24), "tortoise": (0.5, 0.4, 0.1)}.items():
        for steps, level in zip((1, 10, 100), levels, strict=True):
            write_row(model, level, options={"train.steps": steps}, training_clips=8 * steps)
    board = vpbench.leaderboard(figures="svg")
    assert [step["ranking_held"] for step in board.to_dict()["tables"][0]["budgets"]] == [True, False]
    assert "From 8 clips to 80 clips, the ranking held." in str(board)
    assert "tortoise overtook hare (resolved at both budgets)" in str(board)
    assert list(Path("runs/figures").glob("*-compute.svg"))


def test_a_ranking_of_many_rows_is_summed_up_and_only_its_resolved_reversals_are_named():
    levels = {f"twin {i}": (0.3 + i * 0.002, 0.2 - i * 0.002) for i in range(4)}
    levels |= {"late": (0.5, 0.1), "poor": (0.9, 0.8)}
    for model, both in levels.items():
        for steps, level in zip((1, 10), both, strict=True):
            write_row(model, level, options={"train.steps": steps}, training_clips=8 * steps, spread=0.004)
    board = vpbench.leaderboard()
    (step,) = board.to_dict()["tables"][0]["budgets"]
    assert step["kendall_tau"] == pytest.approx(kendalltau(*zip(*levels.values(), strict=True)).statistic)
    assert "the ranking changed in 10 of 15 pairs (Kendall's τ = -0.33): late overtook twin" in str(board)
    assert str(board).count("overtook") == 4
    assert "6 other reversals are not resolved at both budgets." in str(board)


def test_a_row_is_marked_as_unresolved_only_from_the_best_of_its_own_budget():
    for model, level, steps in [("a", 0.1, 10), ("b", 0.5, 1), ("c", 0.501, 1), ("d", 0.9, 1)]:
        write_row(model, level, options={"train.steps": steps}, training_clips=8 * steps)
    board = vpbench.leaderboard()
    assert [name for name, row in rows(board.to_dict()).items() if row["unresolved_from_best"]] == ["c"]
    assert "† Not resolved from the best row with the same budget on mse." in str(board)


def test_operations_are_counted_once_for_all_budgets_and_learning_rates(monkeypatch):
    counted = []

    def count(entry, *arguments):
        counted.append(entry.model_options.width)
        return count_gflop(entry, *arguments)

    monkeypatch.setattr("vpbench.evaluation.cost.count_gflop", count)
    keys = UNBUDGETED | {"train.validations": 0}
    found = rows(run(Wide, keys, tune=1, sweep={"train.clips": [2, 4], "model.width": [2, 3]}))
    assert counted == [2, 3]
    costs = {row["training_flop"] / row["training_clips"] for row in found.values() if row["training_flop"]}
    assert max(costs) == pytest.approx(1.5 * min(costs))


def test_the_estimate_counts_validation_and_metrics(monkeypatch):
    def one_second(self, work):
        work()
        return 1.0

    monkeypatch.setattr(Estimator, "_time", one_second)
    keys = Layer({"train.steps": 10, "train.validations": 2, "train.validation_clips": 16}, "test")
    entry = plan_entry(resolve(ModelSpec, Tiny), None, "frames", "quick", None, [keys])
    metrics = [metric for metric in plan_metrics([], []) if metric.name in ("mse", "ssim")]
    seconds = Estimator("cpu", 1, "quick").seconds(entry, Task(1, 16, 16, 2, 3), 1, 80, metrics)
    # Predictions are timed eight clips at a time, and each metric four at a time.
    assert seconds == pytest.approx(10 + 2 * 16 / 8 + 80 / 8 + 2 * 80 / 4)


def test_a_dry_run_says_from_a_pilot_what_gap_the_study_can_resolve():
    def gap(seeds):
        text = vpbench.run(model=[Tiny, Wide], set=TINY, seeds=seeds, dry_run=True)
        found = re.search(rf"Wide against Tiny: {seeds} seeds resolve a gap of about (\S+) in mse", text)
        return found and float(found[1])

    assert gap(5) is None
    run([Tiny, Wide], seeds=3, split="val")
    assert gap(3) > gap(20) > 0


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("simvp", 60_000),
        ("swinlstm_d", 70_000),
        ("arfree", 300_000),
        ("predformer", 200_000),
        ("mcvd", 500_000),
        ("diffusion_forcing", 400_000),
    ],
)
def test_our_models_name_their_width(name, size):
    model = find(ModelSpec, name)
    keys = Layer({"train.parameters": size}, "test")
    entry = sized(plan_entry(model, None, "frames", "quick", None, [keys]), task := Task(1, 32, 32, 4, 10))
    count = sum(parameter.numel() for parameter in model.load()(task, entry.model_options).parameters())
    assert count == pytest.approx(size, rel=0.1)
