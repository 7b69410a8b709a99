"""A study that scores its rows at other horizons than the trained one."""

from pathlib import Path

import pytest

import vpbench
from helpers import TINY, noise, stamps, write_video
from vpbench import UserError

STUDY = """
seeds = 2
horizons = [3, 7]
[[entries]]
model = "simvp"
conditioning = %s
"""


def run_study(conditioning='"frames"', **options):
    Path("study.toml").write_text(STUDY % conditioning)
    return vpbench.run("study.toml", **{"set": TINY, "jobs": 1, "device": "cpu"} | options).to_dict()


def test_its_verdicts_there_are_planned_and_its_scores_are_those_of_evaluate():
    board = run_study('["frames", "frames+actions"]', dataset="steered_shapes")
    assert sorted(table["protocol"]["horizon"] for table in board["tables"]) == [3, 3, 7, 7]
    assert len(stamps()) == 2 * (2 + 2)  # for each conditioning, two seeds and two trivial baselines
    far = [table for table in board["tables"] if table["protocol"]["horizon"] == 7]
    assert [table["trained_on"]["horizon"] for table in far] == [3, 3]
    verdicts = [one for one in board["contrasts"] if one["protocol"] == far[0]["protocol"]["id"]]
    assert [one["exploratory"] for one in verdicts] == [False] * 3

    scores = sorted(Path("runs").rglob("scores-*"))
    again = vpbench.evaluate(set={"data.horizon": 7}, jobs=1, device="cpu").to_dict()
    assert [table["rows"] for table in again["tables"]] == [table["rows"] for table in far]
    assert sorted(Path("runs").rglob("scores-*")) == scores


def test_a_horizon_that_the_footage_is_too_short_for_is_refused_before_any_training():
    for i, name in enumerate("abcdef"):
        write_video(f"videos/{name}.mkv", noise(7, 16, 16, 3, seed=i))
    with pytest.raises(UserError, match="short"):
        run_study(dataset="./videos")
    assert not stamps()
