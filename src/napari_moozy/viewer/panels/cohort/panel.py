"""The Cohort panel: a map of many cases, those like the open one, and tests of a predictor."""

from pathlib import Path

import napari
from qtpy.QtWidgets import QFileDialog, QTabWidget

from napari_moozy.store.cohort import MANIFEST
from napari_moozy.viewer.app import PANEL_WIDTH
from napari_moozy.viewer.background.main_thread import follow, keep_refreshed
from napari_moozy.viewer.panels import widgets
from napari_moozy.viewer.panels.cohort.evaluate_tab import EvaluateTab
from napari_moozy.viewer.panels.cohort.map_tab import MapTab
from napari_moozy.viewer.panels.tissue.dialogs import ask_classifier
from napari_moozy.viewer.panels.view.navigator import Navigator
from napari_moozy.viewer.panels.widgets import MessageLine, Note, Panel, RunBar, allow, button
from napari_moozy.viewer.workspace import Workspace

_TABLES = "Tables (*.csv *.tsv *.txt *.xlsx);;All files (*)"
_BLIND = "A reader study is under way, so the cohort's map, labels, model and scores are hidden."


class CohortPanel(Panel):
    """This is where a cohort is opened or made, over its Map and Evaluate tabs."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(minimumWidth=PANEL_WIDTH)
        workspace = Workspace.of(napari_viewer)
        session, self._beside = workspace.session, Navigator.of(workspace).side_by_side.state
        self._cohort = cohort = session.cohort
        self._case_status = session.status
        self.open = button("Open…", self._ask_cohort, "A cohort that was made before")
        tip = "Analyse a table's cases with the Case panel's model, patches and sensitivity"
        self.new = button("From a table…", self._ask_table, tip)
        self.sample = button("Sample", cohort.make_sample, "30 synthetic patients")
        tip = "Apply a saved tissue classifier to every case. The areas become columns."
        self.classify = button("Measure tissue classes…", self._ask_classifier, tip)
        self.title, self.message = Note(), MessageLine(cohort.status)
        self.run = RunBar(cohort.status, cohort.cancel)
        self.map = MapTab(cohort, session.files, self._beside)
        self.evaluate = EvaluateTab(cohort, session.analysis)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.map, "Map")
        self.tabs.addTab(widgets.scrolling(self.evaluate), "Evaluate")
        header = widgets.row(self.open, self.new, self.sample), self.title, self.message
        widgets.column(
            self, *header, self.tabs, self.classify, self.run, stretch=self.tabs
        ).addStretch()
        follow(self, session.status.events.message, self._repeat_error)
        study = session.case.events.blinds, session.case.events.study
        keep_refreshed(self, self._refresh, cohort.events, cohort.jobs.changed, *study)
        keep_refreshed(self, self.evaluate.refresh, session.changed)

    def _refresh(self) -> None:
        allow(self.open, self.new, self.sample, self.classify, unless=self._cohort.busy)
        self.run.setVisible(bool(self._cohort.busy))
        index = self._cohort.index
        is_blind = index is not None and self._beside.hides_cohort(index.cohort.folder)
        self.tabs.setVisible(not is_blind)
        self.classify.setVisible(index is not None and not is_blind)
        if is_blind:
            self.title.say(_BLIND)
        elif index is not None:
            cohort = index.cohort
            model = cohort.manifest.method.model
            text = f"{cohort.folder.name}: {len(cohort.case_ids):,} cases, by {model.label}."
            colour = widgets.WARNING_COLOUR if model.caveat or cohort.sampling else None
            self.title.say(f"{text} {cohort.sampling or ''}".strip(), colour)
        self.map.refresh()
        self.evaluate.refresh()

    def _repeat_error(self) -> None:
        """Show the open case's error too, since the Case panel may lie behind this one."""
        message = self._case_status.message
        if self.isVisible():
            self._cohort.status.fail(message.text if message.is_error else "")

    def _ask_cohort(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Open a cohort", filter=f"Cohorts ({MANIFEST})")
        if file:
            self._cohort.status.say("")
            self._cohort.open(Path(file))

    def _ask_classifier(self) -> None:
        if path := ask_classifier(self, "Apply a classifier to the cohort"):
            self._cohort.apply_classifier(path)

    def _ask_table(self) -> None:
        table, _ = QFileDialog.getOpenFileName(self, "1 of 3: patients and slides", filter=_TABLES)
        slides = table and QFileDialog.getExistingDirectory(self, "2 of 3: the slides' folder")
        title = "3 of 3: an empty folder, or the cohort to carry on"
        if folder := slides and QFileDialog.getExistingDirectory(self, title):
            self._cohort.make(Path(table), Path(slides), Path(folder))
