"""The Case panel: the case's file and its run, over one tab for each step of a review."""

from pathlib import Path
from typing import Any

import napari
from qtpy.QtWidgets import QFileDialog, QLineEdit, QTabWidget, QWidget

from napari_moozy.store.manifest import MANIFEST
from napari_moozy.viewer.background.main_thread import follow, keep_refreshed
from napari_moozy.viewer.panels.case.export_tab import ExportTab
from napari_moozy.viewer.panels.case.heatmap_tab import HeatmapTab
from napari_moozy.viewer.panels.case.regions_tab import RegionsTab
from napari_moozy.viewer.panels.case.similar_tab import SimilarTab
from napari_moozy.viewer.panels.case.slides_tab import SlidesTab
from napari_moozy.viewer.panels.keys import Key, Keys
from napari_moozy.viewer.panels.review.hotspots import HotspotsTab
from napari_moozy.viewer.panels.view.keys import view_keys
from napari_moozy.viewer.panels.view.navigator import Navigator
from napari_moozy.viewer.panels.widgets import (
    WARNING_COLOUR,
    MessageLine,
    Note,
    Panel,
    RunBar,
    allow,
    button,
    column,
    file_name,
    row,
    scrolling,
)
from napari_moozy.viewer.panels.worklist.tab import WorklistTab
from napari_moozy.viewer.workspace import Workspace

_TAB_LOOK = "QTabBar::tab { padding: 4px 3px; min-width: 0; margin: 0 1px 0 0 }"


class CasePanel(Panel):
    """This is where a pathologist analyses and reviews one patient's slides."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(acceptDrops=True, minimumWidth=350)
        workspace = Workspace.of(napari_viewer)
        self._session = session = workspace.session
        self._case, self._files = session.case, session.files
        self.new = button("New", session.files.new_case, "Start another patient's case")
        self.open = button("Open…", self._ask_case, "Open a saved case")
        self.save = button("Save", self._save)
        self.save_as = button("Save as…", self._ask_folder)
        self.case_id = QLineEdit(placeholderText="Case name")
        self.case_id.textEdited.connect(lambda text: session.case.rename(text))
        self.message, self.preview = MessageLine(session.status), Note()
        self.run = RunBar(session.status, session.analysis.cancel)

        self.slides = SlidesTab(session.slides, session.analysis, session.readiness, session.open)
        self.regions = RegionsTab(session.review, session.analysis)
        self.heatmap = HeatmapTab(session.heatmap, session.analysis)
        self.hotspots = HotspotsTab(session.heatmap, session.review, workspace.camera)
        self.similar = SimilarTab(session.search, session.review, workspace.camera)
        self.export = ExportTab(session.exports)
        self.worklist = WorklistTab(session)
        self._pages: dict[str, Any] = {
            "List": self.worklist,
            "Slides": self.slides,
            "Regions": self.regions,
            "Heatmap": self.heatmap,
            "Hotspots": self.hotspots,
            "Similar": self.similar,
            "Export": self.export,
        }
        self.tabs = QTabWidget(usesScrollButtons=False, styleSheet=_TAB_LOOK)
        for title, page in self._pages.items():
            self.tabs.addTab(scrolling(page), title)
        file_row = row(self.new, self.open, self.save, self.save_as)
        # These go under the tabs, so that no scrolling hides them.
        footer = self.slides.outlook, self.slides.analyse, self.preview, self.run
        column(self, file_row, self.case_id, self.message, self.tabs, *footer, stretch=self.tabs)

        self.navigator = workspace.parent().findChild(Navigator) or Navigator(workspace)
        tour = self.hotspots
        own_keys = [
            Key(("N",), "The next hotspot", lambda: tour.step(1)),
            Key(("P",), "The hotspot before", lambda: tour.step(-1)),
            Key(("A",), "Agree", tour.agree.click),
            Key(("X",), "Artefact", tour.artefact.click),
        ]
        Keys(workspace, self, [*self.worklist.keys, *view_keys(workspace), *own_keys])
        self.tabs.currentChanged.connect(self._tab_changed)
        self.hotspots.needs_folder.connect(self._offer_saving)
        self.hotspots.gallery.currentRowChanged.connect(self._show_tour)
        follow(self, session.case.shown, self._show_first_step)
        follow(self, session.review.outlines_dropped, lambda: self.show_tab(self.regions))
        keep_refreshed(self, self._refresh, session.changed)

    def show_tab(self, page: QWidget) -> None:
        """Bring one of the tabs to the front."""
        self.tabs.setCurrentIndex(list(self._pages.values()).index(page))

    def dragEnterEvent(self, event: Any) -> None:
        """Accept files that are dragged onto the panel."""
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dragMoveEvent(self, event: Any) -> None:
        """Keep accepting them, which napari's window would not."""
        event.accept()

    def dropEvent(self, event: Any) -> None:
        """Open the files that were dropped."""
        urls = event.mimeData().urls()
        self.show_tab(self.slides)
        self._session.open(Path(url.toLocalFile()) for url in urls if url.isLocalFile())

    def _refresh(self) -> None:
        case, preview = self._case, self._session.heatmap.preview
        if self.case_id.text() != case.case_id:
            self.case_id.setText(case.case_id)
        allow(self.save, self.save_as, unless=self._files.no_saving)
        self.save.setText("Save •" if case.unsaved else "Save")
        for page in list(self._pages.values())[1:]:
            page.refresh()
        # Once there is a result, only the tabs that prepare a run offer another.
        is_offered = self.tabs.currentIndex() in (1, 2) or not case.is_current
        is_running = bool(self._session.analysis.busy)
        self.slides.analyse.setVisible(is_offered and not is_running)
        self.run.setVisible(is_running)
        self.preview.say(preview.notice if preview else "", WARNING_COLOUR)

    def _tab_changed(self) -> None:
        self._session.review.tool = None
        self._refresh()

    def _show_tour(self, index: int) -> None:
        if index >= 0:
            self.show_tab(self.hotspots)

    def _show_first_step(self) -> None:
        is_whole = self._case.with_maps and not any(entry.missing for entry in self._case.entries)
        self.show_tab(self.heatmap if is_whole else self.slides)

    def _ask_case(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Open a case", filter=f"Cases ({MANIFEST})")
        if file:
            self._session.open([Path(file)])

    def _save(self) -> None:
        if self._case.folder is None:
            self._ask_folder()
        else:
            self._files.save(self._case.folder)

    def _offer_saving(self) -> None:
        if self._files.no_saving is None:
            self._ask_folder("Save the case as a new folder, to keep your review")

    def _ask_folder(self, title: str = "Save the case as a new folder") -> None:
        folder, _ = QFileDialog.getSaveFileName(self, title, file_name(self._case.name))
        if folder:
            self._files.save(Path(folder))
