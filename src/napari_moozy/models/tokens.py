"""Choose the patches that the slide encoder sees, and where it takes them to lie."""

from dataclasses import dataclass

import numpy as np

from napari_moozy.records import Floats, Ints, PatchFeatures, PatchGrid

_LATTICE_TOLERANCE = 0.25


@dataclass(frozen=True, eq=False)
class Tokens:
    """These are the patches that a slide encoder is given, and their positions."""

    rows: Ints  # of the feature file, in raster order
    positions: Floats  # [tokens, 2], in patch sides


def choose_tokens(features: PatchFeatures, max_patches: int | None) -> Tokens:
    """Take every patch but the all-zero ones, which are background; thin evenly above a cap."""
    positions = patch_positions(features.grid)
    raster = np.lexsort((positions[:, 0], positions[:, 1]))
    rows = raster[np.asarray(features.values.any(axis=1))[raster]]
    if max_patches is not None and len(rows) > max_patches:
        rows = rows[np.arange(max_patches) * len(rows) // max_patches]
    return Tokens(rows, positions[rows])


def patch_positions(grid: PatchGrid) -> Floats:
    """Give each patch's position [patches, 2], in patch sides.

    Patches on one lattice get its cells, as in equation 10 of the MOOZY paper. Others keep their
    true places.
    """
    true = (grid.level0_xy - grid.level0_xy.min(axis=0)) / grid.level0_side
    cells = np.floor(true + 0.5)
    on_lattice = np.abs(true - cells).max() <= _LATTICE_TOLERANCE
    if on_lattice and len(np.unique(cells, axis=0)) == len(cells):
        return cells.astype(np.float32)
    return true.astype(np.float32)
