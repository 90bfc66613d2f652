"""The top of the Case panel: whose case it is, its labels, Save, and a menu with all the rest."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAction, QFileDialog, QLineEdit, QMenu, QPushButton, QWidget

from napari_moozy.store.manifest import MANIFEST
from napari_moozy.viewer.app import show_panel
from napari_moozy.viewer.panels.case.export_dialog import ExportDialog
from napari_moozy.viewer.panels.case.label_images import no_labels, show_labels
from napari_moozy.viewer.panels.review.study_dialog import StudyDialog
from napari_moozy.viewer.panels.widgets import WARNING_COLOUR, Note, allow, button, column, row
from napari_moozy.viewer.workspace import Workspace

_PANELS = {
    "Embedding": "UMAP of the patches",
    "Cohort": "Cohort map and tests",
    "Train": "Training",
}


class Header(QWidget):
    """This stays in sight above every tab."""

    def __init__(self, workspace: Workspace, show_keys: Callable[[], object]) -> None:
        super().__init__()
        self._session = session = workspace.session
        self._saving = saving = workspace.saving
        self.case_id = QLineEdit(styleSheet="font-weight: bold", toolTip="The case's name")
        self.case_id.setFocusPolicy(Qt.FocusPolicy.ClickFocus)  # No stray key renames a patient.
        self.case_id.textEdited.connect(lambda text: session.case.rename(text))
        self.case_id.returnPressed.connect(self.case_id.clearFocus)
        self.save = button("Save", saving.save, "Ctrl+S")
        self.show_labels = partial(show_labels, self, session.case)
        self.labels = button("Label", self.show_labels, "The slides' label and macro images (L)")
        self.study_dialog = StudyDialog(self, session.study)
        self.export_dialog = ExportDialog(self, session.exports)
        self.warning = Note()

        self._menu = QMenu(self, toolTipsVisible=True)
        self.new = self._offer("New case", session.files.new_case)
        self.open = self._offer("Open a saved case…", self._ask_case)
        self.save_as = self._offer("Save as…", saving.save_as)
        self.export = self._offer("Export…", self.export_dialog.show)
        self.study = self._offer("Reader study…", self.study_dialog.show)
        self._menu.addSeparator()
        for name, title in _PANELS.items():
            self._offer(title, partial(show_panel, workspace.viewer, name))
        self._menu.addSeparator()
        self._offer("Keys", show_keys)
        menu = QPushButton("☰ ", toolTip="Menu", accessibleName="Menu")
        menu.setMenu(self._menu)
        column(
            self,
            row(self.case_id, self.labels, self.save, menu, stretch=self.case_id, spacing=2),
            self.warning,
        )

    def refresh(self) -> None:
        """Show the session as it is now."""
        case = self._session.case
        if self.case_id.text() != case.case_id:
            self.case_id.setText(case.case_id)
            self.case_id.setCursorPosition(0)
        self.case_id.setPlaceholderText(case.name or "Case name")
        self.case_id.setReadOnly(self._session.worklist.current is not None)
        self.warning.say(case.warning or "", WARNING_COLOUR)
        allow(self.save, unless=self._session.files.no_saving)
        allow(self.save_as, unless=self._saving.no_copy)
        no_list = "Open a folder of cases, a table or a cohort, and start it."
        allow(self.study, unless=None if self._session.study.folder else no_list)
        allow(self.labels, unless=no_labels(case))
        allow(self.export, unless=case.no_result)
        self.save.setText("Save •" if case.unsaved else "Save")
        self.export_dialog.refresh()

    def _offer(self, title: str, action: Callable[[], object]) -> QAction:
        item = self._menu.addAction(title)
        item.triggered.connect(lambda: action())
        return item

    def _ask_case(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Open a case", filter=f"Cases ({MANIFEST})")
        if file:
            self._session.open([Path(file)])
