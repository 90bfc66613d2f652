"""Test a probe on the open cohort, keep it, and apply one to the open case."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QLabel,
    QLineEdit,
    QVBoxLayout,
    QWidget,
)

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.store.probe import PROBE_SUFFIX, Probe, save_probe
from napari_moozy.viewer.background.process import in_process
from napari_moozy.viewer.background.threads import ANALYSIS, EXPORT
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.cohort.map_tab import NO_COHORT
from napari_moozy.viewer.panels.widgets import Note, allow, ask_new_file, button, narrow, row
from napari_moozy.viewer.session import cohort_jobs
from napari_moozy.viewer.session.cohort import RUN

if TYPE_CHECKING:
    from napari_moozy.cohort.evaluation.scores import Evaluation

_PROBES = {"Linear": "linear", "MLP": "mlp", "Nearest neighbours": "knn"}
_SPLITS = {
    "The table's folds, or five": "auto",
    "Five stratified folds": "stratified",
    "50 random splits": "monte-carlo",
}
_NO_EVENT = "None: it holds classes"
_PLOT_WIDTH = 310


class CohortTestTab(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, self._session = controller, controller.cohort
        self._tested: tuple[Evaluation, Probe] | None = None
        self.column, self.event_column, self.probe, self.splits = (
            narrow(QComboBox()) for _ in range(4)
        )
        self.event_column.setToolTip(
            "For survival: predict the times, and choose their events here"
        )
        self.event_column.activated.connect(self.refresh)
        self.probe.addItems(list(_PROBES))
        self.splits.addItems(list(_SPLITS))
        self.classes = QLineEdit(placeholderText="all, or some with ; between")
        self.rival = QLineEdit(placeholderText="another model's cohort; optional")
        self.baselines = QCheckBox("Also the three baselines (slow)")
        self.paper = QCheckBox(
            "Tune on the test fold", toolTip="As the MOOZY paper does. It flatters the score."
        )
        self.run = button("Evaluate", self._evaluate)
        self.outcome, self.plots = Note(), QLabel(alignment=Qt.AlignmentFlag.AlignHCenter)
        self.report = button("Report…", self._ask_report)
        self.keep = button("Save probe…", self._ask_probe_file, "Fitted to every labelled case")
        self.apply = button("Apply a probe…", self._ask_probe, "To the open case")

        form = QFormLayout(verticalSpacing=4)
        fields = self.column, self.event_column, self.classes, self.probe, self.splits
        for label, field in zip(
            ("Predict", "Events", "Classes", "Probe", "Splits"), fields, strict=True
        ):
            form.addRow(label, field)
        browse = button("…", self._ask_rival, "The same cases, analysed with another model")
        form.addRow("Compare", row(self.rival, browse, stretch=self.rival))
        layout = QVBoxLayout(self, spacing=4)
        layout.addLayout(form)
        for widget in (self.baselines, self.paper, self.run):
            layout.addWidget(widget)
        layout.addLayout(row(self.report, self.keep, self.apply))
        layout.addWidget(self.outcome)
        layout.addWidget(self.plots)
        layout.addStretch()
        self._session.opened.connect(self._start_afresh)
        self._start_afresh()

    def refresh(self) -> None:
        session, state = self._session, self._controller.state
        absence = (
            None
            if self.column.count()
            else "The cohort has no labels."
            if session.index
            else NO_COHORT
        )
        is_survival = self.event_column.currentIndex() > 0
        for each in (self.column, self.event_column, self.splits, self.baselines, self.paper):
            allow(each, absence)
        for each in (self.probe, self.classes):
            allow(
                each,
                absence or ("Survival has one probe, and no classes." if is_survival else None),
            )
        allow(
            self.run,
            absence
            or ("Wait for the run, or cancel it." if session.tasks.is_running(RUN) else None),
        )
        for each in (self.report, self.keep):
            allow(each, None if self._tested else "Press Evaluate first.")
        is_busy = self._controller.tasks.is_running(ANALYSIS)
        allow(self.apply, state.no_result or ("Wait for the case's run." if is_busy else None))

    def _start_afresh(self) -> None:
        columns = self._session.index.cohort.columns if self._session.index else []
        for box, items in ((self.column, columns), (self.event_column, [_NO_EVENT, *columns])):
            box.clear()
            box.addItems(items)
        self._forget()

    def _forget(self) -> None:
        self._tested = None
        self.outcome.say("")
        self.plots.clear()
        self.refresh()

    def _evaluate(self) -> None:
        assert self._session.index is not None
        column, is_survival = self.column.currentText(), self.event_column.currentIndex() > 0
        classes = tuple(filter(None, map(str.strip, self.classes.text().split(";"))))
        choices = {
            "splits": _SPLITS[self.splits.currentText()],
            "baselines": self.baselines.isChecked(),
            "tune_on_test": self.paper.isChecked(),
            "rival": self.rival.text().strip(),
        }
        if is_survival:
            choices |= {"time": column, "event": self.event_column.currentText()}
        else:
            choices |= {
                "label": column,
                "classes": classes,
                "probe": _PROBES[self.probe.currentText()],
            }
        self._forget()
        work = partial(_tested, self._session.index.cohort.folder, choices)
        self._session.tasks.start(RUN, work, self._show, self._session.reporter())

    def _show(self, tested: tuple["Evaluation", Probe, list[str], bytes]) -> None:
        evaluation, probe, said, png = tested
        self._tested, (header, *rows) = (evaluation, probe), evaluation.table()
        scores = (
            "\n    ".join(
                [
                    name,
                    *(f"{metric} {score}" for metric, score in zip(header[1:], own, strict=True)),
                ]
            )
            for name, *own in rows
        )
        about = f"{evaluation.task}: {evaluation.counts} Tested on {evaluation.protocol}."
        self.outcome.say("\n".join([*scores, about, *said, *evaluation.geometry()]))
        (picture := QPixmap()).loadFromData(png)
        self.plots.setPixmap(
            picture.scaledToWidth(_PLOT_WIDTH, Qt.TransformationMode.SmoothTransformation)
        )

    def _ask_rival(self) -> None:
        self.rival.setText(
            QFileDialog.getExistingDirectory(self, "Compare with") or self.rival.text()
        )

    def _ask_report(self) -> None:
        assert self._tested is not None
        if path := ask_new_file(self, "Save the report", "evaluation", ".html", ".pdf"):
            work, said = partial(_write_report, self._tested[0], path), self._session.said
            self._session.tasks.start(EXPORT, work, lambda _: said.emit(f"Wrote {path}", False))

    def _ask_probe_file(self) -> None:
        assert self._tested is not None
        if path := ask_new_file(self, "Save the probe", self._tested[1].task, PROBE_SUFFIX):
            try:
                save_probe(self._tested[1], path)
            except MoozyError as error:
                self._session.said.emit(str(error), True)
            else:
                self._session.said.emit(f"Wrote {path}", False)

    def _ask_probe(self) -> None:
        kinds = f"Probes (*{PROBE_SUFFIX});;All files (*)"
        file, _ = QFileDialog.getOpenFileName(self, "Apply a probe to the open case", filter=kinds)
        if file:
            self._controller.apply_probe(Path(file))


def _tested(
    folder: Path, choices: dict[str, object], progress: Progress
) -> tuple["Evaluation", Probe, list[str], bytes]:
    from napari_moozy.cohort.evaluation.report import evaluation_figure
    from napari_moozy.export.pictures import png_bytes

    evaluation, probe, said = in_process(partial(cohort_jobs.evaluate, folder, choices), progress)
    return evaluation, probe, said, png_bytes(evaluation_figure(evaluation, upright=True))


def _write_report(evaluation: "Evaluation", path: Path, progress: Progress) -> None:
    from napari_moozy.cohort.evaluation.report import write_evaluation_report

    write_evaluation_report(evaluation, path)
