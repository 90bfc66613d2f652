"""The embedding panel: a UMAP of the case's patches, linked to the slides both ways."""

from functools import partial

import napari
import numpy as np
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QComboBox, QVBoxLayout, QWidget

from napari_moozy.export.scatter import Points, cluster_names, draw_groups, draw_ranks
from napari_moozy.heatmaps.similarity import cluster_examples, patch_at
from napari_moozy.map_kinds import CLUSTERS, SELECTION, map_kind
from napari_moozy.records import FEATURES, TOKENS, Mask, Projection
from napari_moozy.store.case import CaseResult
from napari_moozy.viewer.background.threads import Tasks
from napari_moozy.viewer.controller import Controller
from napari_moozy.viewer.panels.embedding_plot import EmbeddingPlot
from napari_moozy.viewer.panels.gallery import Gallery
from napari_moozy.viewer.panels.widgets import (
    Note,
    allow,
    button,
    narrow,
    pixmap,
    row,
    toggle,
    tool_toggle,
)
from napari_moozy.viewer.session.state import Tile

_SOURCES = {FEATURES: "Patch features", TOKENS: "MOOZY's tokens"}
_SOURCE_TIP = (
    "Patch features: how each patch looks on its own.\nMOOZY's tokens: each patch as the slide "
    "encoder has it, in its surroundings. They take a run of the model."
)
_EXAMPLES_A_CLUSTER, _EXAMPLES_SELECTED = 4, 16
_PREVIEW_SIDE = 112


class EmbeddingPanel(QWidget):
    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        self._controller = controller = Controller.of(napari_viewer)
        self._state = state = controller.state
        self._drawn: tuple[object, ...] = ()
        self._lit: object = None
        self._examples: list[Tile] = []
        self._hovered, self._previews = -1, Tasks(self)

        self.source = narrow(QComboBox(toolTip=_SOURCE_TIP))
        self.source.addItems(list(_SOURCES.values()))
        self.source.activated.connect(lambda at: controller.explorer.set_source([*_SOURCES][at]))
        self.colour_by = narrow(QComboBox(toolTip="What the points' colours show"))
        self.colour_by.addItems(["By slide", "By heatmap", "By cluster"])
        self.colour_by.currentIndexChanged.connect(self._refresh)
        self.select = tool_toggle(
            "Select", state, "select", "Circle an area of a slide to light up its points"
        )
        self.clusters = toggle(
            "Map clusters", self._map_clusters, "Paint the clusters on the slides"
        )
        self.clear = button("Clear", partial(state.derive, SELECTION, None), "Drop the selection")
        self.plot = EmbeddingPlot()
        self.plot.clicked.connect(self._go_to)
        self.plot.hovered.connect(self._hover)
        self.plot.lassoed.connect(controller.explorer.select_points)
        self.gallery, self.note = Gallery(controller, 60), Note()

        layout = QVBoxLayout(self, spacing=4)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addLayout(row(self.source, self.colour_by))
        layout.addWidget(self.plot, 3)
        layout.addLayout(row(self.select, self.clear, self.clusters))
        layout.addWidget(self.note)
        layout.addWidget(self.gallery, 2)
        controller.changed.connect(self._refresh)
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(330, 2000)  # napari lets a docked widget grow no taller than its hint.

    def _refresh(self) -> None:
        state = self._state
        result, projection = state.with_maps, state.projection
        self._redraw(result, projection)
        self.source.setCurrentIndex([*_SOURCES].index(state.source))
        self.select.setChecked(state.tool == "select")
        self.clusters.setChecked(state.display.instead == CLUSTERS)
        absence = None if projection else self._absence()
        allow(self.source, state.no_maps)
        for each in (self.colour_by, self.select, self.clusters):
            allow(each, absence)
        allow(self.clear, None if SELECTION in state.derived else "Nothing is selected.")
        self.note.say(absence or self._about())
        self.gallery.show_tiles(self._examples)

    def _absence(self) -> str:
        if self._controller.explorer.is_projecting:
            return "Computing the UMAP… The first one on a machine takes a minute or two."
        return self._state.no_maps or "There is no UMAP of these yet. Choose them again to make it."

    def _about(self) -> str:
        projection, selected = self._state.projection, self._selected()
        assert projection is not None
        if selected is not None:
            return f"{selected.sum():,} of {len(selected):,} patches are selected. Some of them:"
        return (
            f"{projection.method} of {len(projection.xy):,} patches. Click a point to go there, or "
            "circle some to paint them. Typical of each cluster:"
        )

    def _selected(self) -> Mask | None:
        state, projection = self._state, self._state.projection
        if (selection := state.derived.get(SELECTION)) is None or not (state.result and projection):
            return None
        return projection.by_point([selection[slide.name] for slide in state.result.slides]) > 0

    def _redraw(self, result: CaseResult | None, projection: Projection | None) -> None:
        colouring, display = self.colour_by.currentText(), self._state.display
        scale = (display.kind, display.within_slide) if colouring == "By heatmap" else ()
        wanted = projection, colouring, scale, result and result.slides
        selection = self._state.derived.get(SELECTION)
        if wanted == self._drawn and selection is self._lit:
            return
        if wanted != self._drawn:
            self.plot.clear_points()
            if result and projection:
                self.plot.take(self._draw(result, projection, colouring), projection.xy)
        self._drawn, self._lit, self._examples = wanted, selection, []
        if result and projection and self.plot.points:
            self.plot.points.light_up(selected := self._selected())
            self.plot.draw_idle()
            self._examples = _examples(result, projection, selected)

    def _draw(self, result: CaseResult, projection: Projection, colouring: str) -> Points:
        figure, display = self.plot.figure, self._state.display
        if colouring == "By heatmap":
            return draw_ranks(figure, projection, display.levels(result), map_kind(display.kind))
        if colouring == "By cluster":
            return draw_groups(figure, projection.xy, projection.cluster, cluster_names(projection))
        names = [slide.name for slide in result.slides]
        return draw_groups(figure, projection.xy, projection.slide_index, names)

    def _map_clusters(self, is_on: bool) -> None:
        if is_on:
            self.colour_by.setCurrentText("By cluster")
        self._state.show(instead=CLUSTERS if is_on else None, visible=True)

    def _tile(self, point: int) -> Tile | None:
        result, projection = self._state.with_maps, self._state.projection
        if point < 0 or result is None or projection is None:
            return None
        return Tile.of(result.slides, patch_at(projection, point), "")

    def _go_to(self, point: int) -> None:
        if tile := self._tile(point):
            self._controller.camera.go_to(tile.path, tile.square)

    def _hover(self, point: int) -> None:
        if point == self._hovered:
            return
        self._hovered, tile = point, self._tile(point)
        entry = tile and self._state.entry(tile.path)
        if tile and entry and entry.slide:
            read = partial(entry.slide.square_picture, tile.square, _PREVIEW_SIDE)
            self._previews.start(
                None, lambda _: read(), lambda it: self.plot.show_preview(pixmap(it))
            )
        else:
            self._previews.stop(None)
            self.plot.show_preview(None)


def _examples(result: CaseResult, projection: Projection, selected: Mask | None) -> list[Tile]:
    if selected is None:
        return [
            Tile.of(result.slides, patch, f"Cluster {number}")
            for number, patches in enumerate(cluster_examples(projection, _EXAMPLES_A_CLUSTER), 1)
            for patch in patches
        ]
    points = np.random.default_rng(0).permutation(np.flatnonzero(selected))[:_EXAMPLES_SELECTED]
    return [
        Tile.of(result.slides, patch_at(projection, it), f"Cluster {projection.cluster[it] + 1}")
        for it in np.sort(points)
    ]
