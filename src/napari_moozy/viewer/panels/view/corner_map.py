"""The box in a canvas's corner: the overview, the power, the angle and the value pointed at."""

from functools import partial
from typing import Any

from qtpy.QtCore import QEvent, QObject, QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QFrame, QLabel, QSlider, QWidget

from napari_moozy.map_kinds import map_kind
from napari_moozy.viewer.background.main_thread import keep_refreshed
from napari_moozy.viewer.canvas.camera import OBJECTIVES, Camera
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.canvas.layout import Placement
from napari_moozy.viewer.napari_compat import canvas_widget
from napari_moozy.viewer.panels.view.colour_key import ColourKey
from napari_moozy.viewer.panels.view.overview_map import OverviewMap
from napari_moozy.viewer.panels.widgets import Note, as_tip, button, column, narrow, row
from napari_moozy.viewer.session.heatmap import Heatmap

_WIDTH, _TALLEST, _INSET, _TWO_LINES = 180, 215, 6, 36
_LOOK = """
#navigator { background: #f4f4f4; border: 1px solid #a0a0a0; border-radius: 4px }
#navigator QComboBox { background: #dcdcdc; color: #202020; font-size: 11px; padding: 2px 4px }
#navigator QSlider, #navigator .QWidget, ColourKey, OverviewMap { background: none }
#navigator QLabel { background: none; color: #202020; font-size: 11px }
#navigator QPushButton { background: #dcdcdc; color: #202020; font-size: 11px; padding: 2px 0 }
#navigator QPushButton:hover { background: #c4c4c4 }
#navigator QSlider::groove { background: #c4c4c4 }
#navigator QSlider::sub-page, #navigator QSlider::add-page { background: #c4c4c4 }
#navigator QSlider::handle { background: #606060 }
"""


class CornerMap(QFrame):
    """This lies over the top right corner of one canvas, and folds up to its first line."""

    pointed = Signal()  # The pointer, or what lies under it, may have changed.

    def __init__(
        self,
        viewer: Any,
        canvas: CaseCanvas,
        camera: Camera,
        heatmap: Heatmap,
        above: QWidget | None = None,
    ) -> None:
        super().__init__(canvas_widget(viewer), objectName="navigator")
        self.camera, self._canvas, self._heatmap = camera, canvas, heatmap
        self._pointer_yx: tuple[int, int] | None = None  # on the canvas, while it is there
        self._boxes = [above, self] if above else [self]
        for box in self._boxes:
            box.setStyleSheet(_LOOK)
            box.setCursor(Qt.CursorShape.ArrowCursor)
            box.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
            box.setFixedWidth(_WIDTH)
        self.slide = narrow(QLabel(textFormat=Qt.TextFormat.PlainText))
        self.power = QLabel(styleSheet="font-weight: bold")
        self.fold = button("▴", self.fold_or_unfold, "Fold or unfold this map (V)")
        self.fold.setFixedWidth(18)
        self.map, self.key, self.value = OverviewMap(camera), ColourKey(), Note()
        self.value.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.turn = QSlider(Qt.Orientation.Horizontal, minimum=-180, maximum=180, pageStep=15)
        self.turn.setToolTip("Turn the view (R, Shift+R)")
        self.turn.valueChanged.connect(camera.rotation.turn_to)
        self.angle = button("0°", partial(camera.rotation.turn_to, 0), "Upright, as scanned (U)")
        self.angle.setFixedWidth(38)
        powers = [
            button(f"{objective}x", partial(camera.magnify, objective), f"{objective}x ({number})")
            for number, objective in enumerate(OBJECTIVES, start=1)
        ]
        powers.append(button("All", camera.show_case, "The whole case (0)"))
        powers.append(button("Next", partial(camera.show_slide, 1), "The next slide (S)"))
        for control in (self.fold, self.turn, self.angle, *powers):
            control.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._body, self.turning = (
            QWidget(),
            row(self.turn, self.angle, stretch=self.turn, spacing=2),
        )
        column(
            self._body, self.map, row(*powers, spacing=2), self.turning, self.key, self.value
        ).setSpacing(2)
        layout = column(
            self, row(self.slide, self.power, self.fold, stretch=self.slide), self._body
        )
        layout.setContentsMargins(4, 3, 4, 3)
        layout.setSpacing(2)

        self.parentWidget().installEventFilter(self)
        viewer.scene.camera.events.zoom.connect(self._show_view)
        viewer.scene.camera.events.center.connect(self._show_view)
        events = canvas.laid_out, camera.rotation.turned, heatmap.events, heatmap.case.events
        keep_refreshed(self, self._refresh, *events)

    @property
    def pointed_slide(self) -> Placement | None:
        """This is the slide under the pointer, if that is on one."""
        if self._pointer_yx is None:
            return None
        world = self.camera.world_at(self._pointer_yx)
        slide = self.camera.nearest(world)
        return slide if slide and slide.contains(world) else None

    def fold_or_unfold(self) -> None:
        """Show only the first line, or all again."""
        self._body.setHidden(not self._body.isHidden())
        self.fold.setText("▾" if self._body.isHidden() else "▴")
        self._refresh()

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        """Stay in the corner, and follow the pointer, whose place napari does not keep fresh."""
        kind = event.type()
        if kind == QEvent.Type.Resize:
            self.keep_to_corner()
        elif kind in (QEvent.Type.MouseMove, QEvent.Type.Leave):
            has_left = kind == QEvent.Type.Leave
            self._pointer_yx = None if has_left else (event.pos().y(), event.pos().x())
            self._show_value()
        return False

    def enterEvent(self, event: Any) -> None:
        """Show no value: the canvas gets no Leave event when the pointer comes onto its child."""
        self._pointer_yx = None
        self._show_value()

    def keep_to_corner(self) -> None:
        """Move to the corner, under any box that was given to lie above this one."""
        self._body.layout().activate()
        top = _INSET
        for box in self._boxes:
            box.adjustSize()
            box.move(self.parentWidget().width() - _WIDTH - _INSET, top)
            top += box.height() + 2

    def _refresh(self) -> None:
        overlay, style = self._heatmap.overlay, self._heatmap.style
        self.setVisible(bool(self._canvas.placements))
        kind = map_kind(overlay.kind) if overlay and style.visible else None
        self.key.show_map(kind, style.palette)
        self.value.setFixedHeight(_TWO_LINES if kind else 0)
        degrees = round(180 - (180 - self.camera.rotation.degrees) % 360)
        self.angle.setText(f"{degrees}°")
        if not self.turn.isSliderDown():
            with QSignalBlocker(self.turn):
                self.turn.setValue(degrees)
        self._show_view()
        self.keep_to_corner()
        # Room for the key and the value too, so that the slides stay still as those come and go.
        height = self.height() if self._body.isHidden() else max(self.height(), _TALLEST)
        self.camera.keep_clear(self.y() + height, _WIDTH + _INSET)

    def _show_view(self) -> None:
        if (current := self.camera.current) is not None:
            placements, power = self._canvas.placements, self.camera.magnification
            title = f"{placements.index(current) + 1}/{len(placements)} {current.name}"
            room = _WIDTH - 84
            self.slide.setText(
                self.slide.fontMetrics().elidedText(title, Qt.TextElideMode.ElideMiddle, room)
            )
            self.slide.setToolTip(as_tip(current.name))
            self.power.setText(
                f"{power:.{0 if power >= 9.95 else 1}f}x" if current.to_scale else "?x"
            )
            self.map.update()
        self._show_value()

    def _show_value(self) -> None:
        overlay, slide = self._heatmap.overlay, self.pointed_slide
        if overlay is None or self._heatmap.preview or not self._heatmap.style.visible:
            self.value.setText("")
        elif slide is None or self._pointer_yx is None:
            self.value.setText("Point at a patch for its value. Striped: not analysed.")
        else:
            level0_xy = slide.level0_xy(self.camera.world_at(self._pointer_yx))
            self.value.setText(f"Here: {overlay.reading_at(slide.entry.path, level0_xy)}")
        self.value.show()
        self.pointed.emit()
