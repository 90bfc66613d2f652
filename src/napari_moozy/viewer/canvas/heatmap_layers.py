"""Draw a heatmap: its colours or its contours, the model's regions, and the tissue beneath."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from napari.components import ViewerModel
from qtpy.QtCore import QTimer

from napari_moozy.heatmaps.underlay import Underlay, glass_colour
from napari_moozy.records import MPP_AT_1X, Pixels
from napari_moozy.viewer.background.main_thread import follow
from napari_moozy.viewer.canvas import layer_data
from napari_moozy.viewer.canvas.layers import OwnedLayers
from napari_moozy.viewer.canvas.layout import Placement
from napari_moozy.viewer.napari_compat import qt_viewer_of, read_again
from napari_moozy.viewer.session.heatmap import OVERLAY, Heatmap
from napari_moozy.viewer.session.overlay import Overlay, PreviewOverlay

_FADED_BETWEEN, _FADED_TO = (7, 18), 0.2  # magnifications, and a share of the opacity
_STRIPE_STRENGTH = 0.85
_PERIOD, _PERIODS_A_SLIDE = 10, 40  # The coarsest picture is often shrunk, so its stripes are wide.


class HeatmapLayers:
    """This keeps the layers of the preview, or else of the overlay, as the style asks."""

    def __init__(self, viewer: ViewerModel, layers: OwnedLayers, heatmap: Heatmap) -> None:
        self._camera, self._layers, self._heatmap = viewer.scene.camera, layers, heatmap
        self._shows_preview = False
        self._under: tuple[Sequence[Placement], Overlay | None] = (), None
        self._camera.events.zoom.connect(self._fade)
        self._soon = QTimer(qt_viewer_of(viewer), singleShot=True, interval=0)
        self._soon.timeout.connect(lambda: self._finish())
        follow(self._soon, heatmap.jobs.changed, self._soon.start)

    @property
    def shown(self) -> Overlay | PreviewOverlay | None:
        """This is what there is to draw, if the reader may see it."""
        heatmap = self._heatmap
        return None if heatmap.case.blinds.heatmap else heatmap.preview or heatmap.overlay

    def show(self, placements: Sequence[Placement], is_visible: bool) -> None:
        """Bring the layers up to date."""
        shown, style = self.shown, self._heatmap.style
        overlay = shown if isinstance(shown, Overlay) else None
        is_preview = isinstance(shown, PreviewOverlay)
        rasters = shown.rasters if shown else {}
        painted = [slide for slide in placements if slide.entry.path in rasters]
        self._layers.keep_only("heatmap", [slide.entry.path for slide in painted])
        for slide in painted:
            assert shown is not None
            raster = rasters[slide.entry.path]
            layer = layer_data.heatmap_layer(
                raster, slide, shown.kind, self._opacity(), style.palette
            )
            layer.settings["visible"] = is_visible and not (overlay and overlay.contours)
            if is_preview:
                layer.settings["name"] = f"Preview: {slide.name}"
            if is_preview and self._shows_preview:  # What the user set on its layer stays.
                del layer.settings["visible"], layer.settings["opacity"]
            self._layers.put(("heatmap", slide.entry.path), layer)
        self._shows_preview = bool(painted and is_preview)
        self._show_lines(painted, overlay, is_visible)
        self._under = placements, overlay if is_visible else None
        self._soon.start()

    def _finish(self) -> None:
        """Do what is slow once after a run of changes, such as those that open another case."""
        placements, overlay = self._under
        for slide in placements:
            self._show_underlay(slide, overlay)
        case, jobs = self._heatmap.case, self._heatmap.jobs
        is_case_coming = case.folder is not None and not case.entries and not jobs.is_idle
        if not (is_case_coming or jobs.is_running(OVERLAY)):  # Or else they will serve that.
            self._layers.drop_spares()

    def _show_lines(
        self, slides: list[Placement], overlay: Overlay | None, is_visible: bool
    ) -> None:
        contours, outlines = (overlay.contours, overlay.outlines) if overlay else ({}, {})
        parts = ("contours", "Contours", contours), ("adaptive", "Adaptive regions", outlines)
        for role, name, by_slide in parts:
            lines = [
                (slide.world_yx(edges), colour)
                for slide in slides
                for edges, colour in by_slide.get(slide.entry.path, ())
            ]
            self._layers.put_lines(role, lines, name, visible=is_visible)

    def _show_underlay(self, slide: Placement, overlay: Overlay | None) -> None:
        style, thumbnail = self._heatmap.style, slide.entry.thumbnail
        layer = self._layers.get(("slide", slide.entry.path))
        if layer is None or thumbnail is None or layer_data.STREAM not in layer.metadata:
            return
        stream = layer.metadata[layer_data.STREAM]
        analysed = overlay.analysed.get(slide.entry.path) if overlay else None
        wanted = analysed and (analysed.key, style.greys_tissue, style.fades, slide.mpp)
        if wanted != stream.change_key:
            underlay = Underlay(analysed, glass_colour(thumbnail), style.greys_tissue)
            stream.change = partial(_changed, underlay, slide.mpp, style.fades) if wanted else None
            stream.change_key = wanted
            read_again(layer)

    def _opacity(self) -> float:
        style = self._heatmap.style
        return style.opacity * (_faded(self._camera.zoom * MPP_AT_1X) if style.fades else 1)

    def _fade(self) -> None:
        opacity = self._opacity()
        for layer in self._layers.of_role("heatmap"):
            if layer.opacity != opacity:
                layer.opacity = opacity


def _faded(magnification: float) -> float:
    return float(np.interp(magnification, _FADED_BETWEEN, (1, _FADED_TO)))


def _changed(
    underlay: Underlay,
    mpp: float,
    fades: bool,
    pixels: Pixels,
    level0_xy: tuple[float, float],
    step: float,
    is_coarsest: bool,
) -> Pixels:
    strength = _STRIPE_STRENGTH * (
        _faded(MPP_AT_1X / (mpp * step)) if fades and not is_coarsest else 1
    )
    period = max(_PERIOD, max(pixels.shape) // _PERIODS_A_SLIDE) if is_coarsest else _PERIOD
    return underlay.applied(pixels, level0_xy, step, strength, period)
