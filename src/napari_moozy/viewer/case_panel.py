"""The case panel: a patient's slides, the model, the run, and the heatmap."""

import re
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QLineEdit, QProgressBar, QScrollArea, QVBoxLayout, QWidget

from napari_moozy.progress import progress_text
from napari_moozy.slide_files import SLIDE_SUFFIXES
from napari_moozy.store.features import FEATURE_SUFFIXES
from napari_moozy.store.manifest import MANIFEST
from napari_moozy.viewer.controller import ANALYSIS, SAVING, Controller
from napari_moozy.viewer.heatmap_controls import HeatmapControls
from napari_moozy.viewer.model_chooser import ModelChooser
from napari_moozy.viewer.prediction_list import PredictionList
from napari_moozy.viewer.slide_card import SlideCard
from napari_moozy.viewer.tissue_controls import TissueControls
from napari_moozy.viewer.widgets import ERROR_COLOUR, WARNING_COLOUR, Note, button, heading, row

_PATTERNS = " ".join(f"*{suffix}" for suffix in (*SLIDE_SUFFIXES, *FEATURE_SUFFIXES))
_ZARR_FILES = "zarr.json .zattrs"


class CasePanel(QScrollArea):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(widgetResizable=True, acceptDrops=True, minimumWidth=330)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.controller = controller = Controller.of(napari_viewer)
        self.state = state = controller.state
        self.cards: dict[Path, SlideCard] = {}

        self.new = button("New", controller.new_case, "Start another patient's case")
        self.open = button("Open…", self._ask_case, "Open a saved case")
        self.save = button("Save", self._save)
        self.save_as = button("Save as…", self._ask_folder)
        self.case_id = QLineEdit(placeholderText="Case name")
        self.case_id.textEdited.connect(lambda text: state.choose(case_id=text))
        self.hint = Note("Drop one patient's slides here, or try File > Open Sample > MOOZY.")
        self.add = button("Add slides…", self._ask_slides)
        self.tissue = TissueControls(controller)
        self.model = ModelChooser(controller)
        self.analyse = button("Analyse case", controller.analyse)
        self.analyse.setStyleSheet("font-weight: bold; padding: 6px")
        self.cancel = button("Cancel", controller.cancel)
        self.bar = QProgressBar(textVisible=False)
        self.status, self.message, self.warnings = Note(), Note(), Note()
        self.heatmap_heading, self.heatmap = heading("Heatmap"), HeatmapControls(state)
        self.predictions = PredictionList(controller)
        self._card_list = QVBoxLayout(spacing=4)
        self._lay_out()

        controller.changed.connect(self._refresh)
        controller.progressed.connect(self._show_progress)
        controller.said.connect(self._show_message)
        self._refresh()

    def dragEnterEvent(self, event: Any) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dragMoveEvent(self, event: Any) -> None:
        event.accept()

    def dropEvent(self, event: Any) -> None:
        urls = event.mimeData().urls()
        self.controller.open(Path(url.toLocalFile()) for url in urls if url.isLocalFile())

    def _lay_out(self) -> None:
        body = QWidget()
        layout = QVBoxLayout(body, spacing=5)
        layout.addLayout(row(self.new, self.open, self.save, self.save_as))
        for widget in (self.case_id, self.message, heading("Slides"), self.hint):
            layout.addWidget(widget)
        layout.addLayout(self._card_list)
        for widget in (self.add, self.tissue, heading("Model"), self.model, self.analyse):
            layout.addWidget(widget)
        layout.addLayout(row(self.bar, self.cancel, stretch=self.bar))
        for widget in (self.status, self.warnings, self.heatmap_heading, self.heatmap):
            layout.addWidget(widget)
        layout.addWidget(self.predictions)
        layout.addStretch()
        self.setWidget(body)

    def _refresh(self) -> None:
        state, tasks = self.state, self.controller.tasks
        running = tasks.is_running(ANALYSIS)
        is_opening = any(entry.opening for entry in state.entries)
        if self.case_id.text() != state.case_id:
            self.case_id.setText(state.case_id)
        for each in (self.save, self.save_as):
            each.setEnabled(state.is_current and not tasks.is_running(SAVING) and not is_opening)
        self.save.setText("Save •" if state.unsaved else "Save")
        self.hint.setVisible(not state.entries)
        self._refresh_cards()
        self.tissue.refresh()
        self.model.refresh()
        self.model.setEnabled(not running)
        self.analyse.setEnabled(state.obstacle is None)
        self.analyse.setVisible(not running)
        self.bar.setVisible(running)
        self.cancel.setVisible(running)
        if not running:
            self.status.say(state.obstacle or "" if state.entries else "")
        self.warnings.say("\n".join(self._case_warnings()), WARNING_COLOUR)
        self.heatmap.refresh()
        self.predictions.refresh()
        for each in (self.heatmap_heading, self.heatmap):
            each.setVisible(state.with_maps is not None)

    def _refresh_cards(self) -> None:
        state = self.state
        for path in [path for path in self.cards if state.entry(path) is None]:
            card = self.cards.pop(path)
            card.hide()
            card.deleteLater()
        shares = state.result.slide_shares if state.result and state.is_current else None
        for index, (entry, name) in enumerate(zip(state.entries, state.names, strict=True)):
            if entry.path not in self.cards:
                self.cards[entry.path] = SlideCard(self.controller, entry.path)
            card = self.cards[entry.path]
            if self._card_list.indexOf(card) != index:
                self._card_list.removeWidget(card)
                self._card_list.insertWidget(index, card)
            card.show_entry(entry, name, None if shares is None else shares[index])
            card.up.setEnabled(index > 0)
            card.down.setEnabled(index < len(state.entries) - 1)

    def _case_warnings(self) -> list[str]:
        """Those that neither a card nor the legend already shows."""
        result = self.state.result
        if result is None or not self.state.entries:
            return []
        if not self.state.is_current:
            return ["The slides have changed since the analysis. Analyse the case again."]
        shown = [text for entry in self.state.entries for text in entry.warnings]
        shown += filter(None, [result.provenance.model.caveat])
        return [text for text in result.warnings if not any(each in text for each in shown)]

    def _show_progress(self, what: str, done: int, total: int) -> None:
        self.bar.setRange(0, total)
        self.bar.setValue(done)
        self.status.say(progress_text(what, done, total))

    def _show_message(self, text: str, is_error: bool) -> None:
        self.message.say(text, ERROR_COLOUR if is_error else None)
        if is_error:
            self.verticalScrollBar().setValue(0)

    def _ask_slides(self) -> None:
        kinds = f"Slides and feature files ({_PATTERNS} {_ZARR_FILES});;All files (*)"
        files, _ = QFileDialog.getOpenFileNames(self, "Add a patient's slides", filter=kinds)
        self.controller.open(map(Path, files))

    def _ask_case(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Open a case", filter=f"Cases ({MANIFEST})")
        if file:
            self.controller.open([Path(file)])

    def _save(self) -> None:
        if self.state.folder is None:
            self._ask_folder()
        else:
            self.controller.save(self.state.folder)

    def _ask_folder(self) -> None:
        name = re.sub(r"[^\w .-]", "_", self.state.case_id.strip() or self.state.names[0])
        folder, _ = QFileDialog.getSaveFileName(self, "Save the case as a new folder", name)
        if folder:
            self.controller.save(Path(folder))
