"""Rasterise thousands of small elliptical bodies at once."""

import numpy as np

from .cells import Cells
from .grid import Grid
from .noise import Floats, Ints, ramp

_EDGE_UM = 0.8
_MAX_BULGE = 1.15


def stamp(kinds: list[Cells], pixels: Grid) -> tuple[Floats, Floats]:
    """Give each pixel's coverage by any body, and its density of stain.

    Overlaps take the maximum, which unlike a sum of floats does not depend on the order.
    """
    size = pixels.rows * pixels.columns
    coverage, density = np.zeros(size, np.float32), np.zeros(size, np.float32)
    for cells in kinds:
        column = np.floor(cells.x_um / pixels.mpp).astype(np.intp) - pixels.left
        row = np.floor(cells.y_um / pixels.mpp).astype(np.intp) - pixels.top
        reach_um = cells.radius_um * np.sqrt(cells.stretch) * _MAX_BULGE
        reach_px = 2 * np.ceil(reach_um / pixels.mpp / 2 + 0.25).astype(np.intp)
        visible = (column + reach_px >= 0) & (column - reach_px < pixels.columns)
        visible &= (row + reach_px >= 0) & (row - reach_px < pixels.rows)
        for reach in np.unique(reach_px[visible]):
            chosen = np.flatnonzero(visible & (reach_px == reach))
            offsets = np.arange(-reach, reach + 1)
            columns = column[chosen, None, None] + offsets[None, None, :]
            rows = row[chosen, None, None] + offsets[None, :, None]
            places = columns + pixels.left, rows + pixels.top
            cover, stain = _sprites(cells, chosen, *places, pixels.mpp)
            inked = (cover > 0) & ((columns >= 0) & (columns < pixels.columns))
            inked &= (rows >= 0) & (rows < pixels.rows)
            index = (rows * pixels.columns + columns)[inked]
            np.maximum.at(coverage, index, cover[inked])
            np.maximum.at(density, index, stain[inked])
    return coverage.reshape(pixels.shape), density.reshape(pixels.shape)


def _sprites(
    cells: Cells, chosen: Ints, columns: Ints, rows: Ints, mpp: float
) -> tuple[Floats, Floats]:
    def per_cell(values: Floats) -> Floats:
        return values[chosen, None, None].astype(np.float32)

    right_um = (columns * mpp - per_cell(cells.x_um)).astype(np.float32)
    down_um = (rows * mpp - per_cell(cells.y_um)).astype(np.float32)
    radius_um, root_stretch = per_cell(cells.radius_um), np.sqrt(per_cell(cells.stretch))
    cos, sin = np.cos(per_cell(cells.angle)), np.sin(per_cell(cells.angle))
    per_length, per_width = 1 / (radius_um * root_stretch), root_stretch / radius_um
    along = right_um * (cos * per_length) + down_um * (sin * per_length)
    across = down_um * (cos * per_width) - right_um * (sin * per_width)
    # Bending and tapering turn ellipses into beans, pears and commas.
    lumpiness = per_cell(cells.lumpiness)
    across += 3 * lumpiness * (along**2 - 0.3)
    across *= 1 + 2 * lumpiness * along
    squared = along**2 + across**2
    cover = ramp((1 - np.sqrt(squared)) / per_width, -_EDGE_UM / 2, _EDGE_UM / 2)
    # Cleared chromatin leaves a dark membrane and shows the nucleolus.
    nucleolus = ramp((along - 3 * lumpiness) ** 2 + (across - 0.15) ** 2, 0.1, 0.02)
    shade = 1 + per_cell(cells.clearing) * (2 * nucleolus - ramp(squared, 0.9, 0.4))
    return cover, cover * shade * per_cell(cells.density)
