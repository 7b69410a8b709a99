"""Planning: what runs, what is reused, and which mistakes are caught first."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import vpbench
from helpers import TINY, TINY_SWIN, flags, mse, numbered, rows, run, stamps, weight_files, write_video
from toys import Tiny, TinyRecurrent
from vpbench import UserError
from vpbench.api import ModelSpec, Options
from vpbench.plan.entries import plan_entry
from vpbench.plan.settings import Train
from vpbench.registry.installed import Plugin, installed
from vpbench.train.optimisation import rate_share


def test_the_main_command_ranks_a_sampler_against_its_control(cli):
    words = "run", "--model", "swinlstm_d", "--sampler", "sss", "--jobs", 1, *flags(TINY_SWIN)
    first = cli(*words, "--seeds", 2)
    assert first.status == 0
    assert all(name in first.out for name in ("swinlstm_d + sss", "swinlstm_d + none", "copy_last", "mean_frame", "±"))
    assert first.out.splitlines()[-1].split()[:6] == ["swinlstm_d", "+", "sss", "swinlstm_d", "+", "none"]
    (picture,) = Path("runs/figures").glob("*.png")
    assert f"figures/{picture.name}" in Path("runs/leaderboard.md").read_text("utf-8")

    before = stamps()
    assert cli(*words, "--seeds", 2).out == first.out
    assert stamps() == before
    cli(*words, "--seeds", 3)
    assert before.items() <= stamps().items()
    assert ["seed2" in str(path) for path in stamps().keys() - before.keys()] == [True, True]


def test_training_learns():
    board = run(Tiny, TINY | {"train.steps": 150, "train.lr": 0.02})
    assert mse(board, "Tiny")[0] < mse(board, "copy_last")[0]


@pytest.mark.slow
@pytest.mark.parametrize("footage", ["kth", "driving/solidWhiteRight.mp4"])
def test_real_footage_trains_and_ranks(footage, shared):
    keys = {"train.steps": 2, "train.batch_size": 2, "eval.clips": 8}
    assert len(rows(run("swinlstm_d", keys, sampler="sss", dataset=shared / "data" / footage))) == 4


def test_samplers_multiply_only_recurrent_models(capsys):
    found = rows(run([Tiny, TinyRecurrent], TINY, sampler=["ss", "rss"], control=False))
    assert sorted(found) == ["Tiny", "TinyRecurrent + rss", "TinyRecurrent + ss", "copy_last", "mean_frame"]
    assert "Left out: Tiny with a sampler" in capsys.readouterr().err


@pytest.mark.parametrize(
    "keys", [{"eval.clips": 4}, {"eval.batch_size": 1}, {"train.checkpoint_seconds": 5}, {"train.weight_decay": 0.0}]
)
def test_what_does_not_change_the_weights_trains_nothing(keys):
    run(Tiny, TINY)
    before = stamps()
    run(Tiny, TINY | keys, metric="mse_sum")
    run(Tiny, TINY | keys, split="val")
    assert stamps() == before


def test_a_new_option_at_its_default_keeps_the_identity_and_a_revision_does_not():
    class Later(Options):
        novelty: int = 0

    def trainings(**spec):
        run(Plugin(ModelSpec(name="tiny", summary="", target="toys:Tiny", **spec), "somebody"), TINY)
        return len(list(Path("runs").glob("*/tiny-*")))

    assert [trainings(), trainings(options=Later), trainings(revision=2)] == [1, 1, 2]


def test_published_records_need_retrain_for_new_scores_and_are_kept():
    run(Tiny, TINY)
    vpbench.leaderboard("runs", publish="public")
    assert mse(run(Tiny, TINY, out="public"), "Tiny")
    with pytest.raises(UserError, match="--retrain"):
        run(Tiny, TINY, out="public", metric="mse_sum")
    assert "mse_sum" in rows(run(Tiny, TINY, out="public", metric="mse_sum", retrain=True))["Tiny"]["metrics"]
    assert list(Path("public").glob("records/*/Tiny*/.replaced-0/record.json"))


def test_the_best_weights_on_validation_are_evaluated_on_request():
    keys = TINY | {"train.steps": 6, "train.lr": 3.0, "train.validations": 6, "train.validation_clips": 6}
    found = mse(run(Tiny, keys | {"train.select": "best"}, split="val"), "Tiny")
    watched = [line["val_mse"] for line in json.loads(next(Path("runs").glob("*/Tiny*/log.json")).read_text())["lines"]]
    assert found == [pytest.approx(min(watched))]
    assert min(watched) < watched[-1]


def test_the_average_of_the_weights_is_what_is_kept():
    run(Tiny, TINY, out="last")
    run(Tiny, TINY | {"train.average_decay": 0.9}, out="average")
    assert weight_files("last", "Tiny*") != weight_files("average", "Tiny*")


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("linear", [0.1, 1, 0.5, 0.25]),
        ("constant", [0.1, 1, 1, 1]),
        ("cosine", [0.1, 1, 0.5, 0.1464]),
        ("one_cycle", [0.0635, 1, 0.5, 0.1464]),
    ],
)
def test_learning_rate_schedules(schedule, expected):
    settings = Train(schedule=schedule, warmup=0.2)
    assert [rate_share(settings, step, 50) for step in (0, 9, 30, 40)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("scale", ["quick", "small"])
def test_every_model_trains_on_the_same_number_of_clips(scale):
    models = [item.plugin for item in installed() if item.kind == "model" and item.plugin.spec.trained]
    entries = [plan_entry(model, None, "frames", scale, None, []) for model in models]
    assert len({entry.steps * entry.train.batch_size for entry in entries}) == 1


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("--model swinlstm", "Did you mean 'swinlstm_"),
        ("--model swinlstm_d --sampler ssss", "Did you mean 'sss'?"),
        ("--model swinlstm_d --metric lpip", "Did you mean 'lpips'?"),
        ("--model swinlstm_d --dataset moving_shape", "Did you mean 'moving_shapes'?"),
        ("--model swinlstm_d --scale papr", "Did you mean 'paper'?"),
        ("--model swinlstm_d --conditioning label", "frames+label"),
        ("--model swinlstm_d --set train.step=3", "Did you mean 'train.steps'?"),
        ("--model swinlstm_d --set sampler.switch=0.3", "nothing here takes the key 'sampler.switch'"),
        ("--model swinlstm_d --set eval.samples=2", "nothing here takes the key 'eval.samples'"),
        ("--model swinlstm_d --set train.lr=fast", "train.lr cannot be"),
        ("--model swinlstm_d --set train.lr", "KEY=VALUE"),
        ("--model swinlstm_d --set model.heads=7,7,7,7", "model.heads must divide"),
        ("--model swinlstm_d --set train.init_from=gone.pt", "there is no file"),
        ("--model swinlstm_d --dataset ./gone", "does not exist"),
        ("--model swinlstm_d --dataset kth", "--data-root"),
        ("--model swinlstm_d --data-root .", "--dataset ."),
        ("--model swinlstm_d --dataset short.mkv", "Lower data.horizon"),
        ("--model swinlstm_d --device tpu", "not available"),
        ("--model swinlstm_d --seeds 0", "--seeds"),
        ("--model swinlstm_d --metric diversity", "eval.samples"),
        ("--model swinlstm_d --set data.size=5000", "4096"),
        ("--model swinlstm_d --set data.horizon=5000", "1000"),
        ("--model swinlstm_d --model tau --seeds 9000", "limit"),
        ("--model arfree --sampler sss", "needs a recurrent model"),
        ("--model arfree --set data.context=1", "two context frames"),
        ("--model simvp --conditioning frames+actions", "has no actions"),
        ("--model simvp --conditioning frames+lable", "Did you mean 'label'?"),
        ("--model simvp --metric action_effect", "needs actions"),
        ("gone.toml", "no study file"),
        ("", "--model"),
    ],
)
def test_a_mistake_gets_a_short_message_with_the_remedy_before_any_training(words, remedy, cli):
    write_video("short.mkv", numbered(9))
    done = cli("run", *words.split())
    assert (done.status, done.out) == (2, "")
    message = done.err[done.err.index("error:") :]
    assert remedy in message
    assert len(message.splitlines()) <= 2
    assert not list(Path().rglob("record.json"))


def test_light_commands_and_a_finished_run_do_not_import_torch():
    run("swinlstm_d", TINY_SWIN)
    commands = [["--help"], ["list"], ["describe", "arfree"], ["leaderboard", "runs"], ["status"]]
    commands += [["run", "--model", "swinlstm_d", "--seeds", "1", *flags(TINY_SWIN)]]
    script = f"""
import sys
from vpbench.cli import main
for sys.argv[1:] in {commands}:
    try:
        main()
    except SystemExit as stop:
        assert stop.code == 0
    assert "torch" not in sys.modules, sys.argv
"""
    subprocess.run([sys.executable, "-c", script], check=True)
