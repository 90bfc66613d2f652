"""Move over a case as under a microscope."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from napari.components import ViewerModel
from numpy.typing import ArrayLike

from napari_moozy.records import MPP_AT_1X, Square
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.canvas.layout import Placement

OBJECTIVES = (2, 10, 20, 40)
_READING_OBJECTIVE = 20
_MARGINS = np.array([(56, 12), (36, 12)])  # (y, x) at either end, for the name and the notice
_BELOW_CORNER = 24  # pixels, for the slides' captions


class Camera:
    """This moves the view by microscope magnification. At 20x, a screen pixel is 0.5 µm."""

    def __init__(self, viewer: ViewerModel, canvas: CaseCanvas) -> None:
        self._viewer, self._canvas, self._camera = viewer, canvas, viewer.scene.camera
        self.rotation = canvas.rotation
        self._covered_yx = (0, 0)
        self._fitted: tuple[Sequence[Placement], np.ndarray] | None = None  # and the view of them
        canvas.rearranged.connect(self.show_case)
        viewer.events.reset_view.connect(self._follow_naparis_reset)
        viewer.canvas.events.size.connect(self._fit_again)
        self.rotation.turned.connect(self._fit_again)

    @property
    def magnification(self) -> float:
        """This is the objective that the zoom stands for."""
        return self._camera.zoom * MPP_AT_1X

    @property
    def view_yx(self) -> np.ndarray:
        """These are the four corners of what is shown, clockwise from the screen's top left."""
        height, width = self._viewer.canvas.size
        return self.world_at([(0, 0), (0, width), (height, width), (height, 0)])

    @property
    def current(self) -> Placement | None:
        """This is the slide in the middle of the view."""
        return self.nearest(self._camera.center[-2:])

    @property
    def shows_whole_slides(self) -> bool:
        """The view was fitted to one slide or to all, and has not been moved since."""
        return self._fitted is not None and np.allclose(self._fitted[1], self._view(), rtol=1e-4)

    def world_at(self, screen_yx: ArrayLike) -> np.ndarray:
        """Find what is shown at pixels [..., yx] of the canvas."""
        steps = np.subtract(screen_yx, np.divide(self._viewer.canvas.size, 2)) / self._camera.zoom
        return self.rotation.to_world(steps) + self._camera.center[-2:]

    def screen_at(self, world_yx: ArrayLike) -> np.ndarray:
        """Find the pixels [..., yx] of the canvas at which these points are shown."""
        steps = self.rotation.to_screen(np.subtract(world_yx, self._camera.center[-2:]))
        return steps * self._camera.zoom + np.divide(self._viewer.canvas.size, 2)

    def nearest(self, world_yx: ArrayLike) -> Placement | None:
        """Find the slide that lies at, or nearest to, a point of the canvas."""
        x = np.asarray(world_yx)[-1]

        def distance(slide: Placement) -> float:
            return max(slide.left_um - x, x - slide.left_um - slide.size_um[0])

        return min(self._canvas.placements, key=distance, default=None)

    def magnify(self, objective: float) -> None:
        """Zoom as if to this objective."""
        self._camera.zoom = objective / MPP_AT_1X

    def centre_on(self, world_yx: ArrayLike) -> None:
        """Move the middle of the view to a point of the canvas."""
        self._camera.center = tuple(np.asarray(world_yx))

    def turn_by(self, degrees: float) -> None:
        """Turn the view further clockwise."""
        self.rotation.turn_to(self.rotation.degrees + degrees)

    def match(self, other: "Camera") -> None:
        """Show the place that another camera does, at its power and its angle."""
        self._fitted = None
        self.rotation.turn_to(other.rotation.degrees)
        centre = other.view_yx.mean(axis=0)
        if not np.allclose(centre, self._camera.center[-2:], rtol=0):
            self.centre_on(centre)
        if not np.isclose(other.magnification, self.magnification):
            self.magnify(other.magnification)

    def go_to(self, path: Path, square: Square) -> None:
        """Frame a place on a slide, and show it at reading power."""
        if placement := self._canvas.placement_of(path):
            self._canvas.restore()
            self._canvas.frame(path, square)
            self.centre_on(placement.world_yx(np.add(square[:2], square.side / 2)))
            self.magnify(_READING_OBJECTIVE)

    def show_case(self) -> None:
        """Show all the slides."""
        self._fit(self._canvas.placements)

    def show_slide(self, places_on: int = 0) -> None:
        """Show the whole of the current slide, or of a later or earlier one."""
        placements = self._canvas.placements
        if (current := self.current) is not None:
            self._fit([placements[(placements.index(current) + places_on) % len(placements)]])

    def keep_clear(self, height: int, width: int) -> None:
        """Leave so many pixels of the top right corner free whenever whole slides are shown."""
        if (height, width) != self._covered_yx:
            self._covered_yx = height, width
            self._fit_again()

    def _fit(self, placements: Sequence[Placement]) -> None:
        """Show slides as large as they can be, either beside the covered corner or below it."""
        if not placements:
            return
        corners = self.rotation.to_screen(
            np.concatenate([slide.corners_yx for slide in placements])
        )
        size, (below, beside) = np.array(self._viewer.canvas.size), self._covered_yx
        start, end = _MARGINS[0], size - _MARGINS[1]
        rooms = [(start, end - (0, beside)), (np.maximum(start, (below + _BELOW_CORNER, 0)), end)]
        zooms = [
            (np.maximum(last - first, size / 4) / np.ptp(corners, axis=0)).min()
            for first, last in rooms
        ]
        zoom, room = max(zooms), rooms[int(np.argmax(zooms))]
        middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
        self.centre_on(self.rotation.to_world(middle - (np.mean(room, axis=0) - size / 2) / zoom))
        self._camera.zoom = zoom
        self._fitted = placements, self._view()

    def _view(self) -> np.ndarray:
        return np.array([*self._camera.center[-2:], self._camera.zoom])

    def _fit_again(self) -> None:
        """Keep whole slides in sight, unless the user has moved the view since."""
        if self._fitted and self.shows_whole_slides:
            self._fit(self._fitted[0])

    def _follow_naparis_reset(self) -> None:
        """napari's own fit knows nothing of the angle, nor of the corner."""
        if all(layer in self._canvas.layers for layer in self._viewer.layers):
            self.show_case()
