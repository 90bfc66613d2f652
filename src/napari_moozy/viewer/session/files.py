"""Start, open and save a case. Nothing is left behind without asking."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from napari_moozy.pipeline.registry import SAMPLE_MODEL
from napari_moozy.records import no_progress
from napari_moozy.samples.bundled import SAMPLE_CASE_ID, sample_slides
from napari_moozy.samples.download import skin_slide
from napari_moozy.store.case import CaseResult, case_folder
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.analysis import Analysis
from napari_moozy.viewer.session.case import OpenCase, is_same_analysis
from napari_moozy.viewer.session.entries import Entry, restore
from napari_moozy.viewer.session.events import EXPORT, OPENING, SAVING, Status
from napari_moozy.viewer.session.heatmap import HOTSPOTS, OVERLAY
from napari_moozy.viewer.session.review import Reviewing
from napari_moozy.viewer.session.search import Search
from napari_moozy.viewer.session.slides import Slides


@dataclass(eq=False)
class CaseFiles:
    """This part puts one case in another's place, and writes it to its folder."""

    case: OpenCase
    jobs: Jobs
    status: Status
    slides: Slides
    analysis: Analysis
    review: Reviewing
    search: Search
    confirm_leaving: Callable[[], bool]  # It asks the user, when something would be lost.

    @property
    def no_saving(self) -> str | None:
        """This says why the case cannot be saved now, if that is so."""
        if self.jobs.is_running(SAVING):
            return "It is being saved."
        is_opening = any(entry.opening for entry in self.case.entries)
        return self.case.no_result or ("Wait for the slides to open." if is_opening else None)

    def may_leave(self) -> bool:
        """Store the review, and tell whether the case may be closed, asking the user if need be."""
        self.review.store()
        is_safe = self.review.is_stored and not (self.case.unsaved or self.analysis.busy)
        return is_safe or self.confirm_leaving()

    def new_case(self) -> bool:
        """Start an empty case. Give False if the user would rather keep the open one."""
        if may_leave := self.may_leave():
            self._start([], None, None)
        return may_leave

    def open_sample(self, analyse: bool = False) -> None:
        """Open the synthetic sample. With ``analyse``, the demo model then runs on it."""
        if self.new_case():
            self.case.case_id = SAMPLE_CASE_ID
            for path in sample_slides():
                self.slides.attach(path)
            if analyse:
                self.case.options = replace(self.case.options, model=SAMPLE_MODEL)
                self.analysis.starts_when_ready = True

    def open_downloaded_sample(self) -> None:
        """Download OpenSlide's skin slide, and open it as a new case."""
        if self.may_leave():
            self.status.say("Downloading the sample…")
            self.jobs.start(OPENING, lambda _: skin_slide(), self._downloaded)

    def open_case(self, path: Path, model: str | None = None) -> None:
        """Open a saved case. ``model`` is the name or path of the one that made it, if known."""
        if self.may_leave():
            self.status.say(f"Opening {path}…")
            on_done = partial(self._opened, path, model, self._work_done())
            self.jobs.start(OPENING, lambda _: restore(case_folder(path)), on_done)

    def save(self, folder: Path) -> None:
        """Write the result, its review and its pictures."""
        assert self.case.reviewed is not None
        named = replace(self.case.reviewed, review=self.review.of_this_case())
        self.status.say("Saving…")
        self.jobs.start(
            SAVING, lambda _: _save(named, folder), lambda _: self._saved(named, folder)
        )

    def _work_done(self) -> tuple[object, ...]:
        return self.case.review, self.case.unsaved, self.analysis.busy

    def _start(self, entries: list[Entry], result: CaseResult | None, folder: Path | None) -> None:
        self.review.store()
        self.analysis.starts_when_ready = False
        self.jobs.changed.disconnect(self._check_once_drawn)
        self.jobs.stop_all(SAVING, EXPORT)
        self.status.say("")
        self.case.start(entries, result, folder)

    def _downloaded(self, path: Path) -> None:
        self._start([], None, None)
        self.slides.attach(path)

    def _opened(
        self, path: Path, model: str | None, work: object, restored: tuple[CaseResult, list[Entry]]
    ) -> None:
        if work != self._work_done() and not self.may_leave():  # More was done meanwhile.
            return
        result, entries = restored
        self.case.options = replace(self.case.options, model=model or self.case.options.model)
        self._start(entries, result, case_folder(path).resolve())
        self.jobs.changed.connect(self._check_once_drawn)
        self.search.project()
        made_by = result.provenance.model.name
        if model is None and made_by != self.case.options.model:
            advice = "Check the model before you run it again."
            self.status.say(f"This case was analysed with {made_by}. {advice}")

    def _check_once_drawn(self) -> None:
        """Only the cards and outlines need the checks, so those wait for the heatmap."""
        if not self.jobs.is_running(OVERLAY, HOTSPOTS):
            self.jobs.changed.disconnect(self._check_once_drawn)
            self.slides.check_all()

    def _saved(self, saved: CaseResult, folder: Path) -> None:
        case = self.case
        self.status.say(f"Saved in {folder}")
        if case.result is not None and is_same_analysis(case.result, saved):
            is_renamed = case.case_id.strip() not in ("", saved.case_id)
            case.folder, case.unsaved = folder, is_renamed or case.result.slides != saved.slides
            self.review.saved(saved.review)
            self.search.store_projections()


def _save(result: CaseResult, folder: Path) -> None:
    """This takes no progress callback, so that not even closing the window stops it."""
    from napari_moozy.export.pictures import with_overlay_pictures, with_projection_picture

    result.save(folder)  # The numbers are safe before any picture is drawn.
    with_projection_picture(with_overlay_pictures(result, no_progress)).save(folder)
