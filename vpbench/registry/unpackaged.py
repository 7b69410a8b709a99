"""Plugins that were never packaged: a spec or a model class from Python, or `path/to/file.py:Class`."""

import inspect
from pathlib import Path
from typing import Any

from vpbench.api.specs import ModelSpec, Spec
from vpbench.api.weights import Weights
from vpbench.conditioning import USUAL
from vpbench.errors import UserError, choose, summary
from vpbench.registry.code_files import PREFIX, CodeFile
from vpbench.registry.installed import Plugin, find
from vpbench.registry.versions import seal

PROVIDER = "your own code"
CLASS_ATTRIBUTES = "options", "scales", "sampler", "labels", "stochastic", "trained", "space", "tuned_on"


def resolve[S: Spec](kind: type[S], given: Any) -> Plugin[S]:
    """The plugin that a user means, however they named it."""
    if isinstance(given, Plugin):
        return given
    if isinstance(given, str):
        if not (".py:" in given or given.endswith(".py")):
            return find(kind, given)
        given = _from_file(given)
    if isinstance(given, type) and kind is ModelSpec:
        given = _model_spec(given)
    if not isinstance(given, kind):
        also = ", a subclass of vpbench.api.Model" if kind is ModelSpec else ""
        raise UserError(f"A {kind.kind} is a name{also} or a {kind.__name__}, but this is a {type(given).__name__}.")
    return Plugin(given, PROVIDER, code=seal(given, Plugin(given, PROVIDER).load()).code)


def _model_spec(cls: type) -> Spec:
    from vpbench.api import Model, RecurrentModel

    if not issubclass(cls, Model):
        raise UserError(f"{cls.__name__} must subclass vpbench.api.Model or vpbench.api.RecurrentModel.")
    declared = {name: getattr(cls, name) for name in CLASS_ATTRIBUTES if hasattr(cls, name)}
    declared["weights"] = tuple(value for _, value in inspect.getmembers(cls) if isinstance(value, Weights))
    declared["conditions"] = _conditions(cls)
    if isinstance(width := getattr(cls, "width", None), str | tuple):  # a number there is the model's own affair
        declared["width"] = width
    recurrent = issubclass(cls, RecurrentModel)
    return ModelSpec(name=cls.__name__, summary=cls.__doc__ or "", target=cls, recurrent=recurrent, **declared)


def _conditions(cls: type) -> tuple[str, ...]:
    """Those that its attribute lists, and the usual ones that its methods name."""
    from vpbench.api.calling import signature

    methods = [getattr(cls, name) for name in ("predict", "initial_state", "step") if hasattr(cls, name)]
    named = {name for method in methods if inspect.isfunction(method) for name in signature(method).parameters}
    listed = getattr(cls, "conditions", ())
    return (*(listed if isinstance(listed, tuple | list) else ()), *(name for name in USUAL[1:] if name in named))


def _from_file(reference: str) -> Any:
    if reference.endswith(".py"):
        raise UserError(f"Name the class too: {reference}:MyModel")
    file, _, attribute = reference.rpartition(":")
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise UserError(f"There is no file {file}.")
    try:
        module = CodeFile(path).load()
    except (Exception, SystemExit) as error:
        raise UserError(f"{file} does not load: {PREFIX.sub('', summary(error))}") from error
    return getattr(module, choose(f"name in {file}", attribute, (n for n in vars(module) if not n.startswith("__"))))
