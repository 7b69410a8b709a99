"""Digests of code that is being worked on, so that an edit never brings back an old result."""

import dis
import re
import sys
import sysconfig
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

from vpbench.hashing import digest, file_digest


def package_digest(places: Iterable[Path]) -> str:
    files = [file for place in places for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])]
    return digest([file_digest(file) for file in files if file.is_file()])


def object_digest(thing: object) -> str:
    """The digest of a class or function, with every helper and constant of the user's own that it refers to.

    It reads the live objects, because a notebook's classes have no file, and a file may have changed since its import.
    """
    return digest(_describe(thing, {}))


def _is_users(module_name: str) -> bool:
    package = module_name.partition(".")[0]
    if package in {"vpbench", *sys.stdlib_module_names} - {"__main__"}:
        return False
    file = getattr(sys.modules.get(package), "__file__", None)
    if module_name == "__main__" or file is None:
        return True
    return not (
        {"site-packages", "dist-packages"} & set(Path(file).parts) or file.startswith(sysconfig.get_path("stdlib"))
    )


def _names(code: CodeType) -> set[str]:
    """The globals that it reads. Its attribute names would also match a notebook's unrelated variables."""
    own = {op.argval for op in dis.get_instructions(code) if op.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return own.union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _describe(thing: Any, seen: dict[int, Any]) -> Any:
    describe = partial(_describe, seen=seen)
    if isinstance(thing, list | tuple):
        return [describe(item) for item in thing]
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, thing))
    if isinstance(thing, CodeType):
        return [thing.co_code.hex(), thing.co_names, describe(thing.co_consts)]
    if isinstance(thing, staticmethod | classmethod):
        return describe(thing.__func__)
    if isinstance(thing, property):
        return describe(thing.fget)
    if isinstance(thing, partial):
        return describe([thing.func, thing.args, thing.keywords])
    if isinstance(thing, type | FunctionType | ModuleType):
        name = thing.__name__
        if id(thing) in seen:
            return name
        seen[id(thing)] = thing
        if isinstance(thing, FunctionType) and hasattr(thing, "__wrapped__"):
            return [
                describe(thing.__wrapped__),
                _members(thing, describe) if _is_users(thing.__globals__["__name__"]) else 0,
            ]
        return (
            _members(thing, describe)
            if _is_users(name if isinstance(thing, ModuleType) else thing.__module__)
            else name
        )
    if hasattr(thing, "tolist"):  # arrays and tensors, whose repr leaves values out
        return digest(repr(thing.tolist()))
    if isinstance(thing, dict) or (hasattr(thing, "__dict__") and _is_users(type(thing).__module__)):
        if id(thing) in seen:
            return "again"
        seen[id(thing)] = thing
        if isinstance(thing, dict):
            return [describe(item) for item in thing.items()]
        return describe([type(thing), vars(thing)])
    return re.sub(r" at 0x\w+", "", repr(thing))


def _members(thing: Any, describe: Any) -> Any:
    if isinstance(thing, FunctionType):
        used = {name: thing.__globals__[name] for name in sorted(_names(thing.__code__) & set(thing.__globals__))}
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        return describe([thing.__code__, thing.__defaults__, thing.__kwdefaults__, enclosed, used])
    # Of the names that Python, abc and pydantic add, only methods are the user's.
    members = {
        name: value
        for name, value in sorted(vars(thing).items())
        if not name.startswith(("__", "_abc")) or isinstance(value, FunctionType)
    }
    if isinstance(thing, type) and issubclass(thing, BaseModel):
        members["defaults"] = {name: field.default for name, field in thing.model_fields.items()}
    return describe([getattr(thing, "__bases__", ()), members])
