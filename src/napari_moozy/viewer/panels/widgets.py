"""Small pieces that the panels share."""

import html
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from qtpy.QtCore import QSignalBlocker, QSize, Qt
from qtpy.QtGui import QImage, QPixmap, QTextCursor
from qtpy.QtWidgets import (
    QAction,
    QFileDialog,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QMessageBox,
    QPlainTextEdit,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_moozy.records import Pixels
from napari_moozy.viewer.app import PANEL_WIDTH
from napari_moozy.viewer.background.main_thread import follow, keep_refreshed
from napari_moozy.viewer.save_dialogs import file_name
from napari_moozy.viewer.session.events import Status

Widget = TypeVar("Widget", bound=QWidget)
_OWN_TIP = "own_tip"
_BOX_LOOK = "QPlainTextEdit { border: 1px solid #80808080; border-radius: 2px }"
ERROR_COLOUR, WARNING_COLOUR = "#e5484d", "#c27c0e"  # legible in both of napari's themes


class Note(QLabel):
    """A note is wrapped text that is never read as markup, and takes no room when empty."""

    def __init__(self, text: str = "", colour: str | None = None) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        # A long path must not widen the panel.
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.say(text, colour)

    def say(self, text: str, colour: str | None = None) -> None:
        """Show a text, or hide the note if it is empty."""
        self.setText(text)
        if (style := f"color: {colour}" if colour else "") != self.styleSheet():  # It is slow.
            self.setStyleSheet(style)
        if not text or self.parent() is not None:  # With no parent it would show as a window.
            self.setVisible(bool(text))


class MessageLine(Note):
    """This shows a status's latest message."""

    def __init__(self, status: Status) -> None:
        super().__init__()
        self._status = status
        follow(self, status.events.message, self._show_message)

    def _show_message(self) -> None:
        text, is_error = self._status.message
        self.say(text, ERROR_COLOUR if is_error else None)


class RunBar(QWidget):
    """This shows what a run is doing, beside its Cancel button and any ``others``."""

    def __init__(self, status: Status, cancel: Callable[[], object], *others: QWidget) -> None:
        super().__init__()
        self.status, self.bar = Note(), QProgressBar(textVisible=False)
        self.cancel = button("Cancel", cancel)
        column(self, self.status, row(self.bar, *others, self.cancel, stretch=self.bar))
        keep_refreshed(self, lambda: self._show_progress(*status.progress), status.events.progress)

    def _show_progress(self, text: str, done: int, total: int) -> None:
        self.bar.setRange(0, total)
        self.bar.setValue(done)
        self.status.say(text)


class Panel(QWidget):
    """This is the base of the widgets that napari docks."""

    def sizeHint(self) -> QSize:
        """Ask for much height, since napari lets a docked widget grow no taller than its hint."""
        return QSize(PANEL_WIDTH, 2000)

    def focusNextPrevChild(self, is_forward: bool) -> bool:
        """Take the focus from a control that has just been disabled or hidden.

        Qt would pass it on, perhaps to a text field, where the next key would be typed.
        """
        focused = self.window().focusWidget()
        if focused and not (focused.isEnabled() and focused.isVisible()):
            self.setFocus()
            return True
        return super().focusNextPrevChild(is_forward)


class TextBox(QPlainTextEdit):
    """This takes a few lines of text, and reports only what the user types."""

    def __init__(
        self, hint: str, lines: int, on_typed: Callable[[str], object], ends_at_enter: bool = False
    ) -> None:
        super().__init__(placeholderText=hint, tabChangesFocus=True, styleSheet=_BOX_LOOK)
        self._ends_at_enter = ends_at_enter
        self.setAccessibleName(hint)
        self.setFixedHeight(14 + lines * self.fontMetrics().lineSpacing())
        self.textChanged.connect(lambda: on_typed(self.toPlainText()))

    def keyPressEvent(self, event: Any) -> None:
        """Leave a short note at Enter, so that the next keys are not text. Shift+Enter stays."""
        is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        is_shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if self._ends_at_enter and is_enter and not is_shifted:
            self.clearFocus()
        else:
            super().keyPressEvent(event)

    def show_text(self, text: str) -> None:
        """Set the text without that counting as typing."""
        if self.toPlainText() != text:
            with QSignalBlocker(self):
                self.setPlainText(text)
                self.moveCursor(QTextCursor.MoveOperation.End)


def scrolling(page: QWidget) -> QScrollArea:
    """Put a tab's page in an area that scrolls up and down."""
    area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    page.layout().setContentsMargins(4, 6, 4, 4)
    area.setWidget(page)
    return area


def ask_new_file(parent: QWidget, title: str, name: str, *endings: str) -> Path | None:
    """Ask where to save a file. It gets the first ending if the user typed none of them."""
    suggested = file_name(name) + endings[0]
    kinds = " ".join(f"*{ending}" for ending in endings)
    chosen, _ = QFileDialog.getSaveFileName(parent, title, suggested, filter=kinds)
    if not chosen or chosen.lower().endswith(endings):
        return Path(chosen) if chosen else None
    path = Path(chosen + endings[0])  # The dialog has not asked about this name.
    if path.exists():
        answer = QMessageBox.question(parent, "MOOZY", "A file of that name exists. Replace it?")
        return path if answer == QMessageBox.StandardButton.Yes else None
    return path


def heading(text: str) -> QLabel:
    """Make a bold line."""
    return QLabel(text, styleSheet="font-weight: bold; padding-top: 6px")


def button(text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    """Make a button that calls an action."""
    widget = QPushButton(text, toolTip=tip, accessibleName=tip or text)
    widget.clicked.connect(lambda: action())
    return widget


def toggle(text: str, action: Callable[[bool], object], tip: str = "") -> QPushButton:
    """Make a button that stays down. Only the user's clicks call ``action``."""
    widget = QPushButton(text, checkable=True, toolTip=tip)
    widget.setStyleSheet("QPushButton:checked { background: #00875a; color: white }")
    widget.clicked.connect(lambda: action(widget.isChecked()))
    return widget


def allow(*widgets: QWidget | QAction, unless: str | None) -> None:
    """Enable controls, or else disable them with a tip that says why."""
    for widget in widgets:
        if widget.property(_OWN_TIP) is None:
            widget.setProperty(_OWN_TIP, widget.toolTip())
        widget.setEnabled(not unless)
        widget.setToolTip(as_tip(unless) if unless else widget.property(_OWN_TIP))


def as_tip(text: str) -> str:
    """Escape a text as markup, since Qt would otherwise guess whether a tip is some."""
    return f"<qt>{html.escape(text, quote=False).replace(chr(10), '<br>')}</qt>"


def narrow(widget: Widget) -> Widget:
    """Keep a widget's long contents from widening the panel."""
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return widget


def pixmap(pixels: Pixels) -> QPixmap:
    """Convert an RGB array for Qt."""
    height, width, _ = pixels.shape
    data = pixels.tobytes()  # It must outlive the image, which does not copy it.
    image = QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888)
    return QPixmap.fromImage(image.copy())


def row(*widgets: QWidget, stretch: QWidget | None = None, spacing: int = 4) -> QHBoxLayout:
    """Lay widgets out side by side. ``stretch`` is the one that takes the spare width."""
    layout = QHBoxLayout(spacing=spacing)
    for widget in widgets:
        layout.addWidget(widget, int(widget is stretch))
    return layout


def column(owner: QWidget, *parts: Any, stretch: QWidget | None = None) -> QVBoxLayout:
    """Stack widgets and rows in their owner. ``stretch`` is the one that takes the spare height."""
    layout, margin = QVBoxLayout(owner, spacing=5), 4 if isinstance(owner, Panel) else 0
    layout.setContentsMargins(margin, margin, margin, margin)
    for part in parts:
        add = layout.addWidget if isinstance(part, QWidget) else layout.addLayout
        add(part, int(part is stretch))
    return layout


def folded(title: str, content: QWidget) -> QWidget:
    """Put a widget under a heading, which shows it when it is clicked."""
    box = QCollapsible(title, collapsedIcon="▸", expandedIcon="▾")
    box.setDuration(0)
    box.addWidget(content)
    for layout in (box.layout(), box.content().layout()):
        layout.setContentsMargins(0, 0, 0, 0)
    return box


def png_picture(png: bytes, width: int) -> QPixmap:
    """Convert a PNG for Qt, at a width in pixels."""
    picture = QPixmap()
    picture.loadFromData(png)
    return picture.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)


class TextTable(QWidget):
    """This lays out rows of plain text under a bold header."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[tuple[str, ...]] = []
        self._grid = QGridLayout(self, verticalSpacing=2)
        self._grid.setContentsMargins(0, 0, 0, 0)

    def show_rows(self, rows: list[tuple[str, ...]]) -> None:
        """Show these rows, of which the first is the header."""
        if rows == self.rows:
            return
        self.rows = rows
        while item := self._grid.takeAt(0):
            item.widget().hide()
            item.widget().deleteLater()
        for place in range(self._grid.columnCount()):
            self._grid.setColumnStretch(place, 0)
        for line, cells in enumerate(rows):
            for place, text in enumerate(cells):
                breakable = text.replace("_", "_\N{ZERO WIDTH SPACE}")  # The columns are narrow.
                self._grid.addWidget(Note(breakable) if line else heading(text), line, place)
                self._grid.setColumnStretch(place, 1)
