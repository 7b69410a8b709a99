"""An entry: a model, a sampler, a conditioning and their options; and the identity of its training and prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from vpbench.api import DatasetSpec, ModelSpec, SamplerSpec, Task, UserError
from vpbench.api.specs import Spec
from vpbench.conditioning import ANY, LABEL, conditions_of
from vpbench.data.fingerprints import content_digests
from vpbench.data.protocol import Protocol
from vpbench.plan.datasets import scale_layers
from vpbench.plan.overrides import Layer, describe, paths_in, resolve
from vpbench.plan.settings import HOW_IT_RUNS, VALIDATION, Predict, Train
from vpbench.plan.spaces import Space
from vpbench.records.identity import PluginIdentity, Settings, TrainingIdentity, setting_words
from vpbench.records.schema import Treatment
from vpbench.registry.installed import Plugin

if TYPE_CHECKING:
    from vpbench.plan.metrics import MetricPlan

TRAINING_REVISION = 1
"""Raise it whenever the same settings would train other weights."""


@dataclass(frozen=True)
class Entry:
    model: Plugin[ModelSpec]
    model_options: Any
    sampler: Plugin[SamplerSpec] | None
    sampler_options: Any
    conditioning: str
    train: Train
    predict: Predict
    name: str | None = None
    selector: MetricPlan | None = None
    """The metric that `train.select` names, unless that is MSE."""
    swept: Settings = field(default_factory=dict)
    """Its values of the keys that are swept."""
    space: Space = field(default_factory=dict)
    """What `--tune` searches."""
    settled_steps: int | None = None
    """Where the steps do not follow from the settings alone."""
    treatment: Treatment = field(default_factory=Treatment)
    validation_given: bool = False
    """Whether the user said how much to validate."""

    @property
    def plugins(self) -> list[Plugin[Any]]:
        return [self.model, self.sampler] if self.sampler else [self.model]

    @property
    def row_name(self) -> str:
        name = self.name or " + ".join(plugin.name for plugin in self.plugins)
        return f"{name} ({setting_words(self.swept)})" if self.swept else name

    @property
    def title(self) -> str:
        name = self.row_name
        conditions = conditions_of(self.conditioning)
        return f"{name} with {' and '.join(conditions)}" if conditions else name

    @property
    def steps(self) -> int:
        if not self.model.spec.trained:
            return 0
        if self.settled_steps is not None:
            return self.settled_steps
        if self.train.steps is not None:
            return self.train.steps
        return -(-(self.train.clips or 0) // self.train.batch_size)

    @property
    def trains(self) -> bool:
        """Whether it takes gradient steps, which is known before their number is."""
        return bool(self.steps or self.train.epochs or self.train.flop)

    @property
    def runs_once(self) -> bool:
        """Whether no seed can change its result."""
        spec = self.model.spec
        only_evaluated = not self.trains and isinstance(self.train.init_from, Path)
        return not spec.stochastic and (not spec.trained or only_evaluated)

    def seeds(self, asked: int) -> int:
        if isinstance(self.train.init_from, tuple):
            return len(self.train.init_from)
        return 1 if self.runs_once else asked

    def start_file(self, seed: int) -> Path | None:
        start = self.train.init_from
        return start[seed] if isinstance(start, tuple) else start

    def _options(self) -> dict[str, Any]:
        return {"model": self.model_options, "sampler": self.sampler_options, "train": self.train, "eval": self.predict}

    def value_of(self, key: str) -> Any:
        """As JSON would hold it."""
        section, _, name = key.partition(".")
        return to_jsonable_python(getattr(self._options()[section], name))

    def with_keys(self, keys: Settings, origin: str = "vpbench") -> Entry:
        """The same with other `model.*`, `sampler.*` or `train.*` values, which are checked."""
        options = self._options()
        for section in {key.partition(".")[0] for key in keys}:
            old = options[section]
            present = Layer({f"{section}.{name}": getattr(old, name) for name in old.model_fields_set}, origin)
            options[section] = resolve(type(old), section, self.model.name, [present, Layer(keys, origin)])
        return replace(self, model_options=options["model"], sampler_options=options["sampler"], train=options["train"])

    def check(self, task: Task, dataset: str) -> None:
        check_labels(self.conditioning, task, dataset)
        check_task(self.model.spec, task, self.model_options)
        if self.sampler:
            check_task(self.sampler.spec, task, self.sampler_options)

    def files(self) -> dict[Path, str]:
        """Those that its plugins read, with the digests by which they count in its identity."""
        paths = [weights.path() for weights in self.model.spec.weights]
        for options in filter(None, (self.model_options, self.sampler_options)):
            paths += [path.expanduser().absolute() for _, value in options for path in paths_in(value)]
        return {path: content_digests([path])[0] for path in paths}

    def training_settings(self) -> Settings:
        """Every resolved setting that the training reads."""
        settings = self._model_keys(describe(self.model_options, "model").all, at_prediction=False)
        if self.sampler:
            settings |= describe(self.sampler_options, "sampler").all
        if self.model.spec.trained:
            settings |= describe(self.train, "train").all
        return settings

    def prediction_settings(self) -> Settings:
        own = self._model_keys(describe(self.model_options, "model").all, at_prediction=True)
        return own | describe(self.predict, "eval").all

    def prediction_identity(self) -> Settings:
        """What the predictions depend on besides the weights."""
        keys = self._model_keys(describe(self.model_options, "model").changed, at_prediction=True)
        keys |= describe(self.predict, "eval").changed
        keys.pop("eval.batch_size", None)
        return keys

    def training_identity(self, protocol: Protocol) -> TrainingIdentity:
        options = self._model_keys(describe(self.model_options, "model").changed, at_prediction=False)
        weights = [content_digests([weights.path()])[0] for weights in self.model.spec.weights]
        sampler = selected_on = None
        if self.sampler:
            changed = describe(self.sampler_options, "sampler").changed
            sampler = PluginIdentity(self.sampler.name, self.sampler.spec.revision, changed, self.sampler.code)
        if self.selector:
            selected_on = [protocol.validation.id, self.prediction_identity(), self.selector.score().definition]
        elif self.train.select == "best":
            prediction = {key: value for key, value in self.prediction_identity().items() if key != "eval.samples"}
            selected_on = [protocol.validation.id, prediction]
        condition_ids = protocol.condition_ids | {LABEL: protocol.train.labels_id}
        return TrainingIdentity(
            data=protocol.training_id,
            conditioning=self.conditioning,
            revision=TRAINING_REVISION,
            model=PluginIdentity(self.model.name, self.model.spec.revision, options, self.model.code, weights),
            sampler=sampler,
            train=self._train_identity(protocol.task(self.conditioning)),
            conditions={name: condition_ids[name] for name in conditions_of(self.conditioning)},
            data_code=protocol.generator_code,
            selected_on=selected_on,
        )

    def _train_identity(self, task: Task) -> Settings:
        if not self.model.spec.trained:
            return {}
        ignored = {"clips", "epochs", "flop", "parameters", *HOW_IT_RUNS}
        if self.train.select == "last":
            ignored |= VALIDATION
        accumulates = self.steps and self.train.accumulate > 1  # only then is the model built, and torch loaded
        if accumulates and self.model.load()(task, self.model_options).uses_batch_statistics():
            ignored.remove("accumulate")
        changed = describe(self.train, "train").changed
        keys = {key: value for key, value in changed.items() if key.removeprefix("train.") not in ignored}
        if isinstance(files := keys.get("train.init_from"), list) and len(set(files)) < len(files):
            raise UserError("Two files of train.init_from hold the same weights, so they are not two seeds.")
        return keys | {"train.steps": self.steps, "train.batch_size": self.train.batch_size}

    def _model_keys(self, keys: Settings, *, at_prediction: bool) -> Settings:
        late = {f"model.{name}" for name in self.model_options.at_prediction()}
        return {key: value for key, value in keys.items() if (key in late) == at_prediction}


def check_labels(conditioning: str, task: Task, dataset: str) -> None:
    if LABEL in conditions_of(conditioning) and not task.classes:
        raise UserError(
            f"{dataset} has no labels, so it cannot be run under {conditioning}. "
            "Leave that conditioning out, or put each class's videos into a sub-folder of its own."
        )


def lacking_condition(spec: ModelSpec, conditioning: str) -> str | None:
    """The first of the conditions that the model does not take."""
    for name in conditions_of(conditioning):
        taken = spec.labels if name == LABEL else name in spec.conditions or ANY in spec.conditions
        if not taken:
            return name
    return None


def check_task(spec: Spec, task: Task, options: Any) -> None:
    if spec.check and (reason := spec.check(task, options)):
        raise UserError(f"{spec.name} cannot take these clips: {reason.rstrip('.')}.")


def idle_prediction_keys(spec: ModelSpec) -> list[str]:
    """The `eval.*` keys that would have no effect on this model."""
    keys = []
    if not spec.stochastic:
        keys.append("samples")
    if not spec.trained:
        keys.append("precision")
    return keys


def plan_entry(
    model: Plugin[ModelSpec],
    sampler: Plugin[SamplerSpec] | None,
    conditioning: str,
    scale: str,
    dataset: DatasetSpec | None,
    layers: Sequence[Layer],
    name: str | None = None,
) -> Entry:
    spec = model.spec
    presets = scale_layers(spec, scale, dataset)
    validation_given = spec.trained and any(layer.take(["train", f"train.{spec.name}"], VALIDATION) for layer in layers)
    layers = [*presets, *layers]
    # A key that would have no effect on this model is not offered, so that it is refused unless another takes it.
    idle = [] if spec.recurrent else ["checkpoint_activations"]
    train = resolve(Train, "train", spec.name, layers, without=idle) if spec.trained else Train()
    if train.select != "last" and not train.validations:
        raise UserError(f"train.select={train.select} needs train.validations above 0.")
    entry = Entry(
        model,
        resolve(spec.options, "model", spec.name, layers),
        sampler,
        sampler and resolve(sampler.spec.options, "sampler", sampler.name, layers),
        conditioning,
        train,
        resolve(Predict, "eval", spec.name, layers, without=idle_prediction_keys(spec)),
        name,
        validation_given=validation_given,
    )
    for preset in presets[1:]:
        preset.offered |= {key for key in preset.values if key.startswith("sampler.")}  # for samplers not chosen
        preset.check_all_taken()
    if dataset and f"{scale}:{dataset.name}" in spec.tuned_on:
        recipe = resolve(Train, "train", spec.name, presets)
        entry.treatment.tuned_recipe = (train.lr, train.muon) == (recipe.lr, recipe.muon)
    return entry
