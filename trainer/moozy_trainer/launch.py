"""Train in this process, and record in the run's folder how that starts and fails."""

from contextlib import ExitStack, suppress
from typing import Literal

import torch

from moozy_trainer import terminal
from moozy_trainer.engine.loop import Loop
from moozy_trainer.engine.ranks import Ranks
from moozy_trainer.engine.stopping import listening_for_stop
from moozy_trainer.plan import Plan
from moozy_trainer.run_folder import claimed
from napari_moozy.errors import MoozyError
from napari_moozy.store.files.lease import LostLockError
from napari_moozy.store.files.locks import is_locked
from napari_moozy.store.training_run.folder import RunFolder, Status

_USE_LESS_MEMORY = (
    "lower runtime.micro_batch, set runtime.activation_checkpointing=true, or with labels "
    "lower tokens.cap"
)


def train(
    plan: Plan, run: RunFolder, ranks: Ranks, job: str | None = None, has_parent: bool = False
) -> Status:
    """Train as one rank of the run, which may be the only one.

    ``job`` is Slurm's ID. A parent process that started all the ranks holds the folder's lock.
    """
    recipe = plan.recipe
    with ExitStack() as held:
        stop = held.enter_context(listening_for_stop(run.stop_request))
        if ranks.leads and not has_parent:
            held.enter_context(claimed(run, plan))
            if job is None:  # A queued job may have been asked to stop while it waited.
                restarted(run, "running")
        ranks.sum([0])  # The others wait for the folder.
        terminal.say(f"Training on {ranks.compute.device} in {ranks.compute.precision}.")
        try:
            with ranks.compute.running(_USE_LESS_MEMORY):
                torch.manual_seed(recipe.seed)
                loop = Loop(plan.new_stage(), plan.data, recipe, run, ranks, plan.seen)
                loop.resume(terminal.say)
                return loop.train(Status(state="running", slurm_job=job), stop, terminal.say)
        except Exception as error:
            record_failure(run, error)
            raise


def failure_text(error: Exception) -> str:
    """Word an error for a run's status."""
    if isinstance(error, MoozyError):
        return terminal.explained(error)
    return f"{type(error).__name__}: {error}"


def record_failure(run: RunFolder, error: Exception) -> None:
    """Record why a run failed. The other ranks soon fail too, and must not hide the reason."""
    if isinstance(error, LostLockError):  # The status is that of the run which took over.
        return
    with suppress(MoozyError):
        status = run.recorded_status() or Status(state="running")
        if isinstance(error, MoozyError) or status.state != "failed":
            failed = {"state": "failed", "message": failure_text(error)}
            run.write_status(status.model_copy(update=failed))


def restarted(run: RunFolder, state: Literal["queued", "running"]) -> Status:
    """Record a new start. Hold the run's lock meanwhile."""
    whole = RunFolder(run.stop_request.parent)
    if state == "queued" or not is_locked(whole.fit_lock):  # A fit's later steps are no new start.
        run.stop_request.unlink(missing_ok=True)
    earlier = run.recorded_status() or Status(state=state)
    status = earlier.model_copy(update={"state": state, "message": "", "slurm_job": None})
    run.write_status(status)
    return status
