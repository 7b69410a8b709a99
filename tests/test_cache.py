import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import time
import tracemalloc
import zipfile
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import vpbench
from helpers import COMMAND, TINY_DATA, flags, frame_ids, noise, numbered, protocol, stored, write_video
from vpbench import UserError
from vpbench.api import DatasetSpec, Download
from vpbench.data import cache
from vpbench.data.archives import unpack
from vpbench.data.reading import Flags, Reading, open_footage
from vpbench.files import cache_root


def cached():
    return {path.name: path.read_bytes() for path in (cache_root() / "frames").glob("*.frames")}


def videos(count=3, frames=12):
    return [write_video(f"own/{i}.mkv", numbered(frames, i)) for i in range(count)]


def test_a_second_start_decodes_and_hashes_nothing(monkeypatch):
    videos()
    first = protocol("own", TINY_DATA)
    monkeypatch.setattr(cache, "open_footage", None)
    monkeypatch.setattr("vpbench.data.fingerprints.file_digest", None)
    assert protocol("own", TINY_DATA).info == first.info
    assert protocol("own", TINY_DATA | {"data.horizon": 2, "data.stride": 2}).info.id != first.info.id


def test_a_damaged_entry_is_decoded_again():
    videos()
    protocol("own", TINY_DATA)
    before = cached()
    path = cache_root() / "frames" / min(before)
    path.write_bytes(path.read_bytes()[:-1])
    protocol("own", TINY_DATA)
    assert cached() == before


@pytest.mark.parametrize("place", [0, 0.5, 0.99, 1])
def test_an_entry_damaged_at_the_same_size_and_time_is_never_served(place):
    np.save("a.npy", video := noise(12, 16, 16, 3))
    file = Path(stored("a.npy").file)
    status, content = file.stat(), bytearray(file.read_bytes())
    content[int(place * (len(content) - 1))] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    np.testing.assert_array_equal(stored("a.npy").read(0, range(12)), video)


def test_a_lost_entry_is_not_filled_from_a_source_that_has_changed_since():
    np.save("a.npy", noise(12, 16, 16, 3))
    entry = stored("a.npy")
    Path(entry.file).unlink()
    np.save("a.npy", noise(12, 16, 16, 3, seed=1))
    with pytest.raises(UserError, match="has changed since"):
        entry.read(0, [0])


def test_an_entry_without_checksums_is_decoded_again():
    np.save("a.npy", video := noise(12, 16, 16, 3))
    Path(stored("a.npy").file).write_bytes(np.array([1, *video.shape, 1], "<i8").tobytes() + bytes(video.size))
    np.testing.assert_array_equal(stored("a.npy").read(0, range(12)), video)


@pytest.mark.parametrize("link", ["virtual", "virtual twice", "external"])
def test_an_hdf5_file_changes_with_the_files_that_its_values_lie_in(link):
    shape = 6, 16, 16, 3
    Path("data").mkdir()

    def point(name, to):
        layout = h5py.VirtualLayout(shape, np.uint8)
        layout[:] = h5py.VirtualSource(to, "frames", shape)
        with h5py.File(f"data/{name}", "w") as file:
            file.create_virtual_dataset("frames", layout)

    if link == "external":
        with h5py.File("data/a.h5", "w") as file:
            file.create_dataset("frames", shape, np.uint8, external=str(Path("data/part").absolute()))
    else:
        point("between.h5", "part")
        point("a.h5", "part" if link == "virtual" else "between.h5")
    for seed in (0, 1):
        if link == "external":
            noise(*shape, seed=seed).tofile("data/part")
        else:
            with h5py.File("data/part", "w") as file:
                file["frames"] = noise(*shape, seed=seed)
        np.testing.assert_array_equal(stored("data/a.h5").read(0, range(6)), noise(*shape, seed=seed))
    Path("data/part").unlink()
    assert isinstance(stored("data/a.h5"), UserError)


def test_an_unpacked_npz_has_no_name_that_a_kill_could_leave_behind():
    np.savez_compressed("a.npz", numbered(5))
    with open_footage(Path("a.npz"), Reading(), Flags()) as footage:
        assert len(list(footage.frames(0))) == 5
        assert [path.name for path in cache_root().rglob("*")] == ["unpacked"]


def test_a_cache_that_cannot_be_written_serves_what_it_has_and_names_the_remedy(monkeypatch):
    np.savez("a.npz", numbered(5))
    stored("a.npz")
    for name in ("digests", "unpacked"):  # permissions would not stop root
        shutil.rmtree(cache_root() / name)
        (cache_root() / name).touch()
    assert frame_ids(stored("a.npz").read(0, [4])) == [(0, 4)]
    monkeypatch.setenv("VPBENCH_CACHE", "a.npz")
    assert vpbench.score("a.npz", "a.npz")["frames"] == 5
    with pytest.raises(UserError, match=r"cannot be written.*VPBENCH_CACHE"):
        stored("a.npz")


def test_disk_space_is_checked_first(monkeypatch):
    videos()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=3 * 12 * 16 * 16 * 3 // 2))
    with pytest.raises(UserError, match="Decoding needs about"):
        vpbench.prepare("own", set=TINY_DATA)
    assert not cached()


def test_the_cache_can_be_seen_and_cleared(cli):
    videos()
    (cache_root() / "weights").mkdir(parents=True)
    (cache_root() / "weights" / "net.pt").write_text("kept")
    assert cli("data", "prepare", "own", *flags(TINY_DATA)).status == 0
    assert json.loads(cli("data", "cache", "--json").out)["parts"]["frames"]["files"] == 3
    parts = json.loads(cli("data", "cache", "--clear", "--json").out)["parts"]
    assert (parts["frames"]["files"], parts["weights"]["files"]) == (0, 1)


@pytest.mark.slow
def test_a_kill_and_then_two_commands_at_once_leave_the_cache_sound():
    for i in range(12):
        write_video(f"own/{i}.mkv", noise(60, 96, 96, 3, seed=i))
    words = [*COMMAND, "data", "prepare", "own", *flags(TINY_DATA)]
    with subprocess.Popen(words) as killed:
        while not cached() and killed.poll() is None:
            time.sleep(0.002)
        killed.kill()
    assert 0 < len(cached()) < 12
    assert [process.wait() for process in [subprocess.Popen(words), subprocess.Popen(words)]] == [0, 0]
    survived = cached()
    vpbench.cache(clear=True)
    vpbench.prepare("own", set=TINY_DATA)
    assert survived == cached()


def test_a_long_video_is_never_held_in_memory():
    protocol(write_video("short.mkv", numbered(60)), TINY_DATA)  # so that no import is counted
    write_video("long.mkv", numbered(3000, size=(64, 64)))
    tracemalloc.start()
    clip = protocol("long.mkv", TINY_DATA | {"data.size": 64}).scored.get(0)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frame_ids(clip)[0][1] >= 2400
    assert peak < 3000 * 64 * 64 * 3 / 4


def test_download_fetches_verifies_and_unpacks(server):
    folder, address = server
    with zipfile.ZipFile(folder / "set.zip", "w") as archive:
        for path in videos():
            archive.write(path, path.name)

    def prepare(checksum):
        downloads = (Download(f"{address}/set.zip", f"sha1:{checksum}"),)
        spec = DatasetSpec(name="public", summary="", target="vpbench.data.own_footage:listing", downloads=downloads)
        return vpbench.prepare(spec, data_root="copy", set=TINY_DATA, download=True)

    with pytest.raises(UserError, match="sha1 sum"):
        prepare("00")
    assert not list(Path("copy").glob("set*"))
    assert prepare(hashlib.sha1((folder / "set.zip").read_bytes()).hexdigest())["splits"]["train"]["videos"] == 1


def test_a_zip_cannot_write_outside_its_folder(tmp_path):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("../../escaped", "x")
        archive.writestr(str(tmp_path / "absolute"), "x")
    unpack(Path("a.zip"), Path("deep/inside"))
    written = [path for name in ("escaped", "absolute") for path in Path().rglob(name)]
    assert [path.is_relative_to("deep/inside") for path in written] == [True, True]


@pytest.mark.parametrize("link", [False, True])
def test_a_tar_cannot_write_outside_its_folder(link, tmp_path):
    with tarfile.open("a.tar", "w") as archive:
        if link:
            member = tarfile.TarInfo("out")
            member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
            archive.addfile(member)
        archive.addfile(tarfile.TarInfo("out/escaped" if link else "../escaped"), io.BytesIO())
    with pytest.raises(UserError, match="cannot be unpacked"):
        unpack(Path("a.tar"), Path("deep/inside"))
    assert not list(Path().rglob("escaped"))
    assert not list(Path("deep").iterdir())
