"""Put the parts of a session together."""

from collections.abc import Callable, Iterable
from pathlib import Path

from psygnal import Signal

from napari_moozy.cohort.worklist.opening import names_a_list
from napari_moozy.slide_files import slide_path
from napari_moozy.store.case import names_a_case
from napari_moozy.store.cohort import MANIFEST, is_cohort_folder
from napari_moozy.store.outlines.reading import is_outline_file
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.analysis import Analysis
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.cohort import OpenCohort
from napari_moozy.viewer.session.events import Status, without_model
from napari_moozy.viewer.session.exports import Exports
from napari_moozy.viewer.session.files import CaseFiles
from napari_moozy.viewer.session.heatmap import Heatmap
from napari_moozy.viewer.session.readiness import Readiness
from napari_moozy.viewer.session.reading.conclusion import Concluding
from napari_moozy.viewer.session.reading.drawings import Drawings
from napari_moozy.viewer.session.reading.record import Record
from napari_moozy.viewer.session.reading.study import Study
from napari_moozy.viewer.session.review import Reviewing
from napari_moozy.viewer.session.search import Search
from napari_moozy.viewer.session.slides import Slides
from napari_moozy.viewer.session.tissue.classes import TissueClasses
from napari_moozy.viewer.session.tissue.marking import Marking
from napari_moozy.viewer.session.worklist.part import Worklist
from napari_moozy.viewer.session.worklist.recent import Recent


class Session:
    """A session is all that one window has open. A view is given only the parts that it needs."""

    changed = Signal()  # Something about the open case has changed, or a job has started or ended.

    def __init__(self, new_jobs: Callable[[], Jobs], confirm_leaving: Callable[[], bool]) -> None:
        self.case = case = OpenCase()
        self.jobs = jobs = new_jobs()
        self.status = status = Status()
        self.slides = Slides(case, jobs, status)
        self.heatmap = Heatmap(case, jobs)
        self.review = Reviewing(case, jobs, status)
        self.search = Search(case, jobs, status, self.heatmap)
        self.analysis = Analysis(case, jobs, status, self.heatmap, self.review)
        self.study = Study(case, status, self.review)
        self.record = Record(case, self.review)
        self.drawings = Drawings(case, status, self.review.history)
        self.marking = Marking(case, jobs, status, self.review.history)
        self.classes = TissueClasses(self.marking, self.heatmap)
        self.concluding = Concluding(case, status, self.review, self.heatmap)
        parts = self.slides, self.analysis, self.review, self.search
        self.files = CaseFiles(case, jobs, status, *parts, confirm_leaving)
        self.worklist = Worklist(self.files, new_jobs())
        self.recent = Recent(case, self.worklist)
        self.cohort = OpenCohort(case, new_jobs())
        self.readiness = Readiness(case, jobs, new_jobs())
        self.exports = Exports(case, jobs, status, self.heatmap, self.cohort, self.review)

        jobs.failed.connect(self._failed)
        self.worklist.events.folder.connect(self.study.follow_list)
        self.worklist.watcher.looked.connect(lambda: self.study.saw(self.worklist.rows.study))
        self.slides.removing.connect(self.review.store)
        self.review.tissue_edited.connect(self.slides.follow_edits)
        self.cohort.measured.connect(self.classes.catch_up)
        self.analysis.finished.connect(self.search.project)
        jobs.changed.connect(self._announce)
        others = self.drawings, self.marking, self.classes, self.review.history
        for part in (case, self.heatmap, *others, *parts):
            part.events.connect(self._announce)

    def open(self, paths: Iterable[Path]) -> None:
        """Attach slides, feature files and outlines, or open a saved case or a list of cases."""
        self.status.say("")
        given = [*map(slide_path, paths)]
        for path in given:
            if path.name == MANIFEST or is_cohort_folder(path):
                self.worklist.open(path)
                self.cohort.open(path)
            elif names_a_list(path) and len(given) > 1:
                advice = "Open it on its own, or the folder that holds all the patients' folders."
                self.status.fail(f"{path.name} is not a slide. {advice}")
            elif names_a_list(path):
                self.worklist.open(path)
            elif names_a_case(path):
                self.files.open_case(path)
            elif is_outline_file(path):
                self.review.outlines_dropped.emit(path)
            else:
                self.slides.attach(path)

    def _failed(self, text: str) -> None:
        if self.case.blinds.model:
            made_by = self.case.result.provenance.model.name if self.case.result else ""
            text = without_model(text, self.case.options.model, made_by)
        self.status.fail(text)

    def _announce(self) -> None:
        self.changed.emit()
