"""Downloads that are checked before they are kept."""

import hashlib
from pathlib import Path

from vpbench import console
from vpbench.errors import UserError
from vpbench.files import atomic

TIMEOUT = 4, 120  # seconds to connect, and between bytes


def download(url: str, target: Path, checksum: str | None) -> None:
    """`checksum` is `sha256:`, `sha1:`, `md5:` or `git-blob:` followed by the digest or its first digits."""
    import requests

    try:
        with requests.get(url, stream=True, timeout=TIMEOUT) as reply, atomic(target) as scratch:
            reply.raise_for_status()
            total = int(reply.headers.get("Content-Length", 0))
            with scratch.open("wb") as file, console.bars() as bars:
                for chunk in reply.iter_content(1 << 20):
                    file.write(chunk)
                    bars.update(f"{target.name} (MB)", file.tell() >> 20, total >> 20)
            _verify(scratch, url, checksum)
    except requests.exceptions.ChunkedEncodingError:
        raise UserError(f"The download of {url} broke off before the end of the file.") from None
    except requests.HTTPError as error:
        raise UserError(f"The download failed: {error}.") from None
    except requests.RequestException as error:
        raise UserError(f"Could not reach {url} ({type(error).__name__}).") from None


def _verify(path: Path, url: str, checksum: str | None) -> None:
    with path.open("rb") as file:
        if file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise UserError(f"{url} sent a web page instead of the file.")
        if checksum is None:
            return
        kind, expected = checksum.split(":")
        start = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if kind == "git-blob" else hashlib.new(kind)
        file.seek(0)
        if not hashlib.file_digest(file, lambda: start).hexdigest().startswith(expected):
            raise UserError(f"What {url} sent is cut short or another file: its {kind} sum is not {expected}.")
