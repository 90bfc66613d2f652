"""The part of the Slides tab that chooses the device, and fetches weights that are lacking."""

from pathlib import Path

from magicgui.widgets import ComboBox
from qtpy.QtCore import QEvent, QTimer
from qtpy.QtWidgets import QApplication, QFileDialog, QWidget

from napari_moozy.viewer.background.main_thread import keep_refreshed
from napari_moozy.viewer.panels.forms import Form
from napari_moozy.viewer.panels.widgets import (
    ERROR_COLOUR,
    WARNING_COLOUR,
    MessageLine,
    Note,
    RunBar,
    allow,
    as_tip,
    button,
    column,
    row,
)
from napari_moozy.viewer.session.analysis import Analysis
from napari_moozy.viewer.session.readiness import Readiness
from napari_moozy.viewer.session.slides import Slides

_TITLES = {"cuda": "GPU (CUDA)", "mps": "GPU (Apple)", "cpu": "CPU"}
_AFTER_START_UP_MS = 1500
_LOCATE_TIP = "Take them from a folder that was copied from another machine"


class ReadinessBox(QWidget):
    """This is one line while all is well, and grows only to say what is lacking."""

    def __init__(self, readiness: Readiness, slides: Slides, analysis: Analysis) -> None:
        super().__init__()
        self._readiness, self._case, self._analysis = readiness, slides.case, analysis
        self.form = Form(slides.choose, device=ComboBox(label="Device"))
        self.device_note, self.weights_note = Note(), Note()
        self.copy_fix = button("Copy fix", self._copy_fix)
        self.download = button("Download", readiness.download)
        self.locate = button("Locate…", self._ask_folder, _LOCATE_TIP)
        self.message = MessageLine(readiness.status)
        self.run = RunBar(readiness.status, readiness.cancel)
        choice = row(self.form.widget, self.copy_fix, stretch=self.form.widget)
        weights = self.weights_note, row(self.download, self.locate), self.run, self.message
        column(self, *weights, choice, self.device_note)
        self._pause = QTimer(self, singleShot=True, interval=_AFTER_START_UP_MS)
        self._pause.timeout.connect(lambda: readiness.start())
        own_events = readiness.events, readiness.jobs.changed
        keep_refreshed(self, self._refresh, *own_events, self._case.events, analysis.jobs.changed)

    def showEvent(self, event: QEvent) -> None:
        """Have the machine checked, once the window has had time to draw itself."""
        super().showEvent(event)
        self._pause.start()

    def _refresh(self) -> None:
        self._show_device()
        self._show_weights()

    def _show_device(self) -> None:
        readiness, options = self._readiness, self._case.options
        devices, problem = readiness.devices, readiness.problem
        is_int8 = options.precision == "int8"
        automatic = f"Automatic: {_TITLES[devices[0]]}" if devices else "Automatic"
        # A preference, or a saved case, may name a device that this machine lacks.
        offered = [name for name in _TITLES if name in (*devices, "cpu", options.device)]
        self.form.offer("device", [(automatic, "auto"), *((_TITLES[n], n) for n in offered)])
        self.form.show_values(device=options.on_cpu_if_int8().device)
        only_cpu = "int8 runs only on the CPU." if is_int8 else None
        self.form.allow("device", unless=self._analysis.busy or only_cpu)

        cause = problem.cause if problem else ""
        if devices and readiness.device not in devices:
            self.device_note.say(f"That device cannot be used here. {cause}", ERROR_COLOUR)
        elif problem and options.device == "auto" and not is_int8:
            self.device_note.say(f"The CPU will be used. {cause}", WARNING_COLOUR)
        else:
            self.device_note.say("")
        self.copy_fix.setVisible(bool(problem and self.device_note.text()))
        self.copy_fix.setToolTip(as_tip(problem.fix) if problem else "")

    def _show_weights(self) -> None:
        readiness = self._readiness
        needed, state = readiness.needed, readiness.weights
        status = state.status if state and not readiness.is_fetching else "ready"
        text = f"{needed.title}: {state.message}" if needed and state and status != "ready" else ""
        self.weights_note.say(text, WARNING_COLOUR if status == "absent" else ERROR_COLOUR)
        for action in (self.download, self.locate):
            action.setVisible(status in ("absent", "damaged"))
        allow(self.download, self.locate, unless=self._analysis.busy)
        self.run.setVisible(readiness.is_fetching)

    def _copy_fix(self) -> None:
        QApplication.clipboard().setText(str(self._readiness.problem))

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder that holds the weights"):
            self._readiness.locate(Path(folder))
