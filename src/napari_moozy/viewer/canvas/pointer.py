"""What a click or a drag on the slides does while a tool is chosen."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from napari_moozy.heatmaps.annotations import area_of
from napari_moozy.viewer.canvas.camera import Camera
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.session.review import Reviewer
from napari_moozy.viewer.session.search import Explorer
from napari_moozy.viewer.session.state import CaseState

_STEP_PIXELS = 4


class Pointer:
    def __init__(
        self,
        viewer: Any,
        state: CaseState,
        canvas: CaseCanvas,
        camera: Camera,
        explorer: Explorer,
        reviewer: Reviewer,
        say: Callable[[str], object],
    ) -> None:
        self._state, self._canvas, self._camera = state, canvas, camera
        self._explorer, self._reviewer, self._say = explorer, reviewer, say
        viewer.mouse_drag_callbacks.append(self._pressed)

    def patch_under(self, world_yx: Any) -> tuple[Path, int] | None:
        if (placement := self._camera.nearest(world_yx)) is None:
            return None
        path = placement.entry.path
        row = self._explorer.patch_at(path, placement.level0_xy(np.asarray(world_yx)[-2:]))
        return None if row is None else (path, row)

    def _pressed(self, viewer: Any, event: Any) -> Iterator[None]:
        tool, camera = self._state.tool, viewer.scene.camera
        if tool is None or event.button != 1:
            return
        is_drawing, points = tool != "similar", [np.array(event.position[-2:])]
        start, has_moved = np.array(event.pos), False
        camera.mouse_pan = not is_drawing
        try:
            yield
            while event.type == "mouse_move":
                has_moved |= np.abs(event.pos - start).max() > _STEP_PIXELS
                step = np.abs(event.position[-2:] - points[-1]).max() * camera.zoom
                if is_drawing and step > _STEP_PIXELS:
                    points.append(np.array(event.position[-2:]))
                    self._canvas.sketch(np.array(points))
                yield
        finally:
            camera.mouse_pan = True
        if is_drawing:
            self._canvas.sketch(np.empty(0))
            self._drawn(tool, points)
        elif not has_moved and self._state.with_maps:
            patch = self.patch_under(points[0])
            self._say("" if patch else "No patch was analysed there. Click on tissue.")
            if patch:
                self._explorer.find_similar(*patch)

    def _drawn(self, tool: str, points: list[np.ndarray]) -> None:
        if len(points) < 3 or self._state.tool != tool:  # A stray click, or Escape meanwhile.
            return
        areas = {}
        for placement in self._canvas.placements:
            left, top, width, height = placement.level0_box
            drawn = area_of(shapely.Polygon(placement.level0_xy(np.array(points))))
            area = area_of(drawn.intersection(shapely.box(left, top, left + width, top + height)))
            if area.area >= 1:
                areas[placement.entry.path] = area
        self._state.choose(tool=None)
        if tool == "select":
            self._explorer.select_areas(areas)
        else:
            self._reviewer.draw("include" if tool == "include" else "exclude", areas)
