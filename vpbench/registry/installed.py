"""The plugins that entry points provide."""

import ast
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

import pluggy

from vpbench.api import hooks
from vpbench.api.options import Options
from vpbench.api.specs import API_VERSION, DatasetSpec, MetricSpec, ModelSpec, SamplerSpec, Spec
from vpbench.errors import UserError, nearest, summary
from vpbench.registry.sources import package_digest

S = TypeVar("S", bound=Spec, covariant=True)

KINDS: dict[str, type[Spec]] = {spec.kind: spec for spec in (ModelSpec, SamplerSpec, DatasetSpec, MetricSpec)}


@dataclass(frozen=True)
class Plugin(Generic[S]):
    spec: S
    provider: str
    version: str = ""
    code: str | None = None
    """The digest of its source, if it is being worked on: installed editable, or not packaged at all."""

    @property
    def name(self) -> str:
        return self.spec.name

    def load(self) -> Any:
        try:
            return self.spec.load()
        except (Exception, SystemExit) as error:
            raise UserError(
                f"The {self.spec.kind} '{self.name}' from {self.provider} does not load: {summary(error)}"
            ) from error


@dataclass(frozen=True)
class Listed:
    """A plugin, or the reason why there is none. An entry point that gave no specs is of the kind "plugin"."""

    kind: str
    name: str
    provider: str
    plugin: Plugin[Any] | None = None
    error: str | None = None
    module: str = ""


@cache
def installed() -> tuple[Listed, ...]:
    with redirect_stdout(sys.stderr):  # what a plugin prints on import must not land in our JSON
        found = [item for point in metadata.entry_points(group="vpbench") for item in _read(point)]
    for i, item in enumerate(found):
        providers = sorted(other.provider for other in found if (other.kind, other.name) == (item.kind, item.name))
        if len(providers) > 1 and item.kind in KINDS:
            error = f"the name is taken by both {' and '.join(providers)}; uninstall or rename one"
            found[i] = replace(item, plugin=None, error=error)
    order = [*KINDS, "plugin"]
    return tuple(sorted(found, key=lambda item: (order.index(item.kind), item.name, item.provider)))


def find(kind: type[S], name: str) -> Plugin[S]:
    items = {item.name: item for item in installed() if item.kind == kind.kind}
    if name not in items:
        broken = [f"\nThe plugin '{i.name}' did not load: {i.error}" for i in installed() if i.kind == "plugin"]
        raise UserError(f"Unknown {kind.kind} '{name}'. {nearest(name, items)}{''.join(broken)}")
    if (plugin := items[name].plugin) is None:
        raise UserError(f"The {kind.kind} '{name}' cannot be used: {items[name].error}.")
    return plugin


def _read(point: metadata.EntryPoint) -> Iterator[Listed]:
    """pluggy's own loader and its broadcast calls stop at the first exception, so each entry point gets a manager."""
    dist = point.dist
    assert dist is not None
    provider = dist.name
    try:
        module = point.load()
        specs = _specs(module)
        code = _code(module, dist)
    except (Exception, SystemExit) as error:
        yield Listed("plugin", point.name, provider, error=summary(error))
        return
    for spec in specs:
        if spec.api == API_VERSION:
            yield Listed(spec.kind, spec.name, provider, Plugin(spec, provider, dist.version, code), None, point.module)
        else:
            mend = "upgrade vpbench" if spec.api > API_VERSION else "upgrade the plugin"
            reason = f"it was written for plugin API {spec.api}, and this vpbench has {API_VERSION}; {mend}"
            yield Listed(spec.kind, spec.name, provider, error=reason)


def _specs(module: ModuleType) -> list[Spec]:
    manager = pluggy.PluginManager("vpbench")
    manager.add_hookspecs(hooks)
    manager.register(module)
    valid = {f"vpbench_{kind}s": spec for kind, spec in KINDS.items()}
    implemented = [caller.name for caller in manager.get_hookcallers(module) or ()]
    if not implemented:
        raise UserError(f"it implements no hook; mark one of {', '.join(valid)} with @hookimpl")
    specs = []
    for name in implemented:
        if name not in valid:
            raise UserError(f"'{name}' is not a hook. {nearest(name, valid)}")
        for returned in getattr(manager.hook, name)():
            for spec in returned:
                if not (isinstance(spec, valid[name]) and issubclass(spec.options, Options)):
                    raise UserError(f"{name} must return {valid[name].__name__}s whose options subclass Options")
                specs.append(spec)
    return specs


def _code(module: ModuleType, dist: metadata.Distribution) -> str | None:
    top = sys.modules[module.__name__.partition(".")[0]]
    places = [Path(place) for place in getattr(top, "__path__", None) or [str(top.__file__)]]
    released = dist.read_text("RECORD") is not None and places[0].parent == Path(str(dist.locate_file("")))
    return None if released else package_digest(places)


def missing_import(spec: Spec) -> str | None:
    """What the spec's target imports but is not installed. Read from its source, since running it may load torch."""
    if not isinstance(spec.target, str):
        return None
    module = spec.target.partition(":")[0]
    try:
        source = find_spec(module)
        if source is None:
            return f"its target's module '{module}' does not exist"
        if not (source.origin or "").endswith(".py"):
            return None
        for node in ast.parse(Path(str(source.origin)).read_bytes()).body:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names = [node.module]
            for package in (name.partition(".")[0] for name in names):
                if find_spec(package) is None:
                    return f"it imports '{package}', which is not installed"
    except (Exception, SystemExit) as error:
        return summary(error)
    return None
