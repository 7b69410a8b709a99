"""Layers of `--set` keys, and handing each key to the options that take it."""

import json
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from vpbench.api import Options
from vpbench.errors import UserError, nearest
from vpbench.records.identity import Settings

BUDGET = {"steps", "clips", "epochs", "flop"}
FILE = "file-"
"""In settings, this and its digest stand for a file."""

Keys = Mapping[str, Any] | Sequence[str] | None


class Typed(str):
    """A value from the command line, whose type is not known until the option that takes it is."""

    def read_as(self, annotation: Any) -> Any:
        if annotation in (str, str | None, Path, Path | None):
            return str(self)
        if Path in get_args(annotation) and not self.startswith("["):
            return str(self)
        for text in (self, f"[{self.strip('()')}]" if "," in self else self):
            try:
                return tomllib.loads(f"value = {text}")["value"]
            except tomllib.TOMLDecodeError:
                continue
        return str(self)


def read_overrides(given: Keys, flag: str = "--set", example: str = "train.steps=500") -> Settings:
    """Dotted keys, from `KEY=VALUE` strings or from a mapping that may be nested."""
    flat: Settings = {}
    for key, value in _pairs(given, f"{flag} takes KEY=VALUE, as in {example}"):
        if key in flat and flat[key] != value:
            raise UserError(f"{key} is given twice, as {flat[key]} and as {value}. Keep one of them.")
        flat[key] = value
    return flat


def _pairs(given: Keys, usage: str) -> Iterator[tuple[str, Any]]:
    if isinstance(given, Mapping):
        for key, value in given.items():
            if isinstance(value, Mapping):
                yield from ((f"{key}.{inner}", item) for inner, item in _pairs(value, usage))
            else:
                yield key, value
        return
    texts = [given] if isinstance(given, str) else given
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise UserError(f"{usage}, but got '{text}'.")
        yield key.strip(), Typed(value.strip())


class Layer:
    """Keys from one place. It remembers which were taken, since a key that nothing takes is a mistake."""

    def __init__(self, values: Mapping[str, Any], origin: str) -> None:
        self.values, self.origin = values, origin
        self.offered: set[str] = set()

    def take(self, prefixes: Iterable[str], fields: Iterable[str]) -> Settings:
        keys = {f"{prefix}.{field}": field for prefix in prefixes for field in fields}
        self.offered |= keys.keys()
        return {field: self.values[key] for key, field in keys.items() if key in self.values}

    def check_all_taken(self, hint: str = "") -> None:
        for key in self.values:
            if key not in self.offered:
                # Keys aimed at one plugin are offered only to someone who was aiming.
                valid = [name for name in self.offered if name.count(".") <= max(key.count("."), 1)] or self.offered
                alike = [name for name in valid if name.partition(".")[0] == key.partition(".")[0]]
                advice = nearest(key, alike or valid)
                if not alike and not get_close_matches(key, valid):
                    sections = sorted({name.partition(".")[0] for name in valid})
                    advice = f"The keys here begin with {', '.join(sections)}." if sections else advice
                raise UserError(f"{self.origin}: nothing here takes the key '{key}'. {advice}{hint}")


def resolve[T: Options](
    kind: type[T], section: str, name: str, layers: Iterable[Layer], without: Iterable[str] = ()
) -> T:
    """Later layers win, and within a layer `section.name.key` wins over `section.key`."""
    prefixes = [f"{section}.{name}"] if section in ("metric", "logger") else [section, f"{section}.{name}"]
    fields = [field for field in kind.model_fields if field not in without]
    values: Settings = {}
    origins: dict[str, str] = {}
    for layer in layers:
        taken = layer.take(prefixes, fields)
        if section == "train" and BUDGET & taken.keys():
            if len(both := sorted(BUDGET & taken.keys(), reverse=True)) > 1:
                raise UserError(f"{layer.origin}: give train.{both[0]} or train.{both[1]}, not both.")
            values = {key: value for key, value in values.items() if key not in BUDGET}
        values |= taken
        origins |= dict.fromkeys(taken, layer.origin)
    for field, value in values.items():
        if isinstance(value, Typed):
            values[field] = value.read_as(kind.model_fields[field].annotation)
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise UserError(f"{name}: {reason}.") from None
        field = str(first["loc"][0])
        shown = json.dumps(values.get(field), default=str)
        if isinstance(values.get(field), list) and first["type"] in ("int_type", "float_type", "bool_type"):
            reason += ". For one row a value, give them as a sweep"
        raise UserError(f"{origins.get(field, name)}: {prefixes[0]}.{field} cannot be {shown}. {reason}.") from None


class Description(NamedTuple):
    all: Settings
    changed: Settings
    """Those that differ from their defaults."""


def describe(options: Options, section: str) -> Description:
    """The values under their keys. A path stands for its file's content."""
    values = {name: _content(value, f"{section}.{name}") for name, value in options}
    fields = type(options).model_fields
    defaults = {
        name: _plain(fields[name].get_default(call_default_factory=True))
        for name in values
        if not fields[name].is_required()
    }
    changed = {name: value for name, value in values.items() if name not in defaults or value != defaults[name]}
    return Description(*({f"{section}.{name}": value for name, value in some.items()} for some in (values, changed)))


def paths_in(value: Any) -> list[Path]:
    """An option's value, if it is a path or a list of them."""
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, Path)]


def _plain(value: Any) -> Any:
    return to_jsonable_python(sorted(value) if isinstance(value, set | frozenset) else value)


def _content(value: Any, key: str) -> Any:
    from vpbench.data.fingerprints import content_digests

    if not paths_in(value):
        return _plain(value)
    if not isinstance(value, Path):
        return [_content(item, key) for item in value]
    if not value.expanduser().is_file():
        raise UserError(f"{key}: there is no file {value}.")
    return f"{FILE}{content_digests([value.expanduser()])[0]}"
