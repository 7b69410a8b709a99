"""A run is trained by the code that its identity names, wherever that code hides and whenever it is edited."""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path
from textwrap import indent

import pytest

import vpbench
from helpers import TINY, mse, rows, run, stamps
from vpbench.api import DatasetSpec, ModelSpec
from vpbench.registry.unpackaged import resolve
from vpbench.registry.versions import one_version

HEAD = """
import collections, dataclasses, enum, functools, importlib, sys, types, warnings
import numpy as np
import torch
from torch import nn
from vpbench.api import Model, Options
from torch.jit._script import script  # torch.jit.script, which torch 2.16 no longer exports
warnings.filterwarnings("ignore", message=".*jit.script")
"""
MODEL = """
class Shade(Model):
    def __init__(self, task, options):
        super().__init__(task, options)
        self.unused = nn.Parameter(torch.zeros(()))

    def predict(self, context, horizon, label, generators):
        return torch.full((len(context), horizon, *context.shape[2:]), float(self.shade())) + 0 * self.unused

    def shade(self):
"""


def write(folder, top="", body="return layers.shade()", value=0.25, name="model"):
    """A model that predicts one shade, which stands in the code as SHADE."""
    Path(folder, "parts").mkdir(parents=True, exist_ok=True)
    files = {
        f"{name}.py": HEAD + top + MODEL + indent(body, " " * 8),
        "layers.py": "def shade():\n    return SHADE",
        "parts/__init__.py": "",
        "parts/outer.py": "def shade():\n    from . import inner\n    return inner.VALUE",
        "parts/inner.py": "VALUE = SHADE",
    }
    for file, text in files.items():
        Path(folder, file).write_text(text.replace("SHADE", str(value)))
    return f"{folder}/{name}.py:Shade"


def code(reference, kind=ModelSpec):
    return resolve(kind, reference).code


@pytest.fixture(autouse=True)
def _own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("layers", "parts", "mine")]:
        del sys.modules[name]


F = "def f(x=0):\n    return SHADE\n"
LAYER = "class Layer(nn.Module):\n    def forward(self, x):\n        return x * SHADE\n"
HIDING_PLACES = {
    "an import in a method": ("", "import layers\nreturn layers.shade()"),
    "a name imported in a method": ("", "from layers import shade\nreturn shade()"),
    "imports in a package's functions": ("", "import parts.outer\nreturn parts.outer.shade()"),
    "import_module": ("", "return importlib.import_module('lay' + 'ers').shade()"),
    "lru_cache": ("@functools.lru_cache\n" + F, "return f()"),
    "jit.script": ("@script\ndef f(x: int):\n    return SHADE\n", "return f(0)"),
    "a scripted module": (LAYER + "f = script(Layer())", "return f(torch.ones(()))"),
    "cached_property": ("class A:\n    @functools.cached_property\n" + indent(F, "    ") + "a = A()", "return a.f"),
    "singledispatch": ("g = functools.singledispatch(lambda x: 0)\n@g.register(int)\n" + F, "return g(1)"),
    "partialmethod": (F + "class A:\n    g = functools.partialmethod(f)", "return A().g()"),
    "a bound method": ("class A:\n" + indent(F, "    ") + "g = A().f", "return g()"),
    "a setter": (
        "class A:\n    p = property(lambda a: a.v, lambda a, v: setattr(a, 'v', SHADE))",
        "A().p = 1\nreturn 0",
    ),
    "__new__": ("class A:\n    def __new__(cls):\n        return SHADE", "return A()"),
    "a metaclass": ("class M(type):\n" + indent(F, "    ") + "class A(metaclass=M): pass", "return A.f()"),
    "slots": ("class A:\n    __slots__ = ['v']\na = A()\na.v = SHADE", "return a.v"),
    "a named tuple": ("class A(collections.namedtuple('A', 'v')):\n" + indent(F, "    ") + "a = A(1)", "return a.f()"),
    "a function's attribute": ("def g(): pass\ng.v = SHADE", "return g.v"),
    "a set of functions": (F + "fs = {f}", "return next(iter(fs))()"),
    "a defaultdict": (F + "d = collections.defaultdict(f)", "return d.default_factory()"),
    "a namespace": (F + "n = types.SimpleNamespace(f=f)", "return n.f()"),
    "np.vectorize": (F + "g = np.vectorize(f)", "return g(1)"),
    "a library's container": (LAYER + "f = nn.Sequential(nn.Sequential(Layer()))", "return f(1)"),
    "a library's weights": ("f = nn.PReLU(init=SHADE)", "return f.weight.detach()"),
    "globals()": (F, "return globals()['f']()"),
}


@pytest.mark.parametrize(("top", "body"), HIDING_PLACES.values(), ids=list(HIDING_PLACES))
def test_an_edit_counts_wherever_it_hides_and_running_the_code_does_not(top, body):
    plugin = resolve(ModelSpec, write("v1", top, body))
    plugin.load().shade(None)
    assert code(plugin.load()) == plugin.code == code(write("copy", top, body))
    assert code(write("v1", top, body, 0.75)) != plugin.code


@pytest.mark.slow
def test_a_new_process_finds_the_same_digests(monkeypatch):
    references = [write(f"v{i}", *place) for i, place in enumerate(HIDING_PLACES.values())]
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    script = (
        "import sys; from vpbench.api import ModelSpec; from vpbench.registry.unpackaged import resolve\n"
        "print(*(resolve(ModelSpec, reference).code for reference in sys.argv[1:]))"
    )
    printed = subprocess.run([sys.executable, "-c", script, *references], capture_output=True, text=True, check=True)
    assert printed.stdout.split() == [code(reference) for reference in references]


PLAIN = """
import layers
from layers import shade
WIDTHS = {"a": (1, 2), "b": {3, 4}}
ACTIVATION, TABLE = nn.GELU(), torch.arange(3)

class Kind(enum.Enum):
    ONE = 1

@dataclasses.dataclass
class Sizes:
    width: int = 3

class Own(Options):
    depth: int = 2

class Block(nn.Module):
    @torch.no_grad()
    def forward(self, x, scale=2):
        import math
        return ACTIVATION(x) * math.pi

    @property
    def width(self):
        return Sizes().width
"""
USES_ALL = "return [layers, layers, shade, WIDTHS, TABLE, Kind.ONE, Block, Own] and shade()"


@pytest.mark.skipif(sys.version_info[:2] != (3, 14), reason="bytecode differs between versions of Python")
def test_a_plain_class_keeps_the_digest_that_its_stored_runs_have():
    assert code(write("v1", PLAIN, USES_ALL)) == "af5b19395be3a66d"


def test_annotated_classes_keep_their_digest_when_they_move_and_when_their_annotations_are_read():
    plugin = resolve(ModelSpec, write("v1", PLAIN, USES_ALL))
    assert code(write("v2", "\n# two lines further down" + PLAIN, USES_ALL)) == plugin.code
    names = plugin.load().shade.__globals__
    assert [inspect.get_annotations(names[name]) for name in ("Sizes", "Own")] == [{"width": int}, {"depth": int}]
    assert code(plugin.load()) == plugin.code
    assert code(write("v3", PLAIN.replace("depth: int = 2", "depth: int = 4"), USES_ALL)) != plugin.code


def test_a_model_may_be_annotated_with_names_that_only_a_type_checker_imports():
    plain = write("plain", "", "return SHADE")
    annotated = write("annotated", "", "return SHADE")
    file = Path("annotated/model.py")
    file.write_text(file.read_text().replace("horizon, label, generators):", "horizon, label: Tensor, generators):"))
    assert code(annotated) == code(plain)
    assert mse(run(annotated, TINY), "Shade") == mse(run(plain, TINY, out="other"), "Shade")


def test_a_dict_that_the_model_fills_during_a_command_is_no_edit():
    write("here", "CACHE = {}", "return CACHE.setdefault('shade', SHADE)", name="mine")
    sys.path.insert(0, str(Path("here").absolute()))
    mine = importlib.import_module("mine")
    with one_version():
        run(mine.Shade, TINY)
    before, planned = stamps(), code(mine.Shade)
    with one_version():
        run(mine.Shade, TINY)
    assert mine.CACHE
    assert stamps() == before
    mine.CACHE["shade"] = 0.5
    assert code(mine.Shade) != planned


def errors(board):
    return sorted(row["metrics"]["mse"]["per_seed"] for row in rows(board).values() if "Shade" in row["model"])


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_each_file_gets_the_modules_beside_it(jobs, capsys):
    ways = [
        ("import layers", "return layers.shade()"),
        ("", "from layers import shade\nreturn shade()"),
        ("", "import parts.outer\nreturn parts.outer.shade()"),
        ("sys.path.insert(0, __file__[:-8] + 'parts')", "import inner\nreturn inner.VALUE"),
        ("", "return importlib.import_module('layers').shade()"),
        HIDING_PLACES["jit.script"],
        (PLAIN, USES_ALL),
    ]
    models = [write(f"v{i}", *way, value=0.3 + i / 32) for i, way in enumerate(ways + ways)]
    board = run(models, TINY | {"train.steps": 1}, jobs=jobs)
    assert len({found[0] for found in errors(board)}) == len(models)
    assert "in this process" not in capsys.readouterr().err


@pytest.mark.slow
def test_seeds_that_are_added_after_an_edit_train_the_class_that_was_imported(capsys):
    write("here", "", "return SHADE", name="mine")
    sys.path.insert(0, str(Path("here").absolute()))
    model = importlib.import_module("mine").Shade
    run(model, TINY)
    write("here", "", "return SHADE", 0.75, name="mine")
    assert len(set(mse(run(model, TINY, seeds=3, jobs=2), "Shade"))) == 1
    assert "a file was edited after it was imported" in capsys.readouterr().err


@pytest.mark.slow
def test_a_notebooks_class_runs_with_several_jobs_and_is_known_again_in_a_new_kernel():
    top = PLAIN + "@functools.lru_cache\n" + F + "class A:\n    p = functools.cached_property(lambda a: f())"
    write(".", top, "import parts.outer\n[Block, Kind, Own]\nreturn A().p + parts.outer.shade()")
    cell = Path("model.py").read_text() + f"\nimport vpbench; vpbench.run(model=Shade, seeds=2, jobs=2, set={TINY})"
    done = subprocess.run([sys.executable, "-c", cell], capture_output=True, text=True)
    assert (done.returncode, "in this process" in done.stderr) == (0, False), done.stderr
    before = stamps()
    subprocess.run([sys.executable, "-c", cell], check=True)  # a class in __main__ that has no file
    assert stamps() == before


GENERATOR = """
import functools
import numpy as np
from vpbench.api import ClipGenerator, DatasetSpec, Listing

@functools.cache
def rarely():
    return RARE

def listing(root, options):
    def make(rng, split):
        import layers
        return np.full((options.frames, 16, 16, 1), layers.shade() * rng.random() * rarely()), None
    return Listing(generator=ClipGenerator(make))

spec = DatasetSpec(name="mine", summary="", target=listing, embedded=True)
"""


def test_a_generators_code_covers_its_closures_and_helpers():
    found = set()
    for shade, rare in ((0.25, 1), (0.25, 1), (0.75, 1), (0.25, 0.5)):
        write(".", value=shade)
        Path("data.py").write_text(GENERATOR.replace("RARE", str(rare)))
        found.add(code("data.py:spec", DatasetSpec))
    assert len(found) == 3


@pytest.fixture
def sbatch(monkeypatch):
    """Submitting leaves submitit's script and pickles; the function returned runs the first task, as a node would."""
    Path("bin").mkdir()
    for name, script in {"sbatch": "echo Submitted batch job 7", "srun": "", "squeue": ""}.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")

    def node():
        task = min(Path("runs/.slurm").glob("*_submitted.pkl"))
        script = "import pickle, sys; pickle.load(open(sys.argv[1], 'rb')).result()"
        return subprocess.run([sys.executable, "-c", script, task], capture_output=True, text=True)

    return node


def submit(model, **options):
    vpbench.run(model=model, seeds=1, set=TINY, device="cpu", launcher="slurm", **options)


@pytest.mark.slow
def test_a_queued_job_trains_the_files_as_they_were_submitted(sbatch):
    model = write(".", "", "import layers\nreturn layers.shade()")
    Path("data.py").write_text(GENERATOR.replace("RARE", "1"))
    expected = mse(run(model, dataset="data.py:spec", out="local"), "Shade")
    submit(model, dataset="data.py:spec")
    write(".", "", "import layers\nreturn layers.shade()", 0.75)
    done = sbatch()
    assert done.returncode == 0, done.stderr
    write(".", "", "import layers\nreturn layers.shade()")
    before = stamps()
    assert mse(run(model, dataset="data.py:spec"), "Shade") == expected
    assert len(before) == 1


@pytest.mark.slow
def test_a_queued_job_refuses_an_imported_class_whose_file_was_edited(sbatch):
    write(".", "", "return SHADE", name="mine")
    sys.path.insert(0, str(Path.cwd()))
    submit(importlib.import_module("mine").Shade)
    write(".", "", "return SHADE", 0.75, name="mine")
    done = sbatch()
    assert (done.returncode, stamps()) == (1, {})
    assert "a file was edited after it was imported" in done.stderr


def test_the_job_script_hands_its_cores_to_srun(sbatch, monkeypatch):
    submit(write(".", "", "return SHADE"), slurm={"cpus_per_task": 8})
    Path("bin/srun").write_text("#!/bin/sh\necho $SRUN_CPUS_PER_TASK\n")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    script = next(Path("runs/.slurm").glob("*.sh"))
    assert subprocess.run(["bash", script], capture_output=True, text=True).stdout == "8\n"
