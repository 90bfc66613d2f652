"""A line over the canvas that stands in for the panel while the tissue has the whole screen."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from napari_moozy.viewer.background.main_thread import keep_refreshed
from napari_moozy.viewer.napari_compat import canvas_widget
from napari_moozy.viewer.panels.review.hotspots import Hotspots
from napari_moozy.viewer.panels.widgets import ERROR_COLOUR
from napari_moozy.viewer.workspace import Workspace

_LOOK = "background: #f4f4f4; border: 1px solid #a0a0a0; padding: 4px; color: {}"
_WIDTH, _FROM_TOP = 640, 6


class FullScreenLine(QLabel):
    """This shows the chosen hotspot's question and verdict, and the latest message."""

    def __init__(self, workspace: Workspace, hotspots: Hotspots) -> None:
        super().__init__(canvas_widget(workspace.viewer), wordWrap=True)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._frame, self._status = workspace.frame, workspace.session.status
        self._hotspots = hotspots
        hotspots.destroyed.connect(self.deleteLater)
        hotspots.moved.connect(self._refresh)
        events = workspace.session.changed, self._status.events.message, self._frame.changed
        keep_refreshed(self, self._refresh, *events)

    def _refresh(self) -> None:
        self.setVisible(self._frame.is_full)
        if self._frame.is_full:
            message, is_error = self._status.message
            lines = self._hotspots.summary, message
            self.setText("\n".join(filter(None, lines)) or "F or Esc brings the panel back.")
            self.setStyleSheet(_LOOK.format(ERROR_COLOUR if is_error else "#202020"))
            self.resize(_WIDTH, self.heightForWidth(_WIDTH))
            self.move((self.screen().size().width() - _WIDTH) // 2, _FROM_TOP)
