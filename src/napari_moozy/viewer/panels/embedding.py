"""The Embedding panel: a UMAP of the case's patches, linked to the slides both ways."""

from functools import partial

import napari
import numpy as np
from magicgui.widgets import ComboBox

from napari_moozy.export.scatter import Points, cluster_names, draw_groups, draw_ranks
from napari_moozy.heatmaps.similarity import cluster_examples, patch_at
from napari_moozy.map_kinds import CLUSTERS, SELECTION, map_kind
from napari_moozy.records import FEATURES, TOKENS, Mask, Projection
from napari_moozy.store.case import CaseResult
from napari_moozy.viewer.background.main_thread import follow, jobs_of, keep_refreshed
from napari_moozy.viewer.panels.embedding_plot import EmbeddingPlot
from napari_moozy.viewer.panels.forms import Form
from napari_moozy.viewer.panels.gallery import Gallery
from napari_moozy.viewer.panels.widgets import (
    Note,
    Panel,
    allow,
    button,
    column,
    pixmap,
    row,
    toggle,
)
from napari_moozy.viewer.session.search import Tile
from napari_moozy.viewer.workspace import Workspace

_SOURCES = [("Patch features", FEATURES), ("The model's tokens", TOKENS)]
_SOURCE_TIP = (
    "Patch features: how each patch looks on its own.\nThe model's tokens: each patch as the slide "
    "encoder has it, in its surroundings. They take a run of the model."
)
_COLOURINGS = [(f"By {name}", name) for name in ("slide", "heatmap", "cluster")]
_EXAMPLES_A_CLUSTER, _EXAMPLES_SELECTED = 4, 16
_PREVIEW_SIDE = 112


class EmbeddingPanel(Panel):
    """This plots the case's patches, and pictures some of each cluster or of the selection."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        super().__init__()
        workspace = Workspace.of(napari_viewer)
        session, self._camera = workspace.session, workspace.camera
        self._case, self._heatmap = session.case, session.heatmap
        self._search, self._review = session.search, session.review
        self._drawn: tuple[object, ...] = ()
        self._lit: object = None
        self._examples: list[Tile] = []
        self._hovered, self._previews = -1, jobs_of(self)

        source = ComboBox(choices=_SOURCES, tooltip=_SOURCE_TIP)
        colour_by = ComboBox(choices=_COLOURINGS, tooltip="What the points' colours show")
        self.form = Form(self._edit, in_a_row=True, source=source, colour_by=colour_by)
        source.native.activated.connect(lambda: self._edit(source.value))  # To try again.
        tip = "Circle an area of a slide to light up its points"
        self.select = toggle("Select", partial(session.review.take_tool, "select"), tip)
        drop_selection = partial(session.heatmap.drop_derived, SELECTION)
        self.clear = button("Clear", drop_selection, "Drop the selection")
        self.clusters = toggle("Map clusters", self._map_clusters, "Paint them on the slides")
        self.plot = EmbeddingPlot()
        self.plot.clicked.connect(self._go_to)
        self.plot.hovered.connect(self._hover)
        self.plot.lassoed.connect(lambda inside: session.search.select_points(inside))
        self.gallery, self.note = Gallery(session.case, workspace.camera, 60), Note()
        buttons = row(self.select, self.clear, self.clusters)
        layout = column(self, self.form.widget, self.plot, buttons, self.note, self.gallery)
        layout.setStretchFactor(self.plot, 3)
        layout.setStretchFactor(self.gallery, 2)
        keep_refreshed(self, self._refresh, session.changed)
        follow(self, session.case.events.result, self._drop_last_patient)

    def _drop_last_patient(self) -> None:
        """Empty the plot and the gallery at once, since opening the next case takes a while."""
        if self._case.result is None:
            self._refresh()
            self._hover(-1)
            self.plot.draw()
            self.repaint()

    def _edit(self, source: str | None = None, colour_by: str | None = None) -> None:
        if source is not None:
            self._search.project(source)
        self._refresh()

    def _refresh(self) -> None:
        heatmap, projection = self._heatmap, self._heatmap.projection
        has_heatmap = self._case.with_maps or not self._case.explorable
        self.form.offer("colour_by", _COLOURINGS if has_heatmap else _COLOURINGS[::2])
        self._redraw(self._case.explorable, projection)
        self.form.show_values(source=heatmap.projection_source)
        self.select.setChecked(self._review.tool == "select")
        self.clusters.setChecked(heatmap.style.instead == CLUSTERS)
        about = self._about(projection) if projection else self._absence()
        self.form.allow("source", unless=self._case.no_exploring)
        absence = None if projection else about
        allow(self.form["colour_by"].native, self.select, self.clusters, unless=absence)
        allow(self.clear, unless=None if SELECTION in heatmap.derived else "Nothing is selected.")
        self.note.say(about)
        self.gallery.show_tiles(self._examples)

    def _absence(self) -> str:
        if self._search.is_projecting:
            return "Laying out the patches…"
        return (
            self._case.no_exploring
            or "There is no UMAP of these yet. Choose them again to make it."
        )

    def _about(self, projection: Projection) -> str:
        if (selected := self._search.selected_points) is not None:
            return f"{selected.sum():,} of {len(selected):,} patches are selected. Some of them:"
        return (
            f"{projection.title}. Click a point to go there, or "
            "circle some to paint them. Typical of each cluster:"
        )

    def _redraw(self, result: CaseResult | None, projection: Projection | None) -> None:
        colour_by, style = self.form["colour_by"].value, self._heatmap.style
        scale = (style.kind, style.within_slide) if colour_by == "heatmap" else ()
        wanted = projection, colour_by, scale, result and result.slides
        selection = self._heatmap.derived.get(SELECTION)
        if wanted == self._drawn and selection is self._lit:
            return
        if wanted != self._drawn:
            self.plot.clear_points()
            if result and projection:
                self.plot.take(self._draw(result, projection, colour_by), projection.xy)
        self._drawn, self._lit, self._examples = wanted, selection, []
        if result and projection and self.plot.points:
            selected = self._search.selected_points
            self.plot.points.light_up(selected)
            self.plot.draw_idle()
            self._examples = _examples(result, projection, selected)

    def _draw(self, result: CaseResult, projection: Projection, colour_by: str) -> Points:
        figure, style = self.plot.figure, self._heatmap.style
        if colour_by == "heatmap":
            return draw_ranks(figure, projection, style.levels(result), map_kind(style.kind))
        if colour_by == "cluster":
            return draw_groups(figure, projection.xy, projection.cluster, cluster_names(projection))
        names = [slide.name for slide in result.slides]
        return draw_groups(figure, projection.xy, projection.slide_index, names)

    def _map_clusters(self, is_on: bool) -> None:
        if is_on:
            self.form.show_values(colour_by="cluster")
        self._heatmap.restyle(instead=CLUSTERS if is_on else None, visible=True)

    def _tile(self, point: int) -> Tile | None:
        result, projection = self._case.explorable, self._heatmap.projection
        if point < 0 or result is None or projection is None:
            return None
        return Tile.of(result.slides, patch_at(projection, point), "")

    def _go_to(self, point: int) -> None:
        if tile := self._tile(point):
            self._camera.go_to(tile.path, tile.square)

    def _hover(self, point: int) -> None:
        if point == self._hovered:
            return
        self._hovered, tile = point, self._tile(point)
        entry = tile and self._case.entry(tile.path)
        if tile and entry and entry.slide:
            read, show = partial(entry.slide.square_picture, tile.square), self.plot.show_preview
            self._previews.start(None, lambda _: read(_PREVIEW_SIDE), lambda rgb: show(pixmap(rgb)))
        else:
            self._previews.stop(None)
            self.plot.show_preview(None)


def _examples(result: CaseResult, projection: Projection, selected: Mask | None) -> list[Tile]:
    """Choose patches that are typical of each cluster, or else some of those selected."""
    if selected is None:
        clusters = enumerate(cluster_examples(projection, _EXAMPLES_A_CLUSTER))
        chosen = [(patch, cluster) for cluster, patches in clusters for patch in patches]
    else:
        points = np.random.default_rng(0).permutation(np.flatnonzero(selected))[:_EXAMPLES_SELECTED]
        chosen = [
            (patch_at(projection, point), projection.cluster[point]) for point in sorted(points)
        ]
    return [Tile.of(result.slides, patch, f"Cluster {cluster + 1}") for patch, cluster in chosen]
