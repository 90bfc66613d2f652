"""The table of a worklist's cases, which draws only the rows that are in sight."""

from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt
from qtpy.QtGui import QColor, QFont
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from napari_moozy.viewer.background.main_thread import follow, keep_refreshed
from napari_moozy.viewer.panels.widgets import ERROR_COLOUR, WARNING_COLOUR, as_tip
from napari_moozy.viewer.session.worklist.rows import Row, Rows

_Role = Qt.ItemDataRole
_TOP = QModelIndex()
_DONE_COLOUR = "#1f9d6b"  # legible in both of napari's themes


class RowsModel(QAbstractTableModel):
    """This shows the case and the status of each row that the search lets through."""

    titles: tuple[str, ...] = ("Case", "Status")

    def __init__(self, rows: Rows, owner: QObject) -> None:
        super().__init__(owner)
        self.rows = rows
        self.lines: list[Any] = self.list_lines()
        follow(self, rows.arranged, self._reset)
        keep_refreshed(self, self._refresh, rows.changed)

    def list_lines(self) -> list[Any]:
        """Give what each line of the table stands for."""
        return self.rows.shown

    def rowCount(self, parent: Any = _TOP) -> int:
        """Count the lines."""
        return 0 if parent.isValid() else len(self.lines)

    def columnCount(self, parent: Any = _TOP) -> int:
        """Count the columns."""
        return 0 if parent.isValid() else len(self.titles)

    def headerData(self, section: int, orientation: Any, role: int = _Role.DisplayRole) -> Any:
        """Give a column's title."""
        is_title = orientation == Qt.Orientation.Horizontal and role == _Role.DisplayRole
        return self.titles[section] if is_title else None

    def data(self, index: Any, role: int = _Role.DisplayRole) -> Any:
        """Give a cell's text, its colour, or its tip."""
        row: Row = self.lines[index.row()]
        if role == _Role.DisplayRole:
            return self._status_text(row) if index.column() else row.name
        if role == _Role.ForegroundRole and index.column():
            is_reviewed = self.rows.status_of(row) == "reviewed"
            colour = message_of(self.rows, row)[1] or (_DONE_COLOUR if is_reviewed else None)
            return colour and QColor(colour)
        if role == _Role.FontRole and row is self.rows.current:
            font = QFont()
            font.setBold(True)
            return font
        if role == _Role.ToolTipRole:
            slides = ", ".join(slide.name for slide in row.listed.files)
            lines = row.name, slides, message_of(self.rows, row)[0]
            return as_tip("\n".join(filter(None, lines)))
        return None

    def _status_text(self, row: Row) -> str:
        status, (message, _) = self.rows.status_of(row), message_of(self.rows, row)
        return f"{status}: {message}" if message else status

    def _reset(self) -> None:
        self.beginResetModel()
        self.lines = self.list_lines()
        self.endResetModel()

    def _refresh(self) -> None:
        if self.lines:
            last = self.index(len(self.lines) - 1, len(self.titles) - 1)
            self.dataChanged.emit(self.index(0, 0), last)


def message_of(rows: Rows, row: Row) -> tuple[str, str | None]:
    """Give all that is wrong with a case, and the colour for that."""
    problem, doubt = rows.problem_of(row), rows.doubt_of(row)
    colour = ERROR_COLOUR if problem else WARNING_COLOUR if doubt else None
    return f"{problem} {doubt}".strip(), colour


def table_of(model: RowsModel, name: str) -> QTableView:
    """Make a compact table whose last column takes the spare width."""
    view = QTableView(showGrid=False, wordWrap=False, tabKeyNavigation=False, accessibleName=name)
    view.setModel(model)
    view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    view.verticalHeader().hide()
    view.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
    view.verticalHeader().setDefaultSectionSize(view.fontMetrics().height() + 8)
    view.horizontalHeader().setStretchLastSection(True)
    view.horizontalHeader().setHighlightSections(False)
    view.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    return view
