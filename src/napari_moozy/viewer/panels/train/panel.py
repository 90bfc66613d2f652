"""The train panel: start a headless run, watch it, stop and resume it, and use its model."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtCore import QTimer, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QComboBox, QFileDialog, QProgressBar, QTabWidget, QWidget

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.store.training_run.folder import STOPPED_EXIT_STATUS, RunFolder
from napari_moozy.viewer.app import show_panels
from napari_moozy.viewer.background.main_thread import jobs_of
from napari_moozy.viewer.napari_compat import unwrapped
from napari_moozy.viewer.panels.forms import Form, ticked_list, typed_path
from napari_moozy.viewer.panels.train.curves import Curves, TrainCurves, curves_of
from napari_moozy.viewer.panels.train.fit_form import FitForm
from napari_moozy.viewer.panels.train.form import TrainForm
from napari_moozy.viewer.panels.train.place import PlaceForm
from napari_moozy.viewer.panels.widgets import (
    ERROR_COLOUR,
    WARNING_COLOUR,
    Note,
    Panel,
    button,
    column,
    heading,
    narrow,
    row,
    scrolling,
)
from napari_moozy.viewer.session.training import launcher

_POLL_MS, _SLURM_POLL_MS = 1000, 10_000
_LAYOUT_MS = 100
_WATCHING = "watch"


class TrainPanel(Panel):
    """This starts the trainer as another process, and reads its run folder once a second."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(minimumWidth=330)
        self._viewer = unwrapped(napari_viewer)
        self._started: dict[RunFolder, subprocess.Popen[bytes]] = {}
        self._seen_active: set[RunFolder | None] = set()
        self.jobs = jobs_of(self)

        self.fit, self.form, self.place = FitForm(), TrainForm(), PlaceForm()
        self.tabs = QTabWidget()
        self.tabs.addTab(self.fit, "From slides")
        self.tabs.addTab(self.form, "From features and tasks")
        self._resume_from: Path | None = None
        self.start = button("Start training", self._start)
        self.start.setStyleSheet("font-weight: bold; padding: 6px")
        self.message, self.status, self.best, self.test = Note(), Note(), Note(), Note()
        self.warnings = Note()
        self.runs = narrow(QComboBox())
        self.open = button("Open…", self._ask_run, "Watch a run by its folder")
        self.bar = QProgressBar(textVisible=False)
        self.stop = button("Stop", self._stop, "Save, and stop")
        self.resume = button("Resume", self._resume, "Carry on, where the form above says")
        self.use = button("Use this model", self._use_model, "Choose its best in the Case panel")
        self.report = button("Open the report", self._open_report, "Of its test")
        self.others = Form(lambda **_: self._poll(), runs=ticked_list("Lay over", "Other runs"))
        self.curves = TrainCurves()
        body, buttons = QWidget(), (row(self.stop, self.resume), row(self.report, self.use))
        runs = heading("Runs"), row(self.runs, self.open, stretch=self.runs), self.bar, self.status
        starting = self.tabs, self.place.widget, self.start, self.message
        layout = column(body, *starting, *runs, self.best, self.test, self.warnings, *buttons)
        layout.addWidget(self.curves, 10)
        layout.addWidget(self.others.widget)
        layout.addStretch(1)
        self._scroll = scrolling(body)
        column(self, self._scroll)

        self._timer = QTimer(self, interval=_POLL_MS, timeout=self._poll)
        self._timer.start()
        self.jobs.failed.connect(self._show_error)
        self.runs.currentIndexChanged.connect(self._watch)
        self.jobs.start("recipes", lambda _: launcher.recipes(), self.form.offer)
        for run in reversed(launcher.remembered()):
            self._select(run)
        self._watch()

    @property
    def run(self) -> RunFolder | None:
        """This is the run that is being watched."""
        path = self.runs.currentData()
        return RunFolder(Path(path)) if path else None

    def _start(self) -> None:
        def choices() -> tuple[RunFolder, list[str]]:
            if self.tabs.currentWidget() is self.fit:
                fields, arguments = (
                    self.fit.fields,
                    self.fit.arguments() + self.place.fit_arguments(),
                )
            else:
                fields, arguments = self.form.fields, self.form.arguments(self.place)
            if not (folder := typed_path(fields["output"])):
                raise MoozyError("Choose a run folder.")
            return RunFolder(Path(folder).expanduser().resolve()), arguments

        self._launch(choices)

    def _resume(self) -> None:
        if run := self.run:
            self._launch(lambda: (run, self.place.recipe_arguments(str(self._resume_from))))

    def _launch(self, choices: Callable[[], tuple[RunFolder, list[str]]]) -> None:
        try:
            run, arguments = choices()
            if run in self._started and self._started[run].poll() is None:
                raise MoozyError(f"{run.path} is already training. Stop it, or choose another.")
            self._started[run] = launcher.start(run, arguments)
        except MoozyError as error:
            self._show_error(str(error))
        else:
            self._seen_active.discard(run)
            self._select(run)
            self._watch()
            self._scroll.ensureWidgetVisible(self.stop)

    def _stop(self) -> None:
        if run := self.run:
            self.message.say("Saving and stopping…")
            self.jobs.start("stop", lambda _: run.request_stop())

    def _use_model(self) -> None:
        if run := self.run:
            show_panels(self._viewer).session.slides.choose(model=str(run.model_to_use))
            self.message.say(f"The Case panel's next analysis uses the best of {run.path.name}.")

    def _open_report(self) -> None:
        if run := self.run:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(run.report)))

    def _ask_run(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A run's folder"):
            run = RunFolder(Path(folder).resolve())
            self.jobs.start("open", lambda _: run.require_status(), lambda _: self._opened(run))

    def _opened(self, run: RunFolder) -> None:
        launcher.remember(run)
        self._select(run)

    def _select(self, run: RunFolder) -> None:
        if self.runs.findData(str(run.path)) < 0:
            self.runs.insertItem(0, f"{run.path.name} (in {run.path.parent})", str(run.path))
        self.runs.setCurrentIndex(self.runs.findData(str(run.path)))

    def _watch(self) -> None:
        self.message.say("")
        self.status.say("" if self.run else "No runs yet.")
        self.bar.hide()
        self.curves.show_curves({})
        for note in (self.best, self.test, self.warnings):
            note.say("")
        listed = (
            (self.runs.itemText(at), self.runs.itemData(at)) for at in range(self.runs.count())
        )
        others = [pair for pair in listed if pair[1] != self.runs.currentData()]
        self.others.offer("runs", others)
        self.others.widget.setVisible(bool(others))
        for control in (self.stop, self.resume, self.use, self.report):
            control.setEnabled(False)
        self.jobs.stop(_WATCHING)
        self._poll()

    def _poll(self) -> None:
        run = self.run
        if run is None or self.jobs.is_running(_WATCHING):
            return
        # Asked before the folder is read, so that a process that has ended has said everything.
        process = self._started.get(run)
        exit_status = process.poll() if process else 0

        others = [RunFolder(Path(path)) for path in self.others["runs"].value]

        def look(progress: Progress) -> tuple[launcher.Snapshot, dict[str, Curves]]:
            seen = launcher.snapshot(run)
            curves = {run.path.name: curves_of(seen.metrics)}
            for other in others:
                name = str(other.path) if other.path.name in curves else other.path.name
                curves[name] = curves_of(other.metrics())
            return seen, curves

        self.jobs.start(_WATCHING, look, lambda seen: self._show(*seen, exit_status))

    def _show(
        self, seen: launcher.Snapshot, curves: dict[str, Curves], exit_status: int | None
    ) -> None:
        status = seen.status
        is_active = bool(status and status.is_active)
        if is_active:
            self._seen_active.add(self.run)
        is_starting = exit_status is None and not is_active
        # A run that left some cases out ends with 1, and with its test.
        was_refused = exit_status not in (0, STOPPED_EXIT_STATUS) and not (
            exit_status == 1 and seen.test
        )
        if is_starting:
            self.status.say("Going on…" if self.run in self._seen_active else "Checking the data…")
        elif status is None or (was_refused and not is_active):
            self.status.say(seen.last_line or "It has not started.", ERROR_COLOUR)
        else:
            colour = ERROR_COLOUR if status.state == "failed" else None
            lines = [status.summary[0].upper() + status.summary[1:], *status.rank_lines * is_active]
            self.status.say("\n".join(lines), colour)
        is_overfitted = seen.best and seen.best.is_overfitted
        self.best.say(
            seen.best.words if seen.best else "", WARNING_COLOUR if is_overfitted else None
        )
        if seen.test and not self.report.isEnabled() and self.run in self._seen_active:
            # The end of a run may lie below the form.
            QTimer.singleShot(_LAYOUT_MS, self, lambda: self._scroll.ensureWidgetVisible(self.use))
        scores, _, warnings = seen.test.partition("\n\n")
        self.test.say(scores)
        self.warnings.say(warnings, WARNING_COLOUR)
        self.report.setEnabled(bool(seen.test))
        self._resume_from = seen.resume_from
        if not is_active and self.stop.isEnabled():
            self.message.say("")
        self.bar.setVisible(is_starting or is_active)
        self.bar.setRange(0, status.total_steps if status and is_active else 0)
        self.bar.setValue(status.step if status else 0)
        self.stop.setEnabled(is_active)
        self.resume.setEnabled(bool(seen.resume_from) and not (is_active or is_starting))
        self.use.setEnabled(seen.has_model)
        self.curves.show_curves(curves)
        self._timer.setInterval(_SLURM_POLL_MS if status and status.slurm_job else _POLL_MS)

    def _show_error(self, text: str) -> None:
        self.message.say(text, ERROR_COLOUR)
