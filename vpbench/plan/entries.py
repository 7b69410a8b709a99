"""An entry: a model, a sampler, a conditioning and their options; and the identity of its training and prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vpbench.api import ModelSpec, SamplerSpec, Task, UserError
from vpbench.api.specs import Spec
from vpbench.data.protocol import Protocol
from vpbench.plan.datasets import scale_layers
from vpbench.plan.overrides import Layer, describe, resolve
from vpbench.plan.settings import HOW_IT_RUNS, WATCHING, Predict, Train
from vpbench.records.schema import Conditioning, Settings
from vpbench.registry.installed import Plugin

TRAINING_REVISION = 1
"""Raise it whenever the same settings would train other weights."""


@dataclass(frozen=True)
class Entry:
    model: Plugin[ModelSpec]
    model_options: Any
    sampler: Plugin[SamplerSpec] | None
    sampler_options: Any
    conditioning: Conditioning
    train: Train
    predict: Predict
    name: str | None = None

    @property
    def title(self) -> str:
        name = self.name or " + ".join(plugin.name for plugin in (self.model, self.sampler) if plugin)
        return f"{name} with label" if self.conditioning == "frames+label" else name

    @property
    def steps(self) -> int:
        if not self.model.spec.trained:
            return 0
        return (
            self.train.steps if self.train.steps is not None else -(-(self.train.clips or 0) // self.train.batch_size)
        )

    @property
    def runs_once(self) -> bool:
        """Whether no seed can change its result."""
        spec = self.model.spec
        return not spec.stochastic and (not spec.trained or (self.steps == 0 and self.train.init_from is not None))

    def check(self, task: Task, dataset: str) -> None:
        check_labels(self.conditioning, task, dataset)
        check_task(self.model.spec, task, self.model_options)
        if self.sampler:
            check_task(self.sampler.spec, task, self.sampler_options)

    def settings(self) -> tuple[Settings, Settings]:
        """Every resolved setting: those of the training, and those that only affect prediction."""
        return self._divide(0)

    def identities(self, protocol: Protocol, data_code: str | None) -> tuple[Settings, Settings]:
        """What the weights depend on besides the seed, and what the predictions depend on besides the weights."""
        training, prediction = self._divide(1)
        choosing = self.train.select == "best"
        ignored = {"clips", *HOW_IT_RUNS, *(() if choosing else WATCHING)}
        training = {key: value for key, value in training.items() if key.removeprefix("train.") not in ignored}
        prediction.pop("eval.batch_size", None)
        training |= {"data": protocol.training_id, "conditioning": self.conditioning, "revision": TRAINING_REVISION}
        if self.conditioning == "frames+label":
            training["labels"] = protocol.train.labels_id
        if self.model.spec.trained:
            training |= {"train.steps": self.steps, "train.batch_size": self.train.batch_size}
        if choosing:
            training["selected_on"] = [
                protocol.validation.id,
                {k: v for k, v in prediction.items() if k != "eval.samples"},
            ]
        for plugin in filter(None, (self.model, self.sampler)):
            training |= {plugin.spec.kind: plugin.name, f"revision.{plugin.spec.kind}": plugin.spec.revision}
            training |= {f"code.{plugin.spec.kind}": plugin.code} if plugin.code else {}
        training |= {"code.dataset": data_code} if data_code else {}
        return dict(sorted(training.items())), prediction

    def _divide(self, which: int) -> tuple[Settings, Settings]:
        training = describe(self.model_options, "model")[which]
        late = [f"model.{name}" for name in self.model_options.at_prediction()]
        prediction = {key: training.pop(key) for key in late if key in training} | describe(self.predict, "eval")[which]
        if self.sampler:
            training |= describe(self.sampler_options, "sampler")[which]
        if self.model.spec.trained:
            training |= describe(self.train, "train")[which]
        return training, prediction


def check_labels(conditioning: Conditioning, task: Task, dataset: str) -> None:
    if conditioning == "frames+label" and not task.classes:
        raise UserError(
            f"{dataset} has no labels, so it cannot be run under frames+label. "
            "Leave that conditioning out, or put each class's videos into a sub-folder of its own."
        )


def check_task(spec: Spec, task: Task, options: Any) -> None:
    if spec.check and (reason := spec.check(task, options)):
        raise UserError(f"{spec.name} cannot take these clips: {reason.rstrip('.')}.")


def plan_entry(
    model: Plugin[ModelSpec],
    sampler: Plugin[SamplerSpec] | None,
    conditioning: Conditioning,
    scale: str,
    dataset: str,
    layers: Sequence[Layer],
    name: str | None = None,
) -> Entry:
    spec = model.spec
    presets = scale_layers(spec, scale, dataset)
    layers = [*presets, *layers]
    # A key that would have no effect on this model is not offered, so that it is refused unless another takes it.
    idle = [] if spec.recurrent else ["checkpoint_activations"]
    train = resolve(Train, "train", spec.name, layers, without=idle) if spec.trained else Train()
    if train.select == "best" and not train.validations:
        raise UserError("train.select=best needs train.validations above 0.")
    if train.init_from:
        train = train.model_copy(update={"init_from": train.init_from.expanduser().absolute()})
    unused = ([] if spec.stochastic else ["samples"]) + ([] if spec.trained else ["precision"])
    entry = Entry(
        model,
        resolve(spec.options, "model", spec.name, layers),
        sampler,
        sampler and resolve(sampler.spec.options, "sampler", sampler.name, layers),
        conditioning,
        train,
        resolve(Predict, "eval", spec.name, layers, without=unused),
        name,
    )
    for preset in presets[1:]:
        preset.offered |= {key for key in preset.values if key.startswith("sampler.")}  # for samplers not chosen
        preset.check_all_taken()
    return entry
