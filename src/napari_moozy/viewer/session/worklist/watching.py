"""Keep a worklist's rows up with the disk, which workers and other readers write to as well."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from psygnal import Signal

from napari_moozy.accessions import mixed_accessions
from napari_moozy.cohort.worklist.checks import Header, read_header
from napari_moozy.cohort.worklist.plan import Plan, moved, read_plan
from napari_moozy.cohort.worklist.results import failures_in, holds_results
from napari_moozy.cohort.worklist.states import Stamp, Stored, changes_in, stamp_of, stored_in
from napari_moozy.errors import MoozyError
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import Cutting, Progress
from napari_moozy.store.cohort import STATUS
from napari_moozy.store.destination import is_worklist_folder
from napari_moozy.store.files.locks import is_locked
from napari_moozy.store.files.transaction import LOCK
from napari_moozy.store.reviews.study import ALL_HIDDEN, Blinds, read_study
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.cutting import cutting_for
from napari_moozy.viewer.session.worklist.rows import Row, Rows

LOOKING, CHECKING = "looking", "checking"
_REPORT_EVERY_S = 0.5
_ROWS_OF_A_SHORT_LIST = 500  # A longer one takes longer to sum up, and so reports more rarely.


@dataclass(frozen=True)
class Sight:
    """This is what one look at a list's results found."""

    problem: str = ""
    changes: dict[Path, Stored] = field(default_factory=dict)
    study: Blinds | None = None
    plan: Plan | None = None
    status_stamp: Stamp = None
    failures: dict[str, str] | None = None  # None if they are as they were
    is_locked: bool = False  # A worker, ours or another window's, is analysing it.


def sight_of(results: Path, known: dict[Path, Stored], status_stamp: Stamp) -> Sight:
    """Look at a list's results. A study that cannot be read hides everything."""
    problem, plan = "", None
    study: Blinds | None = ALL_HIDDEN
    if not holds_results(results):
        return Sight(moved(results), status_stamp=status_stamp)
    try:
        study = read_study(results)
        plan = read_plan(results) if is_worklist_folder(results) else None
    except MoozyError as error:
        problem = str(error)
    is_held = is_locked(results / LOCK)  # First, so that all that an ended run did is seen.
    stamp = stamp_of(results / STATUS)
    failures = None if stamp == status_stamp else failures_in(results)
    return Sight(problem, changes_in(results, known), study, plan, stamp, failures, is_held)


@dataclass(eq=False)
class Watcher:
    """This part looks at the results now and then, and checks the slides once."""

    rows: Rows
    jobs: Jobs
    sight: Sight = field(default_factory=Sight)  # the latest

    looked = Signal()

    def look(self, results: Path) -> None:
        """Look again in the background, unless that is going on."""
        if not self.jobs.is_running(LOOKING):
            known = {row.folder: row.stored for row in self.rows.every}
            work = partial(sight_of, results, known, self.sight.status_stamp)
            self.jobs.start(LOOKING, lambda _: work(), self.take)

    def look_at(self, row: Row) -> None:
        """Look at one case now. A look that began before this would bring older news."""
        self.jobs.stop(LOOKING)
        if holds_results(row.folder.parents[1]):
            row.stored = stored_in(row.folder, row.stored)
        self.rows.changed.emit()

    def take(self, sight: Sight) -> None:
        """Bring the rows up to date."""
        rows, before, self.sight = self.rows, self.sight, sight
        study = sight.study or (rows.study if sight.problem else None)
        is_new = sight.changes or sight.failures is not None or study != rows.study
        rows.study = study
        for folder, stored in sight.changes.items():
            if row := rows.in_folder(folder):
                row.stored = stored
        if sight.failures is not None:
            for row in rows.every:
                # A run's table lags behind what its worker has told us.
                kept = row.failure if sight.is_locked and not row.is_analysed else ""
                row.failure = sight.failures.get(row.name, kept)
        if sight.plan and rows.plan:
            rows.plan = replace(rows.plan, gained=sight.plan.gained)
        if is_new or (before.problem, before.is_locked) != (sight.problem, sight.is_locked):
            rows.changed.emit()
        self.looked.emit()

    def check(self, options: AnalysisOptions) -> None:
        """Look for mixed accessions, and read the headers of the slides that wait."""
        rows = [row for row in self.rows.every if row.listed.files]
        self.jobs.start(CHECKING, partial(self._check, rows, set(self.rows.headers), options))

    def _check(
        self, rows: Sequence[Row], known: set[Path], options: AnalysisOptions, progress: Progress
    ) -> None:
        mixtures: dict[Row, str] = {}
        headers: dict[Path, Header] = {}
        waiting = [row for row in rows if not row.is_analysed]
        cutting = cutting_for(options, progress) if waiting else Cutting.of(options)
        reported_at = time.monotonic()
        pause_s = _REPORT_EVERY_S * max(1, len(rows) / _ROWS_OF_A_SHORT_LIST)
        for row in rows:
            mixtures[row] = mixed_accessions(row.listed.files) or ""
            for slide in () if row.is_analysed else set(row.listed.files) - known:
                progress("", 0, 0)
                headers[slide] = read_header(slide)
                time.sleep(0.001)  # The window gets its turn.
            if row is rows[-1] or time.monotonic() - reported_at > pause_s:
                self.jobs.on_main_thread(partial(self._checked, mixtures, headers, cutting))
                mixtures, headers, reported_at = {}, {}, time.monotonic()

    def _checked(
        self, mixtures: dict[Row, str], headers: dict[Path, Header], cutting: Cutting
    ) -> None:
        for row, mixture in mixtures.items():
            row.mixture = mixture
        self.rows.headers.update(headers)
        self.rows.cutting = cutting
        self.rows.changed.emit()
