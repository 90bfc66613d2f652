"""Order a slide's patches so that the first of them are always an even sample."""

import numpy as np

from napari_moozy.records import Ints, PatchGrid


def even_order(grid: PatchGrid) -> Ints:
    """Order a grid's rows so that any number of the first ones lie evenly over the tissue.

    The tissue is halved along its longer side again and again, and the halves take turns.
    """
    rows = order = np.arange(len(grid), dtype=np.int64)
    part = np.zeros_like(rows)
    turn = np.zeros_like(rows)
    depth = 0
    while (sizes := np.bincount(part)).max() > 1:
        starts = np.cumsum(sizes) - sizes
        xy = grid.level0_xy[order]
        spans = np.maximum.reduceat(xy, starts) - np.minimum.reduceat(xy, starts)
        along = spans.argmax(axis=1)[part]
        order = order[np.lexsort((xy[rows, 1 - along], xy[rows, along], part))]
        half = rows - starts[part] >= (sizes[part] + 1) // 2
        # Alternating, or else the first of every part would be its top left corner.
        turn |= (half ^ (depth // 2 % 2 == 1)).astype(np.int64) << depth
        part = np.unique(2 * part + half, return_inverse=True)[1]
        depth += 1
    return order[np.argsort(turn, kind="stable")]
