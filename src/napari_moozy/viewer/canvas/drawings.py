"""Draw the reader's rulers, areas, arrows and notes, with their names and measurements."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from napari_moozy.heatmaps.legend import shortened
from napari_moozy.store.reviews.review import Drawing
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.canvas.layout import Placement
from napari_moozy.viewer.canvas.tags import Tag, Tags
from napari_moozy.viewer.session.reading.drawings import Drawings

_COLOUR, _CHOSEN_COLOUR = "#000000", "#ff6d00"  # Neither is a colour of the stain or of a heatmap.
_HEAD_SHARE, _TICK_SHARE = 0.18, 0.04  # of an arrow's length, and of a ruler's
_NAME_LETTERS = 40


class Placed(NamedTuple):
    """This is a drawing, and where its slide lies."""

    drawing: Drawing
    slide: Placement

    @property
    def world_yx(self) -> np.ndarray:
        """These are the drawing's points on the canvas."""
        return self.slide.world_yx(self.drawing.level0_xy)

    @property
    def anchor_yx(self) -> np.ndarray:
        """The caption goes here. A ruler's is in its middle, so that both ends can be seen."""
        return self.world_yx.mean(axis=0) if self.drawing.kind == "ruler" else self.world_yx[0]

    def at(self, world_yx: np.ndarray) -> "Placed":
        """Give the drawing with its points at other places on the canvas."""
        points = tuple(map(tuple, self.slide.level0_xy(world_yx).tolist()))
        return Placed(replace(self.drawing, level0_xy=points), self.slide)

    @property
    def segments(self) -> np.ndarray:
        """These are the lines [segments, 2 ends, world yx] that picture it."""
        points, kind = self.world_yx, self.drawing.kind
        if kind in ("area", "note"):
            return np.stack([points, np.roll(points, -1, axis=0)], axis=1)
        start, end = points[0], points[-1]
        along = end - start
        across = np.array([along[1], -along[0]])
        if kind == "ruler":
            ends = [(at - _TICK_SHARE * across, at + _TICK_SHARE * across) for at in (start, end)]
        else:
            ends = [(end, end - _HEAD_SHARE * (along + side * across / 2)) for side in (-1, 1)]
        return np.array([(start, end), *ends])

    @property
    def caption(self) -> str:
        """This is the name and the measurement, on one line. A note's points at its place."""
        name = shortened(" ".join(self.drawing.name.split()), _NAME_LETTERS)
        if self.drawing.kind == "note":
            return f"↖ {name}"
        return " ".join(filter(None, (name, self.drawing.measurement(self.slide.entry.mpp))))


class DrawingLayers:
    """This keeps the drawings' layers in step with the session, and finds the one at a point."""

    def __init__(self, canvas: CaseCanvas, tags: Tags, drawings: Drawings) -> None:
        self._canvas, self.tags, self._drawings = canvas, tags, drawings
        self._draft: Placed | None = None
        case = drawings.case.events
        for event in (canvas.laid_out, case.review, case.reader, case.study, drawings.events):
            event.connect(self._show)

    @property
    def placed(self) -> list[Placed]:
        """These are the reader's drawings on the slides that are shown."""
        listed = self._drawings.listed
        slides = (self._canvas.placement_of(entry.path) for _, entry in listed)
        pairs = zip(listed, slides, strict=True)
        return [Placed(drawing, slide) for (drawing, _), slide in pairs if slide]

    def near(self, world_yx: np.ndarray, reach_um: float) -> Placed | None:
        """Find the drawing whose tag covers a point, or whose lines pass within a reach of it."""
        tagged = self.tags.key_at(world_yx)

        def distance(placed: Placed) -> float:
            if placed.drawing.id == tagged:
                return 0
            return shapely.multilinestrings(placed.segments).distance(shapely.Point(world_yx))

        nearest = min(self.placed, key=distance, default=None)
        return nearest if nearest and distance(nearest) <= reach_um else None

    def show_draft(self, draft: Placed | None) -> None:
        """Show a drawing as it is being made or moved, in place of any with its ID."""
        self._draft = draft
        self._show()

    def _show(self) -> None:
        by_id = {placed.drawing.id: placed for placed in self.placed}
        if self._draft:
            by_id[self._draft.drawing.id] = self._draft
        chosen = self._draft.drawing.id if self._draft else self._drawings.chosen_id
        colours = {name: _CHOSEN_COLOUR if name == chosen else _COLOUR for name in by_id}
        lines = [(placed.segments, colours[name]) for name, placed in by_id.items()]
        self._canvas.layers.put_lines("drawings", lines, "Drawings")
        layer = next(self._canvas.layers.of_role("drawings"), None)
        if layer is not None:
            layer.events.visible.connect(self._show)
        is_visible = layer is not None and layer.visible
        captioned = (pair for pair in by_id.items() if is_visible and pair[1].caption)
        self.tags.show(
            {
                name: Tag(placed.anchor_yx, placed.caption, colours[name])
                for name, placed in captioned
            }
        )
