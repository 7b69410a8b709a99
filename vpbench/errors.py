"""The errors that reach a user, and ways to word one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any


class UserError(Exception):
    """A mistake that the user can fix. The command line prints it without a traceback and exits with 2."""


class RunsFailedError(Exception):
    """Some runs failed, after the others had finished. The command line exits with 1."""

    def __init__(self, message: str, leaderboard: Any) -> None:
        super().__init__(message)
        self.leaderboard = leaderboard


class StaleFileError(Exception):
    """A generated file is not what its records give. The command line exits with 1."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name closest to `name`, or lists them all."""
    names = sorted(set(valid))
    if close := get_close_matches(name, names, n=1) or get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def choose[Name: str](what: str, name: Name, valid: Iterable[str]) -> Name:
    """Return `name` if it is one of `valid`."""
    names = list(valid)
    if name not in names:
        raise UserError(f"Unknown {what} '{name}'. {nearest(name, names)}")
    return name


@contextmanager
def located(where: str | None) -> Iterator[None]:
    """Say in which file, and under which key, a mistake was made."""
    try:
        yield
    except UserError as error:
        if where is None or str(error).startswith((where.partition(": ")[0], "--")):
            raise
        raise UserError(f"{where}: {error}") from None


def sentence(text: object) -> str:
    """With a full stop, unless it has its last mark already."""
    return f"{text}" if f"{text}".endswith((".", "?")) else f"{text}."


def first_few(names: Sequence[str], most: int) -> str:
    """As in "a, b and 3 more"."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def first_lines(lines: Sequence[str], most: int) -> list[str]:
    return [*lines[:most], f"... and {len(lines) - most} more."] if len(lines) > most else list(lines)


def summary(error: BaseException) -> str:
    """An exception in one line."""
    text = " ".join(str(error).split())
    return text if isinstance(error, UserError) else f"{type(error).__name__}: {text}"
