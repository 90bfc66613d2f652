"""Hand a whole worklist on: a report for each case, and one table of the reviews."""

from dataclasses import dataclass
from pathlib import Path

from napari_moozy.cohort.worklist.results import HIDDEN_BY_STUDY
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.background.worker.call import WorkerCall
from napari_moozy.viewer.session.events import EXPORT, Status
from napari_moozy.viewer.session.files import CaseFiles
from napari_moozy.viewer.session.worklist.rows import Rows


@dataclass(eq=False)
class ListExport:
    """This part exports the list in a worker process, while the reader goes on."""

    rows: Rows
    files: CaseFiles
    jobs: Jobs
    status: Status

    @property
    def obstacle(self) -> str | None:
        """This says why the reports cannot be written now, if that is so."""
        if self.rows.study is not None:
            return HIDDEN_BY_STUDY
        if self.jobs.is_running(EXPORT):
            return "Wait for the last export."
        is_any_analysed = any(row.is_analysed for row in self.rows.every)
        return None if is_any_analysed else "No case is analysed yet."

    def write(self, results: Path, folder: Path) -> None:
        """Write the reports of a list's ``results`` into a folder, with the open case as it is."""
        self.files.leaving.emit()
        self.files.review.store()
        names = [row.name for row in self.rows.every]
        function = "napari_moozy.cohort.reviews.reports:export_all"
        call = WorkerCall(function, results, names, folder)
        self.jobs.start(EXPORT, call, self._written, self.status.progress_messages())

    def _written(self, outcome: tuple[str, bool]) -> None:
        text, is_whole = outcome
        (self.status.say if is_whole else self.status.fail)(text)
