"""A published study's records in one file, which holds the folders of an output directory."""

import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from vpbench import files
from vpbench.errors import UserError

ARCHIVE = "published.tar.xz"
OLD_ARCHIVE = "published.zip"
ARCHIVES = OLD_ARCHIVE, ARCHIVE
LARGEST = 1 << 31
BLOCK = 1 << 22  # a read reserves as much memory as it asks for
# Names become paths, and archives come from strangers. These are DATASET/RUN/FILE and studies/FILE.
MEMBER = re.compile(r"([\w+-]+/){1,2}[\w+-][\w.+-]*", re.ASCII)
READ_ERRORS = OSError, EOFError, ValueError, RuntimeError
FORMAT_ERRORS = tarfile.TarError, lzma.LZMAError, zipfile.BadZipFile, zlib.error


class DamagedError(UserError):
    pass


def read_archive(folder: Path) -> Mapping[str, bytes]:
    """The files that are archived in this folder, by name. There are none if it has no archive."""
    found = [(path, path.stat()) for name in ARCHIVES if (path := folder.absolute() / name).is_file()]
    if not found:
        return {}
    return _read(tuple((path, (status.st_ino, status.st_mtime_ns, status.st_size)) for path, status in found))


@lru_cache(8)
def _read(versions: tuple[tuple[Path, object], ...]) -> Mapping[str, bytes]:
    members: dict[str, bytes] = {}
    for path, _ in versions:
        try:
            members |= _read_zip(path) if path.name == OLD_ARCHIVE else _read_tar(path)
        except (*READ_ERRORS, *FORMAT_ERRORS) as error:
            raise DamagedError(f"{path} is damaged ({type(error).__name__}: {error}). Restore it.") from None
    return members


def _check_size(path: Path, sizes: Iterable[int]) -> None:
    if sum(sizes) > LARGEST:
        raise DamagedError(f"{path} holds more than the limit for a published study, 2 GiB.")


def _read_tar(path: Path) -> dict[str, bytes]:
    content = bytearray()
    with lzma.open(path) as file:
        while block := file.read(BLOCK):  # to its end, where the checksum is
            content += block
            _check_size(path, [len(content)])
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        members = [member for member in archive if member.isfile() and MEMBER.fullmatch(member.name)]
        return {one.name: bytes(content[one.offset_data : one.offset_data + one.size]) for one in members}


def _read_zip(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if MEMBER.fullmatch(member.filename)]
        if not members:  # one that is cut off opens as the last npz file within it
            raise zipfile.BadZipFile("it is cut off, or holds no records")
        _check_size(path, (member.file_size for member in members))
        return {member.filename: archive.read(member) for member in members}


def write_archive(folder: Path, members: Mapping[str, bytes]) -> None:
    """The same files give the same bytes. They are compressed as one, since runs repeat most of each other's text."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name in sorted(members):
            member = tarfile.TarInfo(name)
            member.size = len(members[name])
            archive.addfile(member, io.BytesIO(members[name]))
    files.write(folder / ARCHIVE, lzma.compress(buffer.getvalue()))
    (folder / OLD_ARCHIVE).unlink(missing_ok=True)
