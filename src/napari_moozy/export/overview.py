"""Draw a slide's bare tissue, and the readers' drawings on it."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from napari_moozy.export.context import ExportContext
from napari_moozy.export.overlay import LABEL_PLATE, add_scale_bar
from napari_moozy.export.record import NumberedDrawing
from napari_moozy.records import Square
from napari_moozy.slides.formats.contents import Box

_OVERVIEW_INCHES, _CLOSE_UP_INCHES = 8.0, 2.6
_PIXELS_AN_INCH = 175
_LEAST_PATCHES = 2  # across a close-up, so that a note has its surroundings
# Yellow with a dark edge shows on glass, on eosin and on haematoxylin.
_INK: dict[str, Any] = {
    "color": "#ffe600",
    "path_effects": [withStroke(linewidth=4, foreground="black")],
}


def overview_figure(
    context: ExportContext, index: int, drawings: Sequence[NumberedDrawing] = ()
) -> Figure:
    """Draw a whole slide with no heatmap, and with these drawings under their numbers."""
    frame = context.frame(index)
    height, width = np.multiply(frame.shape, _OVERVIEW_INCHES / max(frame.shape))
    figure = Figure((max(width, 6.0), max(height, 1.0) + 0.5), layout="constrained")
    axes = figure.add_subplot()
    axes.set_title(textwrap.fill(context.names[index], 60), parse_math=False)
    _draw_tissue(axes, context, index, frame, _OVERVIEW_INCHES)
    for numbered in drawings:
        _draw(axes, numbered)
        first = numbered.drawing.level0_xy[0]
        axes.annotate(numbered.label, first, (5, 5), textcoords="offset points", bbox=LABEL_PLATE)
    return figure


def close_up_figure(context: ExportContext, numbered: NumberedDrawing) -> Figure:
    """Draw one drawing on the tissue around it."""
    left, top, right, bottom = numbered.drawing.shape.bounds
    patch = context.result.slides[numbered.slide_index].features.grid.level0_side
    side = round(max(1.4 * (right - left), 1.4 * (bottom - top), _LEAST_PATCHES * patch))
    square = Square(round((left + right - side) / 2), round((top + bottom - side) / 2), side)
    figure = Figure((_CLOSE_UP_INCHES, _CLOSE_UP_INCHES))
    axes = figure.add_axes((0, 0, 1, 1), frame_on=False)
    _draw_tissue(axes, context, numbered.slide_index, Box(*square.bounds), _CLOSE_UP_INCHES)
    _draw(axes, numbered)
    return figure


def _draw_tissue(axes: Axes, context: ExportContext, index: int, box: Box, inches: float) -> None:
    if slide := context.slides[index]:
        downsample = max(1.0, max(box.shape) / (inches * _PIXELS_AN_INCH))
        height, width = (max(1, round(side / downsample)) for side in box.shape)
        extent = box.left, box.right, box.bottom, box.top
        axes.imshow(slide.picture(box, (width, height)), extent=extent)
    axes.set(xlim=(box.left, box.right), ylim=(box.bottom, box.top), xticks=[], yticks=[], aspect=1)
    if mpp := context.result.slides[index].features.grid.mpp:
        add_scale_bar(axes, box.shape[1], box.shape[0], mpp)


def _draw(axes: Axes, numbered: NumberedDrawing) -> None:
    drawing = numbered.drawing
    if drawing.kind == "area":
        for ring in shapely.get_rings(shapely.get_parts(drawing.shape)):
            axes.plot(*ring.xy, linewidth=2, **_INK)
    elif drawing.kind == "arrow":
        tail, head = drawing.level0_xy[0], drawing.level0_xy[-1]
        arrow = {"arrowstyle": "-|>", "linewidth": 2, "shrinkA": 0, "shrinkB": 0, **_INK}
        axes.annotate("", head, tail, arrowprops=arrow)
    else:
        size = 7 if drawing.kind == "note" else 3
        axes.plot(*np.transpose(drawing.level0_xy), "o-", linewidth=2, markersize=size, **_INK)
