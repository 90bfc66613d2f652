"""Spread the values of a sample of patches over the tissue between them, for display."""

import math
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from napari_moozy.records import Floats, PatchFeatures, PatchGrid

_REACH_IN_SPACINGS = 1.5  # Further off, as on a fragment that the sample missed, nothing is known.


def spread(
    sample: PatchFeatures, values: Floats, reach: float = _REACH_IN_SPACINGS
) -> tuple[PatchGrid, Floats]:
    """Add the patches that a sample passed over, each with the value of its nearest in the sample.

    ``reach`` counts in the sample's mean spacing.
    A whole slide's grid and values come back as they are.
    """
    grid, others = sample.grid, sample.passed_over_xy
    if others is None:
        return grid, values
    spacing = grid.level0_side * math.sqrt(1 + len(others) / len(grid))
    distances, nearest = KDTree(grid.level0_xy).query(others)
    borrowed = np.where(distances <= reach * spacing, values[nearest], np.nan)
    whole = replace(grid, level0_xy=np.concatenate([grid.level0_xy, others]))
    return whole, np.concatenate([values, borrowed], dtype=np.float32)
