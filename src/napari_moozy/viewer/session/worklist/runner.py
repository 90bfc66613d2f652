"""Analyse a worklist in one worker process, unless another window is doing that."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from napari_moozy.cohort.worklist.plan import Plan, read_plan
from napari_moozy.cohort.worklist.turns import ask_for
from napari_moozy.errors import MoozyError, UnexpectedError
from napari_moozy.progress import TimeLeft
from napari_moozy.records import Progress
from napari_moozy.store.cohort import case_folder_in
from napari_moozy.store.files.locks import is_locked
from napari_moozy.store.files.transaction import LOCK
from napari_moozy.tables.cases import ListedCase
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.background.worker.call import WorkerCall
from napari_moozy.viewer.session.events import RUN, Evented
from napari_moozy.viewer.session.worklist.rows import Rows
from napari_moozy.viewer.session.worklist.watching import LOOKING, Watcher

_ASKED_FOR_AT_ONCE = 20


@dataclass(eq=False)
class Runner(Evented):
    """This part runs the worker whenever there is work, and no one else holds the list's lock."""

    rows: Rows
    watcher: Watcher
    jobs: Jobs
    results: Path | None = None  # of a list that may be analysed
    is_paused: bool = False
    progress: str = ""
    problem: str = ""  # that ended the last run
    _is_due: bool = False
    _is_forced: bool = False
    _clock: TimeLeft = field(default_factory=TimeLeft)

    def __post_init__(self) -> None:
        self.watcher.looked.connect(self._start_if_due)

    @property
    def is_running(self) -> bool:
        """This window's worker is at work."""
        return self.jobs.is_running(RUN)

    @property
    def is_elsewhere(self) -> bool:
        """Another window, or a command, is analysing the list."""
        return self.watcher.sight.is_locked and not self.is_running

    @property
    def will_run(self) -> bool:
        """The cases that wait will have their turn without anyone's doing more."""
        is_due = self._is_due and self.results is not None and not self.is_paused
        return is_due or self.is_running or self.is_elsewhere

    def follow(self, results: Path | None, is_forced: bool = False) -> None:
        """Leave the last list's work, and take up this one's. Failed cases are tried if forced."""
        self._stop()
        self.results, self.problem, self._is_forced = results, "", is_forced
        self.want_run()

    def want_run(self) -> None:
        """Have a run as soon as that can be, if the last one did not see all that there now is."""
        self._is_due = True
        self._start_if_due()

    def pause(self, is_paused: bool) -> None:
        """Stop the worker, or let it carry on. The patches done so far are kept."""
        self.is_paused = is_paused
        if is_paused:
            self._is_due |= self.is_running
            self._stop()
        self._start_if_due()

    def ask_for_shown(self) -> None:
        """Have the open case analysed first, and then those after it."""
        if self.results is not None and self.will_run:
            waiting = (row for row in self.rows.onward(1) if not row.is_analysed)
            rows = filter(None, (self.rows.current, *islice(waiting, _ASKED_FOR_AT_ONCE)))
            ask_for(self.results, [row.name for row in rows])

    def _stop(self) -> None:
        self.jobs.stop(RUN)
        self._set_analysing(None)

    def _start_if_due(self) -> None:
        results, plan, sight = self.results, self.rows.plan, self.watcher.sight
        if sight.problem:
            self._is_due |= self.is_running
            self._stop()
        is_held_up = self.is_paused or self.is_running or sight.is_locked or sight.problem
        if results is None or plan is None or is_held_up or not self._is_due:
            return
        rows = self.rows.every
        is_needed = self._is_forced or any(
            not (row.is_analysed or row.failure or row.listed.problem) for row in rows
        )
        self._is_due = self._is_forced = False
        work = partial(self._run, results, plan, [row.listed for row in rows], is_needed)
        self.problem, self._clock = "", TimeLeft()
        self.jobs.start(RUN, work, partial(self._ended, results), self._report)
        self.ask_for_shown()

    def _run(
        self,
        results: Path,
        plan: Plan,
        cases: list[ListedCase],
        is_needed: bool,
        progress: Progress,
    ) -> str | None:
        """Give why the run ended early, or None if another window was first to take the lock."""
        post = self.jobs.on_main_thread
        call = WorkerCall(
            "napari_moozy.cohort.worklist.analysing:analyse_worklist",
            results,
            plan.slides,
            self.rows.case.options.device,
            callbacks={
                "on_start": lambda name: post(partial(self._set_analysing, name)),
                "on_end": lambda outcome: post(partial(self._case_ended, results, *outcome)),
            },
        )
        try:
            stored = replace(read_plan(results), slides=plan.slides)
            if is_needed or stored.finished != stored.signature(cases):
                call(progress)
        except MoozyError as error:
            if isinstance(error, UnexpectedError):
                error.log()
            return None if is_locked(results / LOCK) else str(error)
        return ""

    def _report(self, what: str, done: int, total: int) -> None:
        self.progress = self._clock.text(what, done, total)

    def _set_analysing(self, name: str | None) -> None:
        self.rows.analysing, self.progress, self._clock = name, "", TimeLeft()
        self.rows.changed.emit()

    def _case_ended(self, results: Path, name: str, failure: str) -> None:
        self.rows.analysing = None
        if row := self.rows.in_folder(case_folder_in(results, name)):
            row.failure = failure
            self.watcher.look_at(row)

    def _ended(self, results: Path, problem: str | None) -> None:
        self._is_due |= problem is None
        self.problem = problem or ""
        self.watcher.sight = replace(self.watcher.sight, is_locked=problem is None)
        self._set_analysing(None)
        self.jobs.stop(LOOKING)
        self.watcher.look(results)
