"""The Evaluate tab: test a probe on the open cohort, hand the results on, and apply a probe."""

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QLabel, QWidget

from napari_moozy.store.probe import PROBE_SUFFIX
from napari_moozy.viewer.panels.cohort.evaluate_form import EvaluateForm
from napari_moozy.viewer.panels.widgets import (
    WARNING_COLOUR,
    Note,
    allow,
    ask_new_file,
    button,
    column,
    png_picture,
    row,
)
from napari_moozy.viewer.session.analysis import Analysis
from napari_moozy.viewer.session.cohort import Evaluated, OpenCohort

_PLOT_WIDTH = 260


class EvaluateTab(QWidget):
    """This tab takes an evaluation's settings, and shows its scores and plots."""

    def __init__(self, cohort: OpenCohort, analysis: Analysis) -> None:
        super().__init__()
        self._cohort, self._analysis = cohort, analysis
        self._shown: Evaluated | None = None
        self.form = EvaluateForm()
        self.run = button("Evaluate", lambda: cohort.evaluate(**self.form.keywords()))
        self.headline, self.warnings, self.outcome = Note(), Note(), Note()
        self.headline.setStyleSheet("font-weight: bold")
        self.plots = QLabel(alignment=Qt.AlignmentFlag.AlignHCenter)
        self.report = button("Report…", self._ask_report)
        self.table = button("Table…", self._ask_table, "Each tested case's fold and prediction")
        self.figures = button("Figures…", self._ask_figures, "As PDF and SVG, with their data")
        tip = "The one that a given split scored, or else one fitted to every labelled case"
        self.keep = button("Save probe…", self._ask_probe_file, tip)
        self.apply = button("To this case…", self._apply_to_case, "Apply a saved probe to it")
        self.predict = button("To all…", self._apply_to_all, "Apply a saved probe to the cohort")
        buttons = (
            row(self.report, self.table, self.figures),
            row(self.keep, self.apply, self.predict),
        )
        results = self.headline, self.warnings, self.plots, self.outcome
        column(self, self.form, self.run, *buttons, *results).addStretch()

    def refresh(self) -> None:
        """Show the session as it is now."""
        cohort, evaluated = self._cohort, self._cohort.evaluated
        self.form.offer(cohort.columns)
        allow(self.form, unless=cohort.no_labels)
        allow(self.run, unless=cohort.no_labels or cohort.busy)
        absence = cohort.busy if evaluated else "Press Evaluate first."
        allow(self.report, self.table, self.figures, self.keep, unless=absence)
        allow(self.apply, unless=cohort.case.no_result or self._analysis.busy)
        allow(self.predict, unless=cohort.busy if cohort.index else cohort.no_labels)
        if evaluated is self._shown:
            return
        self._shown = evaluated
        self.headline.setText(evaluated.headline if evaluated else "")
        self.headline.setVisible(evaluated is not None)
        self.warnings.say("\n".join(evaluated.warnings) if evaluated else "", WARNING_COLOUR)
        self.outcome.say(evaluated.text if evaluated else "")
        self.plots.clear()
        if evaluated:
            self.plots.setPixmap(png_picture(evaluated.plots_png, _PLOT_WIDTH))

    def _ask_report(self) -> None:
        if path := ask_new_file(self, "Save the report", "evaluation", ".html", ".pdf"):
            self._cohort.write_evaluation("report", path)

    def _ask_table(self) -> None:
        if path := ask_new_file(self, "Save the predictions", "predictions", ".csv"):
            self._cohort.write_evaluation("predictions", path)

    def _ask_figures(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder for the figures"):
            self._cohort.write_evaluation("figures", Path(folder))

    def _ask_probe_file(self) -> None:
        assert self._shown is not None
        if path := ask_new_file(self, "Save the probe", self._shown.task, PROBE_SUFFIX):
            self._cohort.write_evaluation("probe", path)

    def _apply_to_case(self) -> None:
        if probe := self._ask_probe("Apply a probe to the open case"):
            self._analysis.apply_probe(probe)

    def _apply_to_all(self) -> None:
        probe = self._ask_probe("Apply a probe to every case of the cohort")
        if probe and (path := ask_new_file(self, "Save the predictions", probe.stem, ".csv")):
            self._cohort.predict(probe, path)

    def _ask_probe(self, title: str) -> Path | None:
        kinds = f"Probes (*{PROBE_SUFFIX});;All files (*)"
        file, _ = QFileDialog.getOpenFileName(self, title, filter=kinds)
        return Path(file) if file else None
