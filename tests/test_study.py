from pathlib import Path

import pytest

import vpbench
from helpers import numbered, rows, stamps, write_video
from studies import STUDY, study
from vpbench import UserError


def test_a_studys_breakdown_is_in_its_tables_unasked(cli):
    study('by = "horizon"' + STUDY)
    assert "### mae by horizon" in Path("runs/leaderboard.md").read_text("utf-8")
    assert cli("leaderboard", "runs", "--check").status == 0
    assert vpbench.leaderboard("runs", by="horizon").render().count("by horizon") == 1


def test_a_study_names_its_rows_and_fixes_its_claims():
    study()
    board = vpbench.leaderboard("runs").to_dict()
    assert sorted(rows(board)) == ["copy_last", "held", "mean_frame", "plain"]
    assert [(c["a"], c["b"], c["metric"], c["exploratory"]) for c in board["contrasts"]] == [
        ("held", "plain", "mae", False)
    ]
    assert vpbench.leaderboard("runs", primary="mse").to_dict()["contrasts"][0]["exploratory"]
    assert all(c["exploratory"] for c in vpbench.leaderboard("runs", baseline="copy_last").to_dict()["contrasts"])


def test_seeds_added_later_make_a_claim_exploratory():
    study()
    assert study(STUDY.replace("seeds = 2", "seeds = 3")).to_dict()["contrasts"][0]["exploratory"]


def test_later_wins():
    board = study(
        STUDY.replace("[[protocols]]", "[[protocols]]\nset.eval.clips = 5"), seeds=1, set=["train.clips=6"]
    ).to_dict()
    assert board["tables"][0]["protocol"]["clips"] == 5
    assert (rows(board)["held"]["seeds"], rows(board)["held"]["training_clips"]) == ([0], 6)


def test_a_file_saved_on_windows_is_the_same_study():
    assert study(("\ufeff" + STUDY.replace("\n", "\r\n")).encode(), out="windows").to_dict() == study().to_dict()


def test_paths_are_relative_to_the_file():
    write_video("studies/own/long.mkv", numbered(100))
    board = study(STUDY.replace('"moving_shapes"', '"./own"'), "studies/s.toml").to_dict()
    assert board["tables"][0]["protocol"]["dataset"] == "own"


def test_files_of_code_and_lists_are_relative_to_the_file_too():
    for i, name in enumerate("abc"):
        write_video(f"studies/own/{name}.mkv", numbered(12, i))
    Path("studies/lists").mkdir()
    Path("studies/lists/test.txt").write_text("b")
    Path("studies/mine.py").write_text(
        "from vpbench.api import DatasetSpec, FrameMetric, MetricSpec, Sampler, SamplerSpec\n"
        "class Half(Sampler):\n    def future(self, progress, probe): return 0.5\n"
        "class Mean(FrameMetric):\n    def score(self, pred, truth, context): return pred.mean((2, 3, 4))\n"
        "half = SamplerSpec(name='half', summary='', target=Half)\n"
        "mean = MetricSpec(name='mean', summary='', target=Mean, better=None)\n"
        "films = DatasetSpec(name='films', summary='', target='vpbench.data.own_footage:listing')\n"
    )
    text = STUDY.replace('"moving_shapes"', '"mine.py:films"\ndata_root = "own"\nset.data.split_lists = "lists"')
    text = text.replace('"ss"\nset = { sampler.end = 0.5 }', '"mine.py:half"').replace('"mse_sum"', '"mine.py:mean"')
    board = study(text, "studies/s.toml", seeds=1).to_dict()
    assert board["tables"][0]["protocol"]["dataset"] == "films"
    assert "mean" in rows(board)["held"]["metrics"]
    assert list(Path("runs").glob("films/TinyRecurrent-half-*"))


def test_a_tilde_in_a_path_from_python_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("study.toml").write_text(STUDY)
    assert "2 to run" in vpbench.run("~/study.toml", dry_run=True)
    vpbench.inspect(sheet="~/sheet.png")
    vpbench.new_plugin("metric", "mine", folder="~")
    assert {"sheet.png", "vpbench-mine"} <= {path.name for path in tmp_path.iterdir()}


def test_validation_has_tables_of_its_own_and_no_verdicts():
    board = study(split="val").to_dict()
    assert (board["tables"][0]["protocol"]["split"], board["contrasts"]) == ("val", [])
    study()
    assert len(vpbench.leaderboard("runs").to_dict()["tables"]) == 2


def test_a_dry_run_lists_what_is_done_and_what_would_run():
    assert "2 to run" in study(dry_run=True)
    assert not Path("runs").exists()
    study()
    before, text = stamps(), study(dry_run=True, seeds=3)
    assert "2 done, 1 to run" in text
    assert "In all about" in text
    assert stamps() == before


def test_a_dry_run_says_what_data_is_missing():
    text = study(STUDY.replace('"moving_shapes"', '"kth"'), dry_run=True)
    assert "The data of kth is missing" in text
    assert "2 to run" in text


def test_a_dry_run_without_data_counts_a_named_control_once():
    named = 'model = "convlstm"\nsampler = "none"\nname = "plain"\n[[entries]]\nmodel = "convlstm"\nsampler = "ss"'
    Path("named.toml").write_text(f'[[protocols]]\ndataset = "kth"\n[[entries]]\n{named}')
    text = vpbench.run("named.toml", dry_run=True)
    assert "plain" in text
    assert text.count("3 to run") == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds =", "seed =", "study.toml: seed is not a key. Did you mean 'seeds'?"),
        ("sampler =", "samplr =", "study.toml: entries[2].samplr is not a key. Did you mean 'sampler'?"),
        (
            "sampler.end",
            "sampler.ned",
            "study.toml: entries[2].set: nothing here takes the key 'sampler.ned'. Did you mean 'sampler.end'?",
        ),
        ('"ss"', '"sz"', "study.toml: entries[2]: Unknown sampler 'sz'."),
        (
            '"moving_shapes"',
            '"moving_shape"',
            "study.toml: protocols[1]: Unknown dataset 'moving_shape'. Did you mean 'moving_shapes'?",
        ),
        ('"mse_sum"', '"mse_summ"', "study.toml: metrics: Unknown metric 'mse_summ'. Did you mean 'mse_sum'?"),
        ('b = "plain"', 'b = "plane"', "study.toml: contrasts[1].b: Unknown row 'plane'. Did you mean 'plain'?"),
        ("data.size = 16", "data.size = 'big'", "study.toml: set: data.size cannot be"),
        ("seeds = 2", "seeds = ", "study.toml is not valid TOML"),
        ('"held"\nmodel', '"plain"\nmodel', "two entries are named 'plain'"),
        ("seeds = 2", "seeds = 2\n" + "#" * 2**20, "limit"),
    ],
    ids=range(11),
)
def test_errors_name_the_file_the_key_and_the_nearest_name(old, new, message):
    with pytest.raises(UserError) as caught:
        study(STUDY.replace(old, new))
    assert message in str(caught.value)
    assert not stamps()
