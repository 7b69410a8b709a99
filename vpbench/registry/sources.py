"""The digest of a class or function, with every helper and constant of the user's own that it can reach.

It reads the live objects, because a notebook's classes have no file, and a file may have changed since its import.
Stored runs are found by these digests: describe something new only where it occurs, so that other digests stay.
"""

import json
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

from vpbench.hashing import bytes_digest, digest
from vpbench.registry import references
from vpbench.registry.code_files import PREFIX, file_of
from vpbench.registry.ownership import is_users
from vpbench.registry.snapshots import python_files, read

ADDRESS = re.compile(r" at 0x\w+")
PLAIN = str, bytes, int, float, complex, type(None)
# The functions that evaluate a module's and a class's annotations. They hold line numbers, addresses and caches.
ANNOTATORS = "__annotate__", "__annotate_func__"


@dataclass(frozen=True)
class Description:
    digest: str
    reached: list[Any]
    """The user's functions, classes and modules that went into it."""


def describe(thing: object) -> Description:
    while True:
        imported = len(sys.modules)
        walk = _Walk()
        found = walk.describe(thing)
        # Following an import may add a module to a package that was described already.
        if len(sys.modules) == imported:
            return Description(digest(found), walk.reached)


def _text(thing: object) -> str:
    return PREFIX.sub("", ADDRESS.sub("", repr(thing)))


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[int, Any] = {}
        self.reached: list[Any] = []

    def describe(self, thing: Any) -> Any:
        if type(thing) in PLAIN:
            return _text(thing)
        if isinstance(thing, list | tuple):
            return [self.describe(item) for item in thing] + self._own_type(thing)
        if isinstance(thing, set | frozenset):
            return self._set(thing)
        if isinstance(thing, CodeType):
            return [thing.co_code.hex(), thing.co_names, self.describe(thing.co_consts)]
        if isinstance(thing, staticmethod | classmethod):
            return self.describe(thing.__func__)
        if isinstance(thing, property):
            others = [accessor for accessor in (thing.fset, thing.fdel) if accessor]
            return self.describe([thing.fget, *others] if others else thing.fget)
        if isinstance(thing, partial):
            return self.describe([thing.func, thing.args, thing.keywords])
        if isinstance(thing, MethodType) and references.is_users_object(thing.__self__):
            return self.describe([thing.__func__, thing.__self__])
        if isinstance(thing, type | FunctionType | ModuleType):
            return self._definition(thing)
        if hasattr(type(thing), "tolist"):  # arrays and tensors, whose repr leaves values out
            return digest(repr(thing.tolist()))
        if isinstance(thing, dict) or references.is_users_object(thing):
            return self._instance(thing)
        return self._library_object(thing)

    def _is_new(self, thing: object) -> bool:
        new = id(thing) not in self.seen
        self.seen[id(thing)] = thing
        return new

    def _own_type(self, thing: object) -> list[Any]:
        return [self.describe(type(thing))] if is_users(type(thing).__module__) else []

    def _set(self, items: Any) -> list[str]:
        if all(isinstance(item, PLAIN) for item in items):
            return sorted(map(repr, items))
        code = [item for item in sorted(items, key=_text) if references.is_users_object(item) or references.held(item)]
        return sorted(map(_text, items)) + [json.dumps(self.describe(item)) for item in code]

    def _instance(self, thing: Any) -> Any:
        if not self._is_new(thing):
            return "again"
        if isinstance(thing, dict):
            factory = references.held(thing.default_factory) if isinstance(thing, defaultdict) else []
            return [self.describe(item) for item in [*thing.items(), *factory]] + self._own_type(thing)
        return self.describe([type(thing), references.attributes(thing)])

    def _definition(self, thing: Any) -> Any:
        name = PREFIX.sub("", thing.__name__)
        if not self._is_new(thing):
            return name
        if isinstance(thing, FunctionType) and hasattr(thing, "__wrapped__"):
            return self._wrapper(thing)
        if not is_users(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__):
            held = references.held(thing)
            return [name, self.describe(held)] if held else name
        self.reached.append(thing)
        return self._function(thing) if isinstance(thing, FunctionType) else self._namespace(thing)

    def _wrapper(self, function: Any) -> Any:
        ours = is_users(function.__globals__.get("__name__"))
        if is_users(function.__module__):
            self.reached.append(function)
        parts = [self.describe(function.__wrapped__), self._function(function) if ours else 0]
        if hasattr(function, "dispatch") and hasattr(function, "registry"):  # functools.singledispatch
            parts.append(self.describe(dict(function.registry)))
        return parts

    def _function(self, function: FunctionType) -> Any:
        parts: list[Any] = [function.__code__, function.__defaults__, function.__kwdefaults__]
        parts += [references.enclosed(function), references.globals_used(function)]
        unseen = {
            "attributes": {} if hasattr(function, "__wrapped__") else references.public(vars(function)),
            "imports": references.imported(function),
            "by name": references.globals_by_name(function),
            "files": _files_nearby(function) if references.imports_by_name(function) else [],
        }
        parts += [[kind, found] for kind, found in unseen.items() if found]
        return self.describe(parts)

    def _namespace(self, thing: Any) -> Any:
        # Of the names that Python, abc and pydantic add, only methods are the user's.
        members = {
            name: value
            for name, value in sorted(vars(thing).items())
            if not name.startswith(("__", "_abc")) or (name not in ANNOTATORS and references.is_method(value))
        }
        if isinstance(thing, type) and issubclass(thing, BaseModel):
            members["defaults"] = {name: field.default for name, field in thing.model_fields.items()}
        return self.describe([getattr(thing, "__bases__", ()), members]) + self._own_type(thing)

    def _library_object(self, thing: Any) -> Any:
        """What it says of itself, and what it holds but does not show."""
        hidden = references.held(thing) + references.settings(thing)
        if not hidden:
            return _text(thing)
        return [_text(thing), self.describe(hidden)] if self._is_new(thing) else "again"


def _files_nearby(function: FunctionType) -> list[str]:
    """A module that is imported by a computed name could be any of these."""
    if file := file_of(function.__module__):
        return [bytes_digest(read(file.sources, str(path))) for path in python_files(file.path.parent)]
    folder = Path(function.__globals__.get("__file__") or "notebook").parent
    return [bytes_digest(path.read_bytes()) for path in python_files(folder)]
