"""Start training: in this process, or in several under torchrun."""

import logging
import os
import sys
from contextlib import ExitStack, suppress
from typing import Literal

import torch

from moozy_trainer import terminal
from moozy_trainer.engine.loop import Loop
from moozy_trainer.engine.ranks import joined_ranks
from moozy_trainer.engine.stopping import listening_for_stop
from moozy_trainer.plan import Plan
from moozy_trainer.run_folder import claimed
from napari_moozy.errors import MoozyError
from napari_moozy.store.training_run import RunFolder, Status

_USE_LESS_MEMORY = (
    "lower runtime.micro_batch, set runtime.activation_checkpointing=true, or with labels "
    "lower tokens.cap"
)
_LOOPBACK = "lo" if sys.platform == "linux" else "lo0"


def train(plan: Plan, run: RunFolder, job: str | None = None, is_launched: bool = False) -> Status:
    """Train as one rank of the run, which may be the only one.

    ``job`` is Slurm's ID. ``is_launched`` says that a parent process holds the folder's lock.
    """
    recipe = plan.recipe
    with ExitStack() as held:
        stop = held.enter_context(listening_for_stop(run.stop_request))
        ranks = held.enter_context(joined_ranks(recipe.runtime.device, recipe.train.precision))
        if ranks.leads and not is_launched:
            held.enter_context(claimed(run, plan))
            if job is None:  # A queued job may have been asked to stop while it waited.
                restarted(run, "running")
        ranks.sum([0])  # The others wait for the folder.
        try:
            with ranks.compute.running(_USE_LESS_MEMORY):
                torch.manual_seed(recipe.seed)
                loop = Loop(plan.new_stage(), plan.data, recipe, run, ranks)
                loop.resume(terminal.say)
                return loop.train(Status(state="running", slurm_job=job), stop, terminal.progress())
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
    with suppress(MoozyError):
        status = run.recorded_status() or Status(state="running")
        if isinstance(error, MoozyError) or status.state != "failed":
            failed = {"state": "failed", "message": failure_text(error)}
            run.write_status(status.model_copy(update=failed))


def restarted(run: RunFolder, state: Literal["queued", "running"]) -> Status:
    """Record a new start. Hold the run's lock meanwhile."""
    run.stop_request.unlink(missing_ok=True)
    earlier = run.recorded_status() or Status(state=state)
    status = earlier.model_copy(update={"state": state, "message": "", "slurm_job": None})
    run.write_status(status)
    return status


def train_in_processes(plan: Plan, run: RunFolder, processes: int) -> Status:
    """Train with several ranks on this machine, and wait until they end."""
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.run import main as torchrun

    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // processes)))
    os.environ.setdefault("GLOO_SOCKET_IFNAME", _LOOPBACK)
    logging.getLogger("torch.distributed").setLevel(logging.CRITICAL)
    where = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["-m", "moozy_trainer.rank", str(run.path.absolute()), str(os.getpid())]
    with claimed(run, plan), suppress(SignalException, ChildFailedError):  # The status says why.
        restarted(run, "running")
        torchrun([*where, f"--nproc-per-node={processes}", *command])
    status = run.require_status()
    if status.state == "failed" or status.message:
        raise MoozyError(f"{run.path}: {status.message}")
    return status
