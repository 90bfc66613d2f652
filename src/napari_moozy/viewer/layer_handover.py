"""Take over what our readers opened. Their layers stand in until the panel's own are ready."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from napari_moozy.viewer.canvas.layers import smooth_new_layer
from napari_moozy.viewer.reader import OPENS, SAMPLE


class Adoption(QObject):
    sample_opened = Signal()
    files_opened = Signal(list)
    handed_over = Signal()

    def __init__(self, layers: Any, parent: QObject) -> None:
        super().__init__(parent)
        self._layers = layers
        self._stand_ins: list[Any] = []
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._adopt)
        layers.events.inserted.connect(self._layer_inserted)
        layers.events.inserted.connect(smooth_new_layer)
        self._soon.start()

    def drop_stand_ins(self) -> None:
        for layer in [layer for layer in self._stand_ins if layer in self._layers]:
            self._layers.remove(layer)
        self._stand_ins.clear()

    def _layer_inserted(self, event: Any) -> None:
        if OPENS in event.value.metadata:
            self._soon.start()  # Later: a reader may have more layers to add.

    def _adopt(self) -> None:
        layers = [layer for layer in self._layers if OPENS in layer.metadata]
        targets = dict.fromkeys(layer.metadata.pop(OPENS) for layer in layers)
        self._stand_ins += layers
        if SAMPLE in targets:
            self.sample_opened.emit()
        if paths := [Path(target) for target in targets if target != SAMPLE]:
            self.files_opened.emit(paths)
        self.handed_over.emit()
