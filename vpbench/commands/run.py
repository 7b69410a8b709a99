"""`run`: plan, train, evaluate, and return the leaderboard."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from vpbench import console, files
from vpbench.errors import RunsFailedError, UserError, choose
from vpbench.machine import rank
from vpbench.plan import grid
from vpbench.plan.datasets import check_root_used
from vpbench.plan.metrics import ALWAYS
from vpbench.plan.overrides import Keys, read_overrides
from vpbench.plan.runs import Planner, Run
from vpbench.plan.study import Study, listed, read_study, validate
from vpbench.records.store import write_claims
from vpbench.tables import board
from vpbench.tables.leaderboard import Leaderboard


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
    out = Path(out).expanduser().absolute()
    _check_launch(out, launcher, jobs, slurm)
    flags = {"seeds": seeds, "scale": scale, "split": split, "primary": primary, "control": control}
    entry = {"model": listed(model), "sampler": listed(sampler), "conditioning": listed(conditioning)}
    wanted = _merge(
        read_study(Path(study)) if study else Study(), flags, entry, listed(dataset), data_root, listed(metric)
    )
    origin = str(study or "run")
    tell: Callable[[str], None] = cache(console.say) if rank() == 0 else lambda message: None  # each message once
    blocks = grid.expand(wanted, read_overrides(set), str(study) if study else None, tell)
    check_root_used(Path(data_root) if data_root else None, [block.data for block in blocks])
    planner = Planner(out, retrain, reuse_stale, tell)
    if dry_run:
        from vpbench.commands.dry_run import preview

        return preview(blocks, planner, wanted, origin, device, jobs)

    claims = []
    for block in blocks:
        protocol = block.data.protocol(block.data.dataset(), wanted.split)
        for note in protocol.info.notes:
            tell(f"{protocol.info.dataset}: {note}")
        claims.append(planner.add(block, protocol, wanted, origin))
    runs = sorted(planner.runs.values(), key=lambda run: (not run.entry.model.spec.trained, run.blank.seed))
    steps = [(run, run.next_step()) for run in runs]
    pending = [run for run, step in steps if step not in ("done", "diverged")]
    failures = [
        f"{run.title}: diverged earlier. --retrain tries it again." for run, step in steps if step == "diverged"
    ]
    tell(f"{len(runs) - len(pending)} of {len(runs)} runs are finished already.")
    if pending:
        from vpbench.launch.preflight import preflight

        preflight(pending)
    for claim in claims if study and rank() == 0 else ():
        write_claims(out, claim)
    if pending and launcher == "slurm":
        from vpbench.launch.slurm import submit_array

        return submit_array(pending, out, device, jobs, read_overrides(slurm))
    failures += _run_here(pending, runs, device, jobs) if pending else []
    return _conclude(out, wanted.primary, {claim.protocol for claim in claims}, failures, tell)


def _check_launch(out: Path, launcher: str, jobs: int | None, slurm: Keys) -> None:
    if choose("launcher", launcher, ("local", "slurm")) == "local" and slurm:
        raise UserError("--slurm needs --launcher slurm.")
    if jobs is not None and jobs < 1:
        raise UserError("--jobs must be at least 1.")
    if not next(path for path in (out, *out.parents) if path.exists()).is_dir():
        raise UserError(f"--out {out} is not a folder.")


def _merge(
    study: Study, flags: dict[str, Any], entry: dict[str, list[Any]], datasets: list[Any], root: Any, metrics: list[Any]
) -> Study:
    """Flags win over the file."""
    content = dict(study) | {key: value for key, value in flags.items() if value is not None}
    entry = {key: values for key, values in entry.items() if values}
    content["entries"] = [entry] if "model" in entry else [dict(part) | entry for part in study.entries]
    if "model" in entry:
        content |= {"baseline": None, "contrasts": []}
    for_all = ({"data_root": root} if root else {}) | ({"seeds": None} if flags["seeds"] is not None else {})
    protocols = [{"dataset": dataset} for dataset in datasets] or [dict(part) for part in study.protocols]
    content["protocols"] = [part | for_all for part in protocols]
    content["metrics"] = [*study.metrics, *metrics]
    if content["primary"] not in [*ALWAYS, *(getattr(metric, "name", metric) for metric in content["metrics"])]:
        content["metrics"].append(content["primary"])
    return validate(content, None)


def _run_here(pending: list[Run], runs: list[Run], device: str, jobs: int | None) -> list[str]:
    from vpbench.launch.local import run_all, share_out

    outcomes = run_all(pending, share_out(device, jobs, runs))
    if any(outcome.status == "interrupted" for _, outcome in outcomes):
        raise KeyboardInterrupt("Stopped, with checkpoints saved. Run the same command again to go on.")
    return [
        f"{run.title}: {outcome.status}. {outcome.message}" for run, outcome in outcomes if outcome.status != "done"
    ]


def _conclude(out: Path, primary: str, protocols: Any, failures: list[str], tell: Callable[[str], None]) -> Leaderboard:
    ours = None
    try:
        with FileLock(out / ".leaderboard.lock"):
            whole = board.build([out], preferred=dict.fromkeys(protocols, primary))
            ours = Leaderboard(whole.only(protocols))
            if rank() == 0:
                ours.write_figures(out, None)
                files.write(out / "leaderboard.md", Leaderboard(whole).file_text(out / "leaderboard.md", "markdown"))
        for message in [*whole.problems, f"The tables and pictures are in {out / 'leaderboard.md'}"]:
            tell(message)
    except (OSError, UserError) as error:
        failures = [*failures, f"The leaderboard could not be written: {error}"]
    if failures or ours is None:
        raise RunsFailedError("\n".join(failures), ours)
    return ours
