"""The manual's commands and code run as they are written, on a tiny budget. `console` blocks are not run."""

import glob
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from conftest import ROOT
from devices import ours
from helpers import noise, numbered, write_video
from vpbench.plan.settings import SCALES
from vpbench.plan.study import read_study

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
EXAMPLE = [path.read_text("utf-8") for path in (ROOT / "examples").glob("*/*/*.py")]


def blocks(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_commands(script, cli):
    """What each of its vpbench commands printed."""
    printed = []
    for command in re.findall(r"\bvpbench .*", script.replace("\\\n", "")):
        words = [found for word in shlex.split(command, comments=True)[1:] for found in glob.glob(word) or [word]]  # noqa: PTH207
        done = cli(*words)
        assert done.status == 0, done.out + done.err
        printed.append(done.out)
    return printed


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p) and p != TUTORIAL], ids=lambda page: page.name)
def test_what_a_page_says_to_run_runs(page, cli, monkeypatch):
    monkeypatch.setitem(SCALES, "quick", {"train.clips": 1, "train.validations": 0, "eval.clips": 2})
    monkeypatch.setattr("vpbench.launch.local.default_jobs", lambda *_: 1)
    for i, name in enumerate("abc"):
        write_video(f"my_videos/{name}.mp4", numbered(20, 50 * i), "libx264", "yuv420p")
    for name in ("pred", "truth"):
        np.save(f"{name}.npy", noise(2, 6, 16, 16, 3))
    for language, code in blocks(page):
        if language == "python" and code not in EXAMPLE:
            exec(code, {"__name__": "__main__"})
        if language == "toml" and "[distortions]" in code:
            Path("distorted.toml").write_text(code)
            assert cli("run", "distorted.toml").status == 0
        if language == "toml" and "[[entries]]" in code:
            Path("study.toml").write_text(code)
            assert cli("run", "study.toml", "--seeds", 1).status == 0
        if language == "sh":
            run_commands(code, cli)


@pytest.mark.slow
def test_the_tutorial_leads_from_a_module_to_a_planned_verdict_and_a_papers_table(cli, monkeypatch):
    monkeypatch.setitem(SCALES, "quick", {"train.validations": 0, "eval.clips": 6})
    monkeypatch.setattr("vpbench.launch.local.default_jobs", lambda *_: 1)
    printed = []
    for language, block in blocks(TUTORIAL):
        code = re.sub(r"train\.clips ?= ?\d+", "train.clips=32", block)
        if language == "sh":
            printed += run_commands(code, cli)
        else:
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code, "utf-8")
    _check, _pilot, dry_run, study, *_ = printed
    assert dry_run.count("3 to score") == 2
    assert "Mine against SimVP: 3 seeds resolve a gap" in dry_run
    assert re.search(r"^Mine +SimVP .* (better|worse|unresolved)", study, re.MULTILINE)
    assert "exploratory" not in study
    assert list(Path("runs/figures").glob("*-predictions.pdf"))
    table = Path("table.tex").read_text("utf-8")
    assert all(text in table for text in (r"\textsc{Mine} (ours)", "Last frame", "MSE (", r"\label{tab:main}"))
    assert "gao2022simvp" in Path("references.bib").read_text("utf-8")


def test_the_guide_shows_the_example_package_as_it_is():
    assert len(EXAMPLE) == 3
    assert set(EXAMPLE) <= {code for _, code in blocks(ROOT / "docs/plugins.md")}


def test_the_reference_is_current():
    generated = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert (ROOT / "docs/reference.md").read_text("utf-8") == generated


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("leaderboards/**/README.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("study", sorted(ROOT.glob("leaderboards/*/study.toml")), ids=lambda path: path.parent.name)
def test_a_published_leaderboard_is_what_its_records_give(study, cli):
    assert cli("leaderboard", study.parent, "--check").status == 0
    page = Path(shutil.copytree(study.parent, "edited"), "README.md")
    page.write_text(re.sub(r"(\| \**0\.)0", r"\g<1>1", page.read_text("utf-8")), "utf-8")
    assert cli("leaderboard", "edited", "--check").status == 1


@pytest.mark.parametrize("study", sorted(ROOT.glob("leaderboards/planned/*.toml")), ids=lambda path: path.stem)
def test_a_planned_study_names_built_in_plugins(study):
    planned = read_study(study)
    assert planned.entries or planned.distortions
    assert set(planned.metrics) <= set(ours("metric"))
    for entry in planned.entries:
        assert set(entry.model) <= set(ours("model"))
        assert set(entry.sampler) <= set(ours("sampler"))


@pytest.mark.slow
@pytest.mark.parametrize("study", sorted(ROOT.glob("leaderboards/paper/*.toml")), ids=lambda path: path.stem)
def test_a_papers_study_passes_a_dry_run_without_its_data(study, cli, monkeypatch):
    monkeypatch.setattr("vpbench.launch.estimate.Estimator.seconds", lambda *_: None)
    done = cli("run", study, "--dry-run")
    assert done.status == 0
    assert "is missing" in done.out
    assert "3 to run" in done.out
