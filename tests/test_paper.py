"""Tables for a paper: what the flags choose, and that the LaTeX compiles as it is."""

import csv
import io
import re
from pathlib import Path

import pytest

import vpbench
from conftest import ROOT
from helpers import TINY, rows
from made_up import write_row
from test_tables import NASTY
from vpbench import UserError
from vpbench.tables.notation import Measured, Notation

ARTICLE = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}%s\end{document}"


def grid(**options):
    """The first table's cells, from its headings down."""
    text = vpbench.leaderboard("runs", **options).render()
    lines = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0].splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if not line.startswith("|-")]


def latex(**options):
    return vpbench.leaderboard("runs", **options).render("latex")


def printed(source):
    return "\n".join(line for line in source.splitlines() if not line.startswith("%"))


@pytest.fixture
def compiled(tool):
    """The text of a two-column article with these tables, none of which may stick out."""

    def call(*tables):
        Path("paper.tex").write_text(ARTICLE % "\\clearpage\n".join(tables), "utf-8")
        log = tool("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex")
        assert not re.findall("Overfull.*|Float too large.*|.*multiply defined.*", log + Path("paper.log").read_text())
        return tool("pdftotext", "-layout", "paper.pdf", "-")

    return call


@pytest.fixture
def three():
    write_row("copy_last", 0.1, seeds=[0], origin="trivial", spread=0)
    write_row("good", 0.01234, spread=0, parameters=1000)
    write_row("fair", 0.05, spread=0, parameters=2000)


@pytest.mark.parametrize(
    ("column", "notation", "texts"),
    [
        ([(0.054321, 0.00123)], Notation(), ["0.0543 ± 0.0012"]),
        ([(728.96, 23.4)], Notation(), ["729 ± 23"]),
        ([(27.3728, 0.0996)], Notation(), ["27.37 ± 0.10"]),
        ([(0.054321, None)], Notation(), ["0.05432"]),
        ([(0.5, 0.1), (0.25, 0.011), (0.123456, None)], Notation(), ["0.500 ± 0.100", "0.250 ± 0.011", "0.123"]),
        ([(0.01184, 0.00123), (0.1, None)], Notation(1, -3), ["11.8 ± 1.2", "100.0"]),
        ([(0.0, 0.0)], Notation(), ["0 ± 0"]),
        ([(-0.001, None)], Notation(2), ["0.00"]),
    ],
)
def test_a_column_has_one_precision_which_follows_its_intervals(column, notation, texts):
    assert ["".join(parts) for parts in notation.written([Measured(*one) for one in column])] == texts


def test_rows_and_columns_come_in_the_order_and_notation_asked_for(three):
    asked = {"row": ["copy_last", "good"], "column": ["parameters", "mse"], "rename": ["good=Ours", "mse=Error"]}
    assert grid(**asked, digits=1, scale="mse=1e-3") == [
        ["row", "parameters", "Error (×10⁻³) ↓"],
        ["copy_last", "–", "100.0"],
        ["Ours", "1000", "**12.3 ± 0.0**"],
    ]
    result = vpbench.leaderboard("runs", **asked)
    lines = csv.DictReader(io.StringIO(result.render("csv")))
    assert [(line["name"], line["metric"]) for line in lines] == [("copy_last", "Error"), ("Ours", "Error")]
    assert list(rows(result.to_dict())) == ["copy_last", "Ours"]


def test_the_command_line_gives_what_python_gives(three, cli):
    words = "--format latex --row fair --row good --column mse --digits mse=2 --scale mse=0.01 --label t --wide"
    expected = latex(row=["fair", "good"], column="mse", digits={"mse": 2}, scale={"mse": 1e-2}, label="t", wide=True)
    assert cli("leaderboard", "runs", *words.split()).out == expected
    assert r"\begin{table*}" in expected
    assert r"\textbf{1.23}" in expected


def test_a_name_with_settings_in_it_can_be_renamed():
    for width in (8, 16):
        write_row("m", width / 100, options={"model.width": width})
    assert [line[0] for line in grid(rename="m (width=8)=Small (k=3)")] == ["row", "Small (k=3)", "m (width=16)"]


def test_leaving_rows_out_changes_no_p_value():
    for sampler, level in {"none": 0.1, "ss": 0.096, "sss": 0.095, "rss": 0.094}.items():
        write_row("m", level, sampler=sampler)
    whole = {c["a"]: c for c in vpbench.leaderboard("runs").to_dict()["contrasts"]}
    (kept,) = vpbench.leaderboard("runs", row=["none", "sss"]).to_dict()["contrasts"]
    assert kept == whole["m + sss"]
    assert kept["p"] > kept["p_uncorrected"]
    assert "% Not shown: m + rss, m + ss." in latex(row=["none", "sss"])


def test_a_trivial_baseline_that_wins_is_pointed_out_even_if_it_is_not_shown():
    write_row("copy_last", 0.1, seeds=[0], origin="trivial")
    write_row("good", 0.05)
    write_row("poor", 0.2)
    assert "§" not in vpbench.leaderboard("runs").render()
    assert grid(row="poor", column="mse")[0] == ["row", "mse ↓ §"]
    assert r"No model here beats the trivial baseline copy\_last on MSE" in printed(latex(row="poor"))


@pytest.mark.parametrize("format", ["markdown", "text", "json", "latex"])
def test_models_that_a_trivial_baseline_beats_are_named_on_every_metric(format):
    rows = [
        ("copy_last", 0.1, 507),
        ("good", 0.05, 400),
        ("sharp", 0.2, 300),
        ("blurry", 0.04, 881),
        ("dim", 0.06, 507),
    ]
    for name, mse, fvd in rows:
        (folder,) = write_row(name, mse, seeds=[0], spread=0, origin="trivial" if name == "copy_last" else "trained")
        record = folder.read()
        scores = record.evaluations[0].scores
        own = {"name": "fvd", "definition": "f" * 16, "released_definition": "f" * 16, "value": fvd}
        scores.append(scores[0].model_copy(update=own))
        folder.write(record)
    said = vpbench.leaderboard("runs").render(format).replace("\\_", "_").lower()
    assert "no better than the trivial baseline copy_last: sharp on mse; blurry and dim on fvd." in said


def test_a_trivial_win_is_noticed_on_any_metric_in_its_own_direction():
    for table in vpbench.leaderboard(ROOT / "tests/stored/v2/finished").to_dict()["tables"]:
        said = " ".join(note for note in table["notes"] if note.startswith("§"))
        for metric, best in {"mse": min, "mae": min, "psnr": max, "ssim": max}.items():
            winner = best(table["rows"], key=lambda row, metric=metric: row["metrics"][metric]["mean"])
            assert (metric in said) == (winner["model"] in ("copy_last", "mean_frame"))


def test_datasets_stand_side_by_side():
    write_row("m", 0.1, dataset="one", data="a", spread=0)
    write_row("m", 0.3, dataset="two", data="b", spread=0)
    write_row("n", 0.2, dataset="two", data="b", spread=0)
    assert grid(side_by_side=True, dataset=["two", "one"], row=["m", "n"], digits=1) == [
        ["row", "two: mse ↓", "one: mse ↓"],
        ["m", "0.3 ± 0.0", "**0.1 ± 0.0**"],
        ["n", "**0.2 ± 0.0**", "–"],
    ]


def test_latex_has_a_short_caption_notes_below_and_only_the_test_scores(three):
    write_row("good", 0.777, data="val", split="val", spread=0)
    write_row("fair", 0, seeds=[3], status="diverged")
    source = printed(latex())
    assert re.findall(r"\\(?:caption|label)\{(.*)\}", source) == [r"Results on made\_up.", "tab:made_up"]
    assert "Seeds: 3; fair has 3 (+1 diverged)." in source.partition(r"\end{tabular}")[2]
    assert "0.777" not in source
    assert "0.78" in latex(split="val", digits=2)
    assert "Verdicts" in latex(show="verdicts")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--row god", "Did you mean 'good'"),
        ("--column ms", "Did you mean 'mse'"),
        ("--dataset kth", "Unknown dataset"),
        ("--split val", "--split test"),
        ("--digits psnr=2", "Unknown metric"),
        ("--digits mse=-1", "0 to 12"),
        ("--scale mse=500", "power of ten"),
        ("--scale quick", "power of ten"),
        ("--scale mse=inf", "power of ten"),
        ("--rename good", "OLD=NEW"),
        ("--rename good=fair", "two rows"),
        ("--show searches", "no searches"),
        ("--caption Ours", "for LaTeX"),
        ("--digits 2 --format csv", "does not apply to csv"),
        ("--format latex --label a}b", "letters, digits"),
    ],
)
def test_a_mistake_in_the_flags_is_named(words, message, three, cli):
    done = cli("leaderboard", "runs", *words.split())
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_a_name_stays_text_in_latex(compiled):
    names = NASTY, "[\\input{x}$^~#&", "*ε ≥ 0.5 é"
    for i, name in enumerate(names):
        write_row(name, 0.1 * (i + 1))
    text = compiled(latex(caption="50% \\input{y}", show=["scores", "verdicts"], baseline=NASTY))
    for shown in ("a|b <script> =1+1 50%", "[\\input{x}$", "50% \\input{y}", "≥ 0.5"):
        assert shown in text


@pytest.mark.slow
def test_every_published_table_fits_a_two_column_article(compiled):
    everything = ["scores", "breakdowns", "verdicts", "searches", "budgets", "summary"]
    tables = []
    for study in sorted(path.parent for path in ROOT.glob("leaderboards/*/study.toml")):
        tables.append(vpbench.leaderboard(study, show=everything, label=study.name).render("latex"))
    joined = vpbench.leaderboard(study, side_by_side=True, wide=False, scale="mse=1e-3", label="all").render("latex")
    source = "".join([*tables, joined])
    floats = re.findall(r"\\begin\{table.*?\\end\{table\*?\}", source, re.DOTALL)
    assert f"Table {len(floats)}:" in compiled(*floats)


STUDY = """
seeds = 1
set = {%s}
[[entries]]
name = "a_1"
latex = '%s'
model = ["mean_frame", "advect"]
[[entries]]
name = "$b$"
model = "copy_last"
"""


def run_study(label):
    keys = ", ".join(f'"{key}" = {value}' for key, value in TINY.items() if not key.startswith("train"))
    Path("study.toml").write_text(STUDY % (keys, label))
    return vpbench.run("study.toml", jobs=1)


def test_a_study_gives_a_row_a_latex_label_and_plain_names_stay_text():
    run_study("first")
    result = run_study(r"$\alpha_1$ \& co")
    source = result.render("latex")
    assert r"{$\alpha_1$ \& co} (advect) &" in source
    assert r"\$b\$ &" in source
    assert "alpha" not in result.render()
    assert "\nPlain &" in latex(rename={"a_1 (advect)": "Plain"})


@pytest.mark.parametrize("label", ["a & b", "50%", r"\textbf{a", "}{", "$a", "a\\", r"a \\ b"])
def test_a_label_that_would_break_the_table_is_refused(label):
    with pytest.raises(UserError, match=r"entries\[1\]\.latex"):
        run_study(label)
