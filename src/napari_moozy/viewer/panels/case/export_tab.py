"""Hand the case on."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QFileDialog, QVBoxLayout, QWidget

from napari_moozy.export.context import ExportContext
from napari_moozy.map_kinds import map_kind
from napari_moozy.viewer.background.threads import EXPORT
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.widgets import Note, allow, ask_new_file, button, row
from napari_moozy.viewer.session import jobs

_NEUTRAL = (
    "The case becomes Case, and its slides slide-1, slide-2 and so on, also where a note repeats "
    "them. Check notes and regions for other names. No export holds a label, scanner text or path."
)
# By the file's ending, or by what goes into a folder: its export, its button, and what it holds.
_CHOICES = {
    ".html": ("report", "Report (HTML)…", ""),
    ".pdf": (
        "report",
        "Report (PDF)…",
        "Overviews, hotspots with your verdicts and notes, the UMAP, warnings and provenance.",
    ),
    "geojson": (
        "geojson",
        "Annotations for QuPath…",
        "A GeoJSON file for each slide: analysed tissue, hotspots and regions.",
    ),
    "overlay": (
        "overlay",
        "Overlays…",
        "A PNG and a pyramidal OME-TIFF of each slide under its heatmap.",
    ),
    ".csv": ("csv", "Table of patches…", "A CSV file with each patch's position and values."),
}


class ExportTab(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, self._state = controller, controller.state
        self.about = Note()
        self.neutral = QCheckBox("Use neutral names")
        self.buttons = {key: button(it[1], partial(self._ask, key)) for key, it in _CHOICES.items()}

        layout = QVBoxLayout(self, spacing=5)
        for widget in (self.about, self.neutral, Note(_NEUTRAL)):
            layout.addWidget(widget)
        for keys in ((".html", ".pdf"), ("geojson",), ("overlay",), (".csv",)):
            layout.addSpacing(6)
            layout.addLayout(row(*(self.buttons[key] for key in keys)))
            layout.addWidget(Note(_CHOICES[keys[-1]][2]))
        layout.addStretch()

    def refresh(self) -> None:
        state = self._state
        busy = "Wait for the last export." if self._controller.tasks.is_running(EXPORT) else None
        for key, each in self.buttons.items():
            allow(each, state.no_result or (state.no_maps if key == "overlay" else None) or busy)
        shown = f"The map will be {map_kind(state.display.kind).title}." if state.with_maps else ""
        self.about.say(state.no_result or shown)

    def _ask(self, key: str) -> None:
        state, (what, title, _) = self._state, _CHOICES[key]
        result, display = state.reviewed, state.display
        assert result is not None
        kind = display.kind if display.kind in result.kinds else None
        similar = self._controller.cohort.neighbours
        context = ExportContext(
            result, self.neutral.isChecked(), kind, display.within_slide, similar
        )
        chosen = (
            ask_new_file(self, title, context.case_name, key)
            if key.startswith(".")
            else QFileDialog.getExistingDirectory(self, title)
        )
        if chosen:
            controller, work = self._controller, partial(jobs.export, context, what, Path(chosen))
            controller.said.emit("Exporting…", False)
            controller.tasks.start(EXPORT, work, lambda text: controller.said.emit(text, False))
