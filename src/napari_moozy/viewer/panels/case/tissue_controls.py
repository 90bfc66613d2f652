"""How tissue is found and how the slides are shown."""

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QCheckBox, QLabel, QSlider, QVBoxLayout, QWidget

from napari_moozy.viewer.background.threads import ANALYSIS
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.widgets import allow, row

_STEPS = 20
_TIP = "Move it right to keep paler and smaller tissue, left to drop smears and dirt."
_ICC_TIP = "Show the colours that the scanner's profile gives. The model always gets raw pixels."


class TissueControls(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._controller, state = controller, controller.state
        self.sensitivity = QSlider(
            Qt.Orientation.Horizontal, maximum=_STEPS, tracking=False, toolTip=_TIP
        )
        self.sensitivity.setPageStep(2)
        self.sensitivity.valueChanged.connect(
            lambda step: controller.set_patching(tissue_sensitivity=step / _STEPS)
        )
        self.reading = QLabel()
        self.outline = QCheckBox("Tissue outline")
        self.outline.clicked.connect(lambda on: state.set_look(outline=on))
        self.icc = QCheckBox("ICC colour", toolTip=_ICC_TIP)
        self.icc.clicked.connect(lambda on: state.set_look(icc=on))

        layout = QVBoxLayout(self, spacing=4)
        layout.setContentsMargins(0, 0, 0, 0)
        label = QLabel("Tissue sensitivity")
        layout.addLayout(row(label, self.sensitivity, self.reading, stretch=self.sensitivity))
        layout.addLayout(row(self.outline, self.icc))

    def refresh(self) -> None:
        state, is_running = self._controller.state, self._controller.tasks.is_running(ANALYSIS)
        self.setVisible(any(entry.slide for entry in state.entries))
        if not self.sensitivity.isSliderDown():
            with QSignalBlocker(self.sensitivity):
                self.sensitivity.setValue(round(state.tissue_sensitivity * _STEPS))
        allow(self.sensitivity, "Cancel the run to change this." if is_running else None)
        self.reading.setText(f"{state.tissue_sensitivity:.2f}")
        self.outline.setChecked(state.look.outline)
        has_profile = any(entry.has_icc_profile for entry in state.entries)
        self.icc.setChecked(state.look.icc and has_profile)
        allow(self.icc, None if has_profile else "No slide here has a colour profile.")
