"""Published studies: what they hold, that they are a few files, and how they grow."""

import io
import shutil
import socket
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vpbench
from conftest import ROOT
from helpers import TINY, numbered, rows, run, weight_files, write_video
from made_up import write_row, write_samples
from toys import Tiny, TinyRecurrent
from vpbench.records.publish import publish
from vpbench.records.store import write_arrays
from vpbench.tables import pictures

ARCHIVE = Path("public/records/published.tar.xz")


def board(folder):
    return vpbench.leaderboard(folder).to_dict()


def nearly(value):
    """Published scores have single precision."""
    if isinstance(value, dict):
        return {key: nearly(part) for key, part in value.items()}
    if isinstance(value, list):
        return [nearly(part) for part in value]
    return pytest.approx(value, rel=1e-4, abs=1e-7) if isinstance(value, float) else value


def contents(folder="public"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def archived():
    with tarfile.open(ARCHIVE) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


@pytest.mark.slow
def test_publishing_leaves_out_weights_paths_and_hosts_and_check_catches_an_edit(cli, tmp_path):
    run(TinyRecurrent, TINY, sampler="ss", seeds=2)
    write_row("broken", 0, seeds=[0], status="failed", error=f"No file {tmp_path}")
    Path("public").mkdir()
    (readme := Path("public/README.md")).write_text("# Ours\n\nWhat we found.\n")
    assert cli("leaderboard", "runs", "--publish", "public").status == 0
    before = contents()
    figures = {"horizon.svg", "predictions.png"}
    assert {path.name.rpartition("-")[2] for path in before} == {"README.md", ARCHIVE.name, *figures}
    (strip,) = (path for path in before if path.suffix == ".png")
    with Image.open(strip) as image:
        assert image.mode == "P"
    assert {Path(name).suffix for name in archived()} == {".json", ".npz"}
    everything = b"".join([*archived().values(), readme.read_bytes()])
    assert str(tmp_path).encode() not in everything
    assert f'"{socket.gethostname()}"'.encode() not in everything
    assert board("public") == nearly(board("runs"))

    cli("leaderboard", "runs", "--publish", "public")
    assert contents() == before
    text = readme.read_text("utf-8")
    assert text.startswith("# Ours\n\nWhat we found.\n")
    assert cli("leaderboard", "public", "--check").status == 0
    readme.write_text(text.replace("| 0.", "| 1.", 1), "utf-8")
    assert cli("leaderboard", "public", "--check").status == 1


@pytest.mark.slow
def test_a_contributor_trains_only_the_new_row_and_publishes_no_frames_of_other_peoples_data(cli):
    video = write_video("own.mkv", numbered(100))
    run(Tiny, TINY, dataset=video)
    publish([Path("runs")], Path("public"))
    before, first = contents(), archived()
    vpbench.run(model=[Tiny, TinyRecurrent], set=TINY, dataset=video, seeds=1, out="public/records", dry_run=True)
    assert {one["status"] for one in vpbench.status("public")} == {"done"}
    assert contents() == before

    run([Tiny, TinyRecurrent], TINY, dataset=video, out="public/records")
    assert list(weight_files("public/records")) == ["TinyRecurrent-none-seed0"]
    assert cli("leaderboard", "public", "--publish", "public", "--figures", "pdf").status == 0
    assert list(weight_files("public/records")) == ["TinyRecurrent-none-seed0"]
    assert first.items() < archived().items()
    assert list(Path("public").rglob("samples-*"))
    assert not [name for name in archived() if "samples" in name]
    assert not [path for path in Path("public/figures").iterdir() if "predictions" in path.name]
    assert next(Path("public/figures").glob("*horizon.pdf")).read_bytes().startswith(b"%PDF")

    for path in set(ARCHIVE.parent.iterdir()) - {ARCHIVE}:  # as git ignores them
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert cli("leaderboard", "public", "--check").status == 0
    assert {"Tiny", "TinyRecurrent + none"} < set(rows(board("public")))


def test_publishing_again_adds_seeds_and_scores_to_those_that_are_there():
    write_row("m", 0.1, out="a", seeds=[0, 1], weights="0" * 16)
    write_row("m", 0.5, out="b", seeds=[1, 2], weights="0" * 16, metric="mae", definition="two")
    for source in "ab":
        publish([Path(source)], Path("public"))
    metrics = rows(board("public"))["m"]["metrics"]
    assert {name: cell["seeds"] for name, cell in metrics.items()} == {"mse": [0, 1], "mae": [1, 2]}
    assert list(contents()) == [ARCHIVE]


def test_a_contributors_folder_hides_no_score_that_was_published_meanwhile():
    write_row("m", 0.1, weights="0" * 16)
    publish([Path("runs")], Path("public"))
    write_row("m", 0.5, out="public/records", weights="0" * 16, metric="mae", definition="two")
    publish([Path("public")], Path("public"))
    assert set(rows(board("public"))["m"]["metrics"]) == {"mse", "mae"}
    assert list(contents()) == [ARCHIVE]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_study_that_was_published_as_folders_is_converted_whole(version):
    shutil.copytree(
        ROOT / "tests/stored" / version / "finished", "old", ignore=shutil.ignore_patterns("*.safetensors", ".*")
    )
    Path("public").mkdir()
    Path("old").rename("public/records")
    (notes := next(Path("public/records").glob("*/copy_last*")) / "notes.txt").write_text("mine")
    before = board("public")
    publish([Path("public")], Path("public"))
    assert board("public") == nearly(before)
    assert {path.parent for path in contents()} == {ARCHIVE.parent, notes.parent}
    shutil.rmtree(notes.parent)
    assert board("public") == nearly(before)


@pytest.mark.parametrize("stored", ["published", "published_condensed"])
def test_a_stored_archive_opens_whole_and_is_published_again_in_todays_format(stored):
    expected = nearly(board(ROOT / "tests/stored/v2/finished"))
    shutil.copytree(ROOT / "tests/stored" / stored, "public")
    assert board("public") == expected
    publish([Path("public")], Path("public"))
    assert board("public") == expected
    assert list(contents()) == [ARCHIVE]
    assert ARCHIVE.stat().st_size < 20_000


def test_a_pooled_score_keeps_its_verdict_and_its_classes_and_takes_little_room():
    rng = np.random.default_rng(0)
    places = np.array([(0, 0, 3 * i, 3 * i + 5) for i in range(600)])  # one recording, so some lie across two blocks
    for model, skill in (("a", 0.5), ("b", 0.6)):
        for folder in write_row(model, 0, groups=600):
            record = folder.read()
            (evaluation,) = record.evaluations
            evaluation.scores[0].pooling = "ratio"
            events = rng.integers(0, 1000, (600, 3))
            sums = np.stack([rng.binomial(events, skill), events], -1).astype(float)
            write_arrays(folder.scores(evaluation, evaluation.scores[0]), values=sums)
            write_arrays(folder.clips(evaluation), places=places, labels=np.arange(600) % 2)
            folder.write(record)
    publish([Path("runs")], Path("public"))
    original, published = (vpbench.leaderboard(folder, baseline="a", by="class") for folder in ("runs", "public"))
    assert [contrast["verdict"] for contrast in original.to_dict()["contrasts"]] == ["worse"]
    assert published.to_dict() == nearly(original.to_dict())
    assert published.render() == original.render()
    assert ARCHIVE.stat().st_size < 6000


def test_a_published_row_is_drawn_beside_an_unpublished_one_on_the_clip_that_both_have():
    for model, out in (("old", "first"), ("new", "runs")):
        (folder,) = write_row(model, 0.1, out=out, seeds=[0])
        record = folder.read()
        record.evaluations[0].protocol.shareable = True
        folder.write(record)
        write_samples(folder)
    publish([Path("first")], Path("public"))
    (table,) = vpbench.leaderboard(["runs", "public"]).board.tables
    assert [row.clips.tolist() for row in pictures.samples(table)] == [[0], [0]]


def test_a_damaged_archive_is_named_and_is_neither_overwritten_nor_trained_again(cli):
    write_row("m", 0.1)
    publish([Path("runs")], Path("public"))
    ARCHIVE.write_bytes(cut := ARCHIVE.read_bytes()[:-20])
    read = cli("leaderboard", "runs", "public")
    assert read.status == 0
    for done in (
        read,
        cli("leaderboard", "runs", "--publish", "public"),
        cli("run", "--model", "copy_last", "--out", "public/records"),
    ):
        assert "published.tar.xz is damaged" in done.err
        assert done is read or done.status == 2
    assert contents() == {ARCHIVE: cut}


def test_an_archive_cannot_write_outside_its_runs_folders():
    write_row("m", 0.1, weights="0" * 16)
    publish([Path("runs")], Path("public"))
    members = archived()
    folder = next(iter(members)).rpartition("/")[0]
    members |= dict.fromkeys((f"{folder}/../../../outside", "../outside/record.json", f"{folder}/.source.json"), b"{}")
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    assert board("public") == nearly(board("runs"))
    publish([Path("runs")], Path("public"))
    assert not [path for pattern in ("outside", ".source.json") for path in Path().rglob(pattern)]
