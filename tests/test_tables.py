import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

import vpbench
from helpers import TINY, rows
from made_up import write_row
from toys import Tiny
from vpbench import UserError

NASTY = "a|b <script> =1+1 50%_x"


def board(*folders, **options):
    return vpbench.leaderboard(folders or "runs", **options).to_dict()


def verdicts(**options):
    return {(c["a"], c["b"]): c["verdict"] for c in board(**options)["contrasts"]}


def test_protocols_and_conditionings_never_share_a_ranking():
    write_row("m", 0.1)
    write_row("m", 0.2, data="other files under the same name")
    write_row("m", 0.05, conditioning="frames+label")
    found = board()
    assert [[row["seeds"] for row in table["rows"]] for table in found["tables"]] == [[[0, 1, 2]]] * 3
    (worth,) = found["contrasts"]
    assert (worth["kind"], worth["verdict"]) == ("conditioning", "better")
    assert worth["ci95"][0] < -0.05 < worth["ci95"][1]


def test_two_definitions_of_a_score_never_share_a_column_or_a_verdict():
    write_row("m", 0.1, sampler="none")
    write_row("m", 0.05, sampler="ss", definition="two")
    one, other = (set(row["metrics"]) for row in rows(board()).values())
    assert not one & other
    assert not verdicts()


def test_other_options_are_other_rows_named_by_what_differs():
    write_row("m", 0.1, seeds=[0], options={"model.width": 8, "train.lr": 0.1})
    write_row("m", 0.2, seeds=[1], options={"model.width": 16, "train.lr": 0.1})
    assert {name: row["seeds"] for name, row in rows(board()).items()} == {"m (width=8)": [0], "m (width=16)": [1]}
    assert "Configurations scored on these test clips: m 2." in board()["tables"][0]["notes"]


def test_the_three_verdicts_and_the_marks():
    for sampler, level in {"none": 0.1, "ss": 0.05, "sss": 0.0501, "rss": 0.2, "teacher": 0.1}.items():
        write_row("m", level, sampler=sampler)
    assert {a: verdict for (a, _), verdict in verdicts().items()} == {
        "m + ss": "better", "m + sss": "better", "m + rss": "worse", "m + teacher": "unresolved",
    }  # fmt: skip
    assert [row["unresolved_from_best"] for row in rows(board()).values()] == [False, True, False, False, False]
    assert all(c["p"] >= c["p_uncorrected"] for c in board()["contrasts"])
    assert verdicts(baseline="rss")["m + none", "m + rss"] == "better"


@pytest.mark.parametrize(
    ("ours", "both", "reason"),
    [
        ({"seeds": [0]}, {}, "one seed"),
        ({"training_clips": 999}, {}, "budgets differ"),
        ({}, {"groups": 4}, "only 4 independent"),
    ],
)
def test_no_verdict_without_grounds(ours, both, reason):
    write_row("m", 0.1, sampler="none", **both)
    write_row("m", 0.01, sampler="ss", **ours, **both)
    (contrast,) = board()["contrasts"]
    assert (contrast["verdict"], contrast["p"]) == (None, None)
    assert reason in contrast["notes"][0]


def test_lost_seeds_are_counted_and_a_row_that_diverged_is_never_better():
    write_row("m", 0.1, sampler="none")
    write_row("m", 0.01, sampler="ss")
    write_row("m", 0, sampler="ss", seeds=[3], status="diverged")
    write_row("m", 0, sampler="ss", seeds=[4], status="running")
    assert verdicts() == {("m + ss", "m + none"): "unresolved"}
    assert verdicts(baseline="ss") == {("m + none", "m + ss"): "unresolved"}
    assert rows(board())["m + ss"]["failed_seeds"] == [3]
    assert "3 (+1 diverged, 1 unfinished)" in str(vpbench.leaderboard("runs"))


def test_warnings_and_notes():
    write_row("copy_last", 0.1, seeds=[0], origin="trivial")
    write_row("noisy", 0.2, seeds=[0, 1], stochastic=True, environment={"precision": "float32"})
    write_row("noisy", 0.2, seeds=[2], stochastic=True, environment={"precision": "bfloat16"})
    text = str(vpbench.leaderboard("runs"))
    for said in ("beats the trivial baseline copy_last", "different precisions", "twice the MSE", "a first look"):
        assert said in text


def test_folders_merge_and_a_seed_in_both_counts_once():
    write_row("m", 0.1, out="ours", seeds=[0, 1])
    write_row("m", 0.1, out="theirs", seeds=[1, 2])
    assert rows(board("ours", "theirs"))["m"]["metrics"]["mse"]["seeds"] == [0, 1, 2]


def test_breakdowns_by_horizon_and_class():
    write_row("m", 0.1, spread=0)
    lines = list(csv.DictReader(io.StringIO(vpbench.leaderboard("runs", by=["horizon", "class"]).render("csv"))))
    expected = {"all": 0.1, "frame 1": 0.09, "frame 2": 0.1, "frame 3": 0.11, "class even": 0.1, "class odd": 0.1}
    assert {line["part"]: float(line["mean"]) for line in lines} == pytest.approx(expected)
    assert "mse by horizon" in str(vpbench.leaderboard("runs", by="horizon"))


def test_pandas_has_a_line_for_each_seed_with_its_scores_and_settings():
    frame = vpbench.run(model=Tiny, set=TINY, sweep="train.lr=0.001,0.01", seeds=2, jobs=1).to_pandas()
    trained = frame[frame.model == "Tiny"].set_index(["train.lr", "seed"])
    assert sorted(trained.index) == [(0.001, 0), (0.001, 1), (0.01, 0), (0.01, 1)]
    for path in Path("runs").glob("*/Tiny*/record.json"):
        record = json.loads(path.read_text())
        (score,) = (score for score in record["evaluations"][0]["scores"] if score["name"] == "ssim")
        stored = np.load(next(path.parent.glob(f"scores-*-{score['definition']}.npz")))["values"].mean()
        assert trained.loc[(record["settings"]["train.lr"], record["seed"]), "ssim"] == pytest.approx(stored)
    assert set(frame["data.horizon"]) == {3}


def test_pandas_keeps_a_lost_seed_and_follows_the_choice_of_rows():
    write_row("m", 0.1, seeds=[0, 2], spread=0)
    write_row("m", 0, seeds=[1], status="diverged")
    write_row("other", 0.2)
    frame = vpbench.leaderboard("runs", row="m").to_pandas()
    assert list(frame.status) == ["done", "diverged", "done"]
    assert list(frame.mse) == pytest.approx([0.1, np.nan, 0.1], nan_ok=True)


@pytest.mark.parametrize("name", [NASTY, "=cmd()", "[x](http://y) *z* `w` \\", "two\nlines &amp; _u_"])
def test_a_name_stays_text_in_markdown_csv_and_json(name):
    write_row(name, 0.1)
    result, shown = vpbench.leaderboard("runs"), name.replace("\n", " ")
    tokens = MarkdownIt("commonmark").enable("table").parse(result.render("markdown"))
    cell = tokens[next(i for i, token in enumerate(tokens) if token.type == "td_open") + 1]
    assert [(child.type, child.content) for child in cell.children] == [("text", shown)]
    (line,) = csv.DictReader(io.StringIO(result.render("csv")))
    assert line["name"] == ("'" if name.startswith("=") else "") + shown
    assert list(rows(json.loads(result.render("json")))) == [name]


@pytest.mark.parametrize("pattern", ["record.json", "scores-*.npz"])
def test_a_damaged_file_is_named_and_hides_no_other(pattern, cli):
    path = next(write_row("m", 0.1)[1].path.glob(pattern))
    path.write_bytes(path.read_bytes()[:100])
    done = cli("leaderboard", "runs", "--format", "json")
    assert f"{path} is damaged" in done.err
    assert rows(json.loads(done.out))["m"]["metrics"]["mse"]["seeds"] == [0, 2]


def test_a_record_from_a_later_version_is_refused_with_advice():
    path = write_row("m", 0.1, seeds=[0])[0].path / "record.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"schema_version": 99}))
    with pytest.raises(UserError, match="Upgrade vpbench"):
        board()
