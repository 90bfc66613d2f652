"""Write a slide under its heatmap, as a pyramidal OME-TIFF from the corner of its scan."""

import io
import math
import uuid
from collections.abc import Iterator

import numpy as np
import tifffile

from napari_moozy.export.context import ExportContext
from napari_moozy.heatmaps.legend import OPACITY, colour_line, overlay_colours
from napari_moozy.heatmaps.raster import Raster, coverage, rasterise
from napari_moozy.heatmaps.spreading import spread
from napari_moozy.heatmaps.underlay import STRIPES, Underlay, glass_colour
from napari_moozy.progress import PercentStep
from napari_moozy.records import Pixels, Progress
from napari_moozy.slides.formats.contents import Box, blank

_TILE = 512
_PIXELS_PER_PATCH = 56  # about 2 µm a pixel for patches at 20x
_LONGEST_SIDE = 32_768
_LEVEL_FACTOR = 4


def overlay_tiff_bytes(context: ExportContext, index: int, progress: Progress) -> bytes:
    """Give the OME-TIFF of one slide, drawn a tile at a time."""
    slide = context.slides[index]
    features = context.result.slides[index].features
    grid = features.grid
    frame = context.frame(index)
    height, width = frame.shape
    finest = math.ceil(max(width, height) / _LONGEST_SIDE)
    steps = [max(1, grid.level0_side // _PIXELS_PER_PATCH, finest)]
    while len(steps) < 2 or max(width, height) / steps[-1] > 2 * _TILE:
        steps.append(steps[-1] * _LEVEL_FACTOR)
    raster = rasterise(*spread(features, context.levels[index]))
    colours = overlay_colours(context.legend)(raster.values)
    colours[..., 3] *= OPACITY if slide else 1
    analysed = coverage(features, context.result.slides[index].used)
    underlay = Underlay(analysed, glass_colour(slide.thumbnail(_TILE))) if slide else Underlay(None)

    def tiles(step: int) -> Iterator[Pixels]:
        for cell in Box(0, 0, width, height).cells(_TILE * step, _TILE * step):
            progress(PercentStep(f"Drawing {context.names[index]}"), 100 * cell.top // height, 100)
            box = cell.moved(frame.left, frame.top)
            under = slide.picture(box, (_TILE, _TILE)) if slide else blank(Box(0, 0, _TILE, _TILE))
            yield _blended(underlay.applied(under, (box.left, box.top), step), box, raster, colours)

    words = colour_line(context.legend), STRIPES, context.notice, _placement(frame, steps[0])
    about = {
        "Name": context.names[index],
        "Description": " ".join(words),
        "UUID": f"urn:uuid:{uuid.uuid4()}",  # tifffile's own would hold the machine's address.
        "Creator": context.stamp(index),
        **{f"PhysicalSize{axis}": grid.mpp * steps[0] for axis in "XY" if grid.mpp},
    }
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer, bigtiff=True, ome=True) as tiff:
        for step in steps:
            first = {"subifds": len(steps) - 1, "metadata": about}
            tiff.write(
                tiles(step),
                shape=(math.ceil(height / step), math.ceil(width / step), 3),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                compression="jpeg",
                photometric="rgb",
                maxworkers=1,
                **(first if step == steps[0] else {"subfiletype": 1, "metadata": None}),
            )
    return buffer.getvalue()


def _placement(frame: Box, step: int) -> str:
    return (
        f"A pixel is {step} of the slide's wide. The corner is at x {frame.left}, y {frame.top} of "
        "the slide, where the exported GeoJSON counts from."
    )


def _blended(under: Pixels, box: Box, raster: Raster, colours: np.ndarray) -> Pixels:
    """Blend the raster's RGBA ``colours`` into the tile that shows a level-0 box, in place."""
    centres = (np.arange(_TILE) + 0.5) * box.shape[0] / _TILE
    columns, rows = (
        np.floor((start + centres - origin) / raster.level0_cell).astype(int)
        for start, origin in zip(box[:2], raster.level0_origin_xy, strict=True)
    )
    has_row = (rows >= 0) & (rows < colours.shape[0])
    has_column = (columns >= 0) & (columns < colours.shape[1])
    over = colours[np.ix_(rows[has_row], columns[has_column])]
    part = np.ix_(has_row, has_column)
    under[part] = np.rint(under[part] + over[..., 3:] * (255 * over[..., :3] - under[part]))
    return under
