"""The Evaluate tab: test a probe on the open cohort, keep it, and apply one to the open case."""

from pathlib import Path

from magicgui.widgets import CheckBox, ComboBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QLabel, QWidget

from napari_moozy.store.probe import PROBE_SUFFIX
from napari_moozy.viewer.panels.forms import Form, path_field, text_field, typed_path
from napari_moozy.viewer.panels.widgets import (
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

_PROBES = [("Linear", "linear"), ("MLP", "mlp"), ("Nearest neighbours", "knn")]
_SPLITS = [
    ("The table's folds, or five", "auto"),
    ("Five stratified folds", "stratified"),
    ("50 random splits", "monte-carlo"),
]
_EVENT_TIP = "For survival: predict the times, and choose their events here"
_TUNING_TIP = "As the MOOZY paper does. It flatters the score."
_SEEN_TIP = "The model has seen their labels, so that flatters the score."
_SWITCHES = ("baselines", "tune_on_test", "allow_seen")
_PLOT_WIDTH = 260


class EvaluateTab(QWidget):
    """This tab takes an evaluation's settings, and shows its scores and plots."""

    def __init__(self, cohort: OpenCohort, analysis: Analysis) -> None:
        super().__init__()
        self._cohort, self._analysis = cohort, analysis
        self._shown: Evaluated | None = None
        self.form = Form(
            lambda **_: self.refresh(),
            column=ComboBox(label="Predict"),
            event=ComboBox(label="Events", tooltip=_EVENT_TIP),
            event_is=text_field("Event is", "as usual, or values with , between"),
            classes=text_field("Classes", "all, or some with ; between"),
            probe=ComboBox(label="Probe", choices=_PROBES),
            splits=ComboBox(label="Splits", choices=_SPLITS),
            compared=path_field("Compare", "another model's cohort; optional"),
            baselines=CheckBox(text="Also the three baselines (slow)"),
            tune_on_test=CheckBox(text="Tune on the test fold", tooltip=_TUNING_TIP),
            allow_seen=CheckBox(text="Also score patients it trained on", tooltip=_SEEN_TIP),
        )
        self.run = button("Evaluate", self._evaluate)
        self.outcome, self.plots = Note(), QLabel(alignment=Qt.AlignmentFlag.AlignHCenter)
        self.report = button("Report…", self._ask_report)
        self.keep = button("Save probe…", self._ask_probe_file, "Fitted to every labelled case")
        self.apply = button("Apply a probe…", self._ask_probe, "To the open case")
        buttons = row(self.report, self.keep, self.apply)
        column(self, self.form.widget, self.run, buttons, self.outcome, self.plots).addStretch()

    def refresh(self) -> None:
        """Show the session as it is now."""
        cohort, form, absence = self._cohort, self.form, self._cohort.no_labels
        columns = [(name, name) for name in cohort.columns]
        form.offer("column", columns)
        form.offer("event", [("None: it holds classes", ""), *columns])
        form.allow("column", "event", "splits", *_SWITCHES, unless=absence)
        survival = "Survival has one probe, and no classes." if form["event"].value else None
        form.allow("probe", "classes", unless=absence or survival)
        form.allow("event_is", unless=None if survival else "Choose a column of events first.")
        allow(self.run, unless=absence or cohort.busy)
        allow(self.report, self.keep, unless=None if cohort.evaluated else "Press Evaluate first.")
        allow(self.apply, unless=cohort.case.no_result or self._analysis.busy)
        if cohort.evaluated is not self._shown:
            self._shown = cohort.evaluated
            self.outcome.say("")
            self.plots.clear()
            if cohort.evaluated:
                self._show(cohort.evaluated)

    def _evaluate(self) -> None:
        chosen, compared = self.form.values(), typed_path(self.form["compared"])
        settings = {name: chosen[name] for name in ("splits", *_SWITCHES)}
        if chosen["event"]:
            event = "=".join(filter(None, (chosen["event"], chosen["event_is"].strip())))
            settings |= {"time": chosen["column"], "event": event}
        else:
            classes = tuple(filter(None, map(str.strip, chosen["classes"].split(";"))))
            settings |= {"label": chosen["column"], "classes": classes, "probe": chosen["probe"]}
        self._cohort.evaluate(Path(compared).expanduser() if compared else None, **settings)

    def _show(self, evaluated: Evaluated) -> None:
        evaluation, lines = evaluated.evaluation, []
        (_, *metrics), *rows = evaluation.table()
        for name, *scores in rows:
            lines.append(name)
            lines += [
                f"    {metric} {score}" for metric, score in zip(metrics, scores, strict=True)
            ]
        lines.append(f"{evaluation.task}: {evaluation.counts} Tested on {evaluation.protocol}.")
        self.outcome.say("\n".join([*lines, *evaluated.remarks, *evaluation.geometry()]))
        self.plots.setPixmap(png_picture(evaluated.plots_png, _PLOT_WIDTH))

    def _ask_report(self) -> None:
        if path := ask_new_file(self, "Save the report", "evaluation", ".html", ".pdf"):
            self._cohort.write_report(path)

    def _ask_probe_file(self) -> None:
        assert self._shown is not None
        if path := ask_new_file(self, "Save the probe", self._shown.probe.task, PROBE_SUFFIX):
            self._cohort.save_probe(path)

    def _ask_probe(self) -> None:
        kinds = f"Probes (*{PROBE_SUFFIX});;All files (*)"
        file, _ = QFileDialog.getOpenFileName(self, "Apply a probe to the open case", filter=kinds)
        if file:
            self._analysis.apply_probe(Path(file))
