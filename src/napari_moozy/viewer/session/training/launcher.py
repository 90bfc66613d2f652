"""Start and find training runs. The trainer is another process, known by its run folder."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.store.files.atomic import write_atomically, writing_to
from napari_moozy.store.files.hdf5 import skipping_bad_file
from napari_moozy.store.files.json_files import read_json
from napari_moozy.store.files.user_folders import data_folder, find_data
from napari_moozy.store.training_run.folder import RunFolder, Status
from napari_moozy.store.training_run.scores import Best, best_of

_TRAINER = (sys.executable, "-P", "-m", "moozy_trainer")
_POLL_S = 0.2
_REMEMBERED = 20
_LIST_FILE = "runs.json"


@dataclass(frozen=True)
class Snapshot:
    """This is what a run's folder held at one moment."""

    status: Status | None
    metrics: list[dict[str, Any]]
    last_line: str  # of the log
    has_model: bool
    resume_from: Path | None  # its recipe or request, if it has steps left
    best: Best | None
    test: str  # its scores in words, once it has been tested


def recipes() -> dict[str, str]:
    """List the trainer's bundled recipes, each with a line about it."""
    listing = subprocess.run([*_TRAINER, "recipes", "--json"], capture_output=True, check=True)
    return json.loads(listing.stdout)


def sketch(arguments: Sequence[str], progress: Progress) -> str:
    """Have ``fit`` check its arguments, and give its class counts and its estimate in words."""
    command = [*_TRAINER, *arguments, "--output=.", "--dry-run", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, env=_environment(), **pipes) as process:  # type: ignore[call-overload]
        try:
            while True:
                progress("Checking", 0, 0)  # It raises once the form has changed.
                with suppress(subprocess.TimeoutExpired):
                    printed, errors = process.communicate(timeout=_POLL_S)
                    break
        finally:
            process.kill()
    if process.returncode:
        raise MoozyError(errors.decode(errors="replace").strip().rpartition("\n")[2])
    return "\n".join(json.loads(printed)["notes"])


def _environment() -> dict[str, str]:
    return os.environ | {"PYTHONIOENCODING": "utf-8"}


def start(run: RunFolder, arguments: Sequence[str]) -> "subprocess.Popen[bytes]":
    """Run ``moozy-train`` in a session of its own, so that it outlives the viewer."""
    run.require_own_or_empty()
    with writing_to(run.path):
        run.path.mkdir(parents=True, exist_ok=True)
        log = run.log.open("ab")
    with log:
        process = subprocess.Popen(
            [*_TRAINER, *arguments, f"--output={run.path}"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=_environment(),
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        )
    remember(run)
    return process


def snapshot(run: RunFolder) -> Snapshot:
    """Read a run's status, its metrics and the end of its log."""
    lines = [""]
    with suppress(OSError):
        lines += run.log.read_bytes()[-4000:].decode(errors="replace").strip().splitlines()
    metrics, test = run.metrics(), ""
    with suppress(OSError):
        if run.report.exists():
            test = run.test_summary.read_text(encoding="utf-8", errors="replace")
    is_fit = run.fit_request.exists()
    recipe, last_file = (run.fit_request, run.report) if is_fit else (run.config, run.model)
    resume_from = recipe if recipe.exists() and not last_file.exists() else None
    best = best_of(run, metrics)
    return Snapshot(run.status(), metrics, lines[-1], run.model.exists(), resume_from, best, test)


def remembered() -> list[RunFolder]:
    """List the runs that were started or opened here and still exist, the newest first."""
    with suppress(MoozyError, OSError):
        return [RunFolder(path) for path in _listed() if path.is_dir()]
    return []


def remember(run: RunFolder) -> None:
    """Put a run at the top of that list."""
    with suppress(MoozyError, OSError):  # The run can still be opened by its folder.
        runs = [str(path) for path in dict.fromkeys([run.path, *_listed()])][:_REMEMBERED]
        contents = json.dumps({"format_version": 1, "runs": runs})
        write_atomically(data_folder() / _LIST_FILE, contents.encode())


def _listed() -> list[Path]:
    """Read the list, with the runs whose disk is away. A newer release's list is refused."""
    path = find_data(_LIST_FILE)
    with skipping_bad_file():
        return read_json(path, "cache", lambda stored: [*map(Path, stored["runs"])], "")
    return []
