"""The train panel: start a headless run, watch it, stop and resume it, and use its model."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QComboBox, QFileDialog, QProgressBar, QWidget

from napari_moozy.errors import MoozyError
from napari_moozy.records import Progress
from napari_moozy.store.training_run import STOPPED_EXIT_STATUS, RunFolder
from napari_moozy.viewer.app import show_panels
from napari_moozy.viewer.background.main_thread import jobs_of
from napari_moozy.viewer.napari_compat import unwrapped
from napari_moozy.viewer.panels.train.curves import Curves, TrainCurves, curves_of
from napari_moozy.viewer.panels.train.form import TrainForm
from napari_moozy.viewer.panels.widgets import (
    ERROR_COLOUR,
    Note,
    Panel,
    button,
    column,
    heading,
    narrow,
    row,
    scrolling,
)
from napari_moozy.viewer.session import training

_POLL_MS, _SLURM_POLL_MS = 1000, 10_000
_WATCHING = "watch"


class TrainPanel(Panel):
    """This starts the trainer as another process, and reads its run folder once a second."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__(minimumWidth=330)
        self._viewer = unwrapped(napari_viewer)
        self._started: dict[RunFolder, subprocess.Popen[bytes]] = {}
        self._seen_active: set[RunFolder | None] = set()
        self.jobs = jobs_of(self)

        self.form = TrainForm()
        self.start = button("Start training", self._start)
        self.start.setStyleSheet("font-weight: bold; padding: 6px")
        self.message, self.status = Note(), Note()
        self.runs = narrow(QComboBox())
        self.open = button("Open…", self._ask_run, "Watch a run by its folder")
        self.bar = QProgressBar(textVisible=False)
        self.stop = button("Stop", self._stop, "Save, and stop")
        self.resume = button("Resume", self._resume, "Carry on, where the form above says")
        self.use = button("Use model", self._use_model, "Choose it in the case panel")
        self.curves = TrainCurves()
        body, buttons = QWidget(), row(self.stop, self.resume, self.use)
        runs = heading("Runs"), row(self.runs, self.open, stretch=self.runs), self.bar, self.status
        layout = column(body, self.form, self.start, self.message, *runs, buttons)
        layout.addWidget(self.curves, 10)
        layout.addStretch(1)
        column(self, scrolling(body))

        self._timer = QTimer(self, interval=_POLL_MS, timeout=self._poll)
        self._timer.start()
        self.jobs.failed.connect(self._show_error)
        self.runs.currentIndexChanged.connect(self._watch)
        self.jobs.start("recipes", lambda _: training.recipes(), self.form.offer)
        for run in reversed(training.remembered()):
            self._select(run)
        self._watch()

    @property
    def run(self) -> RunFolder | None:
        """This is the run that is being watched."""
        path = self.runs.currentData()
        return RunFolder(Path(path)) if path else None

    def _start(self) -> None:
        self._launch(lambda: (RunFolder(self.form.run_folder()), self.form.start_arguments()))

    def _resume(self) -> None:
        if run := self.run:
            self._launch(lambda: (run, self.form.resume_arguments(str(run.config))))

    def _launch(self, choices: Callable[[], tuple[RunFolder, list[str]]]) -> None:
        try:
            run, arguments = choices()
            if run in self._started and self._started[run].poll() is None:
                raise MoozyError(f"{run.path} is already training. Stop it, or choose another.")
            self._started[run] = training.start(run, arguments)
        except MoozyError as error:
            self._show_error(str(error))
        else:
            self._seen_active.discard(run)
            self._select(run)
            self._watch()

    def _stop(self) -> None:
        if run := self.run:
            self.message.say("Saving and stopping…")
            self.jobs.start("stop", lambda _: run.request_stop())

    def _use_model(self) -> None:
        if run := self.run:
            show_panels(self._viewer).session.slides.choose(model=str(run.path))
            self.message.say(f"The Case panel's next analysis uses {run.path.name}.")

    def _ask_run(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A run's folder"):
            run = RunFolder(Path(folder).resolve())
            self.jobs.start("open", lambda _: run.require_status(), lambda _: self._opened(run))

    def _opened(self, run: RunFolder) -> None:
        training.remember(run)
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
        for control in (self.stop, self.resume, self.use):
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

        def look(progress: Progress) -> tuple[training.Snapshot, Curves]:
            seen = training.snapshot(run)
            return seen, curves_of(seen.metrics)

        self.jobs.start(_WATCHING, look, lambda seen: self._show(*seen, exit_status))

    def _show(self, seen: training.Snapshot, curves: Curves, exit_status: int | None) -> None:
        status = seen.status
        is_active = bool(status and status.is_active)
        if is_active:
            self._seen_active.add(self.run)
        is_starting = exit_status is None and not is_active
        if is_starting:
            self.status.say("Ending…" if self.run in self._seen_active else "Checking the data…")
        elif status is None or (exit_status not in (0, STOPPED_EXIT_STATUS) and not is_active):
            self.status.say(seen.last_line or "It has not started.", ERROR_COLOUR)
        else:
            colour = ERROR_COLOUR if status.state == "failed" else None
            self.status.say(status.summary[0].upper() + status.summary[1:], colour)
        if not is_active and self.stop.isEnabled():
            self.message.say("")
        self.bar.setVisible(is_starting or is_active)
        self.bar.setRange(0, status.total_steps if status and is_active else 0)
        self.bar.setValue(status.step if status else 0)
        self.stop.setEnabled(is_active)
        self.resume.setEnabled(seen.can_resume and not (is_active or is_starting or seen.has_model))
        self.use.setEnabled(seen.has_model)
        self.curves.show_curves(curves)
        self._timer.setInterval(_SLURM_POLL_MS if status and status.slurm_job else _POLL_MS)

    def _show_error(self, text: str) -> None:
        self.message.say(text, ERROR_COLOUR)
