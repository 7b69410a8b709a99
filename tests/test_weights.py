import hashlib
import socket
from pathlib import Path

import pytest
import torch

from helpers import TINY, run, stamps
from toys import Tiny
from vpbench import UserError
from vpbench.api import FrameMetric, MetricSpec, Weights, read_tensors
from vpbench.files import cache_root


@pytest.fixture
def served(server, monkeypatch):
    monkeypatch.delenv("VPBENCH_WEIGHTS", raising=False)
    folder, address = server
    torch.save({"scale": torch.full((1000,), 2.0)}, folder / "net.pt")
    return (
        folder / "net.pt",
        f"{address}/net.pt",
        "sha256:" + hashlib.sha256((folder / "net.pt").read_bytes()).hexdigest(),
    )


def cached():
    return list((cache_root() / "weights").glob("*"))


def test_a_download_is_checked_and_kept(served):
    file, url, checksum = served
    weights = Weights("net.pt", url, checksum[:15])
    assert weights.load()["scale"][0] == 2
    file.unlink()
    assert weights.load()["scale"][0] == 2


def test_a_git_blob_id_is_a_checksum(served):
    file, url, _ = served
    file.write_bytes(b"hello\n")
    assert Weights("net.pt", url, "git-blob:ce013625030ba8dba906f756967f9e9ca394464a").path().read_bytes() == b"hello\n"


@pytest.mark.parametrize(
    ("fault", "cause"), [("page", "web page"), ("?half", "broke off"), ("short", "cut short"), ("-gone", "404")]
)
def test_a_bad_download_is_named_and_not_kept(served, fault, cause):
    file, url, checksum = served
    if fault in ("page", "short"):
        file.write_bytes(b"<!DOCTYPE html><html>Sign in</html>" if fault == "page" else file.read_bytes()[:2000])
    with pytest.raises(UserError, match=cause):
        Weights("net.pt", url + fault * (fault[0] in "?-"), checksum).path()
    assert not cached()


def test_a_state_dict_in_torchs_old_format_is_read_whole(tmp_path):
    state = torch.nn.Sequential(torch.nn.Conv3d(2, 3, 1), torch.nn.BatchNorm3d(3)).state_dict()
    state |= {"view": state["0.weight"].transpose(0, 1)[1:], "parameter": torch.nn.Parameter(torch.rand(300).half())}
    torch.save(state, "old.pt", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_tensors(tmp_path / "old.pt"), dict(state), atol=0, rtol=0)


@pytest.mark.parametrize("zipped", [True, False])
def test_the_users_folder_comes_first_and_no_code_in_it_is_run(zipped, served, monkeypatch, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    monkeypatch.setenv("VPBENCH_WEIGHTS", str(tmp_path))
    torch.save({"scale": Trap()}, tmp_path / "net.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match="cannot be read as weights"):
        Weights("net.pt", *served[1:]).load()
    assert not (tmp_path / "ran").exists()
    assert not cached()


def metric_on(weights):
    class Scaled(FrameMetric):
        def score(self, pred, truth, context):
            return weights.load()["scale"][0] * (pred - truth).abs().mean((2, 3, 4))

    return MetricSpec(name="scaled", summary="", target=Scaled, weights=(weights,))


def test_without_weights_a_run_stops_before_training_and_says_which_file_goes_where(monkeypatch, tmp_path):
    monkeypatch.setenv("VPBENCH_WEIGHTS", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/net.pt"
        with pytest.raises(UserError) as caught:
            run(Tiny, TINY, metric=metric_on(Weights("net.pt", url, "sha256:00")))
    assert url in str(caught.value)
    assert str(tmp_path / "net.pt") in str(caught.value)
    assert not stamps()


def test_other_weights_make_another_column(served, monkeypatch, tmp_path):
    metric = metric_on(Weights("net.pt", *served[1:]))
    run(Tiny, TINY, metric=metric)
    monkeypatch.setenv("VPBENCH_WEIGHTS", str(tmp_path))
    torch.save({"scale": torch.full((1,), 3.0)}, tmp_path / "net.pt")
    cells = run(Tiny, TINY, metric=metric)["tables"][0]["rows"][0]["metrics"]
    ratios = sorted(cell["mean"] / cells["mae"]["mean"] for name, cell in cells.items() if name.startswith("scaled"))
    assert ratios == pytest.approx([2, 3])
