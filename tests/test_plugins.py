"""Strangers' plugins: broken ones, edited ones, and ones that were never packaged."""

import importlib
import json
from pathlib import Path

import pytest

import vpbench
from helpers import TINY, TINY_DATA, TOYS, command, flags, rows, run, stamps
from packages import MANIFEST, MODEL
from toys import Tiny
from vpbench import UserError
from vpbench.testing import run_checks


def test_broken_plugins_are_listed_with_their_causes_and_the_rest_works(install, cli):
    causes = {
        "raises": ("1 / 0", "ZeroDivisionError"),
        "exits": ("print('bye'); raise SystemExit(3)", "SystemExit"),
        "misspells": (MANIFEST.replace("vpbench_models", "vpbench_model"), "Did you mean 'vpbench_models'?"),
        "forgets": (MANIFEST.replace("@hookimpl", ""), "@hookimpl"),
        "lacks": ("import not_installed", "not_installed"),
        "fails_in_hook": (MANIFEST.replace("return [", "return [][0] + ["), "IndexError"),
        "too_new": (MANIFEST.replace("trained=False", "api=2"), "plugin API 2"),
    }
    for name, (manifest, _) in causes.items():
        install(name, manifest)
    install("lacks_later", model="import not_installed")
    install("squatter", MANIFEST.replace('name="{name}"', 'name="tau"'))
    install("healthy")
    errors = {item["name"]: item["error"] for item in json.loads(cli("list", "--json").out) if item["error"]}
    expected = {name: cause for name, (_, cause) in causes.items()} | {
        "lacks_later": "not_installed",
        "tau": "squatter and vpbench",
    }
    assert errors.keys() == expected.keys()
    assert all(expected[name] in error for name, error in errors.items())

    assert "healthy" in rows(run("healthy", TINY_DATA))
    for name in ("raises", "too_new", "lacks_later", "tau"):
        done = cli("run", "--model", name)
        assert (done.status, expected[name] in done.err) == (2, True)


def test_the_checks_catch_a_heavy_manifest_and_a_target_that_does_not_load(install):
    install("heavy", "import scipy" + MANIFEST, model="import not_installed")
    assert [(r.check, r.status) for r in run_checks("heavy")] == [("light_manifest", "FAILED"), ("loads", "FAILED")]


def scores(board):
    return sorted(row["metrics"]["mse"]["mean"] for row in rows(board).values() if row["model"] == "mine")


def test_an_edit_never_returns_the_old_scores_unless_asked(install, capsys):
    install("mine", editable=True)
    old = scores(run("mine", TINY_DATA))
    install("mine", model=MODEL.replace("0.25", "0.75"), editable=True)
    assert scores(run("mine", TINY_DATA, reuse_stale=True)) == old
    both = scores(run("mine", TINY_DATA))
    assert both[0] == old[0] < both[1]
    assert "mine runs again: the code of its model has changed" in capsys.readouterr().err


def test_a_package_that_is_edited_between_two_calls_runs_as_it_now_is(install):
    install("mine", editable=True)
    old = scores(run("mine", TINY_DATA))
    Path("checkout/mine/model.py").write_text(MODEL.replace("0.25", "0.75"))
    assert scores(run("mine", TINY_DATA, out="edited"))[0] > 2 * old[0]


def test_a_package_that_was_imported_before_its_edit_runs_as_it_now_is(install):
    install("mine", editable=True)
    old = scores(run("mine", TINY_DATA))
    install("mine", editable=True)
    importlib.import_module("mine.model")
    Path("checkout/mine/model.py").write_text(MODEL.replace("0.25", "0.75"))
    assert scores(run("mine", TINY_DATA, out="edited"))[0] > 2 * old[0]


@pytest.mark.slow
def test_a_package_that_is_edited_before_the_workers_start_runs_as_it_was(install):
    install("mine", editable=True)
    old = scores(run("mine", TINY_DATA))
    edit = "p = Path('checkout/mine/model.py'); p.write_text(p.read_text().replace('0.25', '0.75'))"
    Path("edit.py").write_text(f"from pathlib import Path; {edit}")
    install("mine", model=MODEL + "exec(open('edit.py').read())\n", editable=True)
    assert scores(run(["mine", Tiny], TINY, out="edited", seeds=2, jobs=2)) == old
    assert "0.75" in Path("checkout/mine/model.py").read_text()


def test_reinstalling_or_upgrading_a_release_trains_nothing(install):
    install("mine")
    run("mine", TINY_DATA)
    before = stamps()
    install("mine", model=MODEL + "# a better comment\n", version="2.0")
    run("mine", TINY_DATA)
    assert stamps() == before


def test_an_edit_to_a_helper_beside_a_file_of_code_counts():
    Path("my model.py").write_text("import my_helper" + MODEL.replace("0.25", "my_helper.SHADE"))
    found = []
    for shade in (0.25, 0.25, 0.75):
        Path("my_helper.py").write_text(f"SHADE = {shade}")
        board = run("my model.py:Shade", TINY_DATA)
        found.append(len(rows(board)))
    assert found == [3, 3, 4]
    with pytest.raises(UserError, match="Did you mean 'Shade'"):
        run("my model.py:Shad", TINY_DATA)


@pytest.mark.slow
def test_a_file_of_code_runs_with_several_jobs_and_predicts(cli):
    reference = f"{TOYS}:Tiny"
    assert cli("run", "--model", reference, "--seeds", 2, "--jobs", 2, *flags(TINY)).status == 0
    video = [[[[0.5]] * 16] * 16] * 2
    assert vpbench.predict(next(Path("runs").glob("*/Tiny*")), video, model=reference).shape == (3, 16, 16, 1)


CHATTY = """
import atexit, ctypes, os

def chatter(when):
    print("chatter", when)
    os.write(1, b"chatter\\n")
    ctypes.CDLL(None).printf(b"chatter from C\\n")

chatter("at import")
atexit.register(chatter, "at exit")

class Chatty(Tiny):
    def __init__(self, task, options):
        super().__init__(task, options)
        chatter("at construction")

    def predict(self, *given):
        chatter("in training and scoring")
        return super().predict(*given)
"""


@pytest.mark.slow
def test_what_a_plugin_prints_never_reaches_standard_output(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    Path("chatty.py").write_text(TOYS.read_text() + CHATTY)
    done = command("run", "--model", "chatty.py:Chatty", "--seeds", 1, "--jobs", 1, *flags(TINY))
    assert (done.returncode, "chatter" in done.stdout, "Chatty" in done.stdout) == (0, False, True)
    for words in ("at import", "at construction", "in training and scoring", "at exit", "from C"):
        assert f"chatter {words}" in done.stderr


def test_a_datasets_print_does_not_spoil_json(cli):
    Path("data.py").write_text(
        "from vpbench.api import *\nprint('chatter')\n"
        "def make(rng, split): print('chatter'); return rng.random((14, 8, 8, 1)), None\n"
        "def listing(root, options): return Listing(generator=ClipGenerator(make))\n"
        "spec = DatasetSpec(name='d', summary='', embedded=True, target=listing)"
    )
    done = cli("data", "inspect", "data.py:spec", "--json")
    assert json.loads(done.out)["protocol"]["dataset"] == "d"
    assert "chatter" in done.err


def test_a_new_recurrent_model_is_short():
    made = vpbench.new_plugin("model", "mine", recurrent=True)
    assert sum(len(path.read_text().splitlines()) for path in made.glob("vpbench_mine/model.py")) in range(1, 40)


@pytest.mark.parametrize("name", ["../up", "My Model", 'x"; import os', "sss", "metrics"])
def test_a_new_plugins_name_must_be_plain_and_free(name):
    with pytest.raises(UserError):
        vpbench.new_plugin("model", name)
    assert not list(Path().glob("vpbench*"))
