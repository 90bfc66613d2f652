"""Let the patches that touch one have a say in its class, as tissue comes in stretches."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from napari_moozy.records import Floats, Ints, Mask, PatchGrid

_NEIGHBOURS_SHARE = 0.4
"""It is under a half, so that a lone patch with a score above 5/6 keeps its class among any."""
_TOUCHING = 1.5  # patch sides between two centres, which takes in the diagonal
_LINKS: WeakKeyDictionary[PatchGrid, csr_array] = WeakKeyDictionary()  # Every mark needs them.


def touching_pairs(positions: np.ndarray) -> Ints:
    """List the pairs [pairs, 2] of patches that touch, from their positions in patch sides."""
    return KDTree(positions).query_pairs(_TOUCHING, output_type="ndarray")


def with_neighbours(scores: Floats, has_class: Mask, grid: PatchGrid) -> Floats:
    """Blend each patch's scores [patches, classes] with the mean of its classified neighbours'."""
    if not grid.has_coordinates:
        return scores
    if grid not in _LINKS:
        pairs = touching_pairs(grid.level0_xy / grid.level0_side)
        one_way = csr_array((np.ones(len(pairs), np.float32), tuple(pairs.T)), (len(grid),) * 2)
        _LINKS[grid] = one_way + one_way.T
    sums = _LINKS[grid] @ (scores * has_class[:, None])
    counts = sums.sum(axis=1, keepdims=True)  # Each patch's scores add up to 1.
    around = np.divide(sums, counts, out=scores.copy(), where=counts > 0)
    return scores + _NEIGHBOURS_SHARE * (around - scores)
