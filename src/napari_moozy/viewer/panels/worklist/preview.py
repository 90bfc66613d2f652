"""The preview shows a list's cases and slides before anything runs, and takes its choices."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, ComboBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QDialog, QFileDialog, QLabel, QLineEdit, QWidget

from napari_moozy.cohort.worklist.grouping import GROUPINGS
from napari_moozy.options import LESS_EXACT
from napari_moozy.pipeline.registry import MODELS
from napari_moozy.tables.mpp import ANY_UNKNOWN
from napari_moozy.viewer.background.main_thread import keep_refreshed
from napari_moozy.viewer.panels.choices import CHECKPOINT_FILE, OWN_SCALE, SCALES, model_choices
from napari_moozy.viewer.panels.forms import Form
from napari_moozy.viewer.panels.widgets import (
    ERROR_COLOUR,
    WARNING_COLOUR,
    MessageLine,
    Note,
    allow,
    button,
    column,
    row,
)
from napari_moozy.viewer.panels.worklist.slides_table import SlidesModel, give_size
from napari_moozy.viewer.panels.worklist.table import table_of
from napari_moozy.viewer.session.worklist.part import Worklist
from napari_moozy.viewer.session.worklist.watching import CHECKING

_USUAL = ""
_ENCODINGS = {
    "Unicode or Western": _USUAL,
    "Central European": "cp1250",
    "Cyrillic": "cp1251",
    "Greek": "cp1253",
    "Turkish": "cp1254",
    "Hebrew": "cp1255",
    "Arabic": "cp1256",
    "Japanese": "shift_jis",
    "Korean": "cp949",
    "Simplified Chinese": "gbk",
    "Traditional Chinese": "big5",
    "Old Macintosh": "mac_roman",
}
_WIDTHS = (150, 230, 60)
_MOST_REMARKS = 4


class Preview(QDialog):
    """This dialog blocks nothing. Closing it keeps the list as it is, waiting for Start."""

    def __init__(self, worklist: Worklist, parent: QWidget) -> None:
        super().__init__(parent)
        self._worklist, self._rows = worklist, worklist.rows
        groupings = [(text, name) for name, text in GROUPINGS.items()]
        self.grouping = Form(
            worklist.choose, grouping=ComboBox(label="A case is", choices=groupings)
        )
        self.columns = Form(
            self._read_table,
            case_column=ComboBox(label="Case column"),
            slide_column=ComboBox(label="Slide column"),
            encoding=ComboBox(label="Encoding", choices=list(_ENCODINGS.items())),
        )
        self.options = Form(
            self._analyse_with,
            model=ComboBox(label="Model"),
            magnification=ComboBox(label="Patches", choices=SCALES),
            upsample=CheckBox(text="Upsample scans that are too coarse"),
        )
        self.slides_at, self.results_at, self.about_model = Note(), Note(), Note()
        self.choose_slides = button("Change…", self._ask_slides, "Choose the folder of slides")
        self.choose_results = button("Change…", self._ask_results, "Choose a folder for results")
        self.problem, self.remarks, self.summary, self.chosen = Note(), Note(), Note(), Note()
        self.model = SlidesModel(worklist, self)
        self.table = table_of(self.model, "The slides of each case")
        self.table.setEditTriggers(QAbstractItemView.EditTrigger.AllEditTriggers)
        for at, width in enumerate(_WIDTHS):
            self.table.setColumnWidth(at, width)
        self.table.selectionModel().currentRowChanged.connect(self._show_chosen)
        self.lacking = QLabel("Slides with no pixel size have")
        self.given_size = QLineEdit(placeholderText="µm/px", maximumWidth=80)
        self.given_size.setAccessibleName("The pixel size of slides that state none")
        self.given_size.editingFinished.connect(
            lambda: give_size(worklist, None, self.given_size.text())
        )
        self.next_problem = button("Next problem", self._go_to_problem)
        self.start = button("Start", self._start)
        self._lay_out()
        events = worklist.events, worklist.jobs.changed, self._rows.changed, self._rows.arranged
        keep_refreshed(self, self._refresh, *events)

    def keyPressEvent(self, event: Any) -> None:
        """Start at the key for the next case, as the window does. Enter in a field only ends it."""
        is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if is_enter and isinstance(self.focusWidget(), QLineEdit):
            self.start.setFocus()
        elif is_enter or event.text() == "]":
            self._start()
        else:
            super().keyPressEvent(event)

    def _lay_out(self) -> None:
        cases, how = QWidget(), QWidget()
        slides = row(self.slides_at, self.choose_slides, stretch=self.slides_at)
        results = row(self.results_at, self.choose_results, stretch=self.results_at)
        column(cases, self.grouping.widget, self.columns.widget, slides, results).addStretch()
        column(how, self.options.widget, self.about_model).addStretch()
        choices = row(cases, how, spacing=24)
        choices.setStretch(0, 1)
        choices.setStretch(1, 1)
        mending = self.next_problem, self.lacking, self.given_size
        last = row(self.summary, *mending, self.start, stretch=self.summary, spacing=8)
        notes = self.problem, self.remarks
        below = self.chosen, MessageLine(self._worklist.status), last
        layout = column(self, choices, *notes, self.table, *below, stretch=self.table)
        layout.setContentsMargins(10, 10, 10, 10)
        for other in (self.choose_slides, self.choose_results, self.next_problem):
            other.setAutoDefault(False)
        self.start.setStyleSheet("font-weight: bold; padding: 6px 24px")
        self.start.setFocus()
        self.resize(900, 580)

    def _refresh(self) -> None:
        worklist, contents, plan = self._worklist, self._worklist.contents, self._rows.plan
        if contents is None or plan is None:
            self.hide()
        if contents is None or plan is None or self.isHidden():
            return
        self.setWindowTitle(f"The cases of {contents.title}")
        self.grouping.widget.setVisible(plan.table is None)
        self.grouping.show_values(grouping=plan.grouping or "subfolder")
        self.grouping.allow("grouping", unless=worklist.no_regrouping)
        for widget in (self.columns.widget, self.choose_slides):
            widget.setVisible(plan.table is not None)
        for name, found in zip(("case_column", "slide_column"), contents.columns, strict=True):
            chosen = getattr(plan.table_options, name)
            usual = "by its title" if chosen else f"by its title: {found or 'none'}"
            titles = dict.fromkeys((*contents.titles, *filter(None, [chosen])))
            self.columns.offer(name, [(usual, _USUAL), *((title, title) for title in titles)])
            self.columns.show_values(**{name: chosen or _USUAL})
        if (encoding := plan.table_options.encoding or _USUAL) in _ENCODINGS.values():
            self.columns.show_values(encoding=encoding)
        self.columns.allow("case_column", "slide_column", "encoding", unless=worklist.no_regrouping)
        self.slides_at.say(f"Slides are in {plan.slides}")
        self.results_at.say(f"Results go to {contents.results}")
        allow(self.choose_results, unless="The list is begun there." if contents.is_begun else None)
        self.problem.say(worklist.problem, ERROR_COLOUR)
        remarks = " ".join((contents.notice, *contents.remarks[:_MOST_REMARKS]))
        self.remarks.say(self._rows.discreetly(remarks.strip()), WARNING_COLOUR)
        self._show_options()
        self._show_summary()
        self._show_chosen()
        self.start.setText("Close" if worklist.is_started else "Start")
        allow(self.start, unless=None if worklist.is_started else contents.problem)

    def showEvent(self, event: Any) -> None:
        """Catch up, since nothing is refreshed while the dialog is hidden."""
        super().showEvent(event)
        self._refresh()

    def _show_options(self) -> None:
        assert self._rows.plan is not None
        options, study = self._rows.plan.options, self._rows.study
        named, is_hidden = MODELS.get(options.model), bool(study and study.model)
        self.options.widget.setVisible(not is_hidden)
        if is_hidden:
            self.about_model.say("The reader study hides the model.")
            return
        self.options.offer("model", model_choices(options.model))
        scale = options.magnification or OWN_SCALE
        self.options.show_values(model=options.model, magnification=scale)
        self.options.show_values(upsample=options.upsample)
        self.options.allow("model", "magnification", unless=self._worklist.no_other_model)
        about = named.about if named else ""
        about += " It may run in a less exact precision." * (options.precision in LESS_EXACT)
        self.about_model.say(about, WARNING_COLOUR if named and named.caveat else None)

    def _show_summary(self) -> None:
        rows, jobs = self._rows, self._worklist.jobs
        assert rows.plan is not None
        slides = sum(len(each.listed.files) for each in rows.every)
        text = f"{len(rows.every):,} case(s), {slides:,} slide(s). "
        stopped = sum(bool(rows.problem_of(each)) for each in rows.every)
        doubted = sum(bool(rows.doubt_of(each)) for each in rows.every)
        text += f"{stopped:,} cannot be analysed. " if stopped else ""
        text += f"{doubted:,} to look into. " if doubted else ""
        self.summary.say(text + ("Checking…" if jobs.is_running(CHECKING) else ""))
        self.next_problem.setVisible(bool(stopped or doubted))
        given = rows.plan.mpp.get(ANY_UNKNOWN)
        for widget in (self.lacking, self.given_size):
            widget.setVisible(bool(given or any(each.lacks_size for each in rows.headers.values())))
        if self.focusWidget() is not self.given_size:
            self.given_size.setText(f"{given:g}" if given else "")

    def _show_chosen(self) -> None:
        at = self.table.currentIndex().row()
        problem, doubt = self.model.wrongs(self.model.lines[at]) if at >= 0 else ("", "")
        self.chosen.say(f"{problem} {doubt}".strip(), ERROR_COLOUR if problem else WARNING_COLOUR)

    def _go_to_problem(self) -> None:
        lines, after = self.model.lines, self.table.currentIndex().row() + 1
        for at in (*range(after, len(lines)), *range(after)):
            if any(self.model.wrongs(lines[at])):
                self.table.setCurrentIndex(self.model.index(at, 0))
                return

    def _read_table(self, **chosen: str) -> None:
        assert self._rows.plan is not None
        changes = {name: value or None for name, value in chosen.items()}
        self._worklist.choose(table_options=replace(self._rows.plan.table_options, **changes))

    def _analyse_with(self, **chosen: Any) -> None:
        assert self._rows.plan is not None
        if chosen.get("model") == CHECKPOINT_FILE:
            file, _ = QFileDialog.getOpenFileName(self, CHECKPOINT_FILE, filter="*.pt *.pth")
            chosen["model"] = file or self._rows.plan.options.model
        if chosen.get("magnification") == OWN_SCALE:
            chosen["magnification"] = None
        self._worklist.choose(options=replace(self._rows.plan.options, **chosen))

    def _ask_slides(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder that holds the slides"):
            self._worklist.choose(slides=Path(folder).resolve())

    def _ask_results(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "An empty folder for the results"):
            self._worklist.choose(results=Path(folder))

    def _start(self) -> None:
        self.start.setFocus()  # This ends an edit.
        worklist = self._worklist
        if not worklist.is_started:
            worklist.start_reading()
        if worklist.is_started:
            self.hide()
