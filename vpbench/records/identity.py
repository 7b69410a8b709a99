"""What a training's weights depend on, and the hashes that name runs, evaluations and rows."""

import json
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any

from vpbench.conditioning import LABEL
from vpbench.hashing import digest

Settings = dict[str, Any]
"""Values under their `--set` keys."""


def shown_value(value: Any) -> str:
    if isinstance(value, float) and value >= 1e6:
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value)


def setting_words(settings: Settings) -> str:
    """As they stand in a row's name."""
    return ", ".join(f"{key.removeprefix('model.')}={shown_value(settings[key])}" for key in sorted(settings))


@dataclass(frozen=True)
class PluginIdentity:
    name: str
    revision: int | None = None
    options: Settings = field(default_factory=dict)
    """Those that differ from their defaults."""
    code: str | None = None
    """The digest of its source, if that is being worked on."""
    weights: list[str] = field(default_factory=list)
    """The digests of its pretrained weights."""


@dataclass(frozen=True)
class TrainingIdentity:
    """All that a training's result depends on, besides the seed."""

    data: str
    conditioning: str
    revision: int | None = None
    model: PluginIdentity | None = None
    sampler: PluginIdentity | None = None
    train: Settings = field(default_factory=dict)
    conditions: dict[str, str] = field(default_factory=dict)
    """The digest of each condition's values in the training data."""
    data_code: str | None = None
    """The digest of a clip generator's source, if that is being worked on."""
    selected_on: list[Any] | None = None
    """The validation clips and the prediction options, where they choose the checkpoint."""
    submitted: str | None = None
    """The name of predictions that were made elsewhere."""

    def flat(self) -> Settings:
        """The form that is hashed and stored. A part at its default has no key, so a new part changes no id."""
        keys: Settings = {
            "data": self.data,
            "conditioning": self.conditioning,
            "revision": self.revision,
            "code.dataset": self.data_code,
            "selected_on": self.selected_on,
            "submitted": self.submitted,
        }
        for name, values in self.conditions.items():
            keys["labels" if name == LABEL else f"condition.{name}"] = values
        options = dict(self.train)
        for kind, plugin in (("model", self.model), ("sampler", self.sampler)):
            if plugin:
                keys[kind] = plugin.name
                keys[f"revision.{kind}"] = plugin.revision
                keys[f"code.{kind}"] = plugin.code
                keys[f"weights.{kind}"] = plugin.weights or None
                options |= plugin.options
        present = {key: value for key, value in keys.items() if value is not None}
        return dict(sorted((present | options).items()))

    @classmethod
    def from_flat(cls, keys: Settings) -> TrainingIdentity:
        def section(name: str) -> Settings:
            return {key: value for key, value in keys.items() if key.startswith(f"{name}.")}

        def plugin(kind: str) -> PluginIdentity | None:
            if keys.get(kind) is None:
                return None
            return PluginIdentity(
                name=keys[kind],
                revision=keys.get(f"revision.{kind}"),
                options=section(kind),
                code=keys.get(f"code.{kind}"),
                weights=keys.get(f"weights.{kind}", []),
            )

        conditions = {key.removeprefix("condition."): value for key, value in section("condition").items()}
        if "labels" in keys:
            conditions[LABEL] = keys["labels"]
        return cls(
            data=keys["data"],
            conditioning=keys["conditioning"],
            revision=keys.get("revision"),
            model=plugin("model"),
            sampler=plugin("sampler"),
            train=section("train"),
            conditions=conditions,
            data_code=keys.get("code.dataset"),
            selected_on=keys.get("selected_on"),
            submitted=keys.get("submitted"),
        )

    def code(self) -> dict[str, str | None]:
        return {
            "dataset": self.data_code,
            "model": self.model.code if self.model else None,
            "sampler": self.sampler.code if self.sampler else None,
        }

    def released(self) -> TrainingIdentity:
        """The same for all versions of code that is being worked on."""
        return replace(
            self,
            data_code=None,
            model=replace(self.model, code=None) if self.model else None,
            sampler=replace(self.sampler, code=None) if self.sampler else None,
        )

    def pretrained_on(self) -> list[Any]:
        """The digests of the files that it starts from."""
        start = [self.train["train.init_from"]] if "train.init_from" in self.train else []
        return start + (self.model.weights if self.model else [])


VERSION_DIGITS = 10
"""Versions of a run that differ only in edited code share this many digits of their ids."""


def run_id(training: TrainingIdentity, seed: int) -> str:
    return digest([training.released().flat(), seed])[:VERSION_DIGITS] + digest(training.flat())[:6]


def evaluation_id(protocol_id: str, prediction: Settings) -> str:
    return digest([protocol_id, prediction])


@dataclass(frozen=True)
class RowIdentity:
    """The same for all seeds of an entry, and on every protocol."""

    training: TrainingIdentity
    prediction: Settings
    """The options that affect only prediction, where they differ from their defaults."""

    @property
    def key(self) -> str:
        return digest([self.training.flat(), self.prediction])

    def flat(self) -> Settings:
        return self.training.flat() | self.prediction

    def without(self, keys: Container[str]) -> RowIdentity:
        """As if those settings were at their defaults."""

        def rest(settings: Settings) -> Settings:
            return {key: value for key, value in settings.items() if key not in keys}

        return RowIdentity(TrainingIdentity.from_flat(rest(self.training.flat())), rest(self.prediction))

    def differences(self, other: RowIdentity) -> list[str]:
        ours, theirs = self.flat(), other.flat()
        return [key for key in sorted(ours | theirs) if ours.get(key) != theirs.get(key)]
