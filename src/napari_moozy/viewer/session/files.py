"""Start, open and save a case. Nothing is left behind without asking."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from psygnal import Signal

from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.registry import SAMPLE_MODEL
from napari_moozy.samples.bundled import SAMPLE_CASE_ID, sample_slides
from napari_moozy.samples.download import skin_slide
from napari_moozy.store.case import CaseResult, case_folder
from napari_moozy.store.reviews.review import Review
from napari_moozy.viewer.background.saving import Saving
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.analysis import Analysis
from napari_moozy.viewer.session.case import OpenCase, is_same_analysis
from napari_moozy.viewer.session.entries import Entry, restore
from napari_moozy.viewer.session.events import EXPORT, OPENING, SAVING, Status
from napari_moozy.viewer.session.heatmap import HOTSPOTS, OVERLAY
from napari_moozy.viewer.session.review import Reviewing
from napari_moozy.viewer.session.search import Search
from napari_moozy.viewer.session.slides import Slides

_PICTURES = "pictures"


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
    is_settled: bool = True  # Or else the open case is part the last one, and part the next.
    _is_hurried: bool = False
    _saving: Saving | None = None

    leaving = Signal()  # A case that saves itself does so now.
    saved = Signal(Path, CaseResult)

    @property
    def no_saving(self) -> str | None:
        """This says why the case cannot be saved now, if that is so."""
        if self.jobs.is_running(SAVING):
            return "It is being saved."
        is_opening = any(entry.opening for entry in self.case.entries)
        return self.case.no_result or ("Wait for the slides to open." if is_opening else None)

    def may_leave(self) -> bool:
        """Store the review, and tell whether the case may be closed, asking the user if need be."""
        self.leaving.emit()
        self.review.store()
        is_safe = self.review.is_stored and not (self.case.unsaved or self.analysis.busy)
        return is_safe or self.confirm_leaving()

    def new_case(self) -> bool:
        """Start an empty case. Give False if the user would rather keep the open one."""
        if may_leave := self.may_leave():
            self.start([], None, None)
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

    def save(self, folder: Path, is_quiet: bool = False) -> None:
        """Write the result and its review in the background. Its pictures are drawn afterwards."""
        saving = self._saving_in(folder)

        if not is_quiet:
            self.status.say("Saving…")
        # It reports no progress, so not even closing the window stops it.
        self.jobs.start(SAVING, lambda _: saving.write(), lambda _: self._written(saving, is_quiet))

    def save_now(self, folder: Path) -> bool:
        """Write the result and its review before returning, or say why not and give False."""
        saving = self._saving_in(folder)
        try:
            saving.write()
        except MoozyError as error:
            self.status.fail(f"The case is not saved. {error}")
            return False
        self._saved(saving)
        return self.review.is_stored

    def start(
        self,
        entries: list[Entry],
        result: CaseResult | None,
        folder: Path | None,
        case_id: str = "",
        review: Review | None = None,
    ) -> None:
        """Put another case in the open one's place, without asking."""
        self.review.store()
        self.is_settled = self.analysis.starts_when_ready = False
        try:
            self.jobs.changed.disconnect(self._finish_if_drawn)
            self.jobs.stop_all(SAVING, EXPORT)
            self.status.say("")
            self.case.start(entries, result, folder, case_id, review)
        finally:
            self.is_settled = True

    def finish_once_drawn(self, is_hurried: bool = False) -> None:
        """Check the slides and project their patches, which both wait for the heatmap.

        For a reader who ``is_hurried``, the checks also wait until they would be seen.
        """
        self._is_hurried = is_hurried
        self.jobs.changed.connect(self._finish_if_drawn, unique=True)
        self._finish_if_drawn()

    def _saving_in(self, folder: Path) -> Saving:
        assert self.case.reviewed is not None
        if self._saving is not None and self._saving.folder == folder:
            self._saving.is_outdated = True
        named = replace(self.case.reviewed, review=self.review.of_this_case())
        self._saving = Saving(named, folder, is_own=folder.resolve() == self.case.folder)
        return self._saving

    def _work_done(self) -> tuple[object, ...]:
        return self.case.review, self.case.unsaved, self.analysis.busy

    def _downloaded(self, path: Path) -> None:
        self.start([], None, None)
        self.slides.attach(path)

    def _opened(
        self, path: Path, model: str | None, work: object, restored: tuple[CaseResult, list[Entry]]
    ) -> None:
        if work != self._work_done() and not self.may_leave():  # More was done meanwhile.
            return
        result, entries = restored
        self.case.options = replace(self.case.options, model=model or self.case.options.model)
        self.start(entries, result, case_folder(path).resolve())
        self.finish_once_drawn()
        made_by = result.provenance.model.name
        if model is None and made_by != self.case.options.model and not self.case.blinds.model:
            advice = "Check the model before you run it again."
            self.status.say(f"This case was analysed with {made_by}. {advice}")

    def _finish_if_drawn(self) -> None:
        if not self.jobs.is_running(OVERLAY, HOTSPOTS):
            self.jobs.changed.disconnect(self._finish_if_drawn)
            (self.slides.check_once_seen if self._is_hurried else self.slides.check_all)()
            self.search.project()

    def _saved(self, saving: Saving) -> None:
        """Take the folder as the case's, so that from now on each verdict goes straight there."""
        case, saved = self.case, saving.result
        if case.result is not None and is_same_analysis(case.result, saved):
            is_renamed = case.case_id.strip() not in ("", saved.case_id)
            case.folder = saving.folder.resolve()
            now = case.result.slides, case.result.classifier
            case.unsaved = is_renamed or now != (saved.slides, saved.classifier)
            self.review.saved(saved.review)
        self.saved.emit(saving.folder.resolve(), saved)
        self.jobs.start((_PICTURES, saving.folder), lambda _: saving.add_pictures())

    def _written(self, saving: Saving, is_quiet: bool) -> None:
        self._saved(saving)
        if not (is_quiet or self.status.message.is_error):
            self.status.say(f"Saved in {saving.folder}")
        self.search.store_projections()
