"""Keep a viewer's layers and overlays in step with a case. No Qt is needed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from napari.components import ViewerModel

from napari_moozy.analysis.raster import Raster
from napari_moozy.records import SlideResult
from napari_moozy.viewer import layer_data
from napari_moozy.viewer.layer_data import INK, LayerData
from napari_moozy.viewer.layout import Placement, place
from napari_moozy.viewer.state import CaseState

_PATCHES_IN_VIEW = 5
_Key = tuple[str, Path | None]
_OUTLINE: _Key = ("outline", None)


class CaseCanvas:
    """Owns the layers that it adds. One that the user deletes comes back with the next change."""

    def __init__(self, viewer: ViewerModel, state: CaseState) -> None:
        self._viewer, self._state = viewer, state
        self._layers: dict[_Key, Any] = {}
        self._sources: dict[_Key, object] = {}
        self._rasters: Mapping[Path, Raster] = {}
        self._placements: list[Placement] = []

    def show_slides(self) -> None:
        before = _arrangement(self._placements)
        self._placements = place(self._state.entries, self._state.names)
        moved = _arrangement(self._placements) != before
        wanted = {("slide", each.entry.path): each for each in self._placements}
        self._keep_only("slide", wanted)
        for key, placement in wanted.items():
            slide = placement.entry.slide
            source = slide.levels if slide else placement.entry.grid
            self._put(key, layer_data.base_layer(placement), source)
        captions = [(each.name, each.to_scale) for each in self._placements]
        if moved or self._sources.get(("captions", None)) != captions:
            self._keep_only("captions", {})
            self._keep_only("outline", {})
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
        self._keep_only("outline", {})
        self._put(_OUTLINE, layer_data.outline_layer(placement, corner, side))
        camera = self._viewer.scene.camera
        camera.center = tuple(placement.world_yx(corner + side / 2))
        camera.zoom = min(self._viewer.canvas.size) / (_PATCHES_IN_VIEW * side * placement.mpp)

    def _put(self, key: _Key, wanted: LayerData, source: object = None) -> None:
        """Add a layer, or update it. It is made anew when its ``source`` is another object."""
        layer = self._layers.get(key)
        if layer is not None and self._sources[key] is not source:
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

    def _keep_only(self, role: str, wanted: Mapping[Any, object]) -> None:
        for key in [key for key in self._layers if key[0] == role and key not in wanted]:
            self._remove(key)

    def _remove(self, key: _Key) -> None:
        layer = self._layers.pop(key)
        del self._sources[key]
        if layer in self._viewer.layers:
            self._viewer.layers.remove(layer)

    def _stack(self) -> None:
        """A slide that was added late goes under the heatmaps and the user's own drawings."""
        layers = self._viewer.layers
        slides = [it for key, it in self._layers.items() if key[0] == "slide" and it in layers]
        for layer in slides:
            if layers.index(layer) >= len(slides):
                layers.move(layers.index(layer), 0)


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
