"""The small picture of the current slide, with the field of view on it."""

from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF, QTransform
from qtpy.QtWidgets import QWidget

from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.canvas.layout import Placement
from napari_moozy.viewer.panels.widgets import pixmap

_HEIGHT = 84


class OverviewMap(QWidget):
    """This shows the current slide, turned as on the canvas. A click or a drag goes there."""

    def __init__(self, camera: Camera) -> None:
        super().__init__(toolTip="Click or drag to go there")
        self._camera = camera
        self.setFixedHeight(_HEIGHT)

    def paintEvent(self, event: Any) -> None:
        """Draw the slide, and the outline of what the canvas shows."""
        if (placement := self._camera.current) is None:
            return
        painter, to_map = QPainter(self), self._to_map(placement)
        painter.setRenderHints(
            QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing
        )
        painter.setTransform(to_map)
        frame = QRectF(placement.left_um, 0, *placement.size_um)
        painter.fillRect(frame, QColor("#d8d8d8"))
        if placement.entry.thumbnail is not None:
            picture = pixmap(placement.entry.thumbnail)
            painter.drawPixmap(frame, picture, QRectF(picture.rect()))
        painter.resetTransform()
        painter.setPen(QPen(QColor("#101010"), 1.5))
        view = to_map.map(QPolygonF([QPointF(x, y) for y, x in self._camera.view_yx]))
        inside = QRectF(self.rect()).adjusted(1, 1, -1, -1)
        painter.drawRect(view.boundingRect().adjusted(-1, -1, 1, 1).intersected(inside))
        painter.end()

    def mousePressEvent(self, event: Any) -> None:
        """Move the view to the point of the slide that was clicked."""
        if (placement := self._camera.current) is not None:
            point = self._to_map(placement).inverted()[0].map(QPointF(event.pos()))
            corners = placement.corners_yx
            self._camera.centre_on(np.clip((point.y(), point.x()), corners.min(0), corners.max(0)))

    mouseMoveEvent = mousePressEvent  # noqa: N815

    def _to_map(self, placement: Placement) -> QTransform:
        """Give the transform from the canvas's (x, y), in microns, to this widget's pixels."""
        rotation, corners = self._camera.rotation, placement.corners_yx
        extent = np.ptp(rotation.to_screen(corners), axis=0)
        scale = float(np.divide((self.height(), self.width()), extent).min())
        middle_y, middle_x = corners.mean(axis=0)
        centred = QTransform.fromTranslate(self.width() / 2, self.height() / 2)
        return centred.rotate(rotation.degrees).scale(scale, scale).translate(-middle_x, -middle_y)
