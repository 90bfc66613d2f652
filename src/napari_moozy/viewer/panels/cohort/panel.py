"""The cohort panel: a map of many cases, those like the open one, and tests of a predictor."""

from pathlib import Path

import napari
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QFileDialog, QTabWidget, QVBoxLayout, QWidget

from napari_moozy.store.cohort import MANIFEST
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.cohort.evaluate_tab import CohortTestTab
from napari_moozy.viewer.panels.cohort.map_tab import CohortMapTab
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
from napari_moozy.viewer.session.cohort import RUN


class CohortPanel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(minimumWidth=350)
        controller = Controller.of(napari_viewer)
        self.session = session = controller.cohort
        self.open = button("Open…", self._ask_cohort, "A cohort that was made before")
        self.new = button(
            "From a table…", self._ask_table, "Analyse a table's cases with the Case panel's model"
        )
        self.sample = button("Sample", session.make_sample, "30 synthetic patients")
        self.title, self.message = Note(), Note()
        self.run = RunBar(self._cancel)
        self.map, self.test = CohortMapTab(controller), CohortTestTab(controller)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.map, "Map")
        self.tabs.addTab(scrolling(self.test), "Evaluate")

        layout = QVBoxLayout(self, spacing=5)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addLayout(row(self.open, self.new, self.sample))
        layout.addWidget(self.title)
        layout.addWidget(self.message)
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.run)
        session.changed.connect(self._refresh)
        session.progressed.connect(self.run.show_progress)
        session.said.connect(self._show_message)
        controller.changed.connect(self.test.refresh)
        controller.said.connect(self._show_error)
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(370, 2000)  # napari lets a docked widget grow no taller than its hint.

    def _refresh(self) -> None:
        is_running = self.session.tasks.is_running(RUN)
        for each in (self.open, self.new, self.sample):
            allow(each, "Wait for the run, or cancel it." if is_running else None)
        self.run.setVisible(is_running)
        if self.session.index is not None:
            cohort = self.session.index.cohort
            model = cohort.manifest.method.model
            text = f"{cohort.folder.name}: {len(cohort.case_ids):,} cases, by {model.label}."
            self.title.say(text, WARNING_COLOUR if model.caveat else None)
        self.map.refresh()
        self.test.refresh()

    def _show_message(self, text: str, is_error: bool) -> None:
        self.message.say(text, ERROR_COLOUR if is_error else None)

    def _show_error(self, text: str, is_error: bool) -> None:
        """The Case panel, where it is said too, may lie behind this one."""
        if self.isVisible():
            self._show_message(text if is_error else "", is_error)

    def _cancel(self) -> None:
        self.session.tasks.stop(RUN)
        self._show_message("Cancelled. The cases that are done are kept.", False)

    def _ask_cohort(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Open a cohort", filter=f"Cohorts ({MANIFEST})")
        if file:
            self.message.say("")
            self.session.open(Path(file))

    def _ask_table(self) -> None:
        kinds = "Tables (*.csv *.tsv *.txt *.xlsx);;All files (*)"
        table, _ = QFileDialog.getOpenFileName(self, "1 of 3: patients and slides", filter=kinds)
        slides = table and QFileDialog.getExistingDirectory(self, "2 of 3: the slides' folder")
        folder = slides and QFileDialog.getExistingDirectory(
            self, "3 of 3: an empty folder, or the cohort to carry on"
        )
        if folder:
            self.session.make(Path(table), Path(slides), Path(folder))
