"""`plugin new`: a small package that works as it is."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template

from vpbench.api import API_VERSION, UserError
from vpbench.errors import choose
from vpbench.registry.installed import KINDS, installed

# For each kind: its one option with its help, its summary, and how to see it in a leaderboard.
EXAMPLES = {
    "model": ("width: int = 16", "Hidden channels.", "A small convolutional network", "--model $name"),
    "sampler": (
        "power: float = 2.0",
        "How fast the help fades.",
        "ε falls as a power",
        "--model swinlstm_d --sampler $name",
    ),
    "dataset": (
        "period: float = 12.0",
        "Pixels from stripe to stripe.",
        "Drifting stripes",
        "--model swinlstm_d --dataset $name",
    ),
    "metric": (
        "tolerance: float = 0.1",
        "The largest error that is right.",
        "The share of wrong pixels",
        "--model swinlstm_d --metric $name",
    ),
    "logger": (
        'file: str = "curves.jsonl"',
        "Its name in the run's folder.",
        "The training log as JSON lines",
        "--model swinlstm_d --logger $name",
    ),
}


def new_plugin(kind: str, name: str, *, recurrent: bool = False, folder: str | Path = ".") -> Path:
    """Write the package `vpbench-NAME` into `folder`, and return its path."""
    choose("kind", kind, KINDS)
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name):
        raise UserError(
            f"'{name}' will not do as a name. Use lower-case letters, digits and underscores, as in my_model."
        )
    if recurrent and kind != "model":
        raise UserError("--recurrent is for models.")
    package = f"vpbench_{name.replace('-', '_')}"
    if taken := next((item for item in installed() if item.name == name or item.module == package), None):
        raise UserError(f"The name '{name}' is taken by {taken.provider}. Choose another.")
    if (root := Path(folder).expanduser() / f"vpbench-{name}").exists():
        raise UserError(f"{root} exists already.")

    option, words, summary, flags = EXAMPLES[kind]
    base, spec = "DataOptions" if kind == "dataset" else "Options", KINDS[kind].__name__
    ending = {"model": "Net", "sampler": "Schedule"}.get(kind, kind.title())
    cls = "".join(part.title() for part in re.split("[_-]", name)) + ending
    extra = {"model": "recurrent=True" * recurrent, "dataset": "embedded=True", "metric": 'better="lower"'}.get(kind)
    values = {
        "kind": kind,
        "name": name,
        "package": package,
        "distribution": root.name,
        "Class": cls,
        "Spec": spec,
        "base": base,
        "imports": ", ".join(sorted([base, spec, "hookimpl"])),
        "option": f'{option}\n    """{words}"""',
        "summary": summary,
        "target": "listing" if kind == "dataset" else cls,
        "api": API_VERSION,
        "extra": f"\n            {extra}," if extra else "",
        "command": f"vpbench run {flags.replace('$name', name)}",
    }
    made = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        f"{package}/__init__.py": "manifest.py",
        f"{package}/{kind}.py": "recurrent.py" if recurrent else f"{kind}.py",
        f"tests/test_{package}.py": "test.py",
    }
    for path, template in made.items():
        text = (files("vpbench.commands") / "templates" / f"{template}.in").read_text("utf-8")
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(Template(text).substitute(values), "utf-8")
    return root
