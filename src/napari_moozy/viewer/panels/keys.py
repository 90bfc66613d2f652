"""The window's keys. Plain ones work wherever the focus is, except in a text field."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QApplication, QWidget

from napari_moozy.viewer.napari_compat import canvas_widget
from napari_moozy.viewer.panels.type_ahead import TypeAhead
from napari_moozy.viewer.workspace import Workspace

_SYMBOLS = ("[", "]", "?")  # These go by their text: many keyboards need Shift or AltGr for them.
_MODIFIERS = {"Ctrl+": Qt.KeyboardModifier.ControlModifier, "Alt+": Qt.KeyboardModifier.AltModifier}


class Key(NamedTuple):
    """This is one row of the list of keys, which is also what makes those keys work."""

    names: tuple[str, ...]  # as Qt writes them, such as "N", "Shift+R" or "Ctrl+S"
    does: str
    action: Callable[[], object]
    released: Callable[[], object] | None = None  # for a key that is held
    is_always_ours: bool = False  # also in a text field, and while a user's layer is selected
    needs_slides: bool = True
    waits: bool = True  # for a case that is opening


class Keys(QObject):
    """A filter on the native window sees keys before napari does, and sees them released."""

    def __init__(self, workspace: Workspace, owner: QWidget, keys: Sequence[Key]) -> None:
        super().__init__(owner)
        self._viewer, self._window = workspace.viewer, workspace.parent()
        self._canvas, self._review = workspace.canvas, workspace.session.review
        self._frame = workspace.frame
        self._by_name = {name: key for key in keys for name in key.names}
        self._type_ahead = TypeAhead(workspace.session, self._window, self)
        self._held: dict[int, Callable[[], object]] = {}
        self._window.installEventFilter(self)
        canvas_widget(self._viewer).installEventFilter(self)
        self._watch_native_window()

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        """Act on a key that is ours, and keep it from napari and from its menus' shortcuts."""
        kind = event.type()
        if kind == QEvent.Type.Show:
            self._watch_native_window()
        elif kind == QEvent.Type.WindowDeactivate:
            self._release(*self._held)
        elif kind == QEvent.Type.KeyRelease and not event.isAutoRepeat():
            self._release(event.key())
        elif kind == QEvent.Type.ShortcutOverride and (
            self._key_of(event) or self._must_wait(event)
        ):
            event.accept()
            return True
        return kind == QEvent.Type.KeyPress and self._press(event)

    def _must_wait(self, event: Any) -> bool:
        """Tell whether a key is meant for a case that is still opening."""
        if not self._type_ahead.is_waiting or self._is_typing() or QApplication.activePopupWidget():
            return False
        if (key := self._named_by(event)) is None:
            return bool(event.text()) and not event.modifiers() & _MODIFIERS["Ctrl+"]
        return key.released is None and (key.waits or self._type_ahead.has_keys)

    def _named_by(self, event: Any) -> Key | None:
        return next(filter(None, map(self._by_name.get, _names_of(event))), None)

    def _press(self, event: Any) -> bool:
        if self._must_wait(event):
            if not event.isAutoRepeat():
                self._type_ahead.keep(event)
            return True
        if event.key() == Qt.Key.Key_Escape:
            self._escape()
            return QApplication.activePopupWidget() is None and self._is_on_case()
        if (key := self._key_of(event)) is None:
            return False
        if not event.isAutoRepeat():
            if key.released:
                self._held[event.key()] = key.released
            key.action()
        return True

    def _escape(self) -> None:
        if self._is_typing():
            self._window.focusWidget().clearFocus()
        elif self._review.tool is None:
            self._frame.set_full(False)
        self._review.tool = None

    def _release(self, *codes: int) -> None:
        for code in codes:
            if released := self._held.pop(code, None):
                released()

    def _key_of(self, event: Any) -> Key | None:
        """Find the key that an event stands for, if that is ours to act on now."""
        key = self._named_by(event)
        if key is None or QApplication.activePopupWidget() is not None:
            return None
        if key.needs_slides and not self._canvas.placements:
            return None
        return key if key.is_always_ours or (self._is_on_case() and not self._is_typing()) else None

    def _is_on_case(self) -> bool:
        """Tell whether keys are ours. napari's keep serving a layer that the user is working on."""
        active = self._viewer.layers.selection.active
        return active is None or active in self._canvas.layers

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


def _names_of(event: Any) -> list[str]:
    """Name a key press with any Shift, and then without, which some keyboards' digits need."""
    if event.text() in _SYMBOLS and event.modifiers() != Qt.KeyboardModifier.ControlModifier:
        return [event.text()]
    held = "".join(name for name, modifier in _MODIFIERS.items() if event.modifiers() & modifier)
    name = QKeySequence(event.key()).toString()
    is_shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
    return [f"{held}Shift+{name}", held + name] if is_shifted else [held + name]
