"""The overview map, with the magnification and the value under the cursor."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QFrame, QLabel, QVBoxLayout, QWidget

from napari_moozy.heatmaps.legend import shortened
from napari_moozy.viewer.canvas.camera import OBJECTIVES, Camera
from napari_moozy.viewer.canvas.layout import Placement
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.case import keys
from napari_moozy.viewer.panels.widgets import button, pixmap, row

_WIDTH, _MAP_HEIGHT, _INSET = 196, 104, 6
_LOOK = """
#navigator { background: #f4f4f4; border: 1px solid #a0a0a0; border-radius: 4px }
#navigator QLabel { background: transparent; color: #202020; font-size: 11px }
#navigator QPushButton { background: #dcdcdc; color: #202020; font-size: 11px; padding: 2px 0 }
#navigator QPushButton:hover { background: #c4c4c4 }
"""


class Navigator(QFrame):
    def __init__(self, viewer: Any, controller: Controller) -> None:
        canvas = viewer.window._qt_viewer.canvas.native
        super().__init__(canvas, objectName="navigator", styleSheet=_LOOK)
        self._viewer, self._controller, camera = viewer, controller, controller.camera
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.map = _Map(camera)
        self.slide, self.power, self.value = (
            QLabel(textFormat=Qt.TextFormat.PlainText) for _ in range(3)
        )
        self.power.setStyleSheet("font-weight: bold")
        buttons = [button(f"{it}x", partial(camera.magnify, it), keys.HELP) for it in OBJECTIVES]
        buttons.append(button("All", camera.show_case, keys.HELP))
        buttons.append(button("Next", partial(camera.show_slide, 1), keys.HELP))
        for each in buttons:
            each.setAccessibleName(each.text())

        layout = QVBoxLayout(self, spacing=2)
        layout.setContentsMargins(4, 3, 4, 3)
        layout.addLayout(row(self.slide, self.power, stretch=self.slide))
        layout.addWidget(self.map)
        layout.addLayout(row(*buttons, spacing=2))
        layout.addWidget(self.value)
        self.setFixedWidth(_WIDTH)
        canvas.installEventFilter(self)
        viewer.scene.camera.events.zoom.connect(self._refresh)
        viewer.scene.camera.events.center.connect(self._refresh)
        viewer.cursor.events.position.connect(self._show_value)
        controller.changed.connect(self._refresh)
        self._refresh()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._keep_to_corner()
        return False

    def _keep_to_corner(self) -> None:
        self.adjustSize()
        self.move(self.parentWidget().width() - _WIDTH - _INSET, _INSET)

    def _refresh(self) -> None:
        controller, current = self._controller, self._controller.camera.current
        is_aiming = controller.state.tool is not None
        if is_aiming != (self.parentWidget().cursor().shape() == Qt.CursorShape.CrossCursor):
            shape = Qt.CursorShape.CrossCursor if is_aiming else Qt.CursorShape.ArrowCursor
            self.parentWidget().setCursor(shape)
        self.setVisible(current is not None)
        if current is None:
            return
        placements, power = controller.canvas.placements, controller.camera.magnification
        place = f"{placements.index(current) + 1}/{len(placements)}"
        self.slide.setText(f"{place} {shortened(current.name, 18)}")
        self.power.setText(f"{power:.{0 if power >= 9.95 else 1}f}x" if current.to_scale else "?x")
        self.value.setVisible(controller.state.painted is not None)
        self._show_value()
        self._keep_to_corner()
        self.map.update()

    def _show_value(self) -> None:
        painted = self._controller.state.painted
        patch = painted and self._controller.pointer.patch_under(self._viewer.cursor.position)
        is_known = (
            painted
            and patch
            and patch[0] in painted.levels
            and patch[1] < len(painted.levels[patch[0]])
        )
        self.value.setText(
            f"Here: {painted.reading(*patch) if is_known and painted and patch else 'no patch'}"
        )


class _Map(QWidget):
    """The current slide, and the view on it. A click or a drag goes there."""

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
            x, y = np.clip(
                (np.array([event.pos().x(), event.pos().y()]) - corner) / scale,
                0,
                placement.size_um,
            )
            self._camera.centre_on((y, placement.left_um + x))

    mouseMoveEvent = mousePressEvent  # noqa: N815

    def _fit(self, placement: Placement) -> tuple[float, np.ndarray]:
        """Pixels a micron, and where the slide's corner lies."""
        room = np.array([self.width(), self.height()])
        scale = float((room / placement.size_um).min())
        return scale, (room - scale * np.array(placement.size_um)) / 2

    def _on_map(self, placement: Placement, corners_yx: np.ndarray) -> QRectF:
        scale, corner = self._fit(placement)
        start, end = (corners_yx[:, ::-1] - (placement.left_um, 0)) * scale + corner
        return QRectF(*start, *(end - start))
