"""Write short texts on the slides, in boxes: napari's bare text cannot be read over a stain."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QLabel

from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.napari_compat import canvas_widget

_LOOK = "background: #fffbe6; color: #202020; font-size: 12px; padding: 0 2px; border: 1px solid {}"
_FAR_PIXELS = 30_000  # Qt's positions overflow at high power.


class Tag(NamedTuple):
    """A tag's top left corner lies on a point of the canvas."""

    world_yx: np.ndarray
    text: str
    colour: str


class Tags:
    """This keeps a label for each tag in its place, upright, as the view moves."""

    def __init__(self, viewer: Any, camera: Camera) -> None:
        self._surface, self._camera = canvas_widget(viewer), camera
        self._tags: Mapping[Hashable, Tag] = {}
        self.labels: dict[Hashable, QLabel] = {}
        events = viewer.scene.camera.events
        for event in (
            events.zoom,
            events.center,
            viewer.canvas.events.size,
            camera.rotation.turned,
        ):
            event.connect(self._follow_view)

    def show(self, tags: Mapping[Hashable, Tag]) -> None:
        """Show these tags, and no others."""
        self._tags = tags
        for key in self.labels.keys() - tags.keys():
            self.labels[key].hide()
            self.labels.pop(key).deleteLater()
        for key, tag in tags.items():
            if key not in self.labels:
                self.labels[key] = QLabel(self._surface, textFormat=Qt.TextFormat.PlainText)
                self.labels[key].setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
                self.labels[key].lower()  # under the corner map
            label = self.labels[key]
            label.setStyleSheet(_LOOK.format(tag.colour))
            label.setText(tag.text)
            label.adjustSize()
            label.show()
        self._follow_view()

    def key_at(self, world_yx: np.ndarray) -> Hashable:
        """Give the key of the tag that covers a point, or None."""
        point = self._pixel(world_yx)
        covering = (key for key, label in self.labels.items() if label.geometry().contains(point))
        return next(covering, None)

    def _pixel(self, world_yx: np.ndarray) -> QPoint:
        y, x = np.clip(self._camera.screen_at(world_yx), -_FAR_PIXELS, _FAR_PIXELS)
        return QPoint(round(x), round(y))

    def _follow_view(self) -> None:
        for key, tag in self._tags.items():
            self.labels[key].move(self._pixel(tag.world_yx))
