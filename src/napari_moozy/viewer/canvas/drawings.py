"""Draw the reader's rulers, areas, arrows and notes, with their names and measurements."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely

from napari_moozy.heatmaps.legend import shortened
from napari_moozy.store.review import Drawing
from napari_moozy.viewer.canvas import layer_data
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.canvas.layout import Placement
from napari_moozy.viewer.session.reading.drawings import Drawings

COLOUR, _CHOSEN_COLOUR = "#000000", "#ff6d00"  # Neither is a colour of the stain or of a heatmap.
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
        """This is the name and the measurement, on one line."""
        name = shortened(" ".join(self.drawing.name.split()), _NAME_LETTERS)
        return " ".join(filter(None, (name, self.drawing.measurement(self.slide.entry.mpp))))


class DrawingLayers:
    """This keeps the drawings' layers in step with the session, and finds the one at a point."""

    def __init__(self, canvas: CaseCanvas, drawings: Drawings) -> None:
        self._canvas, self._drawings = canvas, drawings
        self._draft: Placed | None = None
        self._shown: object = None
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
        """Find the drawing whose lines pass nearest to a point, within a reach."""

        def distance(placed: Placed) -> float:
            return shapely.multilinestrings(placed.segments).distance(shapely.Point(world_yx))

        nearest = min(self.placed, key=distance, default=None)
        return nearest if nearest and distance(nearest) <= reach_um else None

    def show_draft(self, draft: Placed | None) -> None:
        """Show a drawing as it is being made or moved, in place of any with its ID."""
        self._draft = draft
        self._show()

    def _show(self) -> None:
        layers, chosen_ids = self._canvas.layers, [self._drawings.chosen_id]
        by_id = {placed.drawing.id: placed for placed in self.placed}
        if self._draft:
            by_id[self._draft.drawing.id] = self._draft
            chosen_ids = [self._draft.drawing.id]
        is_whole = len([*layers.of_role("drawings", "drawing names")]) == 2 * bool(by_id)
        if is_whole and self._shown == (by_id, chosen_ids):
            return
        self._shown = by_id, chosen_ids
        if not by_id:
            layers.keep_only("drawings")
            layers.keep_only("drawing names")
            return
        colours = [_CHOSEN_COLOUR if name in chosen_ids else COLOUR for name in by_id]
        lines = list(zip((placed.segments for placed in by_id.values()), colours, strict=True))
        layers.put(("drawings", None), layer_data.lines_layer(lines, "Drawings"))
        (lines_layer,) = layers.of_role("drawings")
        lines_layer.edge_color = layer_data.lines_layer(lines, "").settings["edge_color"]
        _name(layers, list(by_id.values()), colours)


def _name(layers: Any, drawings: list[Placed], colours: list[str]) -> None:
    """Put a dot at each drawing's first point, and its caption beside that."""
    # As a feature, so that braces in a name are not read as a format.
    features = {"caption": [placed.caption for placed in drawings]}
    text = {"string": {"feature": "caption"}, "color": COLOUR, "size": 11, "anchor": "lower_left"}
    settings = {"name": "Drawings' names", "features": features, "text": text, "size": 1e-3}
    settings |= {"canvas_size_limits": (11, 11), "border_color": "white", "units": ("um", "um")}
    anchors = np.array([placed.world_yx[0] for placed in drawings])
    layers.put(("drawing names", None), layer_data.LayerData(anchors, settings, "points"))
    (layer,) = layers.of_role("drawing names")
    layer.features, layer.face_color = features, colours
