"""A study's `horizons`: the clips on which its rows are scored besides those of the horizon that they train on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from vpbench.conditioning import series_of
from vpbench.data.protocol import EvaluationSet
from vpbench.plan.grid import Block
from vpbench.plan.study import Study
from vpbench.plan.training_data import TrainingFootage, refuse_seen
from vpbench.records.identity import Settings


@dataclass(frozen=True)
class OtherHorizon:
    clips: EvaluationSet
    settings: Settings


def other_horizons(block: Block, study: Study, footage: TrainingFootage) -> Iterator[OtherHorizon]:
    """They are the protocols that `evaluate` makes for these horizons."""
    trained = block.protocol(study.split)
    series = tuple(sorted({name for entry in block.entries for name in series_of(entry.conditioning)}))
    for horizon in sorted(set(study.horizons) - {trained.info.horizon}):
        plan = replace(block.data, options=block.data.options.model_copy(update={"horizon": horizon}))
        dataset = plan.dataset(decode=block.decode)
        if study.split == "test":  # longer clips may split the footage elsewhere
            refuse_seen(footage.footprints, dataset, f"At horizon {horizon}, the training on {trained.info.dataset}")
        clips = plan.evaluation_set(dataset, study.split, trained.training_id, series)
        info = clips.info.model_copy(update={"trained_on": trained.clip_format()})
        yield OtherHorizon(replace(clips, info=info, history=trained.history), plan.settings())
