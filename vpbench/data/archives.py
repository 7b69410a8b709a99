"""Fetching a public dataset's files, and unpacking its archives."""

import tarfile
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from urllib.parse import urlparse

from filelock import FileLock

from vpbench.api import Download, UserError
from vpbench.downloads import download
from vpbench.files import atomic

ARCHIVES = ".zip", ".tar", ".tar.gz", ".tgz"


def fetch(downloads: Iterable[Download], root: Path) -> None:
    """Each archive becomes a folder of its own name. What is already there is kept, so an interrupted fetch goes on."""
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".download.lock"):
        for item in downloads:
            name = PurePosixPath(urlparse(item.url).path).name
            suffix = next((suffix for suffix in ARCHIVES if name.endswith(suffix)), "")
            if (target := root / name.removesuffix(suffix)).exists():
                continue
            if not (root / name).exists():
                download(item.url, root / name, item.checksum)
            if suffix:
                unpack(root / name, target)
                (root / name).unlink()


def unpack(archive: Path, folder: Path) -> None:
    try:
        with atomic(folder, durable=False) as scratch:
            if archive.suffix == ".zip":
                with zipfile.ZipFile(archive) as packed:
                    packed.extractall(scratch)  # drops ".." and leading slashes from names, and makes no links
            else:
                with tarfile.open(archive) as tar:
                    tar.extractall(scratch, filter="data")  # refuses whatever would land or point outside
    except (zipfile.BadZipFile, tarfile.TarError) as error:
        raise UserError(f"{archive} cannot be unpacked: {error}") from None
