"""Say what to do while the canvas is empty."""

from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QLabel

from napari_moozy.viewer.background.main_thread import keep_refreshed
from napari_moozy.viewer.napari_compat import canvas_widget, qt_viewer_of
from napari_moozy.viewer.session.case import OpenCase

_TEXT = "Drop a folder of cases here, or one patient's slides.\nPress ? for the keys."


class EmptyHint(QLabel):
    """This takes the place of napari's welcome screen, whose keys do other things here."""

    def __init__(self, viewer: Any, case: OpenCase) -> None:
        super().__init__(_TEXT, canvas_widget(viewer), alignment=Qt.AlignmentFlag.AlignCenter)
        self._layers, self._case = viewer.layers, case
        self.setStyleSheet("background: transparent; font-size: 18px")
        self.setWordWrap(True)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.resize(self.parentWidget().size())
        qt_viewer_of(viewer).show_welcome_screen = False
        self.parentWidget().installEventFilter(self)
        viewer.layers.events.inserted.connect(self._refresh)
        viewer.layers.events.removed.connect(self._refresh)
        keep_refreshed(self, self._refresh, case.events.entries, case.events.folder)

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        """Stay as large as the canvas."""
        if event.type() == QEvent.Type.Resize:
            self.resize(event.size())
        return False

    def _refresh(self) -> None:
        self.setVisible(not (self._layers or self._case.entries or self._case.folder))
