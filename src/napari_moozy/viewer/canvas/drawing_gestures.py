"""Make, choose and move the reader's drawings with the mouse."""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from napari_moozy.store.reviews.review import LEAST_POINTS, Drawing, DrawingKind
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.canvas.drawings import DrawingLayers, Placed
from napari_moozy.viewer.canvas.pointer import dragged_through
from napari_moozy.viewer.session.reading.drawings import Drawings
from napari_moozy.viewer.session.review import Reviewing

_REACH_PIXELS = 8


class DrawingGestures:
    """A drag with a tool draws. With none, a click chooses a drawing, and a drag then moves it."""

    def __init__(
        self,
        viewer: Any,
        layers: DrawingLayers,
        camera: Camera,
        drawings: Drawings,
        review: Reviewing,
    ) -> None:
        self._layers, self._camera = layers, camera
        self._drawings, self._review = drawings, review
        viewer.mouse_drag_callbacks.append(self._pressed)

    def _pressed(self, viewer: Any, event: Any) -> Iterator[None]:
        tool, start = self._review.tool, np.array(event.position[-2:])
        if event.button != 1:
            return
        if tool in get_args(DrawingKind):
            yield from self._draw(viewer, event, tool)  # type: ignore[arg-type]
        elif tool is None:
            near = self._layers.near(start, _REACH_PIXELS / viewer.scene.camera.zoom)
            # Only the chosen one moves, so that no pan shifts a measurement by accident.
            if near and near.drawing.id == self._drawings.chosen_id:
                yield from self._move(viewer, event, near)
            elif len((yield from dragged_through(viewer, event))) == 1:
                self._drawings.chosen_id = near.drawing.id if near else None

    def _draw(self, viewer: Any, event: Any, kind: DrawingKind) -> Iterator[None]:
        if (slide := self._camera.nearest(event.position[-2:])) is None:
            return

        def draft(path: np.ndarray) -> Placed | None:
            if len(path) < LEAST_POINTS[kind]:
                return None
            points = path if kind == "area" else path[-1:] if kind == "note" else path[[0, -1]]
            return Placed(Drawing("", "", kind, tuple(map(tuple, slide.level0_xy(points)))), slide)

        path = yield from dragged_through(
            viewer, event, lambda to: self._layers.show_draft(draft(to))
        )
        made = draft(path)
        if made and self._review.tool == kind and self._is_on_one_slide(made):
            self._review.tool = None
            self._drawings.add(kind, slide.entry, np.array(made.drawing.level0_xy))
        self._layers.show_draft(None)

    def _move(self, viewer: Any, event: Any, placed: Placed) -> Iterator[None]:
        points, moving = placed.world_yx, np.ones((len(placed.world_yx), 1))
        from_ends = np.hypot(*(points - event.position[-2:]).T) * viewer.scene.camera.zoom
        if len(points) == 2 and from_ends.min() <= _REACH_PIXELS:  # An end moves on its own.
            moving[from_ends.argmax()] = 0

        def draft(path: np.ndarray) -> Placed:
            return placed.at(points + moving * (path[-1] - path[0]))

        path = yield from dragged_through(
            viewer, event, lambda to: self._layers.show_draft(draft(to))
        )
        if len(path) > 1 and self._is_on_one_slide(draft(path)):
            self._drawings.move(np.array(draft(path).drawing.level0_xy))
        self._layers.show_draft(None)

    def _is_on_one_slide(self, placed: Placed) -> bool:
        """Refuse a drawing that reaches another slide, since the gap between them is made up."""
        slides = {self._camera.nearest(point) for point in placed.world_yx}
        if not (is_on_one := slides == {placed.slide}):
            self._drawings.status.say(f"Keep the {placed.drawing.kind} on one slide.")
        return is_on_one
