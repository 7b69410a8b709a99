"""Finding the mistakes that need torch to be found, before anything trains."""

from collections.abc import Sequence

from vpbench.errors import UserError
from vpbench.evaluate.scoring import build_metric
from vpbench.machine import world_size
from vpbench.plan.runs import Run
from vpbench.train import models


def preflight(runs: Sequence[Run]) -> None:
    metrics = {m.score().definition: m for run in runs for scoring in run.scorings for m in scoring.metrics}
    for metric in metrics.values():
        build_metric(metric)
    for run in {id(run.entry): run for run in runs}.values():
        entry = run.entry
        for plugin in filter(None, (entry.model, entry.sampler)):
            plugin.load()
        if entry.steps and entry.train.batch_size < world_size():
            raise UserError(f"train.batch_size={entry.train.batch_size} is too small for {world_size()} processes.")
        if entry.train.init_from:
            task = run.protocol.task(entry.conditioning)
            models.import_weights(models.new_model(entry.model, entry.model_options, task, 0), entry.train.init_from)
