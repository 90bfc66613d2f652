"""What a click or a drag on the slides does while a tool is chosen."""

from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
import shapely

from napari_moozy.heatmaps.annotations import area_of
from napari_moozy.store.reviews.review import DrawingKind
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.session.review import Reviewing
from napari_moozy.viewer.session.search import Search
from napari_moozy.viewer.session.tissue.marking import Marking

_STEP_PIXELS = 4
_BY_CLICK = ("similar", "click example", "erase example")  # With these, a drag still pans.


def dragged_through(
    viewer: Any, event: Any, on_move: Callable[[np.ndarray], object] | None = None
) -> Generator[None, None, np.ndarray]:
    """Follow a drag in one of napari's callbacks, and give its [points, world yx]; one for a click.

    With ``on_move``, which is given the points so far, the drag does not pan the view.
    """
    camera, points = viewer.scene.camera, [np.array(event.position[-2:])]
    last_pixel = np.array(event.pos)
    camera.mouse_pan = on_move is None
    try:
        yield
        while event.type == "mouse_move":
            if np.abs(event.pos - last_pixel).max() > _STEP_PIXELS:
                last_pixel = np.array(event.pos)
                points.append(np.array(event.position[-2:]))
                if on_move:
                    on_move(np.array(points))
            yield
    finally:
        camera.mouse_pan = True
    if len(points) > 1:  # A measurement ends where the button was let go, and not a step before.
        points.append(np.array(event.position[-2:]))
    return np.array(points)


class Pointer:
    """This turns clicks and drags into searches, selections, regions and examples."""

    def __init__(
        self,
        viewer: Any,
        canvas: CaseCanvas,
        camera: Camera,
        search: Search,
        review: Reviewing,
        marking: Marking,
    ) -> None:
        self._canvas, self._camera = canvas, camera
        self._search, self._review, self._marking = search, review, marking
        viewer.mouse_drag_callbacks.append(self._pressed)

    def patch_under(self, world_yx: Any) -> tuple[Path, int] | None:
        """Give the slide's path and the row of the analysed patch at a point of the canvas."""
        if (placement := self._camera.nearest(world_yx)) is None:
            return None
        path = placement.entry.path
        row = self._search.patch_at(path, placement.level0_xy(np.asarray(world_yx)[-2:]))
        return None if row is None else (path, row)

    def _pressed(self, viewer: Any, event: Any) -> Iterator[None]:
        tool = self._review.tool
        if tool in (None, *get_args(DrawingKind)) or event.button != 1:
            return
        if tool not in _BY_CLICK:
            points = yield from dragged_through(viewer, event, self._canvas.sketch)
            self._canvas.sketch(np.empty(0))
            self._drawn(tool, points)
            return
        points = yield from dragged_through(viewer, event)
        if len(points) == 1 and tool != "similar":
            self._clicked_example(points[0], is_erasing=tool == "erase example")
        elif len(points) == 1 and self._search.case.explorable:
            patch = self.patch_under(points[0])
            self._review.status.say(
                "" if patch else "No patch was analysed there. Click on tissue."
            )
            if patch:
                self._search.find_similar(*patch)

    def _clicked_example(self, world_yx: np.ndarray, is_erasing: bool) -> None:
        if (placement := self._camera.nearest(world_yx)) is None:
            return
        path, point = placement.entry.path, shapely.Point(placement.level0_xy(world_yx))
        if is_erasing:
            self._marking.erase(path, point)
        else:
            self._marking.mark({path: point})

    def _drawn(self, tool: Any, points: np.ndarray) -> None:
        if len(points) < 3 or self._review.tool != tool:  # A stray click, or Escape meanwhile.
            return
        areas = {}
        for placement in self._canvas.placements:
            left, top, width, height = placement.level0_box
            drawn = area_of(shapely.Polygon(placement.level0_xy(points)))
            area = area_of(drawn.intersection(shapely.box(left, top, left + width, top + height)))
            if area.area >= 1:
                areas[placement.entry.path] = area
        if tool == "outline example":  # The tool stays, since a class needs several.
            self._marking.mark(areas)
            return
        self._review.tool = None
        if tool == "select":
            self._search.select_areas(areas)
        else:
            self._review.draw(tool, areas)
