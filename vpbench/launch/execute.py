"""Taking one run from wherever it stands to its end, under its lock and with its status kept true."""

import errno
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial

import torch
from filelock import Timeout

from vpbench import files
from vpbench.errors import UserError, summary
from vpbench.evaluation.validation import plan_validation
from vpbench.evaluation.weights import score_weights
from vpbench.launch.loggers import Loggers
from vpbench.launch.outcome import Outcome
from vpbench.machine import rank
from vpbench.plan.runs import Run
from vpbench.records.schema import EvaluationRecord, Record, Status
from vpbench.runtime import devices, process_group
from vpbench.runtime.callbacks import Callbacks, DivergedError, InterruptedRunError
from vpbench.train.training import train

OUT_OF_MEMORY = {
    "training": "Lower --jobs, recompute a recurrent model's steps with --set train.checkpoint_activations=true, or "
    "split each batch with --set train.accumulate=4. Only the last makes another run, and only with batch norm.",
    "scoring": "That was with one clip at a time. Lower --jobs or eval.samples. The weights are kept.",
}


def execute(run: Run, device: str, callbacks: Callbacks, *, wait: bool) -> Outcome:
    """Whatever goes wrong comes back as an outcome. Without `wait`, so does a run that another command holds."""
    with ExitStack() as held:
        try:
            if not process_group.on_rank_zero(lambda: _lock(run, held, callbacks, wait)):
                return Outcome("interrupted" if callbacks.stop.is_set() else "busy")
            record = process_group.on_rank_zero(lambda: open_record(run))
        except Exception as error:
            return Outcome("failed", _explain(error, "training"))
        loggers, outcome = Loggers(run, record), Outcome("interrupted")
        try:
            outcome = _Execution(run, record, torch.device(device), replace(callbacks, log=loggers.log)).finish()
        finally:
            loggers.close(outcome.status)
        return outcome


def open_record(run: Run) -> Record:
    """The folder's record, with an entry for every evaluation that is asked for. The caller holds the lock."""
    if run.next_step() == "restart":
        run.folder.set_aside()
    record = run.folder.read() or run.planned.model_copy(deep=True)
    if record.origin == "trivial" and run.missing(record) and not run.folder.weights.exists():
        record.status = "queued"  # a published baseline is simply fitted again
    for evaluation in run.evaluations:
        if record.evaluation(evaluation.planned.id) is None:
            record.evaluations.append(evaluation.planned.model_copy(deep=True))
    return record


def _lock(run: Run, held: ExitStack, callbacks: Callbacks, wait: bool) -> bool:
    lock = run.folder.lock()
    while not callbacks.stop.is_set():
        with suppress(Timeout):
            held.enter_context(lock.acquire(timeout=0.5))
            for leftover in run.folder.path.glob(files.PARTIAL):
                leftover.unlink()
            return True
        if not wait:
            break
    return False


def _explain(error: BaseException, stage: str) -> str:
    if devices.is_out_of_memory(error):
        return f"It ran out of memory in {stage}. {OUT_OF_MEMORY[stage]}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Make room and run the same command again; what was saved is intact."
    return str(error) if isinstance(error, DivergedError) else summary(error)


@dataclass
class _Execution:
    run: Run
    record: Record
    device: torch.device
    callbacks: Callbacks

    def finish(self) -> Outcome:
        outcomes = []
        if self.record.status not in ("done", "diverged"):
            validation = partial(plan_validation, self.run, self.device, self.callbacks.stop)
            work = partial(train, self.run, self.record, self.device, self.callbacks, validation)
            outcomes.append(self._attempt(self.record, "training", work))
        if self.record.status == "done":
            for checkpoint in self.run.folder.checkpoints():
                checkpoint.path.unlink(missing_ok=True)
            for plan, metrics in self.run.missing(self.record):
                evaluation = self.record.evaluation(plan.planned.id)
                assert evaluation is not None
                work = partial(
                    score_weights, self.run, self.record, plan, evaluation, metrics, self.device, self.callbacks
                )
                outcomes.append(self._attempt(evaluation, "scoring", work))
        elif not outcomes:
            outcomes.append(Outcome("diverged", self.record.error or ""))
        return next((outcome for outcome in outcomes if outcome.status != "done"), Outcome("done"))

    def _attempt(self, part: Record | EvaluationRecord, stage: str, work: Callable[[], None]) -> Outcome:
        """Do `work`, and keep the status of `part` true whatever happens. Scores that it has stay valid."""
        was_done = part.status == "done"
        status: Status
        try:
            if not was_done:
                part.status, part.error = "running", None
                self._save()
            work()
            part.status = "done"
            self._save()
            return Outcome("done")
        except InterruptedRunError:
            status, message = "interrupted", ""
        except (Exception, SystemExit) as error:
            status, message = "diverged" if isinstance(error, DivergedError) else "failed", _explain(error, stage)
            if message == summary(error) and not isinstance(error, UserError):
                with suppress(OSError):
                    files.write(self.run.folder.path / "error.txt", traceback.format_exc())
                    message += f" (traceback in {self.run.folder.path / 'error.txt'})"
        if not was_done:
            part.status, part.error = status, message or None
            with suppress(OSError):
                if rank() == 0:
                    self.run.folder.write(self.record)
        return Outcome(status, message)

    def _save(self) -> None:
        process_group.on_rank_zero(lambda: self.run.folder.write(self.record))
