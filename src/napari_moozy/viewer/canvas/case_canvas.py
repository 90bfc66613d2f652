"""Keep a viewer's layers and overlays in step with a case."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from napari.components import ViewerModel
from psygnal import Signal

from napari_moozy.export.places import Place
from napari_moozy.heatmaps.annotations import area_in, edges_of
from napari_moozy.heatmaps.legend import OUTLINE_COLOURS, PLACE_COLOURS
from napari_moozy.map_kinds import map_kind
from napari_moozy.records import Square
from napari_moozy.viewer.canvas import layer_data
from napari_moozy.viewer.canvas.heatmap_layers import HeatmapLayers
from napari_moozy.viewer.canvas.layer_data import INK, Lines
from napari_moozy.viewer.canvas.layers import OwnedLayers
from napari_moozy.viewer.canvas.layout import Placement, place
from napari_moozy.viewer.canvas.rotation import Rotation
from napari_moozy.viewer.canvas.user_layers import UserLayers
from napari_moozy.viewer.canvas.wording import Wording, notices
from napari_moozy.viewer.napari_compat import qt_viewer_of
from napari_moozy.viewer.session.heatmap import Heatmap
from napari_moozy.viewer.session.overlay import PreviewOverlay
from napari_moozy.viewer.session.slides import Slides

_OVERLAYS = (
    "heatmap",
    "contours",
    "adaptive",
    "tissue",
    "marks",
    "captions",
    "drawings",
    "examples",
)
_NUMBER_OFFSET_PIXELS = 6
_UNNAMED = "Unnamed case"
_OUT_OF_DATE = "Out of date: the slides have changed since this analysis."


class CaseCanvas:
    """This draws the slides, their heatmap, regions and name, as the session changes."""

    laid_out = Signal()  # The slides have been placed, perhaps anew.
    rearranged = Signal()  # They lie otherwise than before, so the view must find them again.

    def __init__(self, viewer: ViewerModel, slides: Slides, heatmap: Heatmap) -> None:
        self._viewer, self._case = viewer, slides.case
        self._slides, self._heatmap = slides, heatmap
        self.layers, self.wording = OwnedLayers(viewer), Wording(viewer)
        self.rotation = Rotation(qt_viewer_of(viewer))
        self.placements: list[Placement] = []
        self.caution = ""  # It is written under the name, before the case's own warnings.
        self._heatmap_layers = HeatmapLayers(viewer, self.layers, heatmap)
        self._user_layers = UserLayers(viewer)
        self._framed: tuple[Path, Square] | None = None
        self._sketch = np.empty((0, 2))
        self._annotation_cache: tuple[object, list[Lines]] = (None, [])
        self._captioned_zoom, self._dress = 1.0, (False, True)
        self._hidden: list[Any] | None = None
        case, maps = self._case.events, heatmap.events
        for event in (case.entries, case.result, slides.events.uses_icc):
            event.connect(self.show_slides)
        for event in (maps.style, maps.overlay, maps.preview, maps.tour, case.blinds):
            event.connect(self.show_heatmaps)
        case.connect(self._show_words)  # Much can change the name, or make the result out of date.
        case.review.connect(self.show_marks)
        self._case.started.connect(self._unframe)  # Two cases can have the same slides.
        slides.events.shows_outline.connect(self._show_tissue)
        self.rotation.turned.connect(self._show_captions)
        viewer.scene.camera.events.zoom.connect(self._keep_captions_clear)

    def placement_of(self, path: Path) -> Placement | None:
        """Find where the slide at this path is drawn."""
        return next((slide for slide in self.placements if slide.entry.path == path), None)

    def show_slides(self) -> None:
        """Lay the slides out, with all that lies over them. The view resets if they have moved."""
        before, self.placements = self.placements, place(self._case.entries, self._case.names)
        paths = frozenset(slide.entry.path for slide in self.placements)
        with self.layers.together():
            if before and paths.isdisjoint(slide.entry.path for slide in before):
                self._leave_case()
            self.layers.keep_only("slide", paths)
            for placement in self.placements:
                self._show_slide(placement)
            self._show_tissue()
            self.show_heatmaps()
            self.laid_out.emit()
        self._user_layers.follow(paths)
        if _arrangement(self.placements) != _arrangement(before):
            self.rearranged.emit()

    def show_heatmaps(self) -> None:
        """Draw the preview, or else the overlay with its hotspots, and say what it is."""
        with self.layers.together():
            self._heatmap_layers.show(self.placements, self._shows_heatmap)
            self._show_captions()
            self.show_marks()
        self._show_words()

    def show_marks(self) -> None:
        """Draw regions, the hotspots, the chosen place, and an outline that is being drawn."""
        if not self.placements:
            self.layers.keep_only("marks")
            return
        lines = [*self._annotation_lines()]
        lines += [
            (_box(slide, spot.square), PLACE_COLOURS[spot.kind]) for slide, spot in self._spots()
        ]
        if self._framed and (placement := self.placement_of(self._framed[0])):
            left, top, side = self._framed[1]
            gap = side // 80  # Just outside, so that a hotspot's own box shows within it.
            around = Square(left - gap, top - gap, side + 2 * gap)
            lines.append((_box(placement, around), OUTLINE_COLOURS["Chosen"]))
        lines.append((np.stack([self._sketch[:-1], self._sketch[1:]], axis=1), INK))
        self.layers.put_lines("marks", lines, "Regions and marks")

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

    @property
    def _shows_heatmap(self) -> bool:
        return self._heatmap.style.visible and self._hidden is None

    def _leave_case(self) -> None:
        """None of the slides that were shown is left, so nothing that lay on them may stay."""
        self._framed, self._sketch = None, np.empty((0, 2))
        self._user_layers.put_away()
        self.rotation.turn_to(0)

    def _unframe(self) -> None:
        if self._framed:
            self._framed = None
            self.show_marks()

    def _show_words(self) -> None:
        case, shown = self._case, self._heatmap_layers.shown
        warnings, lines = [self.caution, case.warning or ""], []
        model = case.result.provenance.model if case.result else None
        if isinstance(shown, PreviewOverlay):
            model = shown.model
        is_painted = shown and any(slide.entry.path in shown.rasters for slide in self.placements)
        if shown and model and is_painted and self._shows_heatmap:
            lines = notices(map_kind(shown.kind), model, case.blinds.model)
            if isinstance(shown, PreviewOverlay):
                warnings.append(shown.notice)
            elif not case.is_current:
                warnings.append(_OUT_OF_DATE)
            elif case.result and (sampling := case.result.sampling):
                warnings.append(sampling.notice)
        name = (case.name or _UNNAMED) if case.entries or case.folder else ""
        self.wording.show(name, list(filter(None, warnings)) if name else [], lines)
        dress = bool(name), all(slide.to_scale for slide in self.placements)
        if dress != self._dress:
            self._dress = dress
            _dress(self._viewer, *dress)

    def _spots(self) -> Iterator[tuple[Placement, Place]]:
        """Give the places of the tour, while the map that they are of is shown."""
        heatmap = self._heatmap
        if self._shows_heatmap and not (heatmap.style.instead or heatmap.preview):
            for spot in heatmap.tour.places:
                if slide := self.placement_of(heatmap.tour.slides[spot.slide_index].source.path):
                    yield slide, spot

    def _keep_captions_clear(self) -> None:
        """Their distance from what they name is on the screen, so it has to follow the zoom."""
        has_zoomed = not 0.75 < self._viewer.scene.camera.zoom / self._captioned_zoom < 1.33
        if has_zoomed and list(self.layers.of_role("captions")):
            self._show_captions()

    def _show_captions(self) -> None:
        if not self.placements:
            self.layers.keep_only("captions")
            return
        self._captioned_zoom = zoom = self._viewer.scene.camera.zoom
        numbers, outwards = [], self.rotation.to_world((-1, -1)) * _NUMBER_OFFSET_PIXELS / zoom
        for slide, spot in self._spots():
            corners = _box(slide, spot.square)[:, 0]
            top_left = self.rotation.to_screen(corners).sum(axis=1).argmin()
            numbers.append((corners[top_left] + outwards, spot.label))
        up = self.rotation.to_world((-1, 0))
        self.layers.put(
            ("captions", None), layer_data.captions_layer(self.placements, numbers, up, 1 / zoom)
        )

    def _show_slide(self, placement: Placement) -> None:
        entry, key = placement.entry, ("slide", placement.entry.path)
        icc = self._slides.uses_icc and entry.has_icc_profile
        source = (entry.slide.pyramid, icc) if entry.slide else entry.grid
        if entry.slide and self.layers.holds(key, source):
            self.layers.put(key, layer_data.moved_slide(placement), source)
        else:
            self.layers.put(key, layer_data.base_layer(placement, icc), source)

    def _show_tissue(self) -> None:
        lines = [
            (slide.world_yx(slide.entry.outline), OUTLINE_COLOURS["Tissue"])
            for slide in self.placements
            if slide.entry.outline is not None and self._slides.shows_outline
        ]
        self.layers.put_lines("tissue", lines, "Tissue outline")

    def _annotation_lines(self) -> list[Lines]:
        review = self._case.review
        if self._annotation_cache[0] != (review.annotations, self.placements):
            lines = []
            for slide in self.placements:
                for annotation in review.annotations_of(slide.entry.fingerprint):
                    edges = slide.world_yx(edges_of(area_in(annotation)))
                    lines.append((edges, OUTLINE_COLOURS[annotation.role.capitalize()]))
            self._annotation_cache = (review.annotations, self.placements), lines
        return self._annotation_cache[1]


def _box(slide: Placement, square: Square) -> np.ndarray:
    return slide.world_yx(edges_of(shapely.box(*square.bounds)))


def _dress(viewer: ViewerModel, has_case: bool, is_to_scale: bool) -> None:
    """While a case is open, make the canvas white like a light box, with any true scale bar."""
    viewer.canvas.background_color_override = "white" if has_case else None
    look = {"box": True, "position": "bottom_left", "font_size": 8}
    viewer.canvas.overlays.scale_bar.update(look | {"visible": has_case and is_to_scale})


def _arrangement(placements: list[Placement]) -> list[tuple[object, ...]]:
    return [(slide.entry.path, slide.left_um, slide.size_um) for slide in placements]
