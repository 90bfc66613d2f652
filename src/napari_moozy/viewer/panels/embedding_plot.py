"""A plot of embeddings: it takes clicks and lassos, and tells where the pointer rests."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from matplotlib.path import Path as Outline
from matplotlib.widgets import LassoSelector
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLabel

from napari_moozy.export.scatter import Points
from napari_moozy.records import Floats

_REACH_PIXELS = 12
_LEAST_LASSO_PIXELS = 5


class EmbeddingPlot(FigureCanvasQTAgg):
    """This shows points that were drawn on its figure, and tells what the mouse does to them."""

    clicked = Signal(int)  # a point
    hovered = Signal(int)  # a point, or -1
    lassoed = Signal(object)  # a mask of the points

    def __init__(self, lasso: bool = True) -> None:
        super().__init__(Figure(layout="constrained"))
        self.setMinimumSize(240, 200)
        self.points: Points | None = None
        self._xy = np.empty((0, 2), np.float32)
        self._ring: Any = None
        self._shows_lasso = lasso
        self.preview = QLabel(self, visible=False, styleSheet="border: 1px solid #202020")
        self.preview.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._lasso: LassoSelector | None = None
        self.mpl_connect("motion_notify_event", self._moved)
        self.mpl_connect("figure_leave_event", lambda _: self.hovered.emit(-1))

    def clear_points(self) -> None:
        """Empty the figure."""
        if self._lasso is not None:
            self._lasso.disconnect_events()
        self.figure.clear()
        self.points = self._lasso = None
        self.draw_idle()

    def take(self, points: Points, xy: Floats) -> None:
        """Make points that were just drawn on this figure answer to the mouse."""
        self.points, self._xy = points, xy
        (self._ring,) = points.axes.plot([], [], "o", ms=11, mfc="none", mec="black")
        line = {"color": "black", "lw": int(self._shows_lasso)}
        self._lasso = LassoSelector(points.axes, self.lasso, props=line)

    def show_preview(self, picture: QPixmap | None) -> None:
        """Show a picture in the top corner that is further from the pointer, or hide it."""
        if picture is not None:
            self.preview.setPixmap(picture)
            self.preview.adjustSize()
            is_left = self.mapFromGlobal(self.cursor().pos()).x() < self.width() / 2
            self.preview.move(self.width() - self.preview.width() if is_left else 0, 0)
        self.preview.setVisible(picture is not None)

    def _nearest(self, x: float, y: float) -> int:
        assert self.points is not None
        distances = np.hypot(*(self.points.axes.transData.transform(self._xy) - (x, y)).T)
        point = int(distances.argmin())
        return point if distances[point] <= _REACH_PIXELS * self.device_pixel_ratio else -1

    def _moved(self, event: Any) -> None:
        is_resting = self.points and event.inaxes is self.points.axes and not event.button
        self.hovered.emit(self._nearest(event.x, event.y) if is_resting else -1)

    def lasso(self, vertices: list[tuple[float, float]]) -> None:
        """Select the points inside a drawn outline. One that hardly moved is a click."""
        assert self.points is not None
        on_screen = self.points.axes.transData.transform(vertices)
        if np.ptp(on_screen, axis=0).max() >= _LEAST_LASSO_PIXELS:
            self.lassoed.emit(Outline(vertices).contains_points(self._xy))
        elif (point := self._nearest(*on_screen[0])) >= 0:
            self._ring.set_data(*self._xy[point : point + 1].T)
            self.draw_idle()
            self.clicked.emit(point)
