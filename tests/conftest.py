import importlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from packages import MANIFEST, MODEL
from vpbench.cli import main

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["VPBENCH_DEVICE"] = "cpu"  # many tests compare bits, which only a CPU repeats

ROOT = Path(__file__).parents[1]


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") and not os.environ.get("VPBENCH_ALLOW_SKIPS") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    """No test touches the user's cache, or finds the checkout through the working directory."""
    monkeypatch.setenv("VPBENCH_CACHE", str(tmp_path / ".cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("VPBENCH_TEST_DATA") or ROOT.parent / "shared")
    if not (folder / "reference").is_dir():
        unavailable("needs the reference data; set VPBENCH_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def weights():
    folder = Path(os.environ.get("VPBENCH_WEIGHTS", "absent"))
    if not all((folder / name).is_file() for name in ("i3d_pretrained_400.pt", "alexnet.pth", "vgg16.safetensors")):
        unavailable("needs the I3D, AlexNet and VGG-16 weights in VPBENCH_WEIGHTS")
    return folder


@pytest.fixture(scope="session")
def _seeded_folder(tmp_path_factory):
    import torch
    from safetensors.torch import save_file

    import authors_keys
    from parity import filled

    folder, gain = tmp_path_factory.mktemp("weights"), 2**0.5  # which makes up for the ReLUs
    torch.save(filled(authors_keys.i3d(), gain), folder / "i3d_pretrained_400.pt")
    torch.save(filled(authors_keys.alexnet(), gain), folder / "alexnet.pth")
    save_file(filled(authors_keys.vgg16(), gain), folder / "vgg16.safetensors")
    return folder


@pytest.fixture
def seeded_weights(_seeded_folder, monkeypatch):
    """The metrics' networks, filled from a seeded generator in place of their pretrained weights."""
    monkeypatch.setenv("VPBENCH_WEIGHTS", str(_seeded_folder))


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """The command line, in this process."""

    def call(*words):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["vpbench", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip would, in a folder on the path."""
    from vpbench.registry import editable  # it imports numpy, which must wait for OMP_NUM_THREADS
    from vpbench.registry.installed import installed

    site, checkout = tmp_path / "site", tmp_path / "checkout"
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for folder in (site, checkout):
        folder.mkdir()
        monkeypatch.syspath_prepend(folder)
    names = set()

    def forget():
        for module in [module for module in sys.modules if module.partition(".")[0] in names]:
            del sys.modules[module]
        importlib.invalidate_caches()
        installed.cache_clear()

    def lay_out(name, manifest=MANIFEST, model=MODEL, editable=False, version="1.0"):
        package, info = (checkout if editable else site) / name, site / f"{name}-1.0.dist-info"
        for folder in (package, info):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        (package / "__init__.py").write_text(manifest.replace("{name}", name))
        (package / "model.py").write_text(model)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(f"[vpbench]\n{name} = {name}\n")
        (info / "RECORD").write_text("")
        names.add(name)
        forget()

    yield lay_out
    forget()
    for name in names:
        editable.packages.pop(name, None)


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def copyfile(self, source, target):
        content = source.read()
        target.write(content[: len(content) // 2] if self.path.endswith("?half") else content)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder, and the loopback address that serves it. With `?half` it hangs up half way."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (folder := tmp_path / "served").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as httpd:
        Thread(target=httpd.serve_forever, args=(0.02,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.fixture
def tool():
    """Runs a program that the system must provide, and gives what it printed."""

    def call(name, *words):
        if shutil.which(name) is None:
            unavailable(f"needs {name}")
        done = subprocess.run([name, *map(str, words)], capture_output=True, text=True, errors="replace", timeout=120)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr
        return done.stdout

    return call
