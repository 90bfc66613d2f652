"""Patches that touch look alike. So they get a say in each other's class, and test nothing."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from napari_moozy.records import Floats, Ints, Mask, PatchGrid
from napari_moozy.store.classifier import Examples

_NEIGHBOURS_SHARE = 0.4
"""It is under a half, so that a lone patch with a score above 5/6 keeps its class among any."""
TOUCHING = 1.5  # patch sides between two centres, which takes in the diagonal
_LINKS: WeakKeyDictionary[PatchGrid, csr_array] = WeakKeyDictionary()  # Every mark needs them.


def _touching_pairs(positions: np.ndarray) -> Ints:
    """List the pairs [pairs, 2] of patches that touch, from their positions in patch sides."""
    return KDTree(positions).query_pairs(TOUCHING, output_type="ndarray")


def linked(pairs: Ints, count: int) -> Ints:
    """Number ``count`` things so that those which ``pairs`` join, by any path, share a number."""
    links = csr_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    return connected_components(links, directed=False)[1]


def separate_marks(examples: Examples) -> Ints:
    """Give each example a number that is the same for all marks of a class that touch."""
    names, groups = np.unique(examples.group, return_inverse=True)
    pairs = _touching_pairs(examples.position)  # A classifier may have been added to later.
    for fact in (examples.slide, examples.tissue_class):
        pairs = pairs[fact[pairs[:, 0]] == fact[pairs[:, 1]]]
    return linked(groups[pairs], len(names))[groups]


def with_neighbours(scores: Floats, has_class: Mask, grid: PatchGrid) -> Floats:
    """Blend each patch's scores [patches, classes] with the mean of its classified neighbours'."""
    if not grid.has_coordinates:
        return scores
    if grid not in _LINKS:
        pairs = _touching_pairs(grid.level0_xy / grid.level0_side)
        one_way = csr_array((np.ones(len(pairs), np.float32), tuple(pairs.T)), (len(grid),) * 2)
        _LINKS[grid] = one_way + one_way.T
    sums = _LINKS[grid] @ (scores * has_class[:, None])
    counts = sums.sum(axis=1, keepdims=True)  # Each patch's scores add up to 1.
    around = np.divide(sums, counts, out=scores.copy(), where=counts > 0)
    return scores + _NEIGHBOURS_SHARE * (around - scores)
