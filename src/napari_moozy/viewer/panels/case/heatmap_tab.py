"""The heatmap's controls, and the predictions that it can explain."""

from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.case.heatmap_controls import HeatmapControls
from napari_moozy.viewer.panels.case.prediction_list import PredictionList
from napari_moozy.viewer.panels.widgets import Note


class HeatmapTab(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._state = controller.state
        self.absence, self.controls = Note(), HeatmapControls(controller.state)
        self.predictions = PredictionList(controller)
        layout = QVBoxLayout(self, spacing=5)
        for widget in (self.absence, self.controls, self.predictions):
            layout.addWidget(widget)
        layout.addStretch(1)

    def refresh(self) -> None:
        self.absence.say(self._state.no_maps or "")
        self.controls.setVisible(self._state.with_maps is not None)
        self.controls.refresh()
        self.predictions.refresh()
