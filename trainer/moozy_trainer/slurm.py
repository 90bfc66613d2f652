"""Queue a run on Slurm, through submitit, with one task for each GPU."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError

from moozy_trainer import launch
from moozy_trainer.rank import train_rank
from moozy_trainer.resources import Resources
from napari_moozy.errors import MoozyError
from napari_moozy.store.training_run.folder import RunFolder, Status

RankWork = Callable[[Path, str], Status]
"""This is given the run's folder and the job's ID."""

_SECONDS_TO_SAVE = 120
_MAX_REQUEUES_AT_TIME_LIMIT = 1000


class _Job(submitit.helpers.Checkpointable):
    # The defaults are for a job that the first release queued.
    def __call__(self, folder: str, work: RankWork = train_rank, gpus_per_node: int = 0) -> None:
        submitit.helpers.TorchDistributedEnvironment().export(False, overwrite=True)
        if gpus_per_node:  # Not every Slurm sets this, and with it a rank refuses the CPU.
            os.environ.setdefault("SLURM_GPUS_PER_NODE", str(gpus_per_node))
        status = work(Path(folder), submitit.JobEnvironment().job_id)
        if status.state == "queued":
            # The run is saved, so submitit may now have the signal, and requeue the job.
            signal.raise_signal(signal.SIGUSR2)


class _Executor(submitit.SlurmExecutor):
    @classmethod
    def affinity(cls) -> int:
        return 1  # A dry run needs no Slurm.

    def script(self) -> str:
        return self._make_submission_file_text(self._submitit_command_str, "")


def job_script(run: RunFolder, resources: Resources) -> str:
    """Give the sbatch script that ``submit`` would queue."""
    return _executor(run, resources).script()


def submit(
    work: RankWork, claim: AbstractContextManager[object], run: RunFolder, resources: Resources
) -> Status:
    """Write the run's folder under a ``claim``, and queue a job whose ranks each do the work."""
    if not shutil.which("sbatch"):
        raise MoozyError(
            "This machine has no sbatch. Submit from a Slurm login node, or train on this machine."
        )
    with claim:
        status = launch.restarted(run, "queued")
    try:
        arguments = str(run.path.absolute()), work, resources.gpus_per_node
        job = _executor(run, resources).submit(_Job(), *arguments)
    except (FailedJobError, subprocess.CalledProcessError) as error:
        refusal = MoozyError(f"Slurm refused the job ({str(error).strip()}). Check its options.")
        launch.record_failure(run, refusal)
        raise refusal from error
    status = status.model_copy(update={"slurm_job": job.job_id})
    if (recorded := run.recorded_status()) and recorded.state == "queued":
        run.write_status(status)
    return status


def _executor(run: RunFolder, resources: Resources) -> _Executor:
    executor = _Executor(run.path / "slurm", max_num_timeout=_MAX_REQUEUES_AT_TIME_LIMIT)
    executor.update_parameters(
        job_name="moozy-train",
        nodes=resources.nodes,
        ntasks_per_node=resources.tasks_per_node,
        cpus_per_task=resources.cpus_per_task,
        time=resources.minutes,
        signal_delay_s=_SECONDS_TO_SAVE,
        stderr_to_stdout=True,
        srun_args=["--kill-on-bad-exit=1"],  # or the other ranks would wait, holding their GPUs
        additional_parameters={"requeue": True, **resources.sbatch},
        **resources.gpu_options,
    )
    return executor
