"""The list of keys, made from the same rows that make them work."""

from collections.abc import Sequence

from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QDialog, QGridLayout, QLabel, QWidget

from napari_moozy.viewer.panels.keys import Key

_COLUMNS = 2


def lines_of(keys: Sequence[Key]) -> list[tuple[str, str]]:
    """Give a line for each action: its keys as this system writes them, and what it does."""
    names: dict[str, list[str]] = {}
    for key in keys:
        written = (QKeySequence(name).toString(QKeySequence.NativeText) for name in key.names)
        names.setdefault(key.does, []).extend(written)
    return [
        (f"{its[0]} to {its[-1]}" if len(its) > 2 else ", ".join(its), does)
        for does, its in names.items()
    ]


class KeyList(QDialog):
    """This lists every key. Esc closes it."""

    def __init__(self, parent: QWidget, keys: Sequence[Key]) -> None:
        super().__init__(parent, windowTitle="Keys")
        lines = [*lines_of(keys), ("Esc", "Leave a tool, a text field or the full screen")]
        grid, rows = QGridLayout(self, horizontalSpacing=14), -(-len(lines) // _COLUMNS)
        for index, (names, does) in enumerate(lines):
            side, line = divmod(index, rows)
            grid.addWidget(QLabel(names, styleSheet="font-weight: bold"), line, 2 * side)
            grid.addWidget(QLabel(does), line, 2 * side + 1)
