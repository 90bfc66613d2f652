"""Small pieces that the panels share."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHBoxLayout, QLabel, QPushButton, QSizePolicy, QWidget

ERROR_COLOUR, WARNING_COLOUR = "#f0605d", "#d99a1e"  # legible in both of napari's themes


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
        self.setStyleSheet(f"color: {colour}" if colour else "")
        if not text or self.parent() is not None:  # With no parent it would show as a window.
            self.setVisible(bool(text))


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


def row(*widgets: QWidget, stretch: QWidget | None = None) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget, int(widget is stretch))
    return layout
