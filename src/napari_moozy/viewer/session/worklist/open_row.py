"""Open a worklist's cases one after another, take their results as they come, and save them."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from napari_moozy.cohort.worklist.plan import change_plan, moved
from napari_moozy.cohort.worklist.results import holds_results
from napari_moozy.cohort.worklist.states import Stamp
from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.registry import MODELS
from napari_moozy.store.case import CaseResult
from napari_moozy.store.reviews.file import read_review
from napari_moozy.store.reviews.review import Review
from napari_moozy.tables.wording import listed
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.entries import Entry
from napari_moozy.viewer.session.events import OPENING, SAVING
from napari_moozy.viewer.session.files import CaseFiles
from napari_moozy.viewer.session.heatmap import HOTSPOTS, OVERLAY
from napari_moozy.viewer.session.worklist.fetching import FetchedAhead, Loaded, load
from napari_moozy.viewer.session.worklist.rows import Row, Rows
from napari_moozy.viewer.session.worklist.runner import Runner

_ARRIVING = "arriving"
_IN_THE_LIST = "It is being analysed with the list. Read its slides meanwhile."


@dataclass(eq=False)
class OpenRow:
    """This part ties the open case to its row."""

    rows: Rows
    runner: Runner
    files: CaseFiles
    jobs: Jobs  # the list's, which go on as cases change
    _shown: Stamp = None  # of the open case's analysis, when that was last read
    _saved_key: str | None = None  # of the result that the open case's folder holds
    _tried: CaseResult | None = None  # A save that failed is not tried over and over.

    def __post_init__(self) -> None:
        self._case = self.files.case
        self._ahead = FetchedAhead(self.rows, self.jobs, self.files.analysis.heatmap)
        self._case.started.connect(self._case_started)
        self._case.events.folder.connect(self._folder_changed)
        self.files.leaving.connect(self._save_before_leaving)
        self.files.saved.connect(self._saved)
        for event in (self.rows.changed, self.rows.arranged, self.files.jobs.changed):
            event.connect(self._follow)
        self.jobs.changed.connect(self._hold_analysis)
        self._case.events.case_id.connect(self._keep_name)
        self._case.events.connect(self._save_if_changed)

    def open(self, row: Row) -> bool:
        """Make a row the open case at once, so that no key acts on the last one after this."""
        if row is self.rows.current:
            return True
        files = self.files
        if not row.can_be_opened:
            files.status.fail(f"{row.name}: {self.rows.problem_of(row) or 'It has no result yet.'}")
            return False
        if not holds_results(row.folder.parents[1]):
            files.status.fail(moved(row.folder.parents[1]))
            return False
        if not files.may_leave():
            return False
        self.runner.watcher.look_at(row)
        try:
            review = read_review(row.folder)
        except MoozyError as error:
            return self._open_without_review(row, error)
        ready = self._ahead.take(row)
        self._keep_open_case()
        if ready and ready.result:
            regions = tuple(area for slide in ready.result.slides for area in slide.annotations)
            review = review or Review(annotations=regions)
            result = replace(ready.result, case_id=row.name, review=review)
            files.start(ready.entries, result, row.folder)
            self._use_options_of_list(result)
            self._took(row, ready)
            self.runner.ask_for_shown()
            return True
        files.start([], None, row.folder, row.name, review or Review())
        self._use_options_of_list(None)
        if ready:
            self._arrived(row, ready)
        else:
            self._load(row, OPENING)
        self.runner.ask_for_shown()
        return True

    def _keep_open_case(self) -> None:
        """Keep the open case for a step back, if it is whole and just as its folder has it."""
        case, row = self._case, self.rows.current
        is_whole = case.is_current and not any(
            each.opening or each.problem for each in case.entries
        )
        is_saved = not case.unsaved and _key_of(case.result) == self._saved_key
        if row and is_whole and is_saved and not self.files.jobs.is_running(_ARRIVING):
            self._ahead.keep(row, Loaded(self._shown, case.result, [*case.entries]))

    def _open_without_review(self, row: Row, error: MoozyError) -> bool:
        """Stop at a case whose review cannot be read, so that the next step goes beyond it."""
        self.files.start([], None, row.folder, row.name)
        self._shown = row.stored.analysis
        self.files.status.fail(str(error))
        return False

    def _load(self, row: Row, key: str) -> None:
        self._shown = row.stored.analysis
        work = partial(load, row, row.stored.analysis, self.rows.plan)
        self.files.jobs.start(key, work, partial(self._arrived, row))

    def _arrived(self, row: Row, loaded: Loaded) -> None:
        """Show what was read. The review, and the view if it has slides, stay as they are."""
        case, result = self._case, loaded.result
        if case.folder != row.folder:
            return
        self._saved_key = _key_of(result)
        if case.unsaved or self.files.analysis.busy:
            return
        if result and case.result and result.key == case.result.key:
            return
        is_first_look = not case.entries
        self._use_options_of_list(result)
        case.result = None  # No listener may see it with slides that are not its own.
        case.set_entries([_kept_if_same(case.entry(new.path), new) for new in loaded.entries])
        if result is not None:
            if row.stored.review_stamp is None and case.review == Review():
                self.files.review.change(annotations=result.review.annotations)
            case.set_result(replace(result, case_id=row.name), unsaved=False)
            self.files.slides.shows_outline = False
        if is_first_look:
            case.shown.emit()
        self._took(row, loaded)

    def _took(self, row: Row, loaded: Loaded) -> None:
        self._shown = loaded.analysis
        self.files.finish_once_drawn(is_hurried=loaded.result is not None)
        held = {entry.path for entry in loaded.entries}
        lacked = [slide.name for slide in row.listed.files if slide.resolve() not in held]
        remarks = [f"This analysis is without {listed(lacked)}."] if lacked else []
        if not any(entry.problem for entry in loaded.entries) or loaded.result:
            remarks.append(self.rows.problem_of(row))  # Or else a slide's card says it.
        remarks.append(self.rows.doubt_of(row).replace(row.mixture, ""))  # The case says that.
        if text := " ".join(filter(None, remarks)).strip():  # The list may be out of sight.
            self.files.status.say(text)

    def _use_options_of_list(self, result: CaseResult | None) -> None:
        """Let a new analysis be made as the list's are, and cut as this result was."""
        case = self._case
        options = self.rows.plan.options if self.rows.plan else case.options
        if result is not None:
            made = result.provenance.settings
            cut = "magnification", "upsample", "tissue_sensitivity"
            options = replace(options, **{name: getattr(made, name) for name in cut})
            options = replace(options, model=made.model if made.model in MODELS else options.model)
        case.options = replace(options, device=case.options.device)

    def _case_started(self) -> None:
        row = self.rows.current
        self._shown = row.stored.analysis if row else None
        self._saved_key = _key_of(self._case.result)
        self._tried = None
        self.rows.changed.emit()

    def _folder_changed(self, _: Path | None, left: Path | None) -> None:
        if row := left and self.rows.in_folder(left):
            self.runner.watcher.look_at(row)

    def _follow(self) -> None:
        """Take the open case's new result, and once it is drawn fetch its neighbours."""
        row, jobs = self.rows.current, self.files.jobs
        self._hold_analysis()
        if not self.files.is_settled:
            return
        if row is None:
            self._ahead.forget()
            return
        if jobs.is_running(OPENING, _ARRIVING, OVERLAY, HOTSPOTS):
            return
        self._save_if_changed()
        if row.is_analysed and row.stored.analysis != self._shown and not jobs.is_running(SAVING):
            self._load(row, _ARRIVING)
        else:
            self._ahead.fetch()

    def _hold_analysis(self) -> None:
        row = self.rows.current
        waits = row and not (row.is_analysed or row.failure or row.listed.problem)
        self.files.analysis.held = _IN_THE_LIST if waits and self.runner.will_run else None

    def _keep_name(self) -> None:
        if (row := self.rows.current) and self.files.is_settled:
            self._case.case_id = row.name

    def _folder_to_save_in(self) -> Path | None:
        """Give the open case's folder if it has changed, and is still of that row's slides."""
        case, row = self._case, self.rows.current
        if row is None or not case.unsaved or not self.files.is_settled or case.no_result:
            return None
        own = {slide.resolve() for slide in row.listed.files}
        is_own = row.is_analysed or any(entry.path in own for entry in case.entries)
        return row.folder if is_own else None

    def _save_if_changed(self) -> None:
        folder = self._folder_to_save_in()
        if folder and self._case.result is not self._tried and not self.files.no_saving:
            self._tried = self._case.result
            self.files.save(folder, is_quiet=True)

    def _save_before_leaving(self) -> None:
        if folder := self._folder_to_save_in():
            self.files.save_now(folder)

    def _saved(self, folder: Path, result: CaseResult) -> None:
        """Note a reader's own analysis, so that the worker does not put the list's in its place."""
        row, plan = self.rows.in_folder(folder), self.rows.plan
        if row is None or (row is self.rows.current and result.key == self._saved_key):
            return
        if row is self.rows.current:
            self._saved_key = result.key
        row.failure = ""
        self.runner.watcher.look_at(row)
        if plan is not None:
            amended = {row.name: (plan.inputs(row.listed.files), result.key)}
            try:
                change_plan(
                    folder.parents[1], lambda was: replace(was, amended=was.amended | amended)
                )
            except MoozyError as error:
                self.files.status.fail(str(error))
            self.runner.want_run()  # The cohort's table of embeddings has the last analysis.


def _key_of(result: CaseResult | None) -> str | None:
    return result.key if result else None


def _kept_if_same(shown: Entry | None, new: Entry) -> Entry:
    """Keep a slide that is already drawn, so that its layer stays."""
    is_same = shown and shown.fingerprint in (None, new.fingerprint) and shown.mpp == new.mpp
    return replace(shown, fingerprint=new.fingerprint) if shown and is_same else new
