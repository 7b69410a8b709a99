"""What the loaders share: finding files wherever under the root a user keeps them."""

import re
from collections.abc import Iterator
from pathlib import Path

from vpbench.api import UserError, find_videos, visible


def matching_videos(root: Path, pattern: str, example: str) -> list[tuple[Path, re.Match[str]]]:
    """The video files and frame folders whose names, less any suffix, match."""
    matches = ((path, re.fullmatch(pattern, path.stem, re.IGNORECASE)) for path in find_videos(root))
    found = [(path, match) for path, match in matches if match]
    if not found:
        raise UserError(f"{root} holds nothing named like {example}. Check --data-root.")
    return found


def find_file(root: Path, *names: str) -> Path | None:
    """The first file of one of these names, at most two folders down."""

    def entries(folder: Path, depth: int) -> Iterator[Path]:
        yield from (inside := visible(folder))
        for path in inside if depth else ():
            if path.is_dir():
                yield from entries(path, depth - 1)

    return next((p for p in (entries(root, 2) if root.is_dir() else [root]) if p.name in names and p.is_file()), None)


def read_index(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8, or fetch it again.") from None


def partial_note(found: int, whole: int, what: str = "videos") -> list[str]:
    return [f"A partial copy: {found} of {whole} {what}."] if found < whole else []
