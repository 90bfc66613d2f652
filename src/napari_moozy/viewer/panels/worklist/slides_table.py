"""The preview's table has a line for each slide, whose pixel size can be typed in."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Qt
from qtpy.QtGui import QColor

from napari_moozy.viewer.panels.widgets import ERROR_COLOUR, WARNING_COLOUR, as_tip
from napari_moozy.viewer.panels.worklist.table import RowsModel
from napari_moozy.viewer.session.worklist.part import Worklist
from napari_moozy.viewer.session.worklist.rows import Row

CASE, SLIDE, SIZE, WRONG = range(4)
_Role = Qt.ItemDataRole
Line = tuple[Row, Path | None]


class SlidesModel(RowsModel):
    """This lists every case's slides. A case is named on its first line."""

    titles = ("Case", "Slide", "µm/px", "What is wrong")

    def __init__(self, worklist: Worklist, owner: QObject) -> None:
        self._worklist = worklist
        super().__init__(worklist.rows, owner)

    def list_lines(self) -> list[Line]:
        """Give each slide with its case, and a case that has none alone."""
        return [(row, slide) for row in self.rows.every for slide in row.listed.files or (None,)]

    def flags(self, index: Any) -> Any:
        """Let the pixel size be edited, if the slide opens and its case is yet to be analysed."""
        row, slide = self.lines[index.row()]
        header = self.rows.headers.get(slide)
        is_open = index.column() == SIZE and header and header.pixel_size and not row.is_analysed
        return super().flags(index) | (Qt.ItemFlag.ItemIsEditable if is_open else Qt.ItemFlag(0))

    def data(self, index: Any, role: int = _Role.DisplayRole) -> Any:
        """Give a cell's text, its colour, or its tip."""
        line, column = self.lines[index.row()], index.column()
        if role in (_Role.DisplayRole, _Role.EditRole):
            return self._text(line, column)
        if role == _Role.ToolTipRole:
            tip = "Double-click to type another." if column == SIZE else self._text(line, column)
            return as_tip(tip) if tip else None
        if role == _Role.ForegroundRole and column == WRONG:
            problem, doubt = self.wrongs(line)
            return QColor(ERROR_COLOUR if problem else WARNING_COLOUR) if problem or doubt else None
        return None

    def setData(self, index: Any, value: Any, role: int = _Role.EditRole) -> bool:
        """Take a pixel size that was typed. An empty one goes back to the file's."""
        line = self.lines[index.row()]
        if value != self._text(line, SIZE):
            give_size(self._worklist, line[1], value)
        return True

    def wrongs(self, line: Line) -> tuple[str, str]:
        """Give what stops a line's slide or case, and what is only doubtful."""
        row, slide = line
        check = self.rows.check_of(slide) if slide else None
        problem, doubt = (check.problem, check.doubt) if check else ("", "")
        if _is_first(line):
            doubt = f"{row.mixture or row.listed.doubt} {doubt}".strip()
            problem = problem or self.rows.discreetly(row.listed.problem or "")
        return problem, doubt

    def _text(self, line: Line, column: int) -> str:
        row, slide = line
        if column == CASE:
            return row.name if _is_first(line) else ""
        check = self.rows.check_of(slide) if slide else None
        if column == WRONG:
            is_unchecked = slide and not (check or row.is_analysed)
            return " ".join(self.wrongs(line)).strip() or ("Checking…" if is_unchecked else "")
        if column == SLIDE:
            return self.rows.plan.key_of(slide) if slide and self.rows.plan else ""
        return f"{check.mpp:.4g}" if check and check.mpp else ""


def give_size(worklist: Worklist, slide: Path | None, typed: str) -> None:
    """Set a pixel size as it was typed, with either decimal mark."""
    try:
        worklist.set_mpp(slide, float(typed.replace(",", ".")) if typed.strip() else None)
    except ValueError:
        worklist.status.fail(f"{typed} is not a number. Give microns per pixel, such as 0.25.")


def _is_first(line: Line) -> bool:
    row, slide = line
    return slide is None or slide is row.listed.files[0]
