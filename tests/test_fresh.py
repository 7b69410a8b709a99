"""From `plugin new` to a leaderboard, with real installs. These change the environment: `tox -e plugins` runs them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import ROOT
from helpers import TINY, command, flags, rows

pytestmark = pytest.mark.fresh

NEW = {
    "plain": "model",
    "looped": "model --recurrent",
    "fading": "sampler",
    "stripes": "dataset",
    "misses": "metric",
    "lines": "logger",
}


@pytest.fixture
def packages():
    for name, kind in NEW.items():
        assert command("plugin", "new", *kind.split(), name).returncode == 0
    folders = [*(f"./vpbench-{name}" for name in NEW), str(ROOT / "examples" / "vpbench-drift")]
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", *folders], check=True)
    yield folders
    names = [f"vpbench-{name}" for name in (*NEW, "drift")]
    subprocess.run([sys.executable, "-m", "pip", "uninstall", "--quiet", "--yes", *names], check=True)


def test_every_kind_goes_from_new_to_a_leaderboard(packages):
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *packages], check=True)
    for name in NEW:
        checked = command("plugin", "check", name)
        assert (checked.returncode, "ok " in checked.stdout, "skipped" in checked.stdout) == (0, True, False)
    samplers = [item["name"] for item in json.loads(command("list", "samplers", "--json").stdout)]
    named = "--model plain --model looped --dataset stripes --metric misses --logger lines --seeds 1"
    words = [*named.split(), *flags(TINY)]
    assert command("run", *words, *(word for name in samplers for word in ("--sampler", name))).returncode == 0
    board = json.loads(command("leaderboard", "runs", "--format", "json").stdout)
    assert board["tables"][0]["protocol"]["dataset"] == "stripes"
    assert rows(board).keys() == {"plain", "copy_last", "mean_frame", *(f"looped + {name}" for name in samplers)}
    assert 0 < rows(board)["looped + fading"]["metrics"]["misses"]["mean"] < 1
    assert "loss" in next(Path("runs").glob("*/plain-*/curves.jsonl")).read_text()
    assert command("run", "--model", "drift", "--seeds", 1, *flags(TINY)).returncode == 0
