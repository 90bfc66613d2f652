"""Paint one value for each patch onto a small image that lies over the slide."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_moozy.heatmaps.spreading import spread
from napari_moozy.records import Floats, Ints, Mask, PatchFeatures, PatchGrid

_CELLS_PER_PATCH = (8, 4, 2, 1)
_MAX_SIDE = 2048


@dataclass(frozen=True, eq=False)
class Raster:
    """A raster is a heatmap as an image, whose square cells are ``level0_cell`` pixels wide."""

    values: Floats  # [rows, columns], NaN where there is nothing to show
    level0_origin_xy: tuple[int, int]  # the top-left corner of the first cell
    level0_cell: float

    @property
    def key(self) -> tuple[object, ...]:
        """Two rasters have equal keys if they are the same picture in the same place."""
        return self.level0_origin_xy, self.level0_cell, self.values.shape, self.values.tobytes()

    def covers(self, level0_x: np.ndarray, level0_y: np.ndarray) -> Mask:
        """Tell where there is a value [rows, columns], at each crossing of these coordinates."""
        has_value = np.pad(np.isfinite(self.values), 1)
        left, top = self.level0_origin_xy
        columns = np.clip((level0_x - left) // self.level0_cell + 1, 0, has_value.shape[1] - 1)
        rows = np.clip((level0_y - top) // self.level0_cell + 1, 0, has_value.shape[0] - 1)
        return has_value[rows.astype(int)][:, columns.astype(int)]


def rasterise(
    grid: PatchGrid,
    values: Floats,
    smoothing: float = 0.0,
    threshold: float = 0.0,
    signed: bool = False,
) -> Raster:
    """Paint each patch's value onto an image, with the mean where patches overlap.

    ``smoothing`` blurs by so many patch sides. It stays on the patches, and glass does not cool
    their edges. Only what is above ``threshold`` is kept. A ``signed`` map is strong at both ends
    of its scale, so the threshold hides its middle.
    """
    origin = grid.level0_xy.min(axis=0)
    offsets = grid.level0_xy - origin
    extent = int(offsets.max()) + grid.level0_side
    cell = _cell(grid.level0_side, extent, coarse=grid.is_lattice and not smoothing)
    starts = np.rint(offsets / cell).astype(np.int64)
    stops = np.maximum(starts + 1, np.rint((offsets + grid.level0_side) / cell).astype(np.int64))
    columns, rows = stops.max(axis=0)

    used = np.isfinite(values)
    total = _paint(starts[used], stops[used], values[used], (rows, columns))
    count = _paint(starts[used], stops[used], np.ones(used.sum(), np.float32), (rows, columns))
    covered = count > 0
    mean = np.divide(total, count, out=np.zeros_like(total), where=covered)
    if smoothing:
        sigma = smoothing * grid.level0_side / cell
        weight = gaussian_filter(covered.astype(np.float64), sigma, mode="constant")
        np.divide(gaussian_filter(mean, sigma, mode="constant"), weight, out=mean, where=covered)
    image = mean.astype(np.float32)
    strength = np.abs(2 * image - 1) if signed else image
    if threshold:
        covered &= strength > np.float32(threshold)
    image[~covered] = np.nan
    return Raster(image, (int(origin[0]), int(origin[1])), cell)


def rasterise_groups(grid: PatchGrid, groups: Floats) -> Raster:
    """Paint each patch's group. Where patches overlap the commonest wins, as a mean is no group."""
    raster = rasterise(grid, groups)
    if grid.is_lattice and raster.level0_cell == grid.level0_side:
        return raster
    most = np.zeros_like(raster.values)
    for group in np.unique(groups[np.isfinite(groups)]):
        is_in_group = np.where(np.isfinite(groups), groups == group, np.float32("nan"))
        share = rasterise(grid, is_in_group).values
        raster.values[share > most] = group
        np.fmax(most, share, out=most)
    return raster


def coverage(features: PatchFeatures, used: Mask) -> Raster:
    """Paint the used patches, with the tissue that they stand for in a sample. All else is NaN."""
    return rasterise(*spread(features, np.where(used, np.float32(1), np.float32("nan"))))


def _cell(side: int, extent: int, coarse: bool) -> float:
    """Choose a cell's side: a whole patch if ``coarse``, or else as fine as the size allows."""
    choices = (1,) if coarse else _CELLS_PER_PATCH
    fitting = (side / cells for cells in choices if extent * cells / side <= _MAX_SIDE)
    return next(fitting, side * np.ceil(extent / side / _MAX_SIDE))


def _paint(starts: Ints, stops: Ints, values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Sum boxes from their corners, in one pass however many there are."""
    values = values.astype(np.float64)  # With two types, add.at is ten times slower.
    corners = np.zeros((shape[0] + 1, shape[1] + 1))
    np.add.at(corners, (starts[:, 1], starts[:, 0]), values)
    np.add.at(corners, (starts[:, 1], stops[:, 0]), -values)
    np.add.at(corners, (stops[:, 1], starts[:, 0]), -values)
    np.add.at(corners, (stops[:, 1], stops[:, 0]), values)
    return corners.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
