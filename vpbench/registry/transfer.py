"""Sending a run to another process, which then has the very code that the run's identity names, or refuses it.

Editable packages and files of code travel as source, and a notebook's classes by value. What the user imported
cannot travel, since its source may be gone, so the other process imports it and compares.
"""

import importlib
import io
import pickle
from dataclasses import dataclass, replace
from functools import lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from vpbench.errors import UserError, summary
from vpbench.registry import code_files, editable
from vpbench.registry.code_files import CodeFile
from vpbench.registry.sources import describe
from vpbench.registry.versions import Seal, is_importable, seals


class OtherCodeError(UserError):
    """This process cannot get the code that was sent for."""


@dataclass(frozen=True)
class _Check:
    title: str
    importable: bytes
    code: str


_passed: set[_Check] = set()
"""Each is made once, before the code has run and filled its caches."""


@dataclass(frozen=True)
class Parcel:
    """It holds only text and bytes, so unpickling it imports nothing of the user's."""

    content: bytes
    packages: dict[str, editable.Package]
    files: list[CodeFile]
    checks: list[_Check]

    def open(self) -> Any:
        """Call it, and use what it returns, within `editable.pinned()`."""
        editable.packages.update(self.packages)
        for file in self.files:
            if file.package not in code_files.loaded:
                _load(file)
        for check in self.checks:
            if check not in _passed:
                _verify(check)
                _passed.add(check)
        return pickle.loads(self.content)


def _load(file: CodeFile) -> None:
    try:
        file.load()
    except (Exception, SystemExit) as error:
        del code_files.loaded[file.package]
        raise OtherCodeError(f"{file.path} does not load in a new process: {summary(error)}.") from error


def _verify(check: _Check) -> None:
    try:
        same, cause = describe(pickle.loads(check.importable)).digest == check.code, ""
    except Exception as error:
        same, cause = False, f" ({summary(error)})"
    if not same:
        raise OtherCodeError(
            f"The code of the {check.title} is not what a new process imports{cause}: a file was edited after it was "
            "imported, or a module's variables were changed."
        )


def pack(thing: object) -> Parcel:
    pickler = _Pickler()
    content = pickler.dumps(thing)
    files, checks = dict(pickler.files), []
    for seal in pickler.seals:
        inner = _Pickler()
        checks.append(
            _Check(f"{seal.spec.kind} '{seal.spec.name}'", inner.dumps(seal.importable), seal.importable_code)
        )
        files |= inner.files
    return Parcel(content, dict(editable.packages), [replace(file) for file in files.values()], checks)


class _Pickler(cloudpickle.Pickler):
    """It notes whose code it meets."""

    def __init__(self) -> None:
        self.buffer = io.BytesIO()
        super().__init__(self.buffer)
        self.seals: dict[Seal, None] = {}
        self.files: dict[str, CodeFile] = {}

    def dumps(self, thing: object) -> bytes:
        self.dump(thing)
        return self.buffer.getvalue()

    def reducer_override(self, thing: Any) -> Any:
        if id(thing) in seals:
            self.seals[seals[id(thing)]] = None
        if isinstance(thing, type | FunctionType | ModuleType | _CACHED):
            module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
            if file := code_files.file_of(module):
                self.files[file.package] = file
        if isinstance(thing, FunctionType) and not is_importable(thing):
            home = thing.__globals__.get("__name__")
            if file := code_files.file_of(home):
                self.files[file.package] = file
                return _reduce_closure(thing, str(home))
        if isinstance(thing, _CACHED) and not is_importable(thing):
            return _cached, (thing.__wrapped__, thing.cache_parameters())
        return super().reducer_override(thing)


_CACHED: Any = type(lru_cache(print))


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _reduce_closure(function: FunctionType, home: str) -> Any:
    """cloudpickle would give it new globals, in which `import` does not find the modules beside its file."""
    names = "__name__", "__qualname__", "__defaults__", "__kwdefaults__", "__dict__"
    state = function.__closure__ or (), {name: getattr(function, name) for name in names}
    return _empty_closure, (function.__code__, home), state, None, None, _fill_closure


def _empty_closure(code: CodeType, home: str) -> FunctionType:
    cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(importlib.import_module(home)), closure=cells)


def _fill_closure(function: FunctionType, state: tuple[tuple[CellType, ...], dict[str, Any]]) -> None:
    cells, attributes = state
    for own, sent in zip(function.__closure__ or (), cells, strict=True):
        if sent != CellType():
            own.cell_contents = sent.cell_contents
    for name, value in attributes.items():
        setattr(function, name, value)
