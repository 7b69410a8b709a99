"""Checks for models."""

import itertools
from dataclasses import replace

import torch
from safetensors.torch import load
from torch import Tensor

from vpbench.api import Model, SamplerSpec, Task, Update
from vpbench.api.calling import call
from vpbench.api.task import Condition, ConditionKind
from vpbench.conditioning import ACTIONS, ANY, FRAMES, JOINTS, LABEL, TIME
from vpbench.data.clips import Clip, TrainingClips
from vpbench.plan.entries import plan_entry
from vpbench.records.pairing import CONTROL
from vpbench.registry.installed import find
from vpbench.runtime.batches import Batch
from vpbench.runtime.meta import META
from vpbench.runtime.seeding import seed_globals
from vpbench.testing.contract import CPU, NotApplicableError, Subject, blobs, require, same
from vpbench.testing.devices import stand_in_gpu
from vpbench.train.checkpoints import serialise
from vpbench.train.loop import Trainer
from vpbench.train.models import new_model
from vpbench.train.modes import evaluation_mode
from vpbench.train.objective import Objective, Stage
from vpbench.train.updates import updates_of

USUAL = [Task(1, 32, 32, 3, 3), Task(3, 32, 32, 3, 3), Task(1, 64, 64, 10, 10), Task(3, 64, 64, 10, 10)]
OVERFIT_STEPS = 300


def _conditions(names: tuple[str, ...]) -> tuple[Condition, ...]:
    """Made up, and of each usual kind for a model that takes any."""
    kinds: dict[str, ConditionKind] = {ACTIONS: "step", JOINTS: "observed", TIME: "frame"}
    wanted = kinds if ANY in names else names
    return tuple(Condition(name, kinds.get(name, "step"), (0.0,) * 6, (1.0,) * 6) for name in wanted)


class _Trial:
    """A model at its quick size, with two clips."""

    def __init__(self, subject: Subject, task: Task | None = None, seed: int = 0) -> None:
        spec = self.spec = subject.plugin.spec
        sampler = find(SamplerSpec, CONTROL) if spec.recurrent else None
        self.entry = plan_entry(subject.plugin, sampler, FRAMES, "quick", None, [])
        given = [replace(one, conditions=_conditions(spec.conditions)) for one in ([task] if task else USUAL)]
        task = self.task = replace(subject.accepted(given, self.entry.model_options)[0], classes=3 * spec.labels)
        self.model: Model = new_model(subject.plugin, self.entry.model_options, self.task, seed)
        self.clips = blobs(task, 2)
        self.label = torch.tensor([0, 2]) if spec.labels else None
        noise = torch.Generator().manual_seed(0)
        self.conditions = {
            c.name: torch.randn(2, c.length(task.context, task.horizon), c.width, generator=noise)
            for c in self.task.conditions
        }
        if not spec.trained:
            clips, time = blobs(task, 2, seed), self.conditions.get(TIME)
            blocks = [(clips[0], None if time is None else time[0])]
            call(self.model.fit, {"batches": [clips]}, training=lambda: iter(blocks))

    def loss(self, update: Update) -> Tensor:
        seed_globals(CPU, "check")
        draws = torch.rand(2, self.clips.shape[1] - 2, device=self.clips.device)
        batch = Batch(self.clips, self.conditions if self.label is None else self.conditions | {LABEL: self.label})
        return Objective(self.model.train(), self.entry, update)(batch, Stage(update.span[0]), draws).total

    def losses(self) -> Tensor:
        return torch.stack([self.loss(update).reshape(()) for update, _ in updates_of(self.model)])

    @torch.no_grad()
    def predict(self, clips: tuple[int, ...] = (0, 1), noise: int = 0, global_seed: int = 0) -> Tensor:
        seed_globals(CPU, global_seed)
        generators = [torch.Generator().manual_seed(100 * noise + clip) for clip in clips]
        context = self.clips[list(clips), : self.task.context]
        label = None if self.label is None else self.label[list(clips)]
        standard = {"context": context, "horizon": self.task.horizon, "label": label, "generators": generators}
        return call(self.model.eval().predict, standard, {name: v[list(clips)] for name, v in self.conditions.items()})

    def shaken(self) -> _Trial:
        """Layers that start at zero would hide whatever is behind them."""
        with torch.no_grad():
            for parameter in self.model.parameters():
                parameter.add_(torch.randn_like(parameter), alpha=0.03)
        return self

    def to(self, device: torch.device) -> _Trial:
        self.model.to(device)
        self.clips, self.label = self.clips.to(device), None if self.label is None else self.label.to(device)
        self.conditions = {name: values.to(device) for name, values in self.conditions.items()}
        return self

    def check_shapes(self, remedy: str) -> None:
        t, found = self.task, tuple(self.predict().shape)
        expected = 2, t.horizon, t.channels, t.height, t.width
        require(
            found == expected, f"For {t.context} -> {t.horizon} frames it predicted {found}, not {expected}. {remedy}"
        )
        if self.spec.trained:
            self.losses()  # refused unless each is one number


def _each(subject: Subject, tasks: list[Task], remedy: str) -> None:
    for task in subject.accepted(tasks, _Trial(subject).entry.model_options):
        _Trial(subject, task).check_shapes(remedy)


def shapes(subject: Subject) -> None:
    """predict returns (B, horizon, C, H, W) for grey and colour, and loss one number."""
    usual = _Trial(subject).task
    _each(
        subject,
        [usual, replace(usual, channels=3, height=32, width=32, context=3, horizon=2)],
        "Return (B, horizon, C, H, W).",
    )


def odd_sizes(subject: Subject) -> None:
    """Any frame size works (pad, then crop), or is refused by the spec's `check`."""
    _each(subject, [replace(_Trial(subject).task, height=43, width=59)], "Pad the frames, and crop the prediction.")


def other_horizons(subject: Subject) -> None:
    """Any context and horizon work (take them from the task), or are refused by the spec's `check`."""
    usual = _Trial(subject).task
    tasks = [
        replace(usual, context=context, horizon=horizon) for context, horizon in ((5, 20), (20, 5), (10, 7), (1, 1))
    ]
    _each(subject, tasks, "Take the lengths from the task, or refuse them in the spec's `check`.")


def ranges(subject: Subject) -> None:
    """Predictions are finite, and on the scale of [0, 1]."""
    pred = _Trial(subject).predict()
    require(
        pred.isfinite().all(), "Its first predictions are not finite. Look for a division by zero or a log of zero."
    )
    require(
        pred.abs().mean() < 3, f"Its predictions reach {pred.abs().max():.3g}. Frames lie in [0, 1]: scale them back."
    )


def repeatable(subject: Subject) -> None:
    """One seed gives the same weights, loss and predictions."""
    one, other = _Trial(subject).shaken(), _Trial(subject).shaken()
    remedy = "Draw from torch's global generator or from `generators`, and keep no state outside the module."
    require(torch.equal(one.predict(), other.predict()), f"One seed gave two predictions. {remedy}")
    require(not one.spec.trained or torch.equal(one.losses(), other.losses()), f"One seed gave two losses. {remedy}")


def declared_noise(subject: Subject) -> None:
    """A model is random only through `generators`, and only if its spec says stochastic=True."""
    trial = _Trial(subject).shaken()
    first = trial.predict()
    require(
        torch.equal(first, trial.predict(global_seed=1)),
        "predict draws from a global generator. Use each clip's own, from `generators`.",
    )
    varies = not torch.equal(first, trial.predict(noise=1))
    require(
        varies == trial.spec.stochastic,
        f"Its samples {'differ' if varies else 'are all alike'}: set stochastic={varies} in its spec.",
    )


def batch_independent(subject: Subject) -> None:
    """A clip's prediction does not depend on the other clips of its batch."""
    trial = _Trial(subject).shaken()
    require(
        same(trial.predict()[1:], trial.predict((1,))),
        "A clip alone gets another prediction than in a batch. Look for statistics over the batch in evaluation mode, "
        "a wrong reshape, or one generator used for all clips.",
    )


def restores(subject: Subject) -> None:
    """The state dict holds all that a prediction depends on."""
    saved, fresh = _Trial(subject).shaken(), _Trial(subject, seed=1)
    fresh.model.load_state_dict(load(serialise(saved.model.state_dict())))
    require(
        same(saved.predict(), fresh.predict()),
        "Its saved weights predict otherwise. Register every tensor as a parameter or a buffer.",
    )


def uses_conditions(subject: Subject) -> None:
    """Each condition that its spec names can change a prediction."""
    trial = _Trial(subject).shaken()
    first = trial.predict()
    for name, values in dict(trial.conditions).items():
        trial.conditions[name] = -values
        changes = not torch.equal(first, trial.predict())
        trial.conditions[name] = values
        require(
            changes or not trial.spec.trained, f"Other {name} give the same prediction. Use them, or drop the name."
        )


def other_device(subject: Subject) -> None:
    """No tensor stays on the CPU when the model and its clips are on a GPU."""
    trial = _Trial(subject).to(META)
    with stand_in_gpu():
        trial.predict()
        if trial.spec.trained:
            trial.losses()


def _trainable(subject: Subject) -> _Trial:
    if not subject.plugin.spec.trained:
        raise NotApplicableError("it is not trained")
    return _Trial(subject)


def gradients(subject: Subject) -> None:
    """Every parameter gets a finite gradient."""
    trial = _trainable(subject).shaken()
    reached = set()
    for update, parameters in updates_of(trial.model):
        found = torch.autograd.grad(trial.loss(update), parameters, allow_unused=True)
        reached |= {p for p, grad in zip(parameters, found, strict=True) if grad is not None and grad.isfinite().all()}
    idle = [name for name, p in trial.model.named_parameters() if p.requires_grad and p not in reached]
    require(
        not idle, f"No finite gradient reaches {', '.join(idle[:5])}. Remove what is unused, and look for a detach()."
    )


def overfits(subject: Subject) -> None:
    """It can learn one batch: its predictions come to beat a constant (if stochastic, its loss halves)."""
    trial = _trainable(subject)
    videos, turns = trial.clips.movedim(2, 4).numpy(), itertools.cycle([(0, 0), (1, 2)])

    def draw(rng: object) -> Clip:
        clip, label = next(turns)
        return Clip(videos[clip], label, {name: values[clip].numpy() for name, values in trial.conditions.items()})

    keys = {"steps": OVERFIT_STEPS, "batch_size": 2, "warmup": 0.0, "schedule": "constant", "precision": "float32"}
    entry = replace(trial.entry, train=trial.entry.train.model_copy(update=keys))
    trainer = Trainer(trial.model, entry, TrainingClips("", "", draw, None), 0, CPU)
    future, first = trial.clips[:, trial.task.context :], trial.losses().sum().item()
    while trainer.done < OVERFIT_STEPS:
        for _ in range(5):
            trainer.step()
        with evaluation_mode(trial.model), torch.no_grad():
            if (trial.predict() - future).square().mean() < future.var() / 2:
                return
            if trial.spec.stochastic and trial.losses().sum() < first / 2:
                return
    require(
        False,
        f"It did not learn two clips in {OVERFIT_STEPS} steps. Check that loss and predict agree, "
        "that frames stay in [0, 1], and train.lr.",
    )


CHECKS = (
    shapes,
    odd_sizes,
    other_horizons,
    ranges,
    repeatable,
    declared_noise,
    batch_independent,
    restores,
    uses_conditions,
    other_device,
    gradients,
    overfits,
)
