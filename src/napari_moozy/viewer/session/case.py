"""The open case: its slides, its options, its result and its review."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from psygnal import Signal

from napari_moozy.accessions import case_name_of, mixed_accessions
from napari_moozy.options import AnalysisOptions
from napari_moozy.pipeline.registry import MODELS
from napari_moozy.records import SlideResult, tissue_edits
from napari_moozy.slide_names import distinct_names
from napari_moozy.store.case import CaseResult
from napari_moozy.store.reviews.review import UNSIGNED, Review
from napari_moozy.store.reviews.study import Blinds
from napari_moozy.viewer.session.entries import Entry
from napari_moozy.viewer.session.events import Evented

STUDY_IS_FIXED = "A reader study's cases stay as they are."


@dataclass(eq=False)
class OpenCase(Evented):
    """This is the state that all parts of a session share. It starts no work itself."""

    entries: tuple[Entry, ...] = ()  # the attached files
    options: AnalysisOptions = field(default_factory=AnalysisOptions)  # for the next analysis
    result: CaseResult | None = None
    review: Review = field(default_factory=Review)
    case_id: str = ""  # as it is typed
    folder: Path | None = None  # where it is saved
    unsaved: bool = False
    reader: str = UNSIGNED  # who is at the window
    study: Blinds | None = None  # of the cohort that the case lies in
    blinds: Blinds = field(default_factory=Blinds)  # what the study hides from the reader now

    started = Signal()  # Another case has taken this one's place.
    shown = Signal()  # Another case, or a new analysis, deserves the user's first look.

    @property
    def names(self) -> list[str]:
        """These are the entries' names, which are the result's while that is current."""
        if self.result is None or not self.is_current:
            return distinct_names(entry.path for entry in self.entries)
        analysed = {slide.source.path: slide.name for slide in self.result.slides}
        return [analysed[entry.path] for entry in self.entries]

    @property
    def name(self) -> str:
        """This is the name that was typed or saved, or else that of the slides and their folder."""
        return self.case_id.strip() or case_name_of([entry.path for entry in self.entries])

    @property
    def warning(self) -> str | None:
        """This warns if the attached slides seem to be of several accessions."""
        return mixed_accessions([entry.path for entry in self.entries])

    @property
    def record(self) -> Review:
        """This is the review as the reader sees it, without the other readers' records."""
        return self._present.seen_by(self.reader, alone=self.study is not None)

    @property
    def own_record(self) -> Review:
        """This is only what the reader has recorded, and so what they may change."""
        return self._present.seen_by(self.reader, alone=True)

    @property
    def _present(self) -> Review:
        """A case with no folder can lose all its slides, and so become another patient's."""
        return self.review if self.folder else self.review.only(self.fingerprints)

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """These stand for the contents of the attached files that have been read."""
        return tuple(entry.fingerprint for entry in self.entries if entry.fingerprint)

    @property
    def no_recording(self) -> str | None:
        """This says why no verdict, drawing or conclusion can be made now, if that is so."""
        if not self.entries:
            return "Open a case first."
        if not (self.folder or self.fingerprints):
            return "Let a slide finish opening first."
        is_nameless = self.study is not None and self.reader == UNSIGNED
        return (
            "This is a reader study. Type your name as the reader first." if is_nameless else None
        )

    @property
    def own_result(self) -> CaseResult | None:
        """This is the result, unless all its slides have gone: it may then be another patient's."""
        is_own = any(self.analysed(entry.path) for entry in self.entries)
        return self.result if is_own else None

    @property
    def reviewed(self) -> CaseResult | None:
        """This is the result under the name, and with the review, that it has now."""
        if self.result is None:
            return None
        default_id = self.result.default_id if self.case_id.strip() else self.name
        return replace(self.result, case_id=self.name, default_id=default_id, review=self.review)

    @property
    def with_maps(self) -> CaseResult | None:
        """This is the result, if it has a heatmap that the reader may see."""
        result = self.own_result
        return result if result and result.slides[0].maps and not self.blinds.heatmap else None

    @property
    def explorable(self) -> CaseResult | None:
        """This is the result if its patches can be explored, as they can with no slide network."""
        is_wanted = (result := self.own_result) and result.provenance.settings.heatmaps
        return self.result if is_wanted and not self.blinds.heatmap else self.with_maps

    @property
    def is_current(self) -> bool:
        """The result is that of the attached files, cut into the same patches."""
        if self.result is None or any(entry.changed for entry in self.entries):
            return False
        analysed = {
            (slide.source.path, slide.features.grid.mpp, slide.source.patches_file)
            for slide in self.result.slides
        }
        attached = {(entry.path, entry.mpp, entry.patches) for entry in self.entries}
        is_cut_alike = self.options.cuts_like(self.result.provenance.settings)
        return analysed == attached and is_cut_alike and not self._has_new_edits

    @property
    def _has_new_edits(self) -> bool:
        """The tissue of an analysed slide has been corrected in another way than it then was."""
        return any(
            tissue_edits(self.review.annotations_of(slide.source.fingerprint))
            != tissue_edits(slide.annotations)
            for slide in (self.result.slides if self.result else ())
        )

    @property
    def no_result(self) -> str | None:
        """This says why there is nothing to save, export or recompute, if that is so."""
        if self.result is None:
            return "Analyse the case first." if self.folder is None else "It has no analysis."
        what = "The tissue outline has" if self._has_new_edits else "The slides have"
        changed = f"{what} changed since the analysis. Analyse the case again."
        return None if self.is_current else changed

    @property
    def no_maps(self) -> str | None:
        """This says why there is no heatmap, if that is so."""
        if self.blinds.heatmap:
            return "The study hides the heatmap until you have written a first conclusion."
        if self.own_result is None:
            return self.no_result
        if self.with_maps:
            return None
        return "This case has no heatmap." if self.blinds.model else self.own_result.why_no_maps

    @property
    def no_exploring(self) -> str | None:
        """This says why there is no UMAP and no search for similar patches, if that is so."""
        return None if self.explorable else self.no_maps

    def entry(self, path: Path) -> Entry | None:
        """Find the attached file at this path."""
        return next((entry for entry in self.entries if entry.path == path), None)

    def analysed(self, path: Path) -> SlideResult | None:
        """Find the result's slide that came from this path."""
        slides = self.result.slides if self.result else ()
        return next((slide for slide in slides if slide.source.path == path), None)

    def start(
        self,
        entries: Iterable[Entry],
        result: CaseResult | None,
        folder: Path | None,
        case_id: str = "",
        review: Review | None = None,
    ) -> None:
        """Begin another case. A saved one brings the options that its patches were cut with.

        One of a worklist has a name, and perhaps a review, before it has a result.
        """
        self.result = None  # First, so that no listener sees it with the next case's slides.
        self.case_id = result.case_id if result else case_id
        self.review = result.review if result else review or Review()
        self.folder, self.unsaved = folder, False
        if result is not None:
            made = result.provenance.settings
            self.options = replace(
                self.options,
                model=made.model if made.model in MODELS else self.options.model,
                magnification=made.magnification,
                upsample=made.upsample,
                tissue_sensitivity=made.tissue_sensitivity,
            )
        self.entries = tuple(entries)
        self.result = result
        self.started.emit()
        self.shown.emit()

    def rename(self, case_id: str) -> None:
        """Give the case another name, which then needs saving."""
        if self.result and case_id != self.case_id:
            self.unsaved = True
        self.case_id = case_id

    def set_entries(self, entries: Iterable[Entry]) -> None:
        """Change the attached files. A current result follows their order."""
        self.entries = tuple(entries)
        self._follow_entry_order()

    def set_result(self, result: CaseResult, unsaved: bool = True) -> None:
        """Take a new or an amended result, in the order of the attached files."""
        self.unsaved = unsaved  # First, so that no fault of a listener's leaves it looking saved.
        self.result = result
        self._follow_entry_order()

    def _follow_entry_order(self) -> None:
        if self.result is not None and self.is_current:
            analysed = [slide.source.path for slide in self.result.slides]
            order = [analysed.index(entry.path) for entry in self.entries]
            if order != sorted(order):
                self.set_result(self.result.in_order(order))


def is_same_analysis(first: CaseResult | None, second: CaseResult | None) -> bool:
    """Tell whether one result is the other, perhaps reordered or added to."""
    return first is not None and second is not None and first.embedding is second.embedding
