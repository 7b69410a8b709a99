"""The last step of `run` and `evaluate`: reading the results, and writing the tables beside the runs."""

from collections.abc import Collection
from functools import cache
from pathlib import Path

from filelock import FileLock

from vpbench import console, files
from vpbench.errors import RunsFailedError, UserError
from vpbench.machine import rank
from vpbench.plan.planner import Plan, Tell
from vpbench.tables import board
from vpbench.tables.leaderboard import Leaderboard


def teller() -> Tell:
    """Says each message once, and in one process."""
    return cache(console.say) if rank() == 0 else lambda message: None


def output_folder(out: str | Path) -> Path:
    folder = Path(out).expanduser().absolute()
    if not next(path for path in (folder, *folder.parents) if path.exists()).is_dir():
        raise UserError(f"--out {folder} is not a folder.")
    return folder


def conclude(plan: Plan, failures: list[str], tell: Tell, distorted: Collection[str] = ()) -> Leaderboard:
    """The tables of the plan's protocols, and those of the `distorted` truth on these.

    `leaderboard.md` gets all, just as `vpbench leaderboard` gives them.
    """
    page, ours = plan.out / "leaderboard.md", None
    try:
        with FileLock(plan.out / ".leaderboard.lock"):
            whole = shown = board.build([plan.out])
            if not whole.ranked_as(plan.claims):
                shown = board.build([plan.out], own=plan.claims)
            ours = Leaderboard(shown.only({claims.protocol for claims in plan.claims}, distorted))
            if rank() == 0:
                ours.write_figures(plan.out, None)
                files.write(page, Leaderboard(whole).file_text(page, "markdown"))
        for message in [*whole.problems, f"The tables and pictures are in {page}"]:
            tell(message)
    except (OSError, UserError) as error:
        failures = [*failures, f"The leaderboard could not be written: {error}"]
    if failures or ours is None:
        raise RunsFailedError("\n".join(failures), ours)
    return ours
