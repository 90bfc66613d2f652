"""What is shown beside the open case: that case again, or another patient's, which is only read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from napari_moozy.errors import MoozyError
from napari_moozy.store.case import CaseResult
from napari_moozy.store.reviews.review import Review
from napari_moozy.store.reviews.study import Blinds, cohort_around, read_study
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.case import OpenCase
from napari_moozy.viewer.session.entries import Entry, restore
from napari_moozy.viewer.session.events import OPENING, Evented, Status
from napari_moozy.viewer.session.heatmap import Heatmap
from napari_moozy.viewer.session.slides import Slides


class OwnView(Enum):
    """These are the ways to show the open case a second time."""

    PLAIN = "No heatmap"
    FREE = "Another slide"


@dataclass(eq=False)
class Beside(Evented):
    """This part keeps a second case. Nothing that saves or edits is ever given that one."""

    open_slides: Slides
    open_heatmap: Heatmap
    new_jobs: Callable[[], Jobs]
    choice: OwnView | Path | None = None  # A path is the folder of another patient's case.

    def __post_init__(self) -> None:
        self._open = self.open_slides.case
        self.case, self.jobs, self.status = OpenCase(), self.new_jobs(), Status()
        self.slides = Slides(self.case, self.jobs, self.status, shows_outline=False)
        self.heatmap = Heatmap(self.case, self.jobs)
        self.jobs.failed.connect(self.status.fail)
        self._open.started.connect(self.close)
        for part in (self._open, self.open_slides, self.open_heatmap):
            part.events.connect(self._follow)

    def hides_cohort(self, cohort: Path | None) -> bool:
        """Tell whether the open case's study, or a cohort's own, hides anything from readers."""
        if self._open.blinds.hidden:
            return True
        try:
            return bool(cohort and (read_study(cohort) or Blinds()).hidden)
        except MoozyError:  # A study that cannot be read may hide anything.
            return True

    def show(self, choice: OwnView | Path | None) -> None:
        """Show the open case in one of two ways, the case in a folder, or with None nothing."""
        is_hidden = isinstance(choice, Path) and self.hides_cohort(cohort_around(choice))
        if choice == self.choice or is_hidden:
            return
        if not (isinstance(choice, OwnView) and isinstance(self.choice, OwnView)):
            self.choice = None
            self.jobs.stop_all()
            self.case.result, self.case.entries = None, ()
            self.case.review, self.case.case_id = Review(), ""
        self.status.say("Opening…" if isinstance(choice, Path) else "")
        self.choice = choice
        if isinstance(choice, Path):
            self.jobs.start(OPENING, lambda _: restore(choice), self._opened)
        self._follow()

    def close(self) -> None:
        """Show nothing beside the open case."""
        self.show(None)

    def _opened(self, restored: tuple[CaseResult, list[Entry]]) -> None:
        result, entries = restored
        is_missing = any(entry.missing for entry in entries)
        self.status.say("Some of its slides were not found, and are grey." if is_missing else "")
        self.case.options, self.case.case_id = result.provenance.settings, result.case_id
        # Its regions, which decided what was analysed, but nothing that its readers wrote.
        self.case.review = Review(annotations=result.review.annotations)
        self.case.entries, self.case.result = tuple(entries), result
        self._follow()

    def _follow(self) -> None:
        if self.choice is None:
            return
        first, second, style = self._open, self.case, self.open_heatmap.style
        is_other = isinstance(self.choice, Path)
        if not first.entries or (is_other and first.blinds.hidden):
            self.close()
            return
        self.slides.uses_icc, second.blinds = self.open_slides.uses_icc, first.blinds
        if is_other:
            kinds = second.result.kinds if second.result else []
            kind = style.kind if style.kind in kinds else next(iter(kinds), "")
            self.heatmap.style = replace(style, kind=kind, instead=None)
            return
        is_plain = self.choice is OwnView.PLAIN
        second.case_id, second.options = first.name, first.options
        second.reader, second.study, second.review = first.reader, first.study, first.review
        second.entries = first.entries
        second.result = None if is_plain else first.result
        self.heatmap.projection_source = self.open_heatmap.projection_source
        self.heatmap.derived = self.open_heatmap.derived
        self.heatmap.style = style
