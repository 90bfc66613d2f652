"""Keep a viewer's layers and overlays in step with a case."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from napari.components import ViewerModel
from psygnal import Signal

from napari_moozy.heatmaps.annotations import area_in, edges_of
from napari_moozy.heatmaps.legend import OUTLINE_COLOURS
from napari_moozy.records import MPP_AT_1X, Square
from napari_moozy.viewer.canvas import layer_data
from napari_moozy.viewer.canvas.layer_data import INK
from napari_moozy.viewer.canvas.layers import OwnedLayers
from napari_moozy.viewer.canvas.layout import Placement, place
from napari_moozy.viewer.session.heatmap import Heatmap
from napari_moozy.viewer.session.slides import Slides

_OVERLAYS = ("heatmap", "adaptive", "tissue", "marks")
_FADED_BETWEEN, _FADED_TO = (7, 18), 0.2  # magnifications, and a share of the opacity
_Lines = tuple[np.ndarray, str]  # [segments, 2 ends, world yx], and their colour


class CaseCanvas:
    """This draws the slides, their heatmap, regions and legend, as the session changes."""

    laid_out = Signal()  # The slides have been placed, perhaps anew.

    def __init__(self, viewer: ViewerModel, slides: Slides, heatmap: Heatmap) -> None:
        self._viewer, self._case = viewer, slides.case
        self._slides, self._heatmap = slides, heatmap
        self.layers = OwnedLayers(viewer)
        self.placements: list[Placement] = []
        self._framed: tuple[Path, Square] | None = None
        self._sketch = np.empty((0, 2))
        self._annotation_cache: tuple[object, list[_Lines]] = (None, [])
        self._hidden: list[Any] | None = None
        self._shows_preview = False
        viewer.scene.camera.events.zoom.connect(self._fade)
        case = self._case.events
        for event in (case.entries, case.result, slides.events.uses_icc):
            event.connect(self.show_slides)
        for event in (heatmap.events.style, heatmap.events.overlay, heatmap.events.preview):
            event.connect(self.show_heatmaps)
        case.options.connect(self.show_heatmaps)  # They can make the result out of date.
        case.review.connect(self.show_marks)
        slides.events.shows_outline.connect(self._show_tissue)

    def placement_of(self, path: Path) -> Placement | None:
        """Find where the slide at this path is drawn."""
        return next((slide for slide in self.placements if slide.entry.path == path), None)

    def show_slides(self) -> None:
        """Lay the slides out, with all that lies over them. The view resets if they have moved."""
        before = _arrangement(self.placements)
        self.placements = place(self._case.entries, self._case.names)
        self.layers.keep_only("slide", [slide.entry.path for slide in self.placements])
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
        if self.placements and _arrangement(self.placements) != before:
            _dress(self._viewer)
            self._viewer.reset_view()
        self.laid_out.emit()

    def show_heatmaps(self) -> None:
        """Draw the preview, or else the overlay, with its legend."""
        preview = self._heatmap.preview
        overlay = preview or self._heatmap.overlay
        kind, rasters = (overlay.kind, overlay.rasters) if overlay else ("", {})
        shown = [slide for slide in self.placements if slide.entry.path in rasters]
        self.layers.keep_only("heatmap", [slide.entry.path for slide in shown])
        is_visible = self._heatmap.style.visible and self._hidden is None
        for slide in shown:
            layer = layer_data.heatmap_layer(
                rasters[slide.entry.path], slide, kind, self._opacity()
            )
            layer.settings["visible"] = is_visible
            if preview:
                layer.settings["name"] = f"Preview: {slide.name}"
            if preview and self._shows_preview:  # What the user set on its layer stays.
                del layer.settings["visible"], layer.settings["opacity"]
            self.layers.put(("heatmap", slide.entry.path), layer)
        self._shows_preview = bool(shown and preview)
        legend = self._legend(kind) if shown else ""
        if self._show_adaptive_regions(is_visible):
            legend += "\nGrey lines part the model's regions. Cyan is the region of interest."
        _show_legend(self._viewer, legend if is_visible else "")

    def show_marks(self) -> None:
        """Draw regions, the frame around the chosen place, and an outline that is being drawn."""
        if not self.placements:
            self.layers.keep_only("marks")
            return
        lines = [*self._annotation_lines(), *self._frame_lines()]
        lines.append((np.stack([self._sketch[:-1], self._sketch[1:]], axis=1), INK))
        self.layers.put(("marks", None), layer_data.lines_layer(lines, "Regions and marks"))

    def restore(self) -> None:
        """Bring back slides whose layers were deleted."""
        if len(list(self.layers.of_role("slide"))) < len(self.placements):
            self.show_slides()

    def frame(self, path: Path, square: Square) -> None:
        """Draw a frame around a place on a slide."""
        self._framed = path, square
        self.show_marks()

    def sketch(self, world_yx: np.ndarray) -> None:
        """Draw the outline that the user is making, through these points."""
        self._sketch = world_yx.reshape(-1, 2)
        self.show_marks()

    def hide_overlays(self, hide: bool) -> None:
        """Hide everything over the slides for as long as a key is held, or show it again."""
        if hide == (self._hidden is not None):
            return
        shown = [layer for layer in self.layers.of_role(*_OVERLAYS) if layer.visible]
        layers = self._hidden or shown
        self._hidden = layers if hide else None
        for layer in layers:
            layer.visible = not hide
        self.show_heatmaps()

    def _legend(self, kind: str) -> str:
        if preview := self._heatmap.preview:
            return f"{preview.notice}\n{layer_data.legend_text(preview.model, kind)}"
        assert self._case.result is not None
        text = layer_data.legend_text(self._case.result.provenance.model, kind)
        if self._case.is_current:
            return text
        return f"Out of date: the slides have changed since this analysis.\n{text}"

    def _opacity(self) -> float:
        style, magnification = self._heatmap.style, self._viewer.scene.camera.zoom * MPP_AT_1X
        share = np.interp(magnification, _FADED_BETWEEN, (1, _FADED_TO)) if style.fades else 1
        return style.opacity * float(share)

    def _fade(self) -> None:
        opacity = self._opacity()
        for layer in self.layers.of_role("heatmap"):
            if layer.opacity != opacity:
                layer.opacity = opacity

    def _show_slide(self, placement: Placement) -> None:
        entry, key = placement.entry, ("slide", placement.entry.path)
        icc = self._slides.uses_icc and entry.has_icc_profile
        source = (entry.slide.pyramid, icc) if entry.slide else entry.grid
        if entry.slide and self.layers.holds(key, source):
            self.layers.put(key, layer_data.moved_slide(placement), source)
        else:
            self.layers.put(key, layer_data.base_layer(placement, icc), source)

    def _show_adaptive_regions(self, is_visible: bool) -> bool:
        overlay = None if self._heatmap.preview else self._heatmap.overlay
        outlines = overlay.outlines if overlay else {}
        lines = [
            (slide.world_yx(edges), colour)
            for slide in self.placements
            for edges, colour in outlines.get(slide.entry.path, ())
        ]
        self._show_lines("adaptive", lines, "Adaptive regions", visible=is_visible)
        return bool(lines)

    def _show_tissue(self) -> None:
        lines = [
            (slide.world_yx(slide.entry.outline), OUTLINE_COLOURS["Tissue"])
            for slide in self.placements
            if slide.entry.outline is not None and self._slides.shows_outline
        ]
        self._show_lines("tissue", lines, "Tissue outline")

    def _show_lines(self, role: str, lines: list[_Lines], name: str, **settings: object) -> None:
        if lines:
            layer = layer_data.lines_layer(lines, name)
            layer.settings.update(settings)
            self.layers.put((role, None), layer)
        else:
            self.layers.keep_only(role)

    def _annotation_lines(self) -> list[_Lines]:
        review = self._case.review
        if self._annotation_cache[0] != (review.annotations, self.placements):
            lines = []
            for slide in self.placements:
                for annotation in review.annotations_of(slide.entry.fingerprint):
                    edges = slide.world_yx(edges_of(area_in(annotation)))
                    lines.append((edges, OUTLINE_COLOURS[annotation.role.capitalize()]))
            self._annotation_cache = (review.annotations, self.placements), lines
        return self._annotation_cache[1]

    def _frame_lines(self) -> Iterator[_Lines]:
        if self._framed and (placement := self.placement_of(self._framed[0])):
            left, top, side = self._framed[1]
            edges = edges_of(shapely.box(left, top, left + side, top + side))
            yield placement.world_yx(edges), OUTLINE_COLOURS["Chosen"]


def _dress(viewer: ViewerModel) -> None:
    """Make the canvas white like a light box, with a scale bar."""
    viewer.canvas.background_color_override = "white"
    viewer.canvas.overlays.scale_bar.update({"visible": True, "box": True})


def _show_legend(viewer: ViewerModel, text: str) -> None:
    """Put the legend on the canvas itself, so that every screenshot carries it."""
    look = {"position": "bottom_left", "color": INK, "font_size": 8, "box": True}
    viewer.canvas.overlays.text.update({"text": text, "visible": bool(text), **look})


def _arrangement(placements: list[Placement]) -> list[tuple[object, ...]]:
    return [(slide.entry.path, slide.left_um, slide.size_um) for slide in placements]
