"""Take a request through its steps: features and tasks, any pretraining, training and the test."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from moozy_trainer import launch, terminal
from moozy_trainer.data.prepared import Prepared, read_prepared
from moozy_trainer.engine.ranks import Ranks, joined_ranks
from moozy_trainer.fit import preparing
from moozy_trainer.fit.request import (
    FitRequest,
    has_begun_training,
    read_request,
    require_same_request,
    write_request,
)
from moozy_trainer.plan import make_plan
from moozy_trainer.processes import train_in_processes
from moozy_trainer.recipe_files import read_recipe
from moozy_trainer.run_folder import holding
from moozy_trainer.testing.report import PREDICTIONS_FILE, RESAMPLES, RunTest, run_test
from napari_moozy.cohort.workers import Workers
from napari_moozy.progress import TimeLeft
from napari_moozy.store.files.writable import require_writable
from napari_moozy.store.training_run.folder import RunFolder, Status

_PRETRAINING_RECIPE = "stage1-small"
_SHARED_WITH_PRETRAINING = ("seed", "data.", "runtime.", "encoder.", "start.", "train.precision")
_FREE_ON_RESUMING = ("runtime.", "data.features", "data.tasks")
_STATUS_EVERY_S = 1.0


class Outcome(NamedTuple):
    """This is how a request ended. Only a finished one has a test, and only on its leading rank."""

    status: Status
    left_out: int = 0
    test: RunTest | None = None


class _Stopped(BaseException):
    """This ends a step that has no checkpoint to save. No job takes it for its slide's failure."""


@contextmanager
def claimed_for(run: RunFolder, request: FitRequest) -> Iterator[None]:
    """Hold the run through all its steps, and record the request."""
    require_writable(run.path)
    require_same_request(run, request)
    with holding(run, run.fit_lock):
        require_same_request(run, request)
        write_request(run, request)
        yield


def fit(
    request: FitRequest,
    run: RunFolder,
    processes: int = 1,
    workers: int | None = None,
    job: str | None = None,
) -> Outcome:
    """Do what is not yet done, as the only process or as one rank of a job or of torchrun.

    ``processes`` are started here to train, and ``workers`` to extract. ``job`` is Slurm's ID.
    """
    recipe = preparing.recipe_of(request)
    try:
        # A stop passes through this, as the other ranks may be in the midst of an exchange.
        with joined_ranks(recipe.runtime.device, recipe.train.precision) as ranks:
            pool = Workers(workers, device=recipe.runtime.device)
            return _Steps(request, run, ranks, processes, job).carry_out(pool)
    except _Stopped:
        return Outcome(Status(state="stopped"))


def fit_rank(folder: Path, job: str) -> Status:
    """Be one rank of a Slurm job, for the request that a folder holds."""
    run = RunFolder(folder)
    try:
        return fit(read_request(run.fit_request), run, job=job).status
    except Exception as error:
        if not run.stop_request.exists():
            launch.record_failure(run, error)
        raise


@dataclass
class _Steps:
    """This trains and tests a prepared run, and keeps its status true between the trainings."""

    request: FitRequest
    run: RunFolder
    ranks: Ranks
    processes: int
    job: str | None

    def __post_init__(self) -> None:
        self._print, self._left, self._recorded_at = (
            terminal.progress(),
            TimeLeft(),
            -_STATUS_EVERY_S,
        )

    def carry_out(self, workers: Workers) -> Outcome:
        """Claim the run, and do each step that is not yet done."""
        request, run, ranks, preparation = self.request, self.run, self.ranks, None
        if ranks.leads:
            require_same_request(run, request)
        if not ranks.any(has_begun_training(run)):  # A mistake is refused before any writing.
            count = max(self.processes, ranks.count)
            preparation = preparing.Preparation(request, run, count, terminal.say)
        with claimed_for(run, request) if ranks.leads else nullcontext():
            if ranks.leads and self.job is None:  # A queued job may have been asked to stop.
                run.stop_request.unlink(missing_ok=True)
            ranks.sum([0])  # The others wait for the folder.
            try:
                self.progress("Starting", 0, 0)
                if preparation:
                    preparation.prepare(ranks, workers, self.progress)
                return self._train_and_test(read_prepared(run))
            except (_Stopped, KeyboardInterrupt):
                self.record(Status(state="stopped"))
                raise _Stopped from None
            except Exception as error:
                if not run.stop_request.exists():  # Or else it is the echo of another rank's stop.
                    launch.record_failure(run, error)
                raise

    def progress(self, what: str, done: int, total: int) -> None:
        """Show a step's progress in the log and in the status, and stop if that was asked."""
        self._print(what, done, total)
        if time.monotonic() - self._recorded_at >= _STATUS_EVERY_S:
            self._recorded_at = time.monotonic()
            if self.run.stop_request.exists():
                raise _Stopped
            self.record(Status(state="running", message=self._left.text(what, done, total)))

    def record(self, status: Status) -> Status:
        """Write the status, on the leading rank."""
        status = status.model_copy(update={"slurm_job": self.job})
        if self.ranks.leads:
            self.run.write_status(status)
        return status

    def _train_and_test(self, prepared: Prepared) -> Outcome:
        """Train each stage that has not finished, and write the test's report."""
        run = self.run
        settings = self.request.settings | prepared.settings | prepared.data_in(run)
        if self.request.pretrain:
            if not self.ranks.any(run.pretraining.model.exists()):
                shared = {
                    key: it
                    for key, it in settings.items()
                    if key.startswith(_SHARED_WITH_PRETRAINING)
                }
                status = self._train(_PRETRAINING_RECIPE, shared, run.pretraining)
                if status.state != "finished":
                    return Outcome(self.record(Status(state=status.state)))
            settings["data.init"] = str(run.pretraining.path.absolute())
        status = self._train(self.request.recipe, settings, run)
        if status.state != "finished" or not self.ranks.leads:
            return Outcome(status)
        try:
            test = run_test(run, None, RESAMPLES, terminal.say, self.progress)
            test.write_summary(run)
            test.write(run.path / PREDICTIONS_FILE, run.report)
        finally:
            self.record(status)
        return Outcome(status, len(prepared.left_out), test)

    def _train(self, name: str, settings: dict[str, Any], run: RunFolder) -> Status:
        by_hand = settings.keys() & self.request.settings
        if self.ranks.any(run.has_weights()):  # Its own recipe holds, wherever the run has moved.
            name = str(run.config)
            settings = {
                key: it for key, it in settings.items() if key.startswith(_FREE_ON_RESUMING)
            }
        count = max(self.processes, self.ranks.count)
        recipe = read_recipe(name, settings)
        plan = make_plan(recipe, by_hand, count, terminal.say, self.progress, run, fits_batch=True)
        if self.processes > 1:
            return train_in_processes(plan, run, self.processes)
        status = launch.train(plan, run, self.ranks, self.job)
        self.ranks.sum([0])  # The others wait for the model's file.
        return status
