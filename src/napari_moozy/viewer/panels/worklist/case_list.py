"""The list of cases: search it, sort it, open one, and see how far all have come."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QFileDialog, QLineEdit, QMenu, QPushButton, QWidget

from napari_moozy.viewer.background.main_thread import keep_refreshed
from napari_moozy.viewer.panels.widgets import (
    ERROR_COLOUR,
    WARNING_COLOUR,
    Note,
    allow,
    as_tip,
    button,
    column,
    row,
)
from napari_moozy.viewer.panels.worklist.preview import Preview
from napari_moozy.viewer.panels.worklist.table import RowsModel, message_of, table_of
from napari_moozy.viewer.session.worklist.part import Worklist
from napari_moozy.viewer.session.worklist.rows import STATUSES, Order, Row

_LOOK_EVERY_MS = 3000
_ORDERS: tuple[Order, ...] = ("name", "status")


class CaseList(QWidget):
    """A click opens a case, and a click on a column's title sorts by it."""

    def __init__(self, worklist: Worklist) -> None:
        super().__init__()
        self._worklist, self._rows = worklist, worklist.rows
        self._marked: Row | None = None
        self.title, self.counts, self.activity = Note(), Note(), Note()
        self.problem, self.remarks, self.chosen = Note(), Note(), Note()
        self.preview = Preview(worklist, self)
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setAccessibleName("Search by case, slide or status")
        self.search.textChanged.connect(lambda text: self._rows.arrange(text, self._rows.order))
        self.search.returnPressed.connect(self._open_first_found)
        self.model = RowsModel(self._rows, self)
        self.table = table_of(self.model, "Cases")
        self.table.setMinimumHeight(120)
        self.table.setColumnWidth(0, 130)
        self.table.horizontalHeader().sectionClicked.connect(self._sort)
        for signal in (self.table.clicked, self.table.activated):
            signal.connect(lambda index: worklist.open_row(self.model.lines[index.row()]))
        self.table.selectionModel().currentRowChanged.connect(self._show_chosen)
        self.model.modelReset.connect(self._mark_again)
        self.start = button(
            "Start", worklist.start_reading, "Analyse the cases, and open the first"
        )
        self.start.setStyleSheet("font-weight: bold; padding: 6px")
        self.export = button("Export all…", self._ask_folder, "A report for each case, and a table")
        self.more = QPushButton("More", accessibleName="More to do with the list")
        self.more.setMenu(menu := QMenu(self.more))
        self.show_preview = menu.addAction("Slides and pixel sizes…", self.preview.show)
        self.try_again = menu.addAction(
            "Look for new cases, and retry", lambda: worklist.try_again()
        )
        self.pause = menu.addAction("Pause the analysis", self._pause)
        self.close_list = menu.addAction("Close the list", lambda: worklist.close())
        above = self.title, self.problem, self.remarks, self.search
        below = self.chosen, self.counts, self.activity, self.start, row(self.export, self.more)
        column(self, *above, self.table, *below, stretch=self.table)
        QTimer(self, interval=_LOOK_EVERY_MS, timeout=lambda: worklist.look()).start()
        events = worklist.events, worklist.jobs.changed, self._rows.changed, self._rows.arranged
        keep_refreshed(self, self._refresh, *events)
        keep_refreshed(self, self._show_activity, worklist.runner.events, *events)

    def _refresh(self) -> None:
        worklist, rows, contents = self._worklist, self._rows, self._worklist.contents
        if contents is None:
            return
        self.title.say(contents.title)
        self.title.setStyleSheet("font-weight: bold")
        self.title.setToolTip(as_tip(f"Results are in {contents.results}"))
        self.problem.say(worklist.problem, ERROR_COLOUR)
        self.remarks.say(contents.notice, WARNING_COLOUR)
        if self.search.text() != rows.search:
            self.search.setText(rows.search)
        self._show_order()
        counts = rows.counts()
        text = ", ".join(f"{counts[name]:,} {name}" for name in STATUSES[::-1] if counts[name])
        is_all = len(rows.shown) == len(rows.every)
        self.counts.say(text if is_all else f"{len(rows.shown):,} found. Of all: {text}")
        self.start.setVisible(not worklist.is_started)
        allow(self.start, unless=contents.problem)
        allow(self.export, unless=worklist.export.obstacle)
        self.show_preview.setEnabled(rows.plan is not None)
        self.pause.setEnabled(worklist.runner.is_running or worklist.runner.is_paused)
        self.pause.setText(f"{'Resume' if worklist.runner.is_paused else 'Pause'} the analysis")
        if rows.current is not self._marked:
            self._mark_again()
        self._show_chosen()

    def _show_activity(self) -> None:
        runner, name = self._worklist.runner, self._rows.analysing
        text = ""
        if runner.is_paused:
            text = "The analysis is paused."
        elif runner.is_elsewhere:
            text = "Another window is analysing this list."
        elif runner.is_running:
            text = self._rows.discreetly(f"{name}: {runner.progress}" if name else runner.progress)
        self.activity.say(text)

    def _show_order(self) -> None:
        header, order = self.table.horizontalHeader(), self._rows.order
        header.setSortIndicatorShown(order is not None)
        if order:
            direction = Qt.SortOrder.DescendingOrder if order[1] else Qt.SortOrder.AscendingOrder
            header.setSortIndicator(_ORDERS.index(order[0]), direction)

    def _show_chosen(self) -> None:
        at = self.table.currentIndex().row()
        chosen = self.model.lines[at] if at >= 0 else None
        text, colour = message_of(self._rows, chosen) if chosen else ("", None)
        self.chosen.say(f"{chosen.name}: {text}" if chosen and text else "", colour)

    def _mark_again(self) -> None:
        """Select the open case's line, and bring it into sight."""
        self._marked = current = self._rows.current
        at = self.model.lines.index(current) if current in self.model.lines else -1
        self.table.setCurrentIndex(self.model.index(at, 0))

    def _sort(self, section: int) -> None:
        """Go round: by this column, by it in reverse, and in the list's own order."""
        name, order = _ORDERS[section], self._rows.order
        after: dict[Any, Any] = {(name, False): (name, True), (name, True): None}
        self._rows.arrange(self._rows.search, after.get(order, (name, False)))

    def _open_first_found(self) -> None:
        self.table.setFocus()  # The keys are the window's again.
        for found in self._rows.shown[:1]:
            self._worklist.open_row(found)

    def _pause(self) -> None:
        self._worklist.runner.pause(not self._worklist.runner.is_paused)

    def _ask_folder(self) -> None:
        assert self._worklist.folder is not None
        title, near = "A folder for the reports", str(self._worklist.folder)
        if folder := QFileDialog.getExistingDirectory(self, title, near):
            self._worklist.export.write(self._worklist.folder, Path(folder))
