"""Put the case's name in the window's title, and give the whole screen to the tissue on request."""

from typing import Any

from psygnal import Signal
from qtpy.QtWidgets import QDockWidget, QWidget

from napari_moozy.viewer.napari_compat import main_window
from napari_moozy.viewer.session.case import OpenCase


class WindowFrame:
    """This looks after all that lies around the canvas."""

    changed = Signal()

    def __init__(self, viewer: Any, case: OpenCase) -> None:
        self._viewer, self._case, self._window = viewer, case, main_window(viewer)
        self._own_title = viewer.title
        self._put_away: list[QWidget] = []
        self._state_before = self._window.windowState()
        self.is_full = False
        case.events.connect(self._show_title)

    def set_full(self, is_full: bool) -> None:
        """Show nothing but the canvas, or bring the panels and the menus back."""
        if is_full == self.is_full:
            return
        window, self.is_full = self._window, is_full
        if is_full:
            around = *window.findChildren(QDockWidget), window.menuBar(), window.statusBar()
            self._put_away = [widget for widget in around if not widget.isHidden()]
            self._layout, self._state_before = window.saveState(), window.windowState()
        for widget in self._put_away:
            widget.setVisible(not is_full)
        if is_full:
            window.showFullScreen()
        else:
            window.setWindowState(self._state_before)
            window.restoreState(self._layout)
        self.changed.emit()

    def _show_title(self) -> None:
        name = self._case.name if self._case.entries else ""
        title = f"{name} | {self._own_title}" if name else self._own_title
        if title != self._viewer.title:
            self._viewer.title = title
