"""The case panel: the case's file and its run, over one tab for each step of a review."""

import re
from pathlib import Path
from typing import Any

import napari
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QFileDialog, QLineEdit, QTabWidget, QVBoxLayout, QWidget

from napari_moozy.store.manifest import MANIFEST
from napari_moozy.viewer.background.threads import ANALYSIS, SAVING
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.case.export_tab import ExportTab
from napari_moozy.viewer.panels.case.heatmap_tab import HeatmapTab
from napari_moozy.viewer.panels.case.hotspots_tab import HotspotsTab
from napari_moozy.viewer.panels.case.keys import Keys
from napari_moozy.viewer.panels.case.navigator import Navigator
from napari_moozy.viewer.panels.case.regions_tab import RegionsTab
from napari_moozy.viewer.panels.case.similar_tab import SimilarTab
from napari_moozy.viewer.panels.case.slides_tab import SlidesTab
from napari_moozy.viewer.panels.widgets import (
    ERROR_COLOUR,
    WARNING_COLOUR,
    Note,
    RunBar,
    allow,
    button,
    row,
    scrolling,
)


class CasePanel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(acceptDrops=True, minimumWidth=350)
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.controller = controller = Controller.of(viewer)
        self.state = state = controller.state

        self.new = button("New", controller.new_case, "Start another patient's case")
        self.open = button("Open…", self._ask_case, "Open a saved case")
        self.save = button("Save", self._save)
        self.save_as = button("Save as…", self._ask_folder)
        self.case_id = QLineEdit(placeholderText="Case name")
        self.case_id.textEdited.connect(lambda text: state.choose(case_id=text))
        self.run, self.message = RunBar(controller.cancel), Note()
        self.preview = Note()

        self.slides, self.regions = SlidesTab(controller), RegionsTab(controller)
        self.heatmap, self.hotspots = HeatmapTab(controller), HotspotsTab(controller)
        self.similar, self.export = SimilarTab(controller), ExportTab(controller)
        self.tabs = QTabWidget(usesScrollButtons=False)
        self._pages: dict[str, Any] = {
            "Slides": self.slides,
            "Regions": self.regions,
            "Heatmap": self.heatmap,
            "Hotspots": self.hotspots,
            "Similar": self.similar,
            "Export": self.export,
        }
        self._lay_out()
        self.navigator = controller.parent().findChild(Navigator) or Navigator(viewer, controller)
        Keys(viewer, controller, self.hotspots)

        self.tabs.currentChanged.connect(self._tab_changed)
        self.hotspots.needs_folder.connect(self._offer_saving)
        self.hotspots.gallery.currentRowChanged.connect(self._show_tour)
        controller.changed.connect(self._refresh)
        controller.case_shown.connect(self._show_first_step)
        controller.progressed.connect(self.run.show_progress)
        controller.said.connect(self._show_message)
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(370, 2000)  # napari lets a docked widget grow no taller than its hint.

    def show_tab(self, page: QWidget) -> None:
        self.tabs.setCurrentIndex(list(self._pages.values()).index(page))

    def dragEnterEvent(self, event: Any) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dragMoveEvent(self, event: Any) -> None:
        event.accept()

    def dropEvent(self, event: Any) -> None:
        urls = event.mimeData().urls()
        self.show_tab(self.slides)
        self.controller.open(Path(url.toLocalFile()) for url in urls if url.isLocalFile())

    def _lay_out(self) -> None:
        self.tabs.setStyleSheet(
            "QTabBar::tab { padding: 4px 3px; min-width: 0; margin: 0 1px 0 0 }"
        )
        for title, page in self._pages.items():
            self.tabs.addTab(scrolling(page), title)
        layout = QVBoxLayout(self, spacing=5)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addLayout(row(self.new, self.open, self.save, self.save_as))
        layout.addWidget(self.case_id)
        layout.addWidget(self.message)
        layout.addWidget(self.tabs, 1)
        # Under the tabs, so that no scrolling hides them.
        for widget in (self.slides.outlook, self.slides.analyse, self.preview, self.run):
            layout.addWidget(widget)

    def _refresh(self) -> None:
        state, is_running = self.state, self.controller.tasks.is_running(ANALYSIS)
        if self.case_id.text() != state.case_id:
            self.case_id.setText(state.case_id)
        for each in (self.save, self.save_as):
            allow(each, self._no_saving())
        self.save.setText("Save •" if state.unsaved else "Save")
        for page in self._pages.values():
            page.refresh()
        # Once there is a result, only the tabs that prepare a run offer another.
        self.slides.analyse.setVisible(
            not is_running and (self.tabs.currentIndex() < 2 or not state.is_current)
        )
        self.run.setVisible(is_running)
        self.preview.say(state.preview.notice if state.preview else "", WARNING_COLOUR)

    def _no_saving(self) -> str | None:
        if self.controller.tasks.is_running(SAVING):
            return "It is being saved."
        is_opening = any(entry.opening for entry in self.state.entries)
        return self.state.no_result or ("Wait for the slides to open." if is_opening else None)

    def _tab_changed(self) -> None:
        self.state.choose(tool=None)

    def _show_tour(self, index: int) -> None:
        if index >= 0:
            self.show_tab(self.hotspots)

    def _show_first_step(self) -> None:
        is_whole = self.state.with_maps and not any(it.missing for it in self.state.entries)
        self.show_tab(self.heatmap if is_whole else self.slides)

    def _show_message(self, text: str, is_error: bool) -> None:
        self.message.say(text, ERROR_COLOUR if is_error else None)

    def _ask_case(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Open a case", filter=f"Cases ({MANIFEST})")
        if file:
            self.controller.open([Path(file)])

    def _save(self) -> None:
        if self.state.folder is None:
            self._ask_folder()
        else:
            self.controller.save(self.state.folder)

    def _offer_saving(self) -> None:
        if self._no_saving() is None:
            self._ask_folder("Save the case as a new folder, to keep your review")

    def _ask_folder(self, title: str = "Save the case as a new folder") -> None:
        name = re.sub(r"[^\w .-]", "_", self.state.name)
        folder, _ = QFileDialog.getSaveFileName(self, title, name)
        if folder:
            self.controller.save(Path(folder))
