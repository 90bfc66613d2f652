"""Keep a viewer's layers and overlays in step with a case. No Qt is needed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from napari.components import ViewerModel

from napari_moozy.heatmaps.annotations import edges_of
from napari_moozy.heatmaps.legend import OUTLINE_COLOURS
from napari_moozy.records import Square
from napari_moozy.slides.pixel_size import MPP_AT_1X
from napari_moozy.viewer.canvas import layer_data
from napari_moozy.viewer.canvas.layer_data import INK
from napari_moozy.viewer.canvas.layers import OwnedLayers
from napari_moozy.viewer.canvas.layout import Placement, place
from napari_moozy.viewer.session.state import CaseState

_OVERLAYS = ("heatmap", "adaptive", "tissue", "marks")
_FADED_BETWEEN, _FADED_TO = (7, 18), 0.2  # magnifications, and a share of the opacity
_Lines = tuple[np.ndarray, str]  # [segments, 2 ends, world yx], and their colour


class CaseCanvas:
    def __init__(self, viewer: ViewerModel, state: CaseState) -> None:
        self._viewer, self._state = viewer, state
        self.layers = OwnedLayers(viewer)
        self.placements: list[Placement] = []
        self._framed: tuple[Path, Square] | None = None
        self._sketch = np.empty((0, 2))
        self._regions: tuple[object, list[_Lines]] = (None, [])
        self._hidden: list[Any] | None = None
        self._shows_preview = False
        viewer.scene.camera.events.zoom.connect(self._fade)

    def placement_of(self, path: Path) -> Placement | None:
        return next((each for each in self.placements if each.entry.path == path), None)

    def show_slides(self) -> None:
        before = _arrangement(self.placements)
        self.placements = place(self._state.entries, self._state.names)
        moved = _arrangement(self.placements) != before
        self.layers.keep_only("slide", [("slide", each.entry.path) for each in self.placements])
        for placement in self.placements:
            self._show_slide(placement)
        if self.placements:
            captions = layer_data.captions_layer(self.placements)
            source = captions.data.tobytes(), *captions.settings["features"]["caption"]
            self.layers.put(("captions", None), captions, source)
        else:
            self.layers.keep_only("captions")
            self._framed = None
        self._show_tissue()
        self.show_heatmaps()
        self.show_marks()
        if moved and self.placements:
            dress(self._viewer)
            self._viewer.reset_view()

    def show_heatmaps(self) -> None:
        state, result, text = self._state, self._state.with_maps, ""
        painted = state.preview or (state.painted if result else None)
        shown = [it for it in self.placements if painted and it.entry.path in painted.rasters]
        self.layers.keep_only("heatmap", [("heatmap", each.entry.path) for each in shown])
        is_visible = state.display.visible and self._hidden is None
        for each in shown:
            assert painted is not None
            raster = painted.rasters[each.entry.path]
            wanted = layer_data.heatmap_layer(raster, each, painted.kind, self._opacity())
            wanted.settings["visible"] = is_visible
            if state.preview:
                wanted.settings["name"] = f"Preview: {each.name}"
            if state.preview and self._shows_preview:  # What the user set on its layer stays.
                del wanted.settings["visible"], wanted.settings["opacity"]
            self.layers.put(("heatmap", each.entry.path), wanted)
        self._shows_preview = bool(shown and state.preview)
        if shown and (rough := state.preview):
            text = f"{rough.notice}\n{layer_data.legend_text(rough.preview.model, rough.kind)}"
        elif shown and result and painted:
            text = layer_data.legend_text(result.provenance.model, painted.kind)
            if not state.is_current:
                text = f"Out of date: the slides have changed since this analysis.\n{text}"
        if self._show_adaptive_regions(is_visible):
            text += "\nGrey lines part the model's regions. Cyan is the region of interest."
        show_legend(self._viewer, text if is_visible else "")

    def show_marks(self) -> None:
        """Regions, the frame around the chosen place, and an outline that is being drawn."""
        if not self.placements:
            self.layers.keep_only("marks")
            return
        lines = [*self._region_lines(), *self._frame_lines()]
        lines.append((np.stack([self._sketch[:-1], self._sketch[1:]], axis=1), INK))
        self.layers.put(("marks", None), layer_data.lines_layer(lines, "Regions and marks"))

    def restore(self) -> None:
        """Bring back slides whose layers were deleted."""
        if len(list(self.layers.of_role("slide"))) < len(self.placements):
            self.show_slides()

    def frame(self, path: Path, square: Square) -> None:
        self._framed = path, square
        self.show_marks()

    def sketch(self, world_yx: np.ndarray) -> None:
        self._sketch = world_yx.reshape(-1, 2)
        self.show_marks()

    def hide_overlays(self, hide: bool) -> None:
        """For as long as a key is held."""
        if hide == (self._hidden is not None):
            return
        layers = self._hidden or [it for it in self.layers.of_role(*_OVERLAYS) if it.visible]
        self._hidden = layers if hide else None
        for layer in layers:
            layer.visible = not hide
        self.show_heatmaps()

    def _opacity(self) -> float:
        display, magnification = self._state.display, self._viewer.scene.camera.zoom * MPP_AT_1X
        share = np.interp(magnification, _FADED_BETWEEN, (1, _FADED_TO)) if display.fades else 1
        return display.opacity * float(share)

    def _fade(self) -> None:
        for layer in self.layers.of_role("heatmap"):
            if layer.opacity != (opacity := self._opacity()):
                layer.opacity = opacity

    def _show_slide(self, placement: Placement) -> None:
        entry, key = placement.entry, ("slide", placement.entry.path)
        icc = self._state.look.icc and entry.has_icc_profile
        source = (entry.slide.pyramid, icc) if entry.slide else entry.grid
        if entry.slide and self.layers.holds(key, source):
            self.layers.put(key, layer_data.moved_slide(placement), source)
        else:
            self.layers.put(key, layer_data.base_layer(placement, icc), source)

    def _show_adaptive_regions(self, is_visible: bool) -> bool:
        state = self._state
        outlines = (
            state.painted.outlines
            if state.painted and state.with_maps and not state.preview
            else {}
        )
        lines = [
            (each.world_yx(edges), colour)
            for each in self.placements
            for edges, colour in outlines.get(each.entry.path, ())
        ]
        if lines:
            wanted = layer_data.lines_layer(lines, "Adaptive regions")
            wanted.settings["visible"] = is_visible
            self.layers.put(("adaptive", None), wanted)
        else:
            self.layers.keep_only("adaptive")
        return bool(lines)

    def _show_tissue(self) -> None:
        lines = [
            (each.world_yx(each.entry.outline), OUTLINE_COLOURS["Tissue"])
            for each in self.placements
            if each.entry.outline is not None and self._state.look.outline
        ]
        if lines:
            self.layers.put(("tissue", None), layer_data.lines_layer(lines, "Tissue outline"))
        else:
            self.layers.keep_only("tissue")

    def _region_lines(self) -> list[_Lines]:
        annotations = self._state.review.annotations
        if self._regions[0] != (annotations, self.placements):
            lines = [
                (
                    each.world_yx(edges_of(shapely.from_wkt(it.level0_wkt))),
                    OUTLINE_COLOURS[it.role.capitalize()],
                )
                for each in self.placements
                for it in annotations
                if it.slide == each.entry.fingerprint
            ]
            self._regions = (annotations, self.placements), lines
        return self._regions[1]

    def _frame_lines(self) -> Iterator[_Lines]:
        if self._framed and (placement := self.placement_of(self._framed[0])):
            left, top, side = self._framed[1]
            edges = edges_of(shapely.box(left, top, left + side, top + side))
            yield placement.world_yx(edges), OUTLINE_COLOURS["Chosen"]


def dress(viewer: ViewerModel) -> None:
    """White like a light box, with a scale bar."""
    viewer.canvas.background_color_override = "white"
    viewer.canvas.overlays.scale_bar.update({"visible": True, "box": True})


def show_legend(viewer: ViewerModel, text: str) -> None:
    """On the canvas itself, so that every screenshot carries it."""
    look = {"position": "bottom_left", "color": INK, "font_size": 8, "box": True}
    viewer.canvas.overlays.text.update({"text": text, "visible": bool(text), **look})


def _arrangement(placements: list[Placement]) -> list[tuple[object, ...]]:
    return [(each.entry.path, each.left_um, each.size_um) for each in placements]
