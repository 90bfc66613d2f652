"""Small pieces that the panels share."""

import html
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage, QPixmap
from qtpy.QtWidgets import (
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QMessageBox,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_moozy.records import Pixels
from napari_moozy.viewer.session.state import CaseState

Widget = TypeVar("Widget", bound=QWidget)
_OWN_TIP = "own_tip"
ERROR_COLOUR, WARNING_COLOUR = "#e5484d", "#c27c0e"  # legible in both of napari's themes


class Note(QLabel):
    """Wrapped text that is never read as markup, and takes no room when empty."""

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
        self.setText(text)
        if (style := f"color: {colour}" if colour else "") != self.styleSheet():  # It is slow.
            self.setStyleSheet(style)
        if not text or self.parent() is not None:  # With no parent it would show as a window.
            self.setVisible(bool(text))


class RunBar(QWidget):
    """What a run is doing, and its Cancel button."""

    def __init__(self, cancel: Callable[[], object]) -> None:
        super().__init__()
        self.status, self.bar = Note(), QProgressBar(textVisible=False)
        self.cancel = button("Cancel", cancel)
        layout = QVBoxLayout(self, spacing=4)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.status)
        layout.addLayout(row(self.bar, self.cancel, stretch=self.bar))

    def show_progress(self, text: str, done: int, total: int) -> None:
        self.bar.setRange(0, total)
        self.bar.setValue(done)
        self.status.say(text)


def scrolling(page: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    page.layout().setContentsMargins(4, 6, 4, 4)
    area.setWidget(page)
    return area


def ask_new_file(parent: QWidget, title: str, name: str, *endings: str) -> Path | None:
    """With the first ending added if the user typed none of them."""
    suggested = re.sub(r"[^\w .-]", "_", name) + endings[0]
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
    label = QLabel(text)
    label.setStyleSheet("font-weight: bold; padding-top: 6px")
    return label


def button(text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tip)
    widget.setAccessibleName(tip or text)
    widget.clicked.connect(lambda: action())
    return widget


def toggle(text: str, action: Callable[[bool], object], tip: str = "") -> QPushButton:
    """A button that stays down. Only the user's clicks call ``action``."""
    widget = QPushButton(text, checkable=True, toolTip=tip)
    widget.setStyleSheet("QPushButton:checked { background: #00875a; color: white }")
    widget.clicked.connect(lambda: action(widget.isChecked()))
    return widget


def tool_toggle(text: str, state: CaseState, tool: str, tip: str) -> QPushButton:
    return toggle(text, lambda is_on: state.choose(tool=tool if is_on else None), tip)


def allow(widget: QWidget, unless: str | None) -> None:
    """A control that cannot be used says why."""
    if widget.property(_OWN_TIP) is None:
        widget.setProperty(_OWN_TIP, widget.toolTip())
    widget.setEnabled(not unless)
    widget.setToolTip(as_tip(unless) if unless else widget.property(_OWN_TIP))


def as_tip(text: str) -> str:
    """Qt guesses whether a tip is markup, so it is always given some."""
    return f"<qt>{html.escape(text, quote=False).replace(chr(10), '<br>')}</qt>"


def narrow(widget: Widget) -> Widget:
    """Long contents must not widen the panel."""
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return widget


def pixmap(pixels: Pixels) -> QPixmap:
    height, width, _ = pixels.shape
    data = np.ascontiguousarray(pixels).tobytes()
    return QPixmap.fromImage(
        QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888).copy()
    )


def row(*widgets: QWidget, stretch: QWidget | None = None, spacing: int = 4) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setSpacing(spacing)
    for widget in widgets:
        layout.addWidget(widget, int(widget is stretch))
    return layout
