"""Keep a viewer's layers and overlays in step with a case. No Qt is needed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from napari.components import ViewerModel

from napari_moozy.analysis.raster import Raster
from napari_moozy.records import SlideResult
from napari_moozy.viewer import layer_data
from napari_moozy.viewer.layer_data import INK, STREAMED, LayerData
from napari_moozy.viewer.layout import Placement, place
from napari_moozy.viewer.state import CaseState
from napari_moozy.viewer.streaming import draw_smoothly

_PATCHES_IN_VIEW = 5
_Key = tuple[str, Path | None]
_LINE_PIXELS = 2.5


class CaseCanvas:
    """Owns the layers that it adds. One that the user deletes comes back with the next change."""

    def __init__(self, viewer: ViewerModel, state: CaseState) -> None:
        self._viewer, self._state = viewer, state
        self._layers: dict[_Key, Any] = {}
        self._sources: dict[_Key, object] = {}
        self._rasters: Mapping[Path, Raster] = {}
        self._placements: list[Placement] = []
        viewer.scene.camera.events.zoom.connect(self._keep_lines_thin)

    def show_slides(self) -> None:
        before = _arrangement(self._placements)
        self._placements = place(self._state.entries, self._state.names)
        moved = _arrangement(self._placements) != before
        wanted = {("slide", each.entry.path): each for each in self._placements}
        self._keep_only("slide", wanted)
        for key, placement in wanted.items():
            slide = placement.entry.slide
            icc = self._state.look.icc and placement.entry.has_icc_profile
            source = (slide.pyramid, icc) if slide else placement.entry.grid
            if (
                slide
                and self._sources.get(key) == source
                and self._layers[key] in self._viewer.layers
            ):
                self._put(key, layer_data.moved_slide(placement), source)
            else:
                self._put(key, layer_data.base_layer(placement, icc), source)
        self._show_tissue(moved)
        captions = [(each.name, each.to_scale) for each in self._placements]
        if moved or self._sources.get(("captions", None)) != captions:
            self._keep_only("captions", {})
            self._keep_only("chosen", {})
            if self._placements:
                self._put(("captions", None), layer_data.captions_layer(self._placements), captions)
        self.show_heatmaps(self._rasters)
        if moved and self._placements:
            dress(self._viewer)
            self._viewer.reset_view()

    def show_heatmaps(self, rasters: Mapping[Path, Raster]) -> None:
        self._rasters = rasters
        state, result = self._state, self._state.with_maps
        wanted = {
            ("heatmap", each.entry.path): each
            for each in self._placements
            if result and each.entry.path in rasters
        }
        self._keep_only("heatmap", wanted)
        text = ""
        if result and wanted:
            for key, placement in wanted.items():
                raster = rasters[placement.entry.path]
                self._put(key, layer_data.heatmap_layer(raster, placement, state.display))
            text = layer_data.legend_text(result.provenance.model, state.display)
            if not state.is_current:
                text = f"Out of date: the slides have changed since this analysis.\n{text}"
        show_legend(self._viewer, text if state.display.visible else "")
        self._stack()

    def restyle(self) -> None:
        self.show_heatmaps(self._rasters)

    def go_to(self, slide: SlideResult, patch: int) -> None:
        """Centre on a patch and frame it."""
        placement = next((p for p in self._placements if p.entry.path == slide.source.path), None)
        if placement is None:
            return
        corner, side = slide.features.grid.level0_xy[patch], slide.features.grid.level0_side
        self._put(("chosen", None), layer_data.chosen_layer(placement, corner, side))
        camera = self._viewer.scene.camera
        camera.center = tuple(placement.world_yx(corner + side / 2))
        camera.zoom = min(self._viewer.canvas.size) / (_PATCHES_IN_VIEW * side * placement.mpp)

    def _show_tissue(self, moved: bool) -> None:
        outlines = [it.entry for it in self._placements if it.entry.outline is not None]
        if moved or not (outlines and self._state.look.outline):
            self._keep_only("tissue", {})
        if outlines and self._state.look.outline:
            self._put(("tissue", None), layer_data.tissue_layer(self._placements))

    def _keep_lines_thin(self) -> None:
        """napari gives lines a width on the slide, not on the screen. Each change remakes them."""
        width = _LINE_PIXELS / self._viewer.scene.camera.zoom
        for layer in self._layers.values():
            if hasattr(layer, "vector_style") and not 0.7 < layer.edge_width / width < 1.4:
                layer.edge_width = width

    def _put(self, key: _Key, wanted: LayerData, source: object = None) -> None:
        """Add a layer, or update it. It is made anew when its ``source`` changes."""
        layer = self._layers.get(key)
        if layer is not None and self._sources[key] != source:
            self._remove(key)
        elif layer is not None and layer in self._viewer.layers:
            if source is None and layer.data is not wanted.data:
                layer.data = wanted.data
            if key[0] == "heatmap" and layer.colormap.name != wanted.settings["colormap"]["name"]:
                layer.colormap = wanted.settings["colormap"]
            for name in ("name", "scale", "translate", "opacity", "visible"):
                if name in wanted.settings:
                    setattr(layer, name, wanted.settings[name])
            return
        add = getattr(self._viewer, f"add_{wanted.layer_type}")
        self._layers[key], self._sources[key] = add(wanted.data, **wanted.settings), source
        self._layers[key].editable = False
        self._keep_lines_thin()

    def _keep_only(self, role: str, wanted: Mapping[Any, object]) -> None:
        for key in [key for key in self._layers if key[0] == role and key not in wanted]:
            self._remove(key)

    def _remove(self, key: _Key) -> None:
        layer = self._layers.pop(key)
        del self._sources[key]
        if layer in self._viewer.layers:
            self._viewer.layers.remove(layer)

    def _stack(self) -> None:
        """Slides, then heatmaps, then lines and the user's own drawings, whichever came first."""
        layers = self._viewer.layers
        slides = [it for key, it in self._layers.items() if key[0] == "slide" and it in layers]
        for layer in slides:
            if layers.index(layer) >= len(slides):
                layers.move(layers.index(layer), 0)
        heatmaps = [it for key, it in self._layers.items() if key[0] == "heatmap" and it in layers]
        for layer in heatmaps:
            if layers.index(layer) >= len(slides) + len(heatmaps):
                layers.move(layers.index(layer), len(slides))


def smooth_new_layer(event: Any) -> None:
    if event.value.metadata.pop(STREAMED, False):
        draw_smoothly(event.value)


def dress(viewer: ViewerModel) -> None:
    """White like a light box, with a scale bar."""
    viewer.canvas.background_color_override = "white"
    viewer.canvas.overlays.scale_bar.update({"visible": True, "box": True})


def show_legend(viewer: ViewerModel, text: str) -> None:
    """On the canvas itself, so that every screenshot carries it."""
    look = {"position": "bottom_left", "color": INK, "font_size": 9, "box": True}
    viewer.canvas.overlays.text.update({"text": text, "visible": bool(text), **look})


def _arrangement(placements: list[Placement]) -> list[tuple[object, ...]]:
    return [(each.entry.path, each.left_um, each.size_um) for each in placements]
