"""A training run's folder: written by the trainer, and read by the viewer."""

import json
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel

from napari_moozy.errors import MoozyError
from napari_moozy.format_versions import newest_version
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.json_files import read_json

MODEL_FILE = "model.pt"
STOPPED_EXIT_STATUS = 130  # as for Ctrl+C, so that a script does not carry on


class Status(BaseModel):
    format_version: int = newest_version("run")
    state: Literal["queued", "running", "stopped", "failed", "finished"]
    step: int = 0
    total_steps: int = 0
    resumed_from: int = 0
    message: str = ""
    slurm_job: str | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def summary(self) -> str:
        job = f" as Slurm job {self.slurm_job}" if self.slurm_job and self.is_active else ""
        steps = f", at update {self.step:,} of {self.total_steps:,}" if self.total_steps else ""
        return f"{self.state}{job}{steps}. {self.message}".strip()


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def split(self) -> Path:
        return self.path / "split.json"

    @property
    def model(self) -> Path:
        return self.path / MODEL_FILE

    @property
    def log(self) -> Path:
        """What a job that the viewer started printed."""
        return self.path / "train.log"

    @property
    def stop_request(self) -> Path:
        return self.path / "STOP"

    @property
    def lock(self) -> FileLock:
        """Held while the run trains. The system frees it however the process ends."""
        return FileLock(self.path / ".lock")

    def has_weights(self) -> bool:
        return self.config.exists() and (
            self.model.exists() or any(self.path.glob("checkpoints/*.pt"))
        )

    def is_training(self) -> bool:
        with suppress(OSError):
            try:
                if (self.path / ".lock").exists():
                    with self.lock.acquire(timeout=0):
                        pass
            except Timeout:
                return True
        return False

    def request_stop(self) -> None:
        with writing_to(self.path):
            self.stop_request.touch()
        status = self.recorded_status()
        if not (status and status.slurm_job):
            return
        _slurm("scancel", "--state=PENDING", status.slurm_job)
        if status.is_active and _is_queued(status.slurm_job) is None and not self.is_training():
            self.write_status(status.model_copy(update={"state": "stopped"}))

    def recorded_status(self) -> Status | None:
        path = self.path / "status.json"
        fix = "Delete it, and start the run again."
        return read_json(path, "run", Status.model_validate, fix) if path.exists() else None

    def status(self) -> Status | None:
        """As recorded, but for a run that was killed or cancelled before it could say so."""
        status = self.recorded_status()
        if status and status.state == "stopped" and not self.stop_request.exists():
            # Slurm requeues a job that it preempted with SIGTERM, which the job cannot know.
            is_requeued = status.slurm_job and _is_queued(status.slurm_job)
            return status.model_copy(update={"state": "queued"}) if is_requeued else status
        if status is None or not status.is_active or self._is_alive(status):
            return status
        if (latest := self.recorded_status()) != status:  # It ended properly just now.
            return latest
        message = "It ended without warning, and can resume from its last checkpoint."
        update = {"state": "stopped", "message": "" if self.stop_request.exists() else message}
        return status.model_copy(update=update)

    def require_status(self) -> Status:
        if status := self.status():
            return status
        raise MoozyError(f"{self.path} holds no run. Give the folder that came after -o.")

    def require_own_or_empty(self) -> None:
        ours = {self.log.name, self.stop_request.name, self.split.name}
        others = sorted(each.name for each in self.path.glob("[!.]*") if each.name not in ours)
        if others and not (self.config.exists() and self.split.exists()):
            raise MoozyError(
                f"{self.path} holds other files, such as {others[0]}. Choose a new or empty folder."
            )

    def require_idle(self) -> None:
        """Refuse to start a run that Slurm still has."""
        if (status := self.status()) and status.is_active and status.slurm_job:
            raise MoozyError(f"{self.path} is {status.summary} Use 'moozy-train stop' first.")

    def _is_alive(self, status: Status) -> bool:
        if status.slurm_job is None:
            return self.is_training()
        # A lock may not reach from one node to another. With no answer, believe the record.
        return _is_queued(status.slurm_job) is not False

    def write_status(self, status: Status) -> None:
        with writing_to(self.path):
            write_atomically(self.path / "status.json", status.model_dump_json(indent=2).encode())

    def metrics(self) -> list[dict[str, Any]]:
        """Every whole row. A kill can leave half of the last one."""
        rows = []
        with suppress(FileNotFoundError), (self.path / "metrics.jsonl").open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    rows.append(json.loads(line))
        return rows

    def add_metrics(self, row: dict[str, Any]) -> None:
        with writing_to(self.path), (self.path / "metrics.jsonl").open("a") as file:
            file.write(json.dumps(row) + "\n")

    def write_metrics(self, rows: list[dict[str, Any]]) -> None:
        kept = "".join(json.dumps(row) + "\n" for row in rows)
        with writing_to(self.path):
            write_atomically(self.path / "metrics.jsonl", kept.encode())


def _is_queued(job: str) -> bool | None:
    """Whether Slurm has the job, waiting or running; None if it cannot be asked."""
    jobs = _slurm("squeue", "--noheader", "--format=%A")
    return None if jobs is None else job in jobs.split()


def _slurm(*command: str) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=20
        ).stdout
    return None
