"""What the viewer shows, with no Qt in it. Only the GUI thread changes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from psygnal import Signal

from napari_moozy.export.context import Place
from napari_moozy.heatmaps.annotations import kept_patches
from napari_moozy.heatmaps.similarity import Patch
from napari_moozy.map_kinds import CLUSTERS
from napari_moozy.options import DEFAULT_SENSITIVITY, AnalysisOptions
from napari_moozy.pipeline.registry import MODELS
from napari_moozy.records import FEATURES, Projection, SlideResult, Square
from napari_moozy.slide_names import distinct_names
from napari_moozy.store.case import CaseResult
from napari_moozy.store.review import Review
from napari_moozy.viewer.session.entries import Entry
from napari_moozy.viewer.session.overlay import BySlide, Display, Painted, PaintedPreview


class Tile(NamedTuple):
    """A place to picture in a gallery."""

    path: Path
    slide_name: str
    square: Square
    caption: str
    detail: str

    @classmethod
    def of(cls, slides: Sequence[SlideResult], patch: Patch, caption: str) -> "Tile":
        slide = slides[patch.slide_index]
        return cls(
            slide.source.path,
            slide.name,
            slide.features.grid.square(patch.row),
            caption,
            slide.name,
        )


class Tour(NamedTuple):
    """The hotspots, with the slides that they count by."""

    slides: Sequence[SlideResult] = ()
    places: Sequence[Place] = ()


@dataclass(frozen=True)
class Look:
    """How the slides themselves are shown."""

    outline: bool = True
    icc: bool = False


class CaseState:
    entries_changed = Signal()
    result_changed = Signal()
    display_changed = Signal()
    review_changed = Signal()
    changed = Signal()  # after any of those, and for any other change

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.result: CaseResult | None = None
        self.display = Display()
        self.look = Look()
        self.case_id = ""
        self.model = "moozy"
        self.int8 = False
        self.magnification = 20
        self.tissue_sensitivity = DEFAULT_SENSITIVITY
        self.folder: Path | None = None
        self.unsaved = False
        self.review = Review()
        self.tool: str | None = None  # similar, select, include or exclude
        self.source = FEATURES  # of the projection that is shown
        self.derived: dict[str, BySlide] = {}
        self.alike: list[Tile] = []
        self.painted: Painted | None = None
        self.preview: PaintedPreview | None = None  # shown in place of all else, during a run
        self.tour = Tour()
        self._kept: dict[Path, tuple[object, int]] = {}
        for signal in (
            self.entries_changed,
            self.result_changed,
            self.display_changed,
            self.review_changed,
        ):
            signal.connect(self.changed.emit, priority=-1)

    @property
    def names(self) -> list[str]:
        """The entries' names, which are the result's while that is current."""
        if self.result and self.is_current:
            return [slide.name for slide in self.result.slides]
        return distinct_names(entry.path for entry in self.entries)

    @property
    def name(self) -> str:
        return self.case_id.strip() or (self.result.case_id if self.result else "")

    @property
    def reviewed(self) -> CaseResult | None:
        """The result under the name and with the review that it has now."""
        return self.result and replace(self.result, case_id=self.name, review=self.review)

    @property
    def projection(self) -> Projection | None:
        return self.with_maps.projections.get(self.source) if self.with_maps else None

    @property
    def derived_kinds(self) -> list[str]:
        return [*([CLUSTERS] if self.projection else []), *self.derived]

    @property
    def no_result(self) -> str | None:
        """Why there is nothing to save, export or recompute."""
        if self.result is None:
            return "Analyse the case first."
        changed = "The slides have changed since the analysis. Analyse the case again."
        return None if self.is_current else changed

    @property
    def no_maps(self) -> str | None:
        if self.result is None:
            return self.no_result
        return None if self.with_maps else "This result has no heatmaps. Analyse the case again."

    @property
    def timed_as(self) -> str:
        return f"{self.model} in int8" if self.int8 else self.model

    @property
    def patching(self) -> AnalysisOptions:
        return AnalysisOptions(self.model, None, self.magnification, self.tissue_sensitivity)

    @property
    def is_current(self) -> bool:
        """Whether the result is that of the attached files, cut into the same patches."""
        if self.result is None or any(entry.changed for entry in self.entries):
            return False
        analysed = {(it.source.path, it.features.grid.mpp) for it in self.result.slides}
        settings = self.result.provenance.settings
        same_patches = settings.cuts_like(self.patching)
        return same_patches and analysed == {(entry.path, entry.mpp) for entry in self.entries}

    @property
    def with_maps(self) -> CaseResult | None:
        """The result, unless it holds embeddings only."""
        return self.result if self.result and self.result.slides[0].maps else None

    @property
    def obstacle(self) -> str | None:
        """Why the case cannot be analysed yet."""
        if not self.entries:
            return "Attach at least one slide."
        waiting = next((entry for entry in self.entries if not entry.is_ready), None)
        if waiting is None:
            return None
        name = waiting.path.name
        return f"Opening {name}…" if waiting.opening else f"Fix or remove {name} first."

    def entry(self, path: Path) -> Entry | None:
        return next((entry for entry in self.entries if entry.path == path), None)

    def analysed(self, path: Path) -> SlideResult | None:
        slides = self.result.slides if self.result else ()
        return next((slide for slide in slides if slide.source.path == path), None)

    def kept_patches(self, entry: Entry) -> int:
        """How many the regions leave. Panels ask at every change, so it is remembered."""
        annotations = self.review.annotations_of(entry.fingerprint)
        if self._kept.get(entry.path, (None,))[0] != (entry.grid, annotations):
            count = int(kept_patches(entry.grid, annotations).sum()) if entry.grid else 0
            self._kept[entry.path] = (entry.grid, annotations), count
        return self._kept[entry.path][1]

    def start(self, entries: list[Entry], result: CaseResult | None, folder: Path | None) -> None:
        """Begin another case."""
        self.entries, self.result, self.folder, self.unsaved = entries, result, folder, False
        self.case_id = result.case_id if result else ""
        self.look = replace(self.look, outline=result is None)
        self.review = result.review if result else Review()
        self._forget_derived()
        if result is not None:
            self.tissue_sensitivity = result.provenance.settings.tissue_sensitivity
            self.magnification = result.provenance.settings.magnification
            if (name := result.provenance.model.name) in MODELS:
                self.model = name
        self._show_a_map_that_exists()
        self.entries_changed.emit()
        self.result_changed.emit()

    def put(self, entry: Entry, in_place_of: Path | None = None) -> None:
        """Replace the entry of the same file, or add one at the end."""
        paths = [each.path for each in self.entries]
        path = in_place_of or entry.path
        index = paths.index(path) if path in paths else len(paths)
        self.entries[index : index + 1] = [entry]
        self._entries_edited()

    def remove(self, path: Path) -> None:
        self.entries = [entry for entry in self.entries if entry.path != path]
        if self.analysed(path) and not any(self.analysed(it.path) for it in self.entries):
            # The other slides may be another patient's, and must not take this one's place.
            self.folder, self.case_id = None, ""
        self._entries_edited()

    def move(self, path: Path, places: int) -> None:
        index = [entry.path for entry in self.entries].index(path)
        self.entries.insert(max(0, index + places), self.entries.pop(index))
        self._entries_edited()

    def set_result(self, result: CaseResult, unsaved: bool) -> None:
        if self.result is None or self.result.embedding is not result.embedding:
            self._forget_derived()
        self.result, self.unsaved = result, unsaved
        self._follow_entry_order()
        self._show_a_map_that_exists()
        self.result_changed.emit()

    def set_saved(self, folder: Path, unsaved: bool) -> None:
        self.folder, self.unsaved = folder, unsaved
        self.changed.emit()

    def choose(self, **choices: Any) -> None:
        """Set ``case_id``, ``model``, ``int8``, ``tool``, ``source`` or a field of ``patching``."""
        if self.result and choices.get("case_id", self.case_id) != self.case_id:
            self.unsaved = True
        vars(self).update(choices)
        self.changed.emit()

    def show(self, **changes: Any) -> None:
        """Change fields of ``display``."""
        self.display = replace(self.display, **changes)
        self.display_changed.emit()

    def show_map(self, kind: str) -> None:
        is_derived = kind in self.derived_kinds
        self.show(**({"instead": kind} if is_derived else {"kind": kind, "instead": None}))

    def derive(self, kind: str, values: BySlide | None) -> None:
        """Show a map that the reader asked for, or drop it."""
        if values is None:
            self.derived.pop(kind, None)
            self.show(instead=None if self.display.instead == kind else self.display.instead)
        else:
            self.derived[kind] = values
            self.show(instead=kind, visible=True)

    def set_review(self, review: Review) -> None:
        self.review = review
        self.review_changed.emit()

    def set_look(self, **changes: bool) -> None:
        self.look = replace(self.look, **changes)
        self.entries_changed.emit()

    def _forget_derived(self) -> None:
        self.derived, self.alike, self.painted, self.tour = {}, [], None, Tour()
        self.display, self.source, self.tool = replace(self.display, instead=None), FEATURES, None

    def _show_a_map_that_exists(self) -> None:
        if self.result is None or self.display.kind not in self.result.kinds:
            kinds = self.result.kinds if self.result else []
            self.display = replace(self.display, kind=next(iter(kinds), Display.kind))

    def _entries_edited(self) -> None:
        reordered = self._follow_entry_order()
        self.entries_changed.emit()
        if reordered:
            self.result_changed.emit()

    def _follow_entry_order(self) -> bool:
        if self.result is None or not self.is_current:
            return False
        analysed = [slide.source.path for slide in self.result.slides]
        order = [analysed.index(entry.path) for entry in self.entries]
        if order == sorted(order):
            return False
        self.result, self.unsaved = self.result.in_order(order), True
        return True
