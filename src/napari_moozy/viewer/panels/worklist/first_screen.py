"""The first screen says how to begin, and offers recent work."""

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QFileDialog, QListWidget, QListWidgetItem, QWidget

from napari_moozy.cohort.worklist.opening import TABLE_SUFFIXES, names_a_list
from napari_moozy.cohort.worklist.plan import moved
from napari_moozy.store import cohort, manifest
from napari_moozy.store.destination import PLAN_FILE, is_worklist_folder
from napari_moozy.viewer.background.main_thread import keep_refreshed
from napari_moozy.viewer.panels.choices import SLIDE_FILTER
from napari_moozy.viewer.panels.widgets import Note, as_tip, button, column, heading, row
from napari_moozy.viewer.session.session import Session

_TABLES = " ".join(f"*{ending}" for ending in TABLE_SUFFIXES)
_SAVED = f"Saved work ({manifest.MANIFEST} {cohort.MANIFEST} {PLAN_FILE})"
_GONE_COLOUR = "#8a8f98"


class FirstScreen(QWidget):
    """This has a button for each way to begin."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._recent = session, session.recent
        tip = "A folder with a subfolder of slides for each patient"
        self.folder = button("A folder of cases…", self._ask_folder, tip)
        self.folder.setStyleSheet("font-weight: bold; padding: 8px")
        self.table = button("A spreadsheet…", self._ask_table, "A table of patients and slides")
        self.slides = button("One patient's slides…", self._ask_slides)
        self.saved = button("A saved case or cohort…", self._ask_saved)
        self.sample = button("The sample", lambda: session.files.open_sample(analyse=True))
        self._heading = heading("Recent")
        self.clear = button("Clear", self._recent.clear, "Forget these. The work stays.")
        self.recent = QListWidget(accessibleName="Recent work")
        self.recent.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.recent.itemClicked.connect(self._reopen)
        self.recent.itemActivated.connect(self._reopen)
        hint = Note("Open today's cases, or drop them here. Each subfolder is one patient.")
        ways = self.folder, self.table, self.slides, self.saved, self.sample
        above = row(self._heading, self.clear, stretch=self._heading)
        column(self, hint, *ways, above, self.recent, stretch=self.recent).addStretch()
        self._recent.look()
        keep_refreshed(self, self._refresh, self._recent.events)

    def _refresh(self) -> None:
        self.recent.clear()
        for work in self._recent.work:
            is_gone = work in self._recent.gone
            kind = "not found" if is_gone else "list" if work.is_list else "case"
            item = QListWidgetItem(f"{work.title}  ({kind}, {work.day})", self.recent)
            item.setToolTip(as_tip(work.path))
            item.setData(Qt.ItemDataRole.UserRole, work.path)
            if is_gone:
                item.setForeground(QColor(_GONE_COLOUR))
        for widget in (self._heading, self.clear, self.recent):
            widget.setVisible(bool(self._recent.work))

    def _reopen(self, item: QListWidgetItem) -> None:
        path = Path(item.data(Qt.ItemDataRole.UserRole))
        if is_worklist_folder(path):  # as it was begun, and not as a cohort to compare with
            self._session.worklist.open(path)
        elif path.is_dir():
            self._session.open([path])
        else:
            self._session.worklist.status.fail(moved(path))

    def _ask_folder(self) -> None:
        title = "A folder with a subfolder of slides for each patient"
        if folder := QFileDialog.getExistingDirectory(self, title):
            self._open_anew([folder])

    def _ask_table(self) -> None:
        kinds = f"Tables ({_TABLES})"
        if file := QFileDialog.getOpenFileName(self, "Patients and slides", filter=kinds)[0]:
            self._session.worklist.open(Path(file))

    def _ask_saved(self) -> None:
        if file := QFileDialog.getOpenFileName(self, "A saved case or cohort", filter=_SAVED)[0]:
            self._session.open([Path(file)])

    def _ask_slides(self) -> None:
        files, _ = QFileDialog.getOpenFileNames(self, "One patient's slides", filter=SLIDE_FILTER)
        if files:
            self._open_anew(files)

    def _open_anew(self, chosen: list[str]) -> None:
        """Open files as another patient's, which must not join the open case."""
        paths = [*map(Path, chosen)]
        if names_a_list(paths[0]) or self._session.files.new_case():
            self._session.open(paths)
