"""What the viewer shows, with no Qt in it. Only the GUI thread changes it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from psygnal import Signal

from napari_moozy.analysis.ranks import display_levels
from napari_moozy.encoding.inputs import Patching
from napari_moozy.export.legend import OPACITY
from napari_moozy.records import DEFAULT_SENSITIVITY, Floats, SlideResult
from napari_moozy.store.case import CaseResult
from napari_moozy.store.names import distinct_names
from napari_moozy.viewer.entries import Entry


@dataclass(frozen=True)
class Display:
    kind: str = "case_relevance"
    within_slide: bool = False
    threshold: float = 0.0  # ranks up to this are hidden
    smoothing: float = 0.0  # in patch sides
    opacity: float = OPACITY
    visible: bool = True

    def levels(self, result: CaseResult) -> list[Floats]:
        return display_levels([it.maps for it in result.slides], self.kind, self.within_slide)


@dataclass(frozen=True)
class Look:
    """How the slides themselves are shown."""

    outline: bool = True
    icc: bool = False


class CaseState:
    entries_changed = Signal()
    result_changed = Signal()
    display_changed = Signal()
    changed = Signal()  # after any of those, and for any other change

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.result: CaseResult | None = None
        self.display = Display()
        self.look = Look()
        self.case_id = ""
        self.model = "moozy"
        self.magnification = 20
        self.tissue_sensitivity = DEFAULT_SENSITIVITY
        self.folder: Path | None = None
        self.unsaved = False
        for signal in (self.entries_changed, self.result_changed, self.display_changed):
            signal.connect(self.changed.emit, priority=-1)

    @property
    def names(self) -> list[str]:
        """The entries' names, which are the result's while that is current."""
        if self.result and self.is_current:
            return [slide.name for slide in self.result.slides]
        return distinct_names(entry.path for entry in self.entries)

    @property
    def patching(self) -> Patching:
        return Patching(self.magnification, self.tissue_sensitivity)

    @property
    def is_current(self) -> bool:
        """Whether the result is that of the attached files, cut into the same patches."""
        if self.result is None or any(entry.changed for entry in self.entries):
            return False
        analysed = {(it.source.path, it.features.grid.mpp) for it in self.result.slides}
        settings = self.result.provenance.settings
        same_patches = (
            Patching(settings.magnification, settings.tissue_sensitivity) == self.patching
        )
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

    def start(self, entries: list[Entry], result: CaseResult | None, folder: Path | None) -> None:
        """Begin another case."""
        self.entries, self.result, self.folder, self.unsaved = entries, result, folder, False
        self.case_id = result.case_id if result else ""
        self.look = replace(self.look, outline=result is None)
        if result is not None:
            self.tissue_sensitivity = result.provenance.settings.tissue_sensitivity
            self.magnification = result.provenance.settings.magnification
            if (name := result.provenance.model.name) in ("moozy", "demo"):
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
        if not self.entries and self.folder is not None:
            # The next slides may be another patient's, and must not be saved over this one.
            self.folder, self.case_id = None, ""
        self._entries_edited()

    def move(self, path: Path, places: int) -> None:
        index = [entry.path for entry in self.entries].index(path)
        self.entries.insert(max(0, index + places), self.entries.pop(index))
        self._entries_edited()

    def set_result(self, result: CaseResult, unsaved: bool) -> None:
        self.result, self.unsaved = result, unsaved
        self._follow_entry_order()
        self._show_a_map_that_exists()
        self.result_changed.emit()

    def set_saved(self, folder: Path, unsaved: bool) -> None:
        self.folder, self.unsaved = folder, unsaved
        self.changed.emit()

    def choose(self, **choices: Any) -> None:
        """Set ``case_id``, ``model``, ``magnification`` or ``tissue_sensitivity``."""
        if self.result and choices.get("case_id", self.case_id) != self.case_id:
            self.unsaved = True
        vars(self).update(choices)
        self.changed.emit()

    def show(self, **changes: Any) -> None:
        """Change fields of ``display``."""
        self.display = replace(self.display, **changes)
        self.display_changed.emit()

    def set_look(self, **changes: bool) -> None:
        self.look = replace(self.look, **changes)
        self.entries_changed.emit()

    def _show_a_map_that_exists(self) -> None:
        if self.result is None or self.display.kind not in self.result.slides[0].maps:
            self.display = replace(self.display, kind=Display.kind)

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
