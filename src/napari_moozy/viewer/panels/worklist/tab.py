"""The List tab says how to begin."""

from qtpy.QtWidgets import QWidget

from napari_moozy.viewer.panels.keys import Key
from napari_moozy.viewer.panels.widgets import Note, column
from napari_moozy.viewer.session.session import Session


class WorklistTab(QWidget):
    """This tab keeps itself refreshed, and ``keys`` are the keys that it answers to."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.keys: list[Key] = []
        column(self, Note("Drop one patient's slides here.")).addStretch()
