"""A study: what a TOML file or the flags of `run` ask for."""

import re
import tomllib
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from vpbench.api.dataset import MAX_FRAMES
from vpbench.conditioning import FRAMES, read_conditioning
from vpbench.errors import UserError, located, nearest
from vpbench.plan.overrides import read_overrides
from vpbench.plan.settings import Scale
from vpbench.plan.spaces import read_space
from vpbench.plan.sweeps import read_sweep
from vpbench.records.schema import Breakdown

MAX_BYTES = 1 << 20
MAX_RUNS = 10_000
MAX_TRIALS = 256


def listed(value: Any) -> list[Any]:
    """A flag that repeats, or its one value, or None."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _validator(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """pydantic says where a mistake was made only for a ValueError."""

    def check(value: Any) -> Any:
        try:
            return read(value)
        except UserError as error:
            raise ValueError(error) from None

    return check


def _one_cell(latex: str) -> str:
    """A label that would break the table around it is refused here, and not by LaTeX after the training."""
    if not latex.isprintable():
        raise ValueError("it holds a control character. Write it in single quotes, which keep a backslash as it is.")
    commands = re.findall(r"\\.?|[{}$&%#]", latex)
    if loose := [token for token in commands if token in ("&", "%", "#", "\\", "\\\\")]:
        raise ValueError(f"'{loose[0]}' cannot stand in a table's cell. Escape it, or leave it out.")
    depths = list(accumulate(((token == "{") - (token == "}") for token in commands), initial=0))
    if min(depths) < 0 or depths[-1] or commands.count("$") % 2:
        raise ValueError("its braces or dollar signs are not in pairs.")
    return latex


Conditioning = Annotated[str, AfterValidator(_validator(read_conditioning))]
Swept = Annotated[dict[str, Any], AfterValidator(_validator(read_sweep))]
Searched = Annotated[dict[str, Any], AfterValidator(_validator(read_space))]
OneOrMany = BeforeValidator(listed)
Overrides = Annotated[dict[str, Any], BeforeValidator(lambda v: read_overrides(v) if isinstance(v, dict) else v)]
Seeds = Annotated[int, Field(ge=1, le=MAX_RUNS, strict=True)]
Strength = Annotated[float, Field(ge=1e-6, le=1e4, strict=True)]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class ProtocolPart(Part):
    dataset: Any = "moving_shapes"
    data_root: Path | None = None
    seeds: Seeds | None = None
    set: Overrides = {}


class EntryPart(Part):
    """Lists of models, samplers and conditionings form a grid."""

    name: str | None = Field(None, min_length=1)
    latex: Annotated[str, Field(min_length=1), AfterValidator(_one_cell)] | None = None
    """What stands for `name` in LaTeX tables, as it is written."""
    model: Annotated[list[Any], OneOrMany, Field(min_length=1)]
    sampler: Annotated[list[Any], OneOrMany] = []
    conditioning: Annotated[list[Conditioning], OneOrMany] = [FRAMES]
    set: Overrides = {}
    sweep: Swept = {}
    space: Searched = {}

    @model_validator(mode="after")
    def _labelled_entries_have_names(self) -> Self:
        if self.latex and not self.name:
            raise ValueError("an entry with `latex` also needs a plain `name`.")
        return self


class ContrastPart(Part):
    a: str
    b: str


class DistortionsPart(Part):
    """The strengths of each way to distort the true future."""

    frozen: Annotated[list[Annotated[int, Field(ge=1, strict=True)]], OneOrMany] = []
    blurred: Annotated[list[Strength], OneOrMany] = []
    shuffled: Annotated[list[Annotated[int, Field(ge=2, strict=True)]], OneOrMany] = []
    reversed: Annotated[list[Annotated[int, Field(ge=2, strict=True)]], OneOrMany] = []
    shifted: Annotated[list[Annotated[int, Field(ge=1, strict=True)]], OneOrMany] = []
    noisy: Annotated[list[Strength], OneOrMany] = []


class Study(Part):
    description: str = ""
    scale: Scale = "quick"
    seeds: Seeds = 3
    split: Literal["test", "val"] = "test"
    metrics: Annotated[list[Any], OneOrMany] = []
    primary: str = "mse"
    baseline: str | None = None
    by: Annotated[list[Breakdown], OneOrMany] = []
    horizons: Annotated[list[Annotated[int, Field(ge=1, le=MAX_FRAMES, strict=True)]], OneOrMany] = []
    """Other horizons at which the trained rows are scored too."""
    control: bool = True
    unequal_budgets: bool = False
    unequal_pretraining: bool = False
    set: Overrides = {}
    sweep: Swept = {}
    tune: int = Field(0, ge=0, le=MAX_TRIALS, strict=True)
    tune_on: str | None = None
    space: Searched = {}
    protocols: list[ProtocolPart] = Field(default_factory=lambda: [ProtocolPart()], min_length=1)
    entries: list[EntryPart] = []
    contrasts: list[ContrastPart] = []
    distortions: DistortionsPart | None = None
    """In place of entries, for a study of the metrics themselves."""


def validate(content: dict[str, Any], origin: str | None) -> Study:
    """`origin` is the file that the content is from; without one, mistakes are worded as flags."""
    try:
        return Study.model_validate(content)
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the misspelling is the cause.
        first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    names = [part for part in first["loc"] if isinstance(part, str)]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    where = f"{origin}: {key}" if origin else f"--{names[-1].replace('_', '-')}"
    if first["type"] == "extra_forbidden":
        part = Study if len(names) == 1 else get_args(Study.model_fields[names[0]].annotation)[0]
        raise UserError(f"{where} is not a key. {nearest(names[-1], part.model_fields)}")
    if first["type"] == "literal_error":
        choices = first["ctx"]["expected"].split("'")[1::2]
        raise UserError(f"{where} cannot be '{first['input']}'. {nearest(str(first['input']), choices)}")
    if first["type"] == "value_error":
        raise UserError(f"{where}: {first['ctx']['error']}")
    raise UserError(f"{where}: {first['msg']}.")


def read_study(path: Path) -> Study:
    """Paths in the file are relative to it."""
    if not path.is_file():
        raise UserError(f"There is no study file {path}. To name a model, use --model.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit for a study file, 1 MiB.")
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None
    with located(str(path)):
        study = validate(content, str(path))

    _place_paths(study, path.parent)
    return study


def _place_paths(study: Study, folder: Path) -> None:
    def beside(given: Any) -> Path:
        return folder / Path(given).expanduser()

    def plugin(given: Any) -> Any:
        return str(beside(given)) if ".py:" in str(given) else given

    def setting(key: str, value: Any) -> Any:
        if key.endswith(".init_from"):
            return [beside(str(file)) for file in listed(value)]
        return str(beside(value)) if key.endswith(".split_lists") and isinstance(value, str) else value

    study.metrics = list(map(plugin, study.metrics))
    for protocol in study.protocols:
        protocol.data_root = protocol.data_root and beside(protocol.data_root)
        protocol.dataset = beside(protocol.dataset) if is_path(protocol.dataset) else plugin(protocol.dataset)
    for entry in study.entries:
        entry.model, entry.sampler = list(map(plugin, entry.model)), list(map(plugin, entry.sampler))
    for overrides in [study.set, *(part.set for part in study.protocols), *(entry.set for entry in study.entries)]:
        overrides.update({key: setting(key, value) for key, value in overrides.items()})
    for sweep in [study.sweep, *(entry.sweep for entry in study.entries)]:
        sweep.update({key: [setting(key, value) for value in values] for key, values in sweep.items()})


def is_path(dataset: Any) -> bool:
    """Whether it can only be a path. A bare word is a plugin's name first, and a path second."""
    return isinstance(dataset, Path) or (
        isinstance(dataset, str) and ".py:" not in dataset and any(c in dataset for c in "/\\.~")
    )
