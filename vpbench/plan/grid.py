"""Multiplying a study out into entries. Every name and key is checked here, before any data is read."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

from vpbench.api import ModelSpec, SamplerSpec
from vpbench.conditioning import FRAMES, TIME, conditions_of, series_of
from vpbench.data.dataset import Dataset
from vpbench.data.protocol import Protocol
from vpbench.errors import UserError, choose, located
from vpbench.plan.datasets import DataPlan, plan_data
from vpbench.plan.entries import Entry, lacking_condition, plan_entry
from vpbench.plan.entry_space import with_space
from vpbench.plan.metrics import MetricPlan, check_metrics, plan_metrics, with_primary
from vpbench.plan.overrides import Layer
from vpbench.plan.study import MAX_RUNS, EntryPart, Study
from vpbench.plan.sweeps import Sweep, size
from vpbench.records.identity import Settings
from vpbench.records.pairing import CONTROL
from vpbench.registry.installed import Plugin, find, installed
from vpbench.registry.unpackaged import resolve

TRIVIAL = "copy_last", "mean_frame"


class Combination(NamedTuple):
    model: Plugin[ModelSpec]
    sampler: Plugin[SamplerSpec] | None
    conditioning: str
    name: str | None


@dataclass
class Block:
    """One protocol, with all that is to run on it."""

    data: DataPlan
    seeds: int
    metrics: list[MetricPlan]
    entries: list[Entry] = field(default_factory=list)
    trials: int = 0
    tune_on: str = ""
    decode: bool = True
    """False where footage that is not in the cache must stay unread."""
    _protocols: dict[tuple[str, tuple[str, ...]], Protocol] = field(default_factory=dict)

    @cached_property
    def dataset(self) -> Dataset:
        return self.data.dataset(decode=self.decode)

    def protocol(self, split: Literal["val", "test"], conditioning: str = FRAMES) -> Protocol:
        """Its clips carry the series that the conditioning names."""
        series = series_of(conditioning)
        if (split, series) not in self._protocols:
            self._protocols[split, series] = self.data.protocol(self.dataset, split, series)
        return self._protocols[split, series]


@dataclass
class Group:
    """One of a study's entries, with the keys that are its own."""

    combinations: list[Combination]
    keys: Layer
    sweep: Sweep
    space: Layer


def expand(study: Study, overrides: Settings, file: str | None, tell: Callable[[str], None]) -> list[Block]:
    origin = file or "run"
    _check_request(study, overrides)
    general, last = Layer(study.set, f"{origin}: set"), Layer(overrides, "--set")
    sweep = Sweep(study.sweep, f"{file}: sweep" if file else "--sweep")
    space = Layer(study.space, f"{file}: space" if file else "--space")
    per_protocol = [Layer(part.set, f"{origin}: protocols[{i}].set") for i, part in enumerate(study.protocols, 1)]
    groups = _groups(study, file, tell)
    tune_on = study.tune_on or study.primary

    blocks = []
    for i, (part, own) in enumerate(zip(study.protocols, per_protocol, strict=True), 1):
        for swept in sweep.layers(of_protocols=True):
            layers = [general, own, last, swept]
            with located(file and f"{file}: protocols[{i}]"):
                data = plan_data(part.dataset, part.data_root, study.scale, layers)
            with located(file and f"{file}: metrics"):
                metrics = plan_metrics(with_primary(with_primary(study.metrics, study.primary), tune_on), layers)
            block = Block(data, part.seeds or study.seeds, metrics, trials=study.tune, tune_on=tune_on)
            for group in groups:
                for entry in _entries(group, sweep, block, study.scale, [general, own, group.keys, last]):
                    block.entries.append(with_space(entry, [space, group.space]) if study.tune else entry)
            for conditioning, name in _baselines(sorted({entry.conditioning for entry in block.entries})):
                block.entries.append(
                    plan_entry(find(ModelSpec, name), None, conditioning, study.scale, data.plugin.spec, layers)
                )
            for name in (study.primary, tune_on):
                check_metrics(metrics, name, max(entry.predict.samples for entry in block.entries))
            sweep.taken(swept)
            blocks.append(block)
    for layer in [general, *per_protocol, last, sweep.whole]:
        layer.check_all_taken()
    for layer in [layer for group in groups for layer in (group.keys, group.sweep.whole)]:
        layer.check_all_taken(" (An entry takes keys of its model, sampler, training and prediction only.)")
    if study.tune:
        if not any(entry.space for block in blocks for entry in block.entries):
            raise UserError("--tune has nothing to search, since no row is trained.")
        for layer in [space, *(group.space for group in groups)]:
            layer.check_all_taken(" (A space takes keys of the model, the sampler and the training.)")
    return blocks


def _baselines(conditionings: list[str]) -> list[tuple[str, str]]:
    """The untrained models that every table has, each with its conditioning."""
    dated = [conditioning for conditioning in conditionings if TIME in conditions_of(conditioning)]
    return [*product(conditionings, TRIVIAL), *product(dated, ["climatology"])]


def _check_request(study: Study, overrides: Settings) -> None:
    if not study.entries:
        raise UserError(
            "Name a model with --model, or give a study file with entries. `vpbench list` shows the models."
        )
    rows = size(study.sweep) * sum(
        len(part.model) * max(len(part.sampler), 1) * len(part.conditioning) * size(part.sweep)
        for part in study.entries
    )
    if (runs := rows * sum((part.seeds or study.seeds) + study.tune for part in study.protocols)) > MAX_RUNS:
        raise UserError(f"This asks for {runs} runs, and the limit for one study is {MAX_RUNS}. Split it up.")
    for part in study.entries:
        if twice := sorted((study.sweep.keys() | part.sweep.keys()) & overrides.keys()):
            raise UserError(f"{twice[0]} is both swept and given to --set. Keep one of them.")
        if twice := sorted(study.sweep.keys() & part.sweep.keys()):
            raise UserError(f"{twice[0]} is swept both for the study and for an entry. Keep one of them.")


def _groups(study: Study, file: str | None, tell: Callable[[str], None]) -> list[Group]:
    groups = []
    for i, part in enumerate(study.entries, 1):
        where = f"{file or 'run'}: entries[{i}]"
        with located(file and where):
            combinations = list(_combine(part, study.control, tell))
        keys, space = Layer(part.set, f"{where}.set"), Layer(part.space, f"{where}.space")
        groups.append(Group(combinations, keys, Sweep(part.sweep, f"{where}.sweep"), space))
    names = Counter((one.name, one.conditioning) for group in groups for one in group.combinations if one.name)
    if twice := [name for (name, _), count in names.items() if count > 1]:
        raise UserError(f"{file or 'run'}: two entries are named '{twice[0]}'.")
    return groups


def _entries(group: Group, sweep: Sweep, block: Block, scale: str, layers: list[Layer]) -> Iterator[Entry]:
    """A model that does not take a swept key gets one entry for all its values."""
    for model, sampler, conditioning, name in group.combinations:
        seen = set()
        for general, own in product(sweep.layers(of_protocols=False), group.sweep.layers(of_protocols=False)):
            stack = [*layers, general, own]
            entry = plan_entry(model, sampler, conditioning, scale, block.data.plugin.spec, stack, name)
            keys = [_unaimed(key) for key in sweep.taken(general) | group.sweep.taken(own)]
            swept = {key: entry.value_of(key) for key in keys}
            if entry.train.parameters and (widths := {f"model.{name}" for name in model.spec.width} & swept.keys()):
                raise UserError(f"{min(widths)} is set by train.parameters, so it cannot be swept.")
            if repr(swept) not in seen:
                seen.add(repr(swept))
                yield replace(entry, swept=swept, selector=_selector(entry, block.metrics, layers))


def _unaimed(key: str) -> str:
    """`model.simvp.width` is `model.width` to the model that it is aimed at."""
    return f"{key.partition('.')[0]}.{key.rpartition('.')[2]}"


def _selector(entry: Entry, metrics: list[MetricPlan], layers: list[Layer]) -> MetricPlan | None:
    name = entry.train.select
    if name in ("last", "best"):
        return None
    known = [*(metric.name for metric in metrics), *(item.name for item in installed() if item.kind == "metric")]
    choose("train.select", name, ["last", "best", *known])
    if all(metric.name != name for metric in metrics):
        metrics = plan_metrics([name], layers)
    metric = next(metric for metric in metrics if metric.name == name)
    if metric.plugin.spec.better is None:
        raise UserError(f"{name} has no better direction, so train.select cannot use it.")
    check_metrics([metric], name, entry.predict.samples)
    return replace(metric, asked=True)


def _combine(part: EntryPart, control: bool, tell: Callable[[str], None]) -> Iterator[Combination]:
    models = [resolve(ModelSpec, given) for given in part.model]
    samplers = [resolve(SamplerSpec, given) for given in part.sampler]
    if samplers and not any(model.spec.recurrent for model in models):
        raise UserError(f"The sampler {samplers[0].name} needs a recurrent model, and {models[0].name} is not one.")
    for conditioning in part.conditioning:
        if all(lacking := [lacking_condition(model.spec, conditioning) for model in models]):
            raise UserError(f"{models[0].name} takes no {lacking[0]}, so it cannot be run under {conditioning}.")
    for model, conditioning in product(models, part.conditioning):
        if condition := lacking_condition(model.spec, conditioning):
            tell(f"Left out: {model.name} under {conditioning}, since it takes no {condition}.")
            continue
        name = f"{part.name} ({model.name})" if part.name and len(models) > 1 else part.name
        if not model.spec.recurrent:
            if samplers:
                tell(f"Left out: {model.name} with a sampler, since it is not recurrent. It runs once, with none.")
            yield Combination(model, None, conditioning, name)
            continue
        for sampler in samplers or [find(SamplerSpec, model.spec.sampler)]:
            full_name = f"{name} ({sampler.name})" if name and len(samplers) > 1 else name
            yield Combination(model, sampler, conditioning, full_name)
        if control and samplers and all(sampler.name != CONTROL for sampler in samplers):
            yield Combination(model, find(SamplerSpec, CONTROL), conditioning, None)
