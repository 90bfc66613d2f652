"""The keys of a review. They work wherever the focus is, except in a text field."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QApplication

from napari_moozy.viewer.canvas.camera import OBJECTIVES
from napari_moozy.viewer.panels.case.hotspots_tab import HotspotsTab
from napari_moozy.viewer.workspace import Workspace

HELP = (
    "1, 2, 3, 4: 2x, 10x, 20x, 40x\n0: the whole case\nS or Page Down: the next slide; Page Up: "
    "the last\nHold H: hide the overlays\nN, P: the next or previous hotspot\nA, X: agree, "
    "artefact\nEsc: put a tool down"
)
_Key = Qt.Key
_COMMANDS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier


class Keys(QObject):
    """A filter on the native window sees keys before napari does, and sees them released."""

    def __init__(self, workspace: Workspace, tour: HotspotsTab) -> None:
        super().__init__(tour)
        self._viewer, self._window = workspace.viewer, workspace.parent()
        self._canvas, self._review = workspace.canvas, workspace.session.review
        camera = workspace.camera
        self._actions: dict[int, Callable[[], object]] = {
            _Key.Key_0: camera.show_case,
            _Key.Key_S: partial(camera.show_slide, 1),
            _Key.Key_PageDown: partial(camera.show_slide, 1),
            _Key.Key_PageUp: partial(camera.show_slide, -1),
            _Key.Key_H: partial(self._canvas.hide_overlays, True),
            _Key.Key_N: partial(tour.step, 1),
            _Key.Key_P: partial(tour.step, -1),
            _Key.Key_A: tour.agree.click,
            _Key.Key_X: tour.artefact.click,
        }
        for offset, objective in enumerate(OBJECTIVES):
            self._actions[_Key.Key_1 + offset] = partial(camera.magnify, objective)
        self._window.installEventFilter(self)
        self._watch_native_window()

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        """Act on a key that is ours, and keep it from napari."""
        kind = event.type()
        if kind == QEvent.Type.Show:
            self._watch_native_window()
        is_released = kind == QEvent.Type.KeyRelease and not event.isAutoRepeat()
        if kind == QEvent.Type.WindowDeactivate or (is_released and event.key() == _Key.Key_H):
            self._canvas.hide_overlays(False)
        if kind != QEvent.Type.KeyPress or watched is self._window:
            return False
        if event.key() == _Key.Key_Escape:
            self._review.tool = None
            if self._is_typing():
                self._window.focusWidget().clearFocus()
        if event.key() not in self._actions or event.modifiers() & _COMMANDS or not self._is_ours():
            return False
        if not event.isAutoRepeat():
            self._actions[event.key()]()
        return True

    def _watch_native_window(self) -> None:
        if handle := self._window.windowHandle():
            handle.installEventFilter(self)

    def _is_typing(self) -> bool:
        focus = self._window.focusWidget()
        return bool(
            focus
            and focus.testAttribute(Qt.WidgetAttribute.WA_InputMethodEnabled)
            and not focus.inherits("QAbstractItemView")
        )

    def _is_ours(self) -> bool:
        """Tell whether keys are ours. napari's keep serving a layer that the user is working on."""
        canvas, active = self._canvas, self._viewer.layers.selection.active
        is_busy = self._is_typing() or QApplication.activePopupWidget() is not None
        is_on_case = canvas.placements and (active is None or active in canvas.layers)
        return bool(is_on_case) and not is_busy
