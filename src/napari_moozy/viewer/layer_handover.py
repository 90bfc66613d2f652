"""Take over what our readers opened. Their layers stand in until the session's own are ready."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, QTimer

from napari_moozy.viewer.canvas.layers import smooth_new_layer
from napari_moozy.viewer.session.events import OPENING
from napari_moozy.viewer.session.session import Session

OPENS = "moozy_opens"  # layer metadata: what the session should open in this layer's place
SAMPLE = "the synthetic sample"


class LayerHandover:
    """This opens in the session whatever a reader's layers show, and then removes those layers."""

    def __init__(self, layers: Any, session: Session, owner: QObject) -> None:
        self._layers, self._session = layers, session
        self._stand_ins: list[Any] = []
        self._soon = QTimer(owner, singleShot=True, interval=0, timeout=self._take_over)
        self._soon.start()
        layers.events.inserted.connect(self._layer_inserted)
        layers.events.inserted.connect(smooth_new_layer)
        session.case.events.entries.connect(self._drop_if_replaced)
        session.jobs.failed.connect(self._drop_stand_ins)

    def _layer_inserted(self, event: Any) -> None:
        if OPENS in event.value.metadata:
            self._soon.start()  # Later: a reader may have more layers to add.

    def _take_over(self) -> None:
        layers = [layer for layer in self._layers if OPENS in layer.metadata]
        targets = dict.fromkeys(layer.metadata.pop(OPENS) for layer in layers)
        if SAMPLE in targets:
            self._session.files.open_sample()
        if paths := [Path(target) for target in targets if target != SAMPLE]:
            self._session.open(paths)
        self._stand_ins += layers
        self._drop_if_replaced()

    def _drop_if_replaced(self) -> None:
        entries = self._session.case.entries
        is_blank = any(entry.opening and not (entry.slide or entry.grid) for entry in entries)
        if not (is_blank or self._session.jobs.is_running(OPENING)):
            self._drop_stand_ins()

    def _drop_stand_ins(self) -> None:
        for layer in self._stand_ins:
            if layer in self._layers:
                self._layers.remove(layer)
        self._stand_ins.clear()
