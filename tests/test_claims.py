"""Ways in which a table could claim more than its runs show."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest

import vpbench
from helpers import TINY, TINY_DATA, TOYS, flags, mse, noise, rows, run, stamps
from made_up import write_row
from made_up_datasets import generated
from studies import STUDY, study
from toys import Tiny, TinyRecurrent
from vpbench import RunsFailedError, UserError
from vpbench.train.loop import Trainer


def board(*folders):
    return vpbench.leaderboard(folders or "runs").to_dict()


def weights_of(seed, out="runs"):
    return str(next(Path(out).glob(f"*/Tiny-seed{seed}-*/weights.safetensors")))


def test_rows_with_different_rates_keep_their_contrast_and_it_says_so():
    run(TinyRecurrent, TINY | {"train.lr": 0.01}, sampler="ss", control=False)
    (contrast,) = run(TinyRecurrent, TINY)["contrasts"]
    assert (contrast["a"], contrast["b"]) == ("TinyRecurrent + ss", "TinyRecurrent + none")
    assert "they also differ in train.lr" in contrast["notes"]
    found = run(TinyRecurrent, TINY | {"train.lr": 0.01})["contrasts"]
    assert [c["b"] for c in found if c["a"].endswith("ss")] == ["TinyRecurrent + none (train.lr=0.01)"]


def test_so_do_rows_with_and_without_the_label():
    run(Tiny, TINY | {"train.lr": 0.01})
    found = run(Tiny, TINY, conditioning="frames+label")["contrasts"]
    assert [c["notes"][-1] for c in found if c["kind"] == "conditioning"] == ["they also differ in train.lr"]


def test_a_start_that_is_replaced_during_the_command_trains_no_seed(monkeypatch):
    run(Tiny, TINY, seeds=2, out="earlier")
    shutil.copy(weights_of(0, "earlier"), "start.safetensors")
    step = Trainer.step

    def step_and_replace(self):
        step(self)
        shutil.copy(weights_of(1, "earlier"), "start.safetensors")

    monkeypatch.setattr(Trainer, "step", step_and_replace)
    with pytest.raises(RunsFailedError, match="has changed since this run was planned") as caught:
        run(Tiny, TINY | {"train.init_from": "start.safetensors"}, seeds=2)
    assert rows(caught.value.leaderboard.to_dict())["Tiny"]["seeds"] == [0]


def test_stale_runs_get_no_scores_from_edited_code_and_the_current_version_is_marked():
    original = TOYS.read_text()
    edited = original.replace("context[:, -1]", "context[:, 0]")
    Path("mine.py").write_text(original)
    first = mse(run("mine.py:Tiny", TINY), "Tiny")
    Path("mine.py").write_text(edited)
    with pytest.raises(UserError, match="leave out --reuse-stale"):
        run("mine.py:Tiny", TINY, metric="mse_sum", reuse_stale=True)
    both = run("mine.py:Tiny", TINY)
    assert mse(both, "Tiny (earlier code)") == first != mse(both, "Tiny")
    Path("mine.py").write_text(original)
    assert mse(run("mine.py:Tiny", TINY), "Tiny") == first


PRETRAINED = """
seeds = 2
baseline = "cold"
[[entries]]
name = "cold"
model = "toys.py:Tiny"
[[entries]]
name = "warm"
model = "toys.py:Tiny"
set.train.init_from = ["{}", "{}"]
"""


def test_pretraining_is_counted_and_shown_and_gets_a_verdict_only_if_the_study_allows_it():
    shutil.copy(TOYS, ".")
    run("toys.py:Tiny", TINY, seeds=2)
    text = PRETRAINED.format(weights_of(0), weights_of(1))
    result = study(text, set=TINY)
    found = result.to_dict()
    assert [(rows(found)[name]["pretrained"], rows(found)[name]["pretraining_clips"]) for name in ("cold", "warm")] == [
        (False, None), (True, 8),
    ]  # fmt: skip
    assert "8 + 8 pretraining" in str(result)
    assert [(c["verdict"], c["notes"]) for c in found["contrasts"]] == [(None, ["their pretraining differs"])]
    (allowed,) = study("unequal_pretraining = true" + text, set=TINY).to_dict()["contrasts"]
    assert allowed["verdict"]
    assert allowed["notes"] == ["their pretraining differs"]


def test_a_model_that_starts_from_its_own_weights_is_not_better_than_itself():
    shutil.copy(TOYS, ".")
    run("toys.py:Tiny", TINY)
    text = PRETRAINED.replace('["{}", "{}"]', f'"{weights_of(0)}"')
    assert [contrast["verdict"] for contrast in study(text, set=TINY).to_dict()["contrasts"]] == [None]


def test_a_row_takes_one_checkpoint_for_each_seed():
    trained = mse(run(Tiny, TINY, seeds=2, out="earlier"), "Tiny")
    keys = [f"{key}={value}" for key, value in (TINY | {"train.steps": 0}).items()]
    files = [weights_of(seed, "earlier") for seed in (1, 0)]
    assert mse(run(Tiny, [*keys, f"train.init_from={','.join(files)}"], seeds=3), "Tiny") == trained[::-1]
    with pytest.raises(UserError, match="not two seeds"):
        run(Tiny, [*keys, f"train.init_from={files[0]},{shutil.copy(files[0], '.')}"])


def test_weights_that_were_trained_on_the_test_footage_are_refused():
    for folder, seeds in {"first": (0, 1, 2), "second": (3, 4, 0)}.items():
        Path(folder).mkdir()
        for split, seed in zip(("train", "val", "test"), seeds, strict=True):
            np.save(f"{folder}/{split}.npy", noise(20, 16, 16, 1, seed=seed))
    run(Tiny, TINY, dataset="first")
    with pytest.raises(UserError, match="has seen the test footage"):
        run(Tiny, TINY | {"train.init_from": weights_of(0)}, dataset="second")


@pytest.mark.parametrize("status", ["failed", "running"])
def test_a_row_that_lost_a_seed_in_any_way_is_never_better(status):
    write_row("m", 0.1, sampler="none")
    write_row("m", 0.01, sampler="ss")
    assert board()["contrasts"][0]["verdict"] == "better"
    write_row("m", 0, sampler="ss", seeds=[3], status=status)
    assert board()["contrasts"][0]["verdict"] == "unresolved"


def test_a_seed_that_diverged_counts_on_other_test_clips_too():
    write_row("m", 0.1, sampler="none")
    write_row("m", 0.01, sampler="ss")
    write_row("m", 0, sampler="ss", seeds=[3], status="diverged", groups=41)
    assert [c["verdict"] for c in board()["contrasts"]] == ["unresolved"]


MISSES = """
from vpbench.api import FrameMetric, MetricSpec, Options, hookimpl

class Tolerance(Options):
    tolerance: float = 0.1

class Misses(FrameMetric):
    def score(self, pred, truth, context):
        return ((pred - truth).abs() > self.options.tolerance).float().mean((2, 3, 4))

@hookimpl
def vpbench_metrics():
    return [MetricSpec(name="misses", summary="", target="misses:Misses", options=Tolerance)]
"""


@pytest.mark.parametrize("side", [0.1, 0.2, 0.5])
def test_a_side_run_with_another_option_of_the_primary_metric_leaves_the_planned_verdict(side, cli, install):
    install("misses", MISSES)
    text = STUDY.replace('"mae"', '"misses"')
    planned = study(text, set={"metric.misses.tolerance": 0.45}).to_dict()["contrasts"]
    aside = study(text, set={"metric.misses.tolerance": side}).to_dict()["contrasts"]
    assert (planned[0]["exploratory"], aside[0]["exploratory"]) == (False, True)
    assert board()["contrasts"] == planned
    assert cli("leaderboard", "runs", "--check").status == 0


def test_a_study_that_is_written_after_its_runs_were_scored_is_exploratory():
    keys = TINY_DATA | {"train.steps": 2, "train.batch_size": 2, "sampler.end": 0.5}
    run(f"{TOYS}:TinyRecurrent", keys, sampler="ss", seeds=2)
    before = stamps()
    assert study().to_dict()["contrasts"][0]["exploratory"]
    assert stamps() == before


def test_tuning_on_validation_or_rewording_leaves_a_study_planned_and_so_does_a_new_entry():
    study(split="val")
    study()
    more = STUDY.replace("Does help help?", "Reworded") + (
        f"[[entries]]\nname = 'new'\nmodel = '{TOYS}:Tiny'\n"
        "[[contrasts]]\na = 'new'\nb = 'plain'\n[[contrasts]]\na = 'held'\nb = 'copy_last'"
    )
    result = study(more)
    assert {(c["a"], c["b"]): c["exploratory"] for c in result.to_dict()["contrasts"]} == {
        ("held", "plain"): False, ("new", "plain"): False, ("held", "copy_last"): True,
    }  # fmt: skip


def test_swapped_names_follow_the_study_each_time():
    swapped = STUDY.replace('name = "plain"', "NAME").replace('name = "held"', 'name = "plain"')
    for text, sampler in [(STUDY, "ss"), (swapped.replace("NAME", 'name = "held"'), "none")] * 2:
        assert rows(study(text).to_dict())["held"]["sampler"] == sampler


def submit(shades, out):
    vpbench.submit("ex", name="ours", pred=[np.full((6, 3, 16, 16, 1), shade) for shade in shades], out=out)


def test_two_submissions_of_one_name_are_two_rows_and_a_copy_is_none():
    vpbench.export("ex", set=TINY_DATA)
    for out, shades in {"a": (0.1, 0.2), "b": (0.7, 0.8, 0.9), "copy": (0.1,)}.items():
        submit(shades, out)
    found = [row["seeds"] for row in rows(board("a", "b", "copy")).values() if row["self_reported"]]
    assert found == [[0, 1], [0, 1, 2]]


def test_corrected_predictions_are_never_published_as_the_old_ones():
    vpbench.export("ex", set=TINY_DATA)
    submit([0.1], "first")
    submit([0.2], "corrected")
    vpbench.leaderboard("first", publish="public")
    with pytest.raises(UserError, match="different predictions under the name 'ours'"):
        vpbench.leaderboard("corrected", publish="public")
    shutil.unpack_archive(archive := Path("public/records/published.tar.xz"), archive.parent, filter="data")
    archive.unlink()
    shutil.rmtree(next(Path("public").rglob("ours-*")))
    vpbench.leaderboard("corrected", publish="public")
    expected = mse(board("corrected"), "ours (self-reported)")
    assert mse(board("public"), "ours (self-reported)") == pytest.approx(expected)


def test_a_generator_that_is_edited_beyond_its_first_clips_gets_another_table():
    for rare in (0.0, 1.0):

        def make(rng, split, rare=rare):
            return np.full((5, 16, 16, 1), rare if rng.random() < 0.01 else 0.5), None

        run("copy_last", TINY_DATA | {"eval.clips": 400}, dataset=generated(make))
    assert [len(table["rows"]) for table in board()["tables"]] == [2, 2]


@pytest.mark.parametrize("spoil", ["--> \n", "-->\t\n", "--> My words.\n"])
def test_what_follows_the_end_marker_stays(spoil):
    write_row("m", 0.1)
    vpbench.leaderboard("runs", output="README.md")
    text = Path("README.md").read_text("utf-8").replace("end -->\n", f"end {spoil}") + "\nMy conclusions.\n"
    Path("README.md").write_text(text, "utf-8")
    vpbench.leaderboard("runs", output="README.md")
    assert Path("README.md").read_text("utf-8") == text
    Path("README.md").write_text(text := text.replace("vpbench: end", "the end"), "utf-8")
    with pytest.raises(UserError, match="Put it back"):
        vpbench.leaderboard("runs", output="README.md")
    assert Path("README.md").read_text("utf-8") == text


def test_check_passes_after_a_run_with_another_primary_metric(cli):
    for primary in ("psnr", "mse", "psnr"):
        run(Tiny, TINY, primary=primary)
        assert f"ranked by {primary}" in Path("runs/leaderboard.md").read_text("utf-8")
        assert cli("leaderboard", "runs", "--check").status == 0


def test_a_key_that_is_given_twice_is_refused(cli):
    done = cli("run", "--model", "simvp", *flags(TINY), "--set", "train.lr=0.1", "--set", "train.lr=0.2")
    assert (done.status, "train.lr is given twice" in done.err) == (2, True)


def test_csv_has_a_studys_breakdown():
    lines = csv.DictReader(io.StringIO(study('by = "horizon"' + STUDY).render("csv")))
    assert {line["part"] for line in lines} == {"all", "frame 1", "frame 2", "frame 3"}
