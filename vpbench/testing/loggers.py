"""Checks for loggers. None starts one, which might send something."""

import inspect

from vpbench.api import Logger
from vpbench.api.calling import signature
from vpbench.testing.contract import Subject, require


def takes_what_it_is_given(subject: Subject) -> None:
    """The target subclasses Logger, and its methods take the arguments of Logger's."""
    target = subject.plugin.load()
    require(inspect.isclass(target) and issubclass(target, Logger), "The target must be a subclass of Logger.")
    for method in ("__init__", "log", "scores", "close"):
        given = list(signature(getattr(Logger, method)).parameters)
        try:
            signature(getattr(target, method)).bind(*given)
        except TypeError:
            require(False, f"Its {method} must take ({', '.join(given)}).")


CHECKS = (takes_what_it_is_given,)
