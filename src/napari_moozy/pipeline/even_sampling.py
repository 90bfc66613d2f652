"""Sample a slide's patches evenly, and spread the sample's values over the rest."""

import numpy as np
from scipy.spatial import KDTree

from napari_moozy.records import Floats, Ints, PatchGrid


def even_order(grid: PatchGrid) -> Ints:
    """Rows, so that any number of the first ones lie evenly over the tissue.

    The tissue is halved along its longer side again and again, and the halves take turns.
    """
    xy, count = grid.level0_xy, len(grid)
    order, part = np.arange(count), np.zeros(count, np.int64)
    turn, depth = np.zeros(count, np.int64), 0
    while (sizes := np.bincount(part)).max() > 1:
        starts = np.cumsum(sizes) - sizes
        own = xy[order]
        spans = np.maximum.reduceat(own, starts) - np.minimum.reduceat(own, starts)
        along = spans.argmax(axis=1)[part]
        order = order[np.lexsort((own[range(count), 1 - along], own[range(count), along], part))]
        half = np.arange(count) - starts[part] >= (sizes[part] + 1) // 2
        # Alternating, or else the first of every part would be its top left corner.
        turn |= (half ^ (depth // 2 % 2 == 1)).astype(np.int64) << depth
        part, depth = np.unique(2 * part + half, return_inverse=True)[1], depth + 1
    return order[np.argsort(turn, kind="stable")]


def spread(sample: PatchGrid, values: Floats, grid: PatchGrid) -> Floats:
    """Each patch of the grid gets the value of the nearest in the sample."""
    return values[KDTree(sample.level0_xy).query(grid.level0_xy)[1]]
