"""The embedding panel: a UMAP of the case's patches. A click goes to a patch."""

from typing import Any

import napari
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QComboBox, QLabel, QVBoxLayout, QWidget

from napari_moozy.export.legend import legend_of, model_line
from napari_moozy.export.scatter import cluster_names, draw_groups, draw_ranks
from napari_moozy.records import Projection
from napari_moozy.store.case import CaseResult
from napari_moozy.viewer.controller import PROJECTION, Controller
from napari_moozy.viewer.widgets import Note, row

_CLICK_RADIUS = 12


class EmbeddingPanel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._controller = Controller.of(napari_viewer)
        self._drawn: tuple[object, ...] = ()
        self._ring: Any = None
        self.axes: Axes | None = None

        self.colour_by = QComboBox()
        self.colour_by.addItems(["Slide", "Heatmap", "Cluster"])
        self.colour_by.currentIndexChanged.connect(self._refresh)
        self.plot = FigureCanvasQTAgg(Figure(layout="constrained"))
        self.plot.setMinimumSize(240, 160)
        self.plot.mpl_connect("button_press_event", self._clicked)
        self.note = Note()

        layout = QVBoxLayout(self)
        layout.addLayout(row(QLabel("Colour by"), self.colour_by, stretch=self.colour_by))
        layout.addWidget(self.plot, 1)
        layout.addWidget(self.note)
        self._controller.changed.connect(self._refresh)
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(370, 1000)  # napari lets a docked widget grow no taller than its hint.

    def _refresh(self) -> None:
        state = self._controller.state
        result, colouring = state.with_maps, self.colour_by.currentText()
        projection = result.projection if result else None
        self.note.say(self._note(result, projection))
        scale = (state.display.kind, state.display.within_slide) if colouring == "Heatmap" else ()
        if self._drawn == (projection, colouring, scale):
            return
        self._drawn = (projection, colouring, scale)
        self.plot.figure.clear()
        self.axes = self._ring = None
        if result and projection:
            self.axes = self._draw(result, projection, colouring)
        self.plot.draw_idle()

    def _note(self, result: CaseResult | None, projection: Projection | None) -> str:
        if result and projection:
            return (
                f"{projection.method} of {len(projection.xy):,} patches. Click a point to go to "
                f"its patch. {model_line(result.provenance.model)}"
            )
        if self._controller.tasks.is_running(PROJECTION):
            return "Computing the UMAP… The first one on a machine takes a minute or two."
        return "Analyse a case to see a map of its patches."

    def _draw(self, result: CaseResult, projection: Projection, colouring: str) -> Axes:
        figure, display = self.plot.figure, self._controller.state.display
        if colouring == "Heatmap":
            return draw_ranks(figure, projection, display.levels(result), legend_of(display.kind))
        if colouring == "Cluster":
            return draw_groups(figure, projection, projection.cluster, cluster_names(projection))
        names = [slide.name for slide in result.slides]
        return draw_groups(figure, projection, projection.slide_index, names)

    def _clicked(self, event: Any) -> None:
        result = self._controller.state.with_maps
        if self.axes is None or result is None or (projection := result.projection) is None:
            return
        distances = np.hypot(*(self.axes.transData.transform(projection.xy) - (event.x, event.y)).T)
        point = int(distances.argmin())
        if distances[point] > _CLICK_RADIUS * self.plot.device_pixel_ratio:
            return
        if self._ring is not None:
            self._ring.remove()
        x, y = projection.xy[point]
        self._ring = self.axes.scatter(x, y, s=110, fc="none", ec="black")
        self.plot.draw_idle()
        slide = result.slides[projection.slide_index[point]]
        self._controller.canvas.go_to(slide, int(projection.patch_index[point]))
