"""Read and write a training run's folder, through which the trainer and the viewer talk."""

import json
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from napari_moozy.errors import MoozyError
from napari_moozy.progress import roughly
from napari_moozy.store.files.atomic import (
    HeldOpenError,
    once_released,
    write_atomically,
    writing_to,
)
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.lease import Hold
from napari_moozy.store.files.litter import is_litter
from napari_moozy.store.files.locks import is_locked

MODEL_FILE, BEST_MODEL_FILE, CHECKPOINTS = "model.pt", "model-best.pt", "checkpoints"
STOPPED_EXIT_STATUS = 130  # as for Ctrl+C, so that a script does not carry on
_FIT_FILE, _PRETRAINING = "fit.json", "pretraining"
_WAIT_FOR_READERS_S = 0.5


class RankStatus(BaseModel):
    """This says where one of a run's processes trains, how fast, and in how much memory."""

    device: str
    host: str
    samples_per_second: float
    peak_memory_gb: float

    @property
    def summary(self) -> str:
        """This says it all in one line."""
        rate = self.samples_per_second
        speed = f"{rate:{',.0f' if rate >= 100 else '.3g'}} samples a second"
        return f"{self.device} on {self.host}, {speed}, peak memory {self.peak_memory_gb:.1f} GB"


class Status(BaseModel):
    """This is ``status.json``: how far a run has come, in optimiser updates."""

    format_version: int = 1
    state: Literal["queued", "running", "stopped", "failed", "finished"]
    step: int = 0
    total_steps: int = 0
    resumed_from: int = 0
    message: str = ""
    slurm_job: str | None = None
    seconds_left: float | None = None
    ranks: list[RankStatus] = []

    @property
    def is_active(self) -> bool:
        """A run is active while it is queued or running."""
        return self.state in ("queued", "running")

    @property
    def summary(self) -> str:
        """This says the state, the step and any message in one line."""
        job = f" as Slurm job {self.slurm_job}" if self.slurm_job and self.is_active else ""
        steps = f", at update {self.step:,} of {self.total_steps:,}" if self.total_steps else ""
        if self.state == "running" and self.seconds_left:
            steps += f"; {roughly(self.seconds_left)} left"
        return f"{self.state}{job}{steps}. {self.message}".strip()

    @property
    def rank_lines(self) -> list[str]:
        """These describe each process, as it was last seen."""
        return [f"Rank {number}: {rank.summary}" for number, rank in enumerate(self.ranks)]


@dataclass(unsafe_hash=True)
class RunFolder:
    """This names the files of a run, and tells or changes its state."""

    path: Path

    def __post_init__(self) -> None:
        self.config = self.path / "config.toml"
        self.split = self.path / "split.json"
        self.model = self.path / MODEL_FILE
        self.log = self.path / "train.log"  # what a job that the viewer started printed
        self.best_model = self.path / BEST_MODEL_FILE
        self.fit_request = self.path / _FIT_FILE  # of a run that goes from slides to its test
        self.fit_lock = self.path / ".fit-lock"  # held through all the steps of such a run
        self.report = self.path / "test-report.html"
        self.test_summary = self.path / "test-summary.txt"
        is_part = self.path.name == _PRETRAINING and (self.path.parent / _FIT_FILE).exists()
        self.stop_request = (self.path.parent if is_part else self.path) / "STOP"
        self.lock = self.path / ".lock"  # held while the run trains
        self.hold: Hold | None = None  # on that lock, in the processes that train

    @property
    def pretraining(self) -> "RunFolder":
        """This is the run within this one that trains Stage 1 first, if it was asked to."""
        return RunFolder(self.path / _PRETRAINING)

    @property
    def model_to_use(self) -> Path:
        """This is the model that validated best, or else the last one."""
        return self.best_model if self.best_model.exists() else self.model

    def renew_hold(self) -> None:
        """Refuse to go on in a process that trained the run, and has lost it to another."""
        if self.hold:
            self.hold.renew()

    def has_weights(self) -> bool:
        """Tell whether the run has left a model or a checkpoint."""
        has_checkpoint = any(self.path.glob("checkpoints/[!.]*.pt"))
        return self.config.exists() and (self.model.exists() or has_checkpoint)

    def is_training(self) -> bool:
        """Tell whether a process holds the run's lock."""
        return is_locked(self.lock) or is_locked(self.fit_lock)

    def request_stop(self) -> None:
        """Ask the run to stop, and cancel its Slurm job if that is still waiting."""
        with writing_to(self.path):
            self.stop_request.touch()
        status = self.recorded_status()
        if not (status and status.slurm_job):
            return
        _slurm("scancel", "--state=PENDING", status.slurm_job)
        if status.is_active and _is_queued(status.slurm_job) is None and not self.is_training():
            self.write_status(status.model_copy(update={"state": "stopped"}))

    def recorded_status(self) -> Status | None:
        """Read the status as the run last wrote it, or give None if it has none."""
        path = self.path / "status.json"
        fix = "Delete it, and start the run again."
        return read_json(path, "run", Status.model_validate, fix) if path.exists() else None

    def status(self) -> Status | None:
        """Give the status, corrected for a run that was killed or requeued and could not say so."""
        status = self.recorded_status()
        if status and status.state == "stopped" and not self.stop_request.exists():
            # Slurm requeues a job that it preempted with SIGTERM, which the job cannot know.
            is_requeued = status.slurm_job and _is_queued(status.slurm_job)
            return status.model_copy(update={"state": "queued"}) if is_requeued else status
        if status is None or not status.is_active:
            return status
        if self._is_alive(status):
            inner = self.pretraining.recorded_status()
            if inner and inner.state == "running" and not status.total_steps:
                return inner.model_copy(update={"message": "This is the pretraining."})
            return status
        if (latest := self.recorded_status()) != status:  # It ended properly just now.
            return latest
        message = "It ended without warning, and can resume from its last checkpoint or step."
        update = {"state": "stopped", "message": "" if self.stop_request.exists() else message}
        return status.model_copy(update=update)

    def require_status(self) -> Status:
        """Give the status, and refuse a folder that holds no run."""
        if status := self.status():
            return status
        raise MoozyError(f"{self.path} holds no run. Give the folder that came after -o.")

    def require_own_or_empty(self) -> None:
        """Refuse a folder that holds files but is not a run's."""
        ours = {self.log.name, self.stop_request.name, self.split.name}
        names = {path.name for path in self.path.glob("[!.]*")}
        others = sorted(name for name in names - ours if not is_litter(name))
        is_run = self.fit_request.exists() or (self.config.exists() and self.split.exists())
        if others and not is_run:
            raise MoozyError(
                f"{self.path} holds other files, such as {others[0]}. Choose a new or empty folder."
            )

    def require_idle(self) -> None:
        """Refuse to start a run that Slurm still has."""
        if (status := self.status()) and status.is_active and status.slurm_job:
            raise MoozyError(
                f"{self.path} is {status.summary} Stop it first.", hint="Use 'moozy-train stop'."
            )

    def _is_alive(self, status: Status) -> bool:
        if status.slurm_job is None:
            return self.is_training()
        # A lock may not reach from one node to another. With no answer, believe the record.
        return _is_queued(status.slurm_job) is not False

    def write_status(self, status: Status) -> None:
        """Replace ``status.json``."""
        self.renew_hold()
        _replace_watched(self.path / "status.json", status.model_dump_json(indent=2).encode())

    def metrics(self) -> list[dict[str, Any]]:
        """Read every whole row of the metrics. A kill can leave half of the last one."""
        rows = []
        with suppress(FileNotFoundError):
            for line in once_released((self.path / "metrics.jsonl").read_bytes).splitlines():
                with suppress(ValueError):
                    rows.append(json.loads(line))
        return rows

    def add_metrics(self, row: dict[str, Any]) -> None:
        """Append one update's row to the metrics."""
        self.renew_hold()
        with writing_to(self.path), (self.path / "metrics.jsonl").open("a") as file:
            file.write(json.dumps(row) + "\n")

    def write_metrics(self, rows: list[dict[str, Any]]) -> None:
        """Replace the metrics, as when a run resumes from an earlier step."""
        self.renew_hold()
        kept = "".join(json.dumps(row) + "\n" for row in rows)
        _replace_watched(self.path / "metrics.jsonl", kept.encode())


def _replace_watched(path: Path, contents: bytes) -> None:
    """Replace a file that people watch during a run, which must not end the run on Windows."""
    with writing_to(path):
        try:
            write_atomically(path, contents, _WAIT_FOR_READERS_S)
        except HeldOpenError:  # A reader that stays, as tail does, still lets others write to it.
            once_released(lambda: path.write_bytes(contents))


def _is_queued(job: str) -> bool | None:
    """Tell whether Slurm has the job, waiting or running; None if it cannot be asked."""
    jobs = _slurm("squeue", "--noheader", "--format=%A")
    return None if jobs is None else job in jobs.split()


def _slurm(*command: str) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=20)
    return None
