"""An update's loss on a batch, as named terms."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vpbench.api import Loss, Model, RecurrentModel, Update, UserError
from vpbench.api.calling import asks_for, call
from vpbench.plan.entries import Entry
from vpbench.runtime.batches import Batch
from vpbench.train.modes import evaluation_mode
from vpbench.train.rollout import rollout_loss


class Losses(NamedTuple):
    total: Tensor
    logged: dict[str, Tensor]
    """The named terms, under `loss/`, and a sampler's ε."""


class Stage(NamedTuple):
    """Where the training stands, and the sampler's ε for each clip and slot if it has been asked already."""

    progress: float | Tensor
    in_context: Tensor | None = None
    in_future: Tensor | None = None


class Objective(nn.Module):
    """The loss as a module's `forward`, which is what DistributedDataParallel wraps."""

    def __init__(self, model: Model, entry: Entry, update: Update) -> None:
        super().__init__()
        self.model: Any = model
        self.update, self.recompute = update, entry.train.checkpoint_activations
        rolls_out = update.loss is None and isinstance(model, RecurrentModel)
        self.sampler = entry.sampler.load()(entry.sampler_options) if entry.sampler and rolls_out else None
        self.stochastic = entry.model.spec.stochastic

    def stage(self, batch: Batch, progress: float, draws: Tensor, run: Callable[..., Tensor]) -> Stage:
        """What `forward` needs besides the batch. If that takes the model, it is called as `run(function, *inputs)`."""
        return Stage(progress)

    def forward(self, batch: Batch, stage: Stage, draws: Tensor) -> Losses:
        """`draws` are the sampler's uniform numbers."""
        if self.sampler:
            loss, epsilons = self.rollout_loss(batch, stage, draws)
        else:
            if batch.mask is not None and not asks_for(self.update.loss or self.model.loss, "mask"):
                batch = self._completed(batch, batch.mask)
            loss, epsilons = self.own_loss(batch, stage.progress), {}
        terms = list(loss.values()) if isinstance(loss, Mapping) else [loss]
        if not terms or not all(isinstance(term, Tensor) and term.numel() == 1 for term in terms):
            raise UserError("A loss must be one number, or a dict of such: take the mean over the batch.")
        named = {f"loss/{name}": term.detach() for name, term in loss.items()} if isinstance(loss, Mapping) else {}
        return Losses(sum(terms[1:], terms[0]), named | epsilons)

    def rollout_loss(self, batch: Batch, stage: Stage, draws: Tensor) -> tuple[Loss, dict[str, Tensor]]:
        assert self.sampler is not None
        return rollout_loss(self.model, self.sampler, batch, float(stage.progress), draws, self.recompute)

    def own_loss(self, batch: Batch, progress: float | Tensor) -> Loss:
        context, future = batch.split(self.model.task.context)
        standard = {"context": context, "future": future, "label": batch.label}
        loss = self.update.loss or self.model.loss
        return call(loss, standard, batch.other_conditions, progress=progress, mask=batch.mask)

    @torch.no_grad()
    def _completed(self, batch: Batch, mask: Tensor) -> Batch:
        """The batch, with the model's own prediction for missing truth: the E-step of expectation-maximisation.

        An error has no gradient there, and a generative model is fitted to a draw of its own.
        """
        model = self.model
        context, future = batch.split(model.task.context)
        seen, valid = mask.tensor_split([model.task.context], 1)
        # Sampling is slow. A hole that lasts through the clip, as beyond a radar's reach, stays neutral instead.
        if self.stochastic and bool((mask == mask[:, :1]).all()):
            return batch
        generators = [torch.Generator().manual_seed(seed) for seed in torch.randint(2**62, (len(future),)).tolist()]
        standard = {"context": context.clone(), "horizon": future.shape[1], "label": batch.label}
        with evaluation_mode(model):
            pred = call(model.predict, standard | {"generators": generators}, batch.other_conditions, mask=seen)
        torch.clear_autocast_cache()  # it now holds casts of the weights through which no gradient would flow
        return replace(batch, frames=torch.cat([context, future.where(valid, pred.float())], 1))
