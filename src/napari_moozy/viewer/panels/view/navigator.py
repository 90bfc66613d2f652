"""The overview map, with the magnification and the value under the cursor."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QFrame, QLabel, QWidget

from napari_moozy.heatmaps.legend import shortened
from napari_moozy.viewer.background.main_thread import keep_refreshed
from napari_moozy.viewer.canvas.camera import OBJECTIVES, Camera
from napari_moozy.viewer.canvas.layout import Placement
from napari_moozy.viewer.napari_compat import canvas_widget
from napari_moozy.viewer.panels.widgets import button, column, pixmap, row
from napari_moozy.viewer.workspace import Workspace

_WIDTH, _MAP_HEIGHT, _INSET = 196, 104, 6
_LOOK = """
#navigator { background: #f4f4f4; border: 1px solid #a0a0a0; border-radius: 4px }
#navigator QLabel { background: transparent; color: #202020; font-size: 11px }
#navigator QPushButton { background: #dcdcdc; color: #202020; font-size: 11px; padding: 2px 0 }
#navigator QPushButton:hover { background: #c4c4c4 }
"""


class Navigator(QFrame):
    """This lies over the canvas's corner, and belongs to the window, not to a panel."""

    def __init__(self, workspace: Workspace) -> None:
        viewer, camera, session = workspace.viewer, workspace.camera, workspace.session
        super().__init__(canvas_widget(viewer), objectName="navigator", styleSheet=_LOOK)
        self._viewer, self._camera = viewer, camera
        self._canvas, self._pointer = workspace.canvas, workspace.pointer
        self._heatmap, self._review = session.heatmap, session.review
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.setFixedWidth(_WIDTH)
        plain = Qt.TextFormat.PlainText
        self.map, self.slide = _Map(camera), QLabel(textFormat=plain)
        self.value = QLabel(styleSheet="font-size: 10px")  # The longest reading must fit.
        self.power = QLabel(styleSheet="font-weight: bold")
        actions = {f"{objective}x": partial(camera.magnify, objective) for objective in OBJECTIVES}
        actions |= {"All": partial(camera.show_case), "Next": partial(camera.show_slide, 1)}
        buttons = [button(text, action, "Press ? for the keys") for text, action in actions.items()]
        for control in buttons:
            control.setAccessibleName(control.text())
        title = row(self.slide, self.power, stretch=self.slide)
        layout = column(self, title, self.map, row(*buttons, spacing=2), self.value)
        layout.setContentsMargins(4, 3, 4, 3)
        layout.setSpacing(2)

        self.parentWidget().installEventFilter(self)
        viewer.scene.camera.events.zoom.connect(self._refresh)
        viewer.scene.camera.events.center.connect(self._refresh)
        viewer.cursor.events.position.connect(self._show_value)
        keep_refreshed(self, self._refresh, session.changed)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Stay in the corner when the canvas is resized."""
        if event.type() == QEvent.Type.Resize:
            self._keep_to_corner()
        return False

    def _keep_to_corner(self) -> None:
        self.adjustSize()
        self.move(self.parentWidget().width() - _WIDTH - _INSET, _INSET)

    def _refresh(self) -> None:
        current = self._camera.current
        is_aiming = self._review.tool is not None
        if is_aiming != (self.parentWidget().cursor().shape() == Qt.CursorShape.CrossCursor):
            shape = Qt.CursorShape.CrossCursor if is_aiming else Qt.CursorShape.ArrowCursor
            self.parentWidget().setCursor(shape)
        self.setVisible(current is not None)
        if current is None:
            return
        placements, power = self._canvas.placements, self._camera.magnification
        place = f"{placements.index(current) + 1}/{len(placements)}"
        self.slide.setText(f"{place} {shortened(current.name, 18)}")
        self.power.setText(f"{power:.{0 if power >= 9.95 else 1}f}x" if current.to_scale else "?x")
        self.value.setVisible(self._heatmap.overlay is not None)
        self._show_value()
        self._keep_to_corner()
        self.map.update()

    def _show_value(self) -> None:
        overlay = self._heatmap.overlay
        patch = self._pointer.patch_under(self._viewer.cursor.position) if overlay else None
        self.value.setText(f"Here: {overlay.reading(*patch) if overlay and patch else 'no patch'}")


class _Map(QWidget):
    """This shows the current slide, and the view on it. A click or a drag goes there."""

    def __init__(self, camera: Camera) -> None:
        super().__init__(toolTip="Click or drag to go there")
        self._camera = camera
        self.setFixedHeight(_MAP_HEIGHT)

    def paintEvent(self, event: Any) -> None:
        if (placement := self._camera.current) is None:
            return
        whole = np.add([(0, 0), placement.size_um[::-1]], (0, placement.left_um))
        painter, frame = QPainter(self), self._on_map(placement, whole)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.fillRect(frame, QColor("#d8d8d8"))
        if placement.entry.thumbnail is not None:
            picture = pixmap(placement.entry.thumbnail)
            painter.drawPixmap(frame, picture, QRectF(picture.rect()))
        painter.setPen(QPen(QColor("#d50000"), 1.5))
        view = self._on_map(placement, self._camera.view_yx).adjusted(-1, -1, 1, 1)
        painter.drawRect(view.intersected(QRectF(self.rect()).adjusted(1, 1, -1, -1)))
        painter.end()

    def mousePressEvent(self, event: Any) -> None:
        if (placement := self._camera.current) is not None:
            scale, corner = self._fit(placement)
            on_slide_um = (np.array([event.pos().x(), event.pos().y()]) - corner) / scale
            x, y = np.clip(on_slide_um, 0, placement.size_um)
            self._camera.centre_on((y, placement.left_um + x))

    mouseMoveEvent = mousePressEvent  # noqa: N815

    def _fit(self, placement: Placement) -> tuple[float, np.ndarray]:
        """Give the map's pixels a micron, and where the slide's corner lies."""
        room = np.array([self.width(), self.height()])
        scale = float((room / placement.size_um).min())
        return scale, (room - scale * np.array(placement.size_um)) / 2

    def _on_map(self, placement: Placement, corners_yx: np.ndarray) -> QRectF:
        scale, corner = self._fit(placement)
        start, end = (corners_yx[:, ::-1] - (placement.left_um, 0)) * scale + corner
        return QRectF(*start, *(end - start))
