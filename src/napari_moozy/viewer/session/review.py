"""Change the open case's review and its regions. Each change goes to the disk as it is made."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import shapely
from psygnal import Signal

from napari_moozy.errors import MoozyError
from napari_moozy.pipeline.annotations import import_annotations, new_annotation
from napari_moozy.records import Annotation, Role, tissue_edits
from napari_moozy.store.case import CaseResult
from napari_moozy.store.destination import require_still_there
from napari_moozy.store.reviews.file import read_review, save_review
from napari_moozy.store.reviews.review import DrawingKind, Review
from napari_moozy.viewer.background.threads import Jobs
from napari_moozy.viewer.session.case import OpenCase, is_same_analysis
from napari_moozy.viewer.session.events import Evented, Status
from napari_moozy.viewer.session.history import Edit, History, Step

ExampleTool = Literal["click example", "outline example", "erase example"]
Tool = Literal["similar", "select"] | ExampleTool | Role | DrawingKind


@dataclass(eq=False)
class Reviewing(Evented):
    """This part changes the case's review, and keeps its stored copy up to date."""

    case: OpenCase
    jobs: Jobs
    status: Status
    tool: Tool | None = None  # what a click or a drag on the slides does
    stored: Review = field(default_factory=Review)  # as it was last read or written
    _stored_in: Path | None = None

    note_typed = Signal()  # Whoever has a clock calls ``store`` once the typing pauses.
    edited = Signal(Review, Review)  # in this window: the review before, and after
    needs_folder = Signal()  # The reader has recorded something, and the case has none yet.
    outlines_dropped = Signal(Path)  # Whoever can ask what they are for calls ``import_file``.
    tissue_edited = Signal(set)  # with the fingerprints of the slides

    def __post_init__(self) -> None:
        self.history = History(self.case, self.status, self.edit)
        self.case.started.connect(self._begin)
        self.case.events.result.connect(self._result_changed)

    @property
    def is_stored(self) -> bool:
        """Nothing of the review would be lost by leaving the case."""
        return self.case.review == self.stored

    @property
    def choice(self) -> tuple[str, ...]:
        """This stands for the regions and ticks that decide which patches count."""
        return self.case.review.choice(entry.fingerprint for entry in self.case.entries)

    def take_tool(self, tool: Tool | None, is_taken: bool = True) -> None:
        """Take up a tool, or put it down."""
        self.tool = tool if is_taken else None

    def draw(self, role: Role, areas: Mapping[Path, shapely.Geometry]) -> None:
        """Add regions or edits of the tissue, in level-0 pixels and by the slide's path."""
        entries = [entry for entry in self.case.entries if entry.path in areas]
        drawn = [(entry.fingerprint, areas[entry.path]) for entry in entries]
        if drawn and all(slide for slide, _ in drawn):
            self._add([new_annotation(slide or "", role, "", area) for slide, area in drawn])
        else:
            self.status.say("Draw a closed outline over a slide that has finished opening.")

    def import_file(self, file: Path, role: Role, path: Path) -> None:
        """Add a file's outlines as regions of the slide at ``path``."""
        entry = self.case.entry(path)
        if entry is None or entry.fingerprint is None or entry.grid is None:
            self.status.say(f"Let {path.name} finish opening first.")
            return
        work = partial(import_annotations, file, role, entry.fingerprint, entry.slide, entry.grid)
        self.status.say("")
        self.jobs.start(file, work, self._imported, self.status.progress_messages())

    def remove_annotation(self, annotation_id: str) -> None:
        """Remove one region."""
        gone = [region for region in self.case.review.annotations if region.id == annotation_id]
        self.history.take(Step("removing a region", partial(_without, gone), partial(_with, gone)))

    def tick(self, fingerprint: str, is_ticked: bool) -> None:
        """Keep a slide in the next what-if, or leave it out."""
        others = tuple(slide for slide in self.case.review.unticked if slide != fingerprint)
        self.change(unticked=others if is_ticked else (*others, fingerprint))

    def change(self, **changes: Any) -> None:
        """Set fields of the review, and store it."""
        self.edit(lambda review: replace(review, **changes))

    def edit(self, edit: Edit, is_typed: bool = False) -> None:
        """Change the review, and store it: at once, or when the typing pauses."""
        earlier, before = self.case.review, set(tissue_edits(self.case.review.annotations))
        self.case.review = edit(earlier)
        self.edited.emit(earlier, self.case.review)
        if is_typed:
            self.note_typed.emit()
        else:
            self.store()
            if self.case.folder is None and self.case.review.readers:
                self.needs_folder.emit()
        if edits := before ^ set(tissue_edits(self.case.review.annotations)):
            self.tissue_edited.emit({edit.slide for edit in edits})

    def store(self) -> None:
        """Write the review now. The file is tiny, and so nothing can close before it is written."""
        case, folder = self.case, self.case.folder
        if folder is None or (folder == self._stored_in and self.is_stored):
            return
        before = self.stored if folder == self._stored_in else Review()
        what_if, kept = case.review.what_if, before.what_if
        # The folder's what-if stays for as long as the folder holds the analysis that it is of.
        waits = case.unsaved and what_if and kept and what_if.original != kept.original
        try:
            require_still_there(folder, _fingerprints(case.result))
            review = replace(case.review, what_if=kept) if waits else case.review
            self.stored = save_review(folder, before, review)
        except MoozyError as error:
            self.status.fail(f"The review is not saved. {error}")
        else:
            self._stored_in = folder
            case.review = replace(self.stored, what_if=what_if) if waits else self.stored

    def catch_up(self) -> None:
        """Store the review, and take in what other windows have stored meanwhile."""
        self.store()
        if self.case.folder and self.case.folder == self._stored_in and self.is_stored:
            try:
                found = read_review(self.case.folder)
            except MoozyError as error:
                self.status.fail(str(error))
            else:
                self.case.review = self.stored = found or self.stored

    def of_this_case(self) -> Review:
        """Give the review without slides that have left, which may be another patient's."""
        case, result = self.case, self.case.result
        attached = {entry.fingerprint for entry in case.entries}
        review = case.review.only(attached | _fingerprints(result))
        is_own = review.what_if and result and review.what_if.original == result.key
        return review if is_own else replace(review, what_if=None)

    def prepare_for(self, result: CaseResult) -> None:
        """Call this before a new analysis is taken. With no slide of the last, it is a new case."""
        case, slides = self.case, _fingerprints(result)
        if case.result and not slides & _fingerprints(case.result):
            self.store()
            if case.folder is not None:
                case.folder, case.case_id = None, ""
            case.review = replace(case.review.only(slides), what_if=None, deletion_tests=())

    def saved(self, review: Review) -> None:
        """Call this once the case was saved with this review. Its folder may have had another."""
        folder = self.case.folder
        if folder is not None and folder != self._stored_in:
            self.case.review = self.of_this_case()
            with suppress(MoozyError):  # Storing reports it.
                found = read_review(folder)
                self.stored = found if found and found in (review, self.stored) else Review()
                self._stored_in = folder
        self.store()

    def _begin(self) -> None:
        self.stored, self._stored_in = self.case.review, self.case.folder
        self.tool = None

    def _result_changed(self, result: CaseResult | None, earlier: CaseResult | None) -> None:
        if earlier is not None and not is_same_analysis(result, earlier):
            self.tool = None

    def _imported(self, imported: tuple[list[Annotation], list[str]]) -> None:
        annotations, changes = imported
        self.status.say(" ".join([f"Imported {len(annotations)} region(s).", *changes]))
        self._add(annotations)

    def _add(self, annotations: Sequence[Annotation]) -> None:
        known = {region.id for region in self.case.review.annotations}
        new = [*{region.id: region for region in annotations if region.id not in known}.values()]
        self.history.take(Step("adding a region", partial(_with, new), partial(_without, new)))


def _with(regions: Sequence[Annotation], review: Review) -> Review:
    return replace(review, annotations=(*_without(regions, review).annotations, *regions))


def _without(regions: Sequence[Annotation], review: Review) -> Review:
    ids = {region.id for region in regions}
    kept = (region for region in review.annotations if region.id not in ids)
    return replace(review, annotations=tuple(kept))


def _fingerprints(result: CaseResult | None) -> set[str]:
    return {slide.source.fingerprint for slide in result.slides} if result else set()
