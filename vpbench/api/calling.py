"""Calling a plugin's method with the arguments that it asks for."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import torch

from vpbench.conditioning import USUAL

Parameter = inspect.Parameter

OPTIONAL = *USUAL, "mask"
"""Where such a one is withheld or absent, its parameter gets its default, or else None."""

# Weak, because a function that is defined in a method keeps its model alive.
_known: WeakKeyDictionary[Callable[..., Any], list[Parameter]] = WeakKeyDictionary()


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name what is imported only for a type checker."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    if torch.compiler.is_compiling():  # a graph that read the cache would be compiled again whenever that grew
        return list(signature(function).parameters.values())
    if function not in _known:
        _known[function] = list(signature(function).parameters.values())
    return _known[function]


def asks_for(method: Callable[..., Any], name: str) -> bool:
    return any(parameter.name == name for parameter in _parameters(getattr(method, "__func__", method)))


def call(
    method: Callable[..., Any],
    standard: Mapping[str, Any],
    conditions: Mapping[str, Any] | None = None,
    **offered: Any,
) -> Any:
    """A parameter gets the value of its name. One of another name gets the `standard` value in its position.

    `**kwargs` gets the `conditions` that have no parameter. What is `offered` goes only to a parameter of its name.
    """
    parameters = _parameters(method.__func__)[1:] if inspect.ismethod(method) else _parameters(method)
    conditions = conditions or {}
    by_name = {**offered, **conditions, **standard}
    if by_name.get("mask") is None:
        by_name.pop("mask", None)
    in_order = list(standard.values())
    arguments: list[Any] = []
    keywords: dict[str, Any] = {}
    for position, parameter in enumerate(parameters):
        name = parameter.name
        if parameter.kind == Parameter.VAR_POSITIONAL:
            arguments += in_order[position:]
        elif parameter.kind == Parameter.VAR_KEYWORD:
            named = {other.name for other in parameters}
            keywords |= {key: value for key, value in conditions.items() if key not in named}
        elif parameter.kind == Parameter.KEYWORD_ONLY:
            if name in by_name:
                keywords[name] = by_name[name]
            elif name in OPTIONAL and parameter.default is Parameter.empty:
                keywords[name] = None
        elif name in by_name:
            arguments.append(by_name[name])
        elif name in OPTIONAL:
            arguments.append(None if parameter.default is Parameter.empty else parameter.default)
        elif position < len(in_order):
            arguments.append(in_order[position])
        elif parameter.default is not Parameter.empty:
            arguments.append(parameter.default)
        else:
            raise TypeError(f"{method.__qualname__} asks for '{name}', but can get only: {', '.join(by_name)}")
    return method(*arguments, **keywords)
