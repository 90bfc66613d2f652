"""Set a reader study up on the open list, and show the table of all readers' reviews."""

from dataclasses import asdict, fields
from pathlib import Path

from magicgui.widgets import CheckBox
from qtpy.QtWidgets import (
    QAbstractItemView,
    QDialog,
    QFileDialog,
    QMessageBox,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from napari_moozy.cohort.reviews import ReviewTable, review_table, write_reviews
from napari_moozy.store.reviews.study import Blinds
from napari_moozy.viewer.background.main_thread import follow, jobs_of
from napari_moozy.viewer.panels import widgets
from napari_moozy.viewer.panels.forms import Form
from napari_moozy.viewer.panels.widgets import ERROR_COLOUR, Note, allow, button, heading, row
from napari_moozy.viewer.session.reading.study import Study

_ABOUT = (
    "In a study, each reader gives a name, sees only their own record, and scores each heatmap for "
    "shift and gap. These choices hold for everyone who opens this list. Hide from the readers:"
)
_BLINDS = {
    "labels": "The table's labels, and the slides' label images",
    "predictions": "The model's predictions",
    "model": "Which model it is",
    "heatmap": "The heatmap, until a first conclusion is written",
}
_UNBLINDS = "This shows what the study hides, and so is not for its readers. Go on?"


class StudyDialog(QDialog):
    """This is for whoever runs the study. The table is that of the ``reviews`` command."""

    def __init__(self, parent: QWidget, study: Study) -> None:
        super().__init__(parent, windowTitle="Reader study", minimumWidth=900)
        self._study, self.jobs = study, jobs_of(self)
        self._others: list[Path] = []  # the same cases under other models
        self._is_cleared = False  # to see what the study hides
        self.blinds = Form(
            **{each.name: CheckBox(text=_BLINDS[each.name]) for each in fields(Blinds)}
        )
        self.state, self.summary, self.problems = Note(), Note(), Note()
        self.start = button("", lambda: self._set_up(Blinds(**self.blinds.values())))
        self.end = button("End the study", lambda: self._set_up(None), "All records are kept")
        self.tabulate = button("Show the table", self._tabulate)
        self.compare = button("Add another model's list…", self._ask_other)
        self.save = button("Save as CSV…", self._ask_file)
        self.table = QTableWidget(editTriggers=QAbstractItemView.EditTrigger.NoEditTriggers)
        self.table.setMinimumHeight(200)
        self.table.verticalHeader().hide()
        setting_up = Note(_ABOUT), self.blinds.widget, row(self.start, self.end), self.state
        actions = row(self.tabulate, self.compare, self.save)
        results = heading("Reviews"), actions, self.problems, self.summary, self.table
        widgets.column(self, *setting_up, *results, stretch=self.table).setContentsMargins(
            *[10] * 4
        )
        self.jobs.failed.connect(lambda text: self.problems.say(text, ERROR_COLOUR))
        follow(self, study.case.started, self.hide)

    def showEvent(self, event: object) -> None:
        """Begin with no table, since the last one may be stale, or another list's."""
        self._others, self._is_cleared = [], False
        self._show_table(None)
        self._show_study()

    def _show_study(self) -> None:
        study = self._study.case.study
        self.blinds.show_values(**asdict(study or Blinds()))
        self.start.setText("Change the study" if study else "Start the study")
        allow(self.end, unless=None if study else "This list is no study.")
        message, is_error = self._study.status.message
        state = "This list is a reader study." if study else "This list is no study."
        self.state.say(message if is_error else state, ERROR_COLOUR if is_error else None)

    def _may_unblind(self) -> bool:
        """Ask once, before a study's records or what it hides are shown."""
        if self._study.case.study and not self._is_cleared:
            answer = QMessageBox.question(self, "Reader study", _UNBLINDS)
            self._is_cleared = answer == QMessageBox.StandardButton.Yes
            return self._is_cleared
        return True

    def _set_up(self, blinds: Blinds | None) -> None:
        if self._may_unblind():
            self._study.set_up(blinds)
            self._is_cleared = True  # Whoever has set it up is no blinded reader.
        self._show_study()

    def _folders(self) -> list[Path]:
        assert self._study.folder is not None
        return [self._study.folder, *self._others]

    def _tabulate(self) -> None:
        if self._may_unblind():
            folders = self._folders()
            self.jobs.start(None, lambda _: review_table(folders), self._show_table)

    def _ask_other(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Another list's or cohort's folder"):
            folders = [*self._folders(), Path(folder)]

            def take(table: ReviewTable) -> None:
                self._others = folders[1:]
                self._show_table(table)

            if self._may_unblind():
                self.jobs.start(None, lambda _: review_table(folders), take)

    def _ask_file(self) -> None:
        if self._may_unblind() and (
            path := widgets.ask_new_file(self, "Reviews", "reviews", ".csv")
        ):
            folders = self._folders()

            def take(table: ReviewTable) -> None:
                self._show_table(table)
                self.state.say(f"Wrote {path}")

            self.jobs.start(path, lambda _: write_reviews(folders, path), take)

    def _show_table(self, table: ReviewTable | None) -> None:
        header, cells = (table.header, table.cells) if table else ((), [])
        self.summary.say("\n".join(table.summary_lines()) if table else "")
        self.problems.say("\n".join(table.problems) if table else "", ERROR_COLOUR)
        self.table.setColumnCount(len(header))
        self.table.setHorizontalHeaderLabels(list(header))
        self.table.setRowCount(len(cells))
        for line, values in enumerate(cells):
            for place, value in enumerate(values):
                self.table.setItem(
                    line, place, QTableWidgetItem("" if value is None else str(value))
                )
