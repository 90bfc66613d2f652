"""The worklist as a user knows it: open it, choose how it is read, start, and go on to the next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from psygnal import Signal

from napari_moozy.cohort.worklist.opening import Contents, listed_by, open_list
from napari_moozy.cohort.worklist.plan import begin_plan, change_plan
from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.registry import with_absolute_paths
from napari_moozy.slides.pixel_size import MAX_MPP, MIN_MPP
from napari_moozy.tables.mpp import ANY_UNKNOWN
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.case import STUDY_IS_FIXED
from napari_moozy.viewer.session.events import EXPORT, OPENING, Evented, Status
from napari_moozy.viewer.session.files import CaseFiles
from napari_moozy.viewer.session.worklist.exporting import ListExport
from napari_moozy.viewer.session.worklist.open_row import OpenRow
from napari_moozy.viewer.session.worklist.rows import Row, Rows, rows_of
from napari_moozy.viewer.session.worklist.runner import Runner
from napari_moozy.viewer.session.worklist.watching import LOOKING, Sight, Watcher, sight_of

_Found = tuple[Contents, list[Row], Sight]
_NO_LIST = "No list is open. Open a folder of cases or a spreadsheet in the List tab."


@dataclass(eq=False)
class Worklist(Evented):
    """This part has jobs and a status of its own, so that the list goes on as cases change."""

    files: CaseFiles
    jobs: Jobs
    contents: Contents | None = None
    folder: Path | None = None  # of the results, once the list is begun
    is_started: bool = False  # Or else it has choices that wait for Start.
    _steps: int = 0  # that were asked for while the list was being read

    opened = Signal()  # Another list has been read.

    def __post_init__(self) -> None:
        self.status = Status()
        self.rows = Rows(self.files.case)
        self.watcher = Watcher(self.rows, self.jobs)
        self.runner = Runner(self.rows, self.watcher, self.jobs)
        self.export = ListExport(self.rows, self.files, self.jobs, self.status)
        self._open_row = OpenRow(self.rows, self.runner, self.files, self.jobs)
        self.jobs.failed.connect(self._failed)
        for event in (self.files.case.events.review, self.files.case.events.reader):
            event.connect(self._conclusions_changed)
        self.files.case.events.study.connect(self.look)

    @property
    def current(self) -> Row | None:
        """This is the open case's row, if that case is of the list."""
        return self.rows.current

    @property
    def is_opening(self) -> bool:
        """The folder or the table is being read."""
        return self.jobs.is_running(OPENING)

    @property
    def problem(self) -> str:
        """This says what holds the whole list up, if anything does."""
        found = self.contents.problem if self.contents else ""
        return self.rows.discreetly(self.watcher.sight.problem or found or self.runner.problem)

    @property
    def no_regrouping(self) -> str | None:
        """This says why the cases can no longer be made up in another way, if that is so."""
        is_used = any(row.is_analysed or row.stored.review_stamp for row in self.rows.every)
        why = "Cases are saved under these names. To begin anew, move the list's results away."
        return why if is_used or self.current else None

    @property
    def no_other_model(self) -> str | None:
        """This says why the model and its patches can no longer be changed, if that is so."""
        is_used = any(row.is_analysed for row in self.rows.every)
        return "Cases are already analysed this way, and all must be alike." if is_used else None

    def open(self, path: Path) -> None:
        """Read a folder of accession folders, a table or a cohort. A new list waits for Start."""
        options = with_absolute_paths(replace(self.files.case.options, device="auto", evidence=()))
        if self.files.case.result is not None:  # That is the scale of the open case's patches.
            options = replace(options, magnification=None)
        self._steps = 0
        self.status.say("")
        self.jobs.start(OPENING, lambda _: _with_rows(open_list(path, options)), self._opened)

    def close(self) -> None:
        """Put the list away, with its open case, and stop its analysis."""
        if self.current is None or self.files.new_case():
            self.jobs.stop_all(EXPORT)
            self._take(None, [], Sight())

    def choose(self, results: Path | None = None, **changes: Any) -> None:
        """Set fields of the plan, or where the results will go, and find the cases again."""
        assert self.contents is not None
        assert self.rows.plan is not None
        if changes and self.rows.study is not None:  # Its scores are of the heatmaps as they are.
            self.status.fail(f"{STUDY_IS_FIXED} End the study first.")
            self.rows.changed.emit()
            return
        self.is_started = False
        self.runner.follow(None)
        self.rows.plan = plan = replace(self.rows.plan, **changes)
        if results is None and changes.keys() <= {"options", "mpp"}:
            self.watcher.check(plan.options)
            self.rows.changed.emit()
        else:
            place = results.resolve() if results else self.contents.results
            self._read_again(partial(listed_by, plan, place, self.contents.is_begun))

    def set_mpp(self, slide: Path | None, mpp: float | None) -> None:
        """Give or take back a slide's pixel size, or with no slide that of all that state none."""
        assert self.rows.plan is not None
        if mpp is not None and not MIN_MPP <= mpp <= MAX_MPP:
            limits = f"from {MIN_MPP:g} to {MAX_MPP:g}: about 0.5 for 20x, 0.25 for 40x"
            self.status.fail(f"{mpp:g} µm/px is not a likely pixel size. Give one {limits}.")
            return
        self.status.say("")
        key = self.rows.plan.key_of(slide) if slide else ANY_UNKNOWN
        sizes = {name: size for name, size in (self.rows.plan.mpp | {key: mpp}).items() if size}
        if sizes != self.rows.plan.mpp:
            self.choose(mpp=sizes)

    def start(self) -> bool:
        """Keep the choices, and analyse the cases. Give False if the list cannot be begun."""
        contents, plan = self.contents, self.rows.plan
        if contents is None or plan is None or self.is_started:
            return self.is_started
        if contents.problem:
            self.files.status.fail(self.problem)
            return False
        plan = plan.with_landmarks(contents.cases)
        if contents.is_begun and (begun := contents.plan) and self.no_other_model:
            # A case may have been finished just as another model was chosen.
            options = replace(begun.options, upsample=plan.options.upsample)
            if options != plan.options:
                self.status.fail(self.no_other_model)
                self.choose(options=options)
                return False
        try:
            if contents.is_begun:
                kept = change_plan(contents.results, plan.in_place_of)
            else:
                kept = begin_plan(contents.results, plan)
        except MoozyError as error:
            self.status.fail(str(error))
            return False
        if kept != plan.in_place_of(kept):
            self.open(contents.results)
            self.status.say("Another window has just begun this list. Its choices are used.")
            return False
        self.status.say("")
        self.contents = replace(contents, plan=kept, is_begun=True)
        self.rows.plan, self.folder, self.is_started = kept, contents.results, True
        self._carry_on(contents.results, is_forced=True)
        self.opened.emit()
        return True

    def start_reading(self) -> None:
        """Start, and open the first case unless one of the list's is open."""
        if self.current is None:
            self.step(1)
        else:
            self.start()

    def try_again(self) -> None:
        """Look for new cases and slides, and analyse again those that failed."""
        if self.contents is None:
            return
        self.rows.headers.clear()
        if not self.is_started:
            self.choose(results=self.contents.results)
            return
        plan, results = self.rows.plan, self.contents.results
        options = plan.options if plan else self.files.case.options
        self._read_again(partial(open_list, results, options), is_forced=True)

    def look(self) -> None:
        """See what workers and other readers have done. Whoever has a clock calls this."""
        if self.folder is not None and not self.is_opening:
            self.watcher.look(self.folder)

    def open_row(self, row: Row) -> None:
        """Open one of the cases, starting the list if need be."""
        if not self.is_opening and self.start():
            self._open_row.open(row)

    def step(self, places: int) -> None:
        """Open a later case or, if ``places`` is negative, an earlier one, as they are shown."""
        if self.is_opening:
            self._steps += places
        elif self.contents is None:
            self.files.status.say(_NO_LIST)
        elif not self.start():
            self._steps = places * self.is_opening
        elif rows := list(islice(self.rows.onward(places), abs(places))):
            self._open_row.open(rows[-1])
        else:
            done = f"{self.rows.counts()['reviewed']:,} of {len(self.rows.every):,} are reviewed."
            where = "after" if places > 0 else "before"
            self.files.status.say(f"The list shows no case {where} this one. {done}")

    def _read_again(self, read: Callable[[], Contents], is_forced: bool = False) -> None:
        def take(found: _Found) -> None:
            is_started = self.is_started
            self._take(*found, is_started, is_forced)
            self._take_steps()

        self.jobs.start(OPENING, lambda _: _with_rows(read()), take)

    def _opened(self, found: _Found) -> None:
        is_another = self.contents is None or self.contents.results != found[0].results
        if is_another and self.current and not self.files.new_case():
            return
        if is_another:
            self.rows.search, self.rows.order, self.runner.is_paused = "", None, False
        self.rows.headers.clear()
        self._take(*found, is_started=found[0].is_begun)
        self.opened.emit()
        self._take_steps()

    def _take_steps(self) -> None:
        steps, self._steps = self._steps, 0
        if steps:
            self.step(steps)

    def _take(
        self,
        contents: Contents | None,
        rows: list[Row],
        sight: Sight,
        is_started: bool = False,
        is_forced: bool = False,
    ) -> None:
        self.runner.follow(None)
        self.jobs.stop(LOOKING)
        self.rows.plan, self.rows.study = contents.plan if contents else None, None
        self.rows.take(rows)
        self.watcher.take(sight)
        self.rows.arrange(self.rows.search, self.rows.order)
        self.contents, self.is_started = contents, is_started
        self.folder = contents.results if contents and contents.is_begun else None
        if contents and contents.plan:
            self.watcher.check(contents.plan.options)
            if is_started and not contents.problem:
                self._carry_on(contents.results, is_forced)

    def _carry_on(self, results: Path, is_forced: bool) -> None:
        for row in self.rows.every if is_forced else ():
            row.failure = ""
        self.runner.follow(results, is_forced)

    def _conclusions_changed(self) -> None:
        self.rows.changed.emit()

    def _failed(self, text: str) -> None:
        self.status.fail(self.rows.discreetly(text))


def _with_rows(contents: Contents) -> _Found:
    """Make the rows, and look at their folders, so that the list is right when it first shows."""
    rows = rows_of(contents)
    known = {row.folder: row.stored for row in rows}
    return contents, rows, sight_of(contents.results, known, None) if contents.is_begun else Sight()
