"""`run`: plan, train, evaluate, and return the leaderboard."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vpbench.commands import distortions
from vpbench.commands.conclusion import conclude, output_folder, teller
from vpbench.errors import UserError
from vpbench.launch.carry_out import Launch, carry_out
from vpbench.plan import grid
from vpbench.plan.datasets import check_root_used
from vpbench.plan.distortions import plan_distortions
from vpbench.plan.loggers import plan_loggers
from vpbench.plan.overrides import Keys, read_overrides
from vpbench.plan.planner import Planner
from vpbench.plan.runs import Reuse
from vpbench.plan.spaces import read_space
from vpbench.plan.study import Study, listed, read_study, validate
from vpbench.plan.sweeps import read_sweep
from vpbench.registry.versions import one_version
from vpbench.tables.leaderboard import Leaderboard
from vpbench.tuning.terms import settle_all
from vpbench.tuning.trials import tune_rows


@one_version()
def run(
    study: str | Path | None = None,
    *,
    model: Any = None,
    sampler: Any = None,
    conditioning: str | Sequence[str] | None = None,
    dataset: Any = None,
    data_root: str | Path | None = None,
    seeds: int | None = None,
    metric: Any = None,
    scale: str | None = None,
    split: str | None = None,
    primary: str | None = None,
    control: bool | None = None,
    set: Keys = None,
    sweep: Keys = None,
    tune: int | None = None,
    tune_on: str | None = None,
    space: Keys = None,
    logger: Any = None,
    out: str | Path = "runs",
    device: str = "auto",
    jobs: int | None = None,
    launcher: str = "local",
    slurm: Keys = None,
    dry_run: bool = False,
    retrain: bool = False,
    reuse_stale: bool = False,
) -> Leaderboard | str:
    """Do what is missing of a study, or of the grid that the arguments form.

    Returns the leaderboard of its protocols; for a dry run or a Slurm submission, a summary as text.
    """
    loggers, overrides = plan_loggers(listed(logger), read_overrides(set))
    launch, folder, tell = Launch(device, jobs, launcher, slurm, loggers), output_folder(out), teller()
    flags: dict[str, Any] = {"seeds": seeds, "scale": scale, "split": split, "primary": primary, "control": control}
    flags |= {"tune": tune, "tune_on": tune_on}
    entry = {"model": listed(model), "sampler": listed(sampler), "conditioning": listed(conditioning)}
    stated = read_study(Path(study).expanduser()) if study else Study()
    flags |= {"sweep": stated.sweep | read_sweep(sweep), "space": stated.space | read_space(space)}
    wanted = _merge(stated, flags, entry, listed(dataset), data_root, listed(metric))
    searches = wanted.tune_on or wanted.space or any(part.space for part in wanted.entries)
    if searches and not wanted.tune and tune != 0:
        raise UserError("A space, or a metric to tune on, needs a search: add --tune 8, or tune = 8 in the study.")
    file, root = str(study) if study else None, Path(data_root) if data_root else None
    if wanted.distortions:
        plans = plan_distortions(wanted, overrides, str(study), tell)
        check_root_used(root, [plan.source for plan in plans])
        if dry_run:
            return distortions.preview(plans)
        return distortions.run_distortions(plans, wanted.description, folder, launch, tell, again=retrain)
    blocks = grid.expand(wanted, overrides, file, tell)
    check_root_used(root, [block.data for block in blocks])
    planner = Planner(folder, Reuse(retrain, reuse_stale), tell)
    if dry_run:
        from vpbench.commands.dry_run import preview

        return preview(blocks, planner, wanted, file, launch)
    for block in blocks:
        settle_all(block, wanted)
        planner.add(block, wanted, file)
    if wanted.tune:
        # The plan so far is only a check: a mistake in the study must not wait for the end of the search.
        if submitted := tune_rows(blocks, wanted.scale, folder, planner.reuse, launch, tell):
            return submitted
        planner = Planner(folder, planner.reuse, tell)
        for block in blocks:
            planner.add(block, wanted, file)
    result = carry_out(planner.plan, launch, tell)
    return result.submitted or conclude(planner.plan, result.failures, tell)


def _merge(
    study: Study, flags: dict[str, Any], entry: dict[str, list[Any]], datasets: list[Any], root: Any, metrics: list[Any]
) -> Study:
    """Flags win over the file."""
    content = dict(study) | {key: value for key, value in flags.items() if value is not None}
    entry = {key: values for key, values in entry.items() if values}
    content["entries"] = [entry] if "model" in entry else [dict(part) | entry for part in study.entries]
    if "model" in entry:
        content |= {"baseline": None, "contrasts": []}
    for_all: dict[str, Any] = {}
    if root:
        for_all["data_root"] = root
    if flags["seeds"] is not None:
        for_all["seeds"] = None  # a protocol's own number gives way too
    protocols = [{"dataset": dataset} for dataset in datasets] or [dict(part) for part in study.protocols]
    content["protocols"] = [part | for_all for part in protocols]
    content["metrics"] = [*study.metrics, *metrics]
    return validate(content, None)
