"""The plugins that entry points provide."""

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from vpbench.api import hooks
from vpbench.api.logger import LoggerSpec
from vpbench.api.metric_spec import MetricSpec
from vpbench.api.options import Options
from vpbench.api.specs import API_VERSION, DatasetSpec, ModelSpec, SamplerSpec, Spec
from vpbench.errors import UserError, nearest, summary
from vpbench.hashing import digest
from vpbench.registry import editable
from vpbench.registry.ownership import is_users

KINDS: dict[str, type[Spec]] = {
    spec.kind: spec for spec in (ModelSpec, SamplerSpec, DatasetSpec, MetricSpec, LoggerSpec)
}


@dataclass(frozen=True)
class Plugin[S: Spec]:
    spec: S
    provider: str
    version: str = ""
    code: str | None = None
    """The digest of its source, if it is being worked on: installed editable, or not packaged at all."""
    packages: tuple[str, ...] = ()
    """The editable packages that `code` stands for."""

    @property
    def name(self) -> str:
        return self.spec.name

    def load(self) -> Any:
        if self.packages and _code(self.packages) != self.code:
            raise UserError(
                f"The code of the {self.spec.kind} '{self.name}' was edited while this command began. Run it again."
            )
        try:
            with editable.pinned():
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
    with redirect_stdout(sys.stderr), editable.pinned():  # what a plugin prints on import must not land in our JSON
        found = [item for point in metadata.entry_points(group="vpbench") for item in _read(point)]
    for i, item in enumerate(found):
        providers = sorted(other.provider for other in found if (other.kind, other.name) == (item.kind, item.name))
        if len(providers) > 1 and item.kind in KINDS:
            error = f"the name is taken by both {' and '.join(providers)}; uninstall or rename one"
            found[i] = replace(item, plugin=None, error=error)
    order = [*KINDS, "plugin"]
    return tuple(sorted(found, key=lambda item: (order.index(item.kind), item.name, item.provider)))


def notice_edits() -> None:
    """Between commands, as in a notebook, take up what was edited. During one, the code stays as it is."""
    if not editable.is_pinned() and editable.forget_edited():
        installed.cache_clear()


def find[S: Spec](kind: type[S], name: str) -> Plugin[S]:
    notice_edits()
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
        top = point.module.partition(".")[0]
        is_editable = not _is_released(top, dist)
        if is_editable:
            editable.snapshot(top)
        else:
            editable.packages.pop(top, None)
        specs = _specs(point.load())
        plugins = [Plugin(spec, provider, dist.version) for spec in specs]
        if is_editable:
            plugins = [_with_code(plugin, top) for plugin in plugins]
    except (Exception, SystemExit) as error:
        yield Listed("plugin", point.name, provider, error=summary(error))
        return
    for plugin in plugins:
        spec = plugin.spec
        if spec.api == API_VERSION:
            yield Listed(spec.kind, spec.name, provider, plugin, None, point.module)
        else:
            remedy = "upgrade vpbench" if spec.api > API_VERSION else "upgrade the plugin"
            reason = f"it was written for plugin API {spec.api}, and this vpbench has {API_VERSION}; {remedy}"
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


def _is_released(package: str, dist: metadata.Distribution) -> bool:
    site = Path(str(dist.locate_file("")))
    return dist.read_text("RECORD") is not None and all(path.parent == site for path in editable.paths_of(package))


def _with_code(plugin: Plugin[Any], manifest: str) -> Plugin[Any]:
    """Its code is the package of its manifest, and that of its target if it has another."""
    packages = [manifest]
    if isinstance(plugin.spec.target, str):
        target = plugin.spec.target.partition(":")[0].partition(".")[0]
        if target != manifest and is_users(target) and editable.paths_of(target):
            packages.append(editable.snapshot(target).name)
    return replace(plugin, code=_code(packages), packages=tuple(packages))


def _code(packages: Sequence[str]) -> str | None:
    if not all(name in editable.packages for name in packages):
        return None
    digests = [editable.packages[name].digest for name in packages]
    return digests[0] if len(digests) == 1 else digest(digests)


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
