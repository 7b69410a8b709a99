"""What a function or an object refers to, however it hides it."""

import dis
import importlib
import logging
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib.util import resolve_name
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from vpbench.registry.code_files import file_of
from vpbench.registry.ownership import is_users

DEPTH = 8  # of a library's objects around the user's: a layer in three nested `nn.Sequential`s lies at 6
SCALARS = str, bytes, int, float, type(None)


def is_users_object(thing: object) -> bool:
    """A function or class of the user's, or an instance of such a class."""
    owner = thing if isinstance(thing, type | FunctionType) else type(thing)
    return is_users(owner.__module__)


def public(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in sorted(namespace.items()) if not name.startswith("__")}


def is_method(value: object) -> bool:
    if isinstance(value, FunctionType):
        return True
    return hasattr(type(value), "__get__") and any(isinstance(inner, FunctionType) for inner in held(value))


def attributes(thing: object) -> dict[str, Any]:
    """Those in its `__dict__`, less what a `cached_property` has put there, and those in its slots."""

    kind = type(thing)
    found = {
        name: value
        for name, value in getattr(thing, "__dict__", {}).items()
        if not isinstance(getattr(kind, name, None), cached_property)
    }
    for base in kind.__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, MemberDescriptorType) and "__slots__" in vars(base) and not name.startswith("__"):
                with suppress(AttributeError):
                    found[name] = slot.__get__(thing)
    return found


def enclosed(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            values.append(cell.cell_contents)
    return values


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _codes(inner)


def _global_names(function: FunctionType) -> set[str]:
    """Its attribute names would also match a notebook's unrelated variables."""
    operations = (op for code in _codes(function.__code__) for op in dis.get_instructions(code))
    return {op.argval for op in operations if op.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def _all_names(function: FunctionType) -> set[str]:
    return {name for code in _codes(function.__code__) for name in code.co_names}


def globals_used(function: FunctionType) -> dict[str, Any]:
    return {name: function.__globals__[name] for name in sorted(_global_names(function) & set(function.__globals__))}


def globals_by_name(function: FunctionType) -> dict[str, Any]:
    """What `globals()[name]`, `eval(name)` or `sys.modules[__name__]` could give it."""
    names = _global_names(function)
    if not (
        names & {"globals", "eval", "exec"} or ({"sys", "__name__"} <= names and "modules" in _all_names(function))
    ):
        return {}
    found = public(function.__globals__)
    if function.__module__ != "__main__":
        return found
    # A notebook's other variables hold its results, which change all the time.
    return {
        name: value
        for name, value in found.items()
        if isinstance(value, type | FunctionType) or (name.isupper() and isinstance(value, SCALARS))
    }


def imports_by_name(function: FunctionType) -> bool:
    return bool(_all_names(function) & {"import_module", "__import__", "spec_from_file_location"})


def imported(function: FunctionType) -> list[ModuleType]:
    """The user's modules that its `import` statements name. They are imported now, so that they stay as described."""
    modules = []
    for code in _codes(function.__code__):
        operations = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
        for level, members, statement in zip(operations, operations[1:], operations[2:], strict=False):
            if statement.opname == "IMPORT_NAME":
                modules += _import(function, "." * level.argval + statement.argval, members.argval or ())
    return modules


def _import(function: FunctionType, name: str, members: tuple[str, ...]) -> list[ModuleType]:
    try:
        if file := file_of(function.__globals__.get("__name__")):
            name = file.full_name(name)
        name = resolve_name(name, function.__globals__.get("__package__"))
        if not is_users(name):
            return []
        importlib.__import__(name, fromlist=members)
    except Exception, SystemExit:  # the function will meet the same error, if it ever gets there
        return []
    # `import a.b` gives the function all of `a`.
    top = name.split(".")[: 2 if file_of(name) else 1]
    return [sys.modules[name if members else ".".join(top)]]


def held(thing: object) -> list[Any]:
    """The user's code and the arrays within a library's object, such as the function under a decorator."""
    found, seen = [], set()
    waiting = deque([(thing, 0)])
    while waiting:
        item, depth = waiting.popleft()
        if isinstance(item, (*SCALARS, ModuleType, logging.Logger)) or id(item) in seen:
            continue
        seen.add(id(item))
        if is_users_object(item) or (depth and hasattr(type(item), "tolist")):
            found.append(item)
        elif depth < DEPTH and not isinstance(item, type):
            waiting += [(part, depth + 1) for part in _parts(item)]
    return found


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, list | tuple | deque):
        return list(thing)
    if isinstance(thing, dict | MappingProxyType):
        return list(thing.values())
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, staticmethod | classmethod):
        return [thing.__func__]
    own = attributes(thing)
    # A decorator's other attributes are its caches. The second name is torch.jit.script's.
    for name in ("__wrapped__", "_torchdynamo_inline"):
        if name in own and "registry" not in own:
            return [own[name]]
    if isinstance(thing, FunctionType):
        return [*enclosed(thing), own.get("registry")] if "<locals>" in thing.__code__.co_qualname else []
    return list(own.values())


def settings(thing: Any) -> list[Any]:
    """What a library's object was made with, where its repr gives only its address."""
    if type(thing).__name__ in ("ScriptFunction", "RecursiveScriptModule", "TopLevelTracedModule"):
        weights = thing.state_dict() if hasattr(thing, "state_dict") else {}
        return [thing.code, weights]
    if type(thing).__repr__ is not object.__repr__:
        return []
    own = attributes(thing)
    return [[name, own[name]] for name in sorted(own) if not name.startswith("_") and isinstance(own[name], SCALARS)]
