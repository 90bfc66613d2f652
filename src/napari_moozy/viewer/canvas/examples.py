"""Draw the marks that tissue classes are taught with."""

from typing import get_args

import shapely

from napari_moozy.heatmaps.annotations import edges_of
from napari_moozy.records import SlideResult
from napari_moozy.store.reviews.review import Example
from napari_moozy.tissue_classes.marks import rows_under
from napari_moozy.tissue_classes.names import class_name
from napari_moozy.viewer.canvas.case_canvas import CaseCanvas
from napari_moozy.viewer.canvas.layer_data import INK, Lines
from napari_moozy.viewer.session.review import ExampleTool, Reviewing
from napari_moozy.viewer.session.tissue.classes import TissueClasses

_INSET = 0.14  # of a patch's side


class ExampleLayer:
    """This shows the marks while their classes are shown, or while a tool for them is in hand."""

    def __init__(self, canvas: CaseCanvas, classes: TissueClasses, review: Reviewing) -> None:
        self._canvas, self._classes, self._review = canvas, classes, review
        self._drawn: object = None
        own = classes.case.events, classes.events.mapped, classes.heatmap.events.style
        for event in (canvas.laid_out, review.events.tool, *own):
            event.connect(self._show)

    def _show(self) -> None:
        classes = self._classes
        is_in_use = classes.is_shown or self._review.tool in get_args(ExampleTool)
        wish = None
        if is_in_use and not classes.marking.obstacle:
            marks = classes.marking.marks, classes.case.review.erased_examples, classes.case.result
            wish = marks, classes.colours, self._canvas.placements
        if wish != self._drawn:
            self._drawn = wish
            self._canvas.layers.put_lines("examples", self._lines() if wish else [], "Examples")

    def _lines(self) -> list[Lines]:
        """Give each mark its class's colour, inside a white line that shows on that colour."""
        case, colours, lines = self._classes.case, self._classes.colours, []
        for placement in self._canvas.placements:
            if (slide := case.analysed(placement.entry.path)) is None:
                continue
            marks = case.review.only([slide.source.fingerprint]).examples
            areas = [(mark.tissue_class, _area_of(mark, slide)) for mark in marks]
            held = self._classes.marking.held_marks(placement.entry.path)
            for name, area in [*areas, *((mark.tissue_class, mark.area) for mark in held)]:
                inner = area.buffer(-_INSET * slide.features.grid.level0_side, quad_segs=2)
                colour = colours.get(class_name(name, colours), INK)
                for outline, ink in ((area, "#ffffff"), (inner or area, colour)):
                    lines.append((placement.world_yx(edges_of(outline)), ink))
        return lines


def _area_of(mark: Example, slide: SlideResult) -> shapely.Geometry:
    """Give an outline as it is, and a click as the patch under it."""
    shape, grid = shapely.from_wkt(mark.level0_wkt), slide.features.grid
    if shape.area:
        return shape
    if len(rows := rows_under(shape, slide)):
        return shapely.box(*grid.square(rows[0]).bounds)
    return shape.buffer(grid.level0_side / 2, quad_segs=2)
