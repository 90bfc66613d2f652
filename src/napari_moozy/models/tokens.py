"""Choose the patches that the slide encoder sees, and where it takes them to lie."""

from dataclasses import dataclass

import numpy as np

from napari_moozy.records import Floats, Ints, PatchFeatures, PatchGrid

_LATTICE_TOLERANCE = 0.25


@dataclass(frozen=True, eq=False)
class Tokens:
    """These are the patches that a slide encoder is given, and their positions."""

    rows: Ints  # of the feature file
    positions: Floats  # [tokens, 2], in patch sides

    def in_compact_order(self) -> "Tokens":
        """Put them along a Hilbert curve, so that any run of them is a compact piece of tissue."""
        order = np.argsort(_hilbert_index(self.positions), kind="stable")
        return Tokens(self.rows[order], self.positions[order])


def choose_tokens(features: PatchFeatures, max_patches: int | None) -> Tokens:
    """Take the patches in raster order, less the all-zero background. Thin evenly above a cap."""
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


def _hilbert_index(positions: Floats) -> Ints:
    """Give how far along a Hilbert curve over the tissue each position lies."""
    x, y = positions.astype(np.int64).T
    index = np.zeros(len(positions), np.int64)
    for bit in reversed(range(int(positions.max(initial=0)).bit_length())):
        right, lower = (x >> bit) & 1, (y >> bit) & 1
        index = 4 * index + ((3 * right) ^ lower)
        # In the two upper quarters the curve is mirrored, each about one of its diagonals.
        x, y = np.where(lower, (x, y), np.where(right, (~y, ~x), (y, x)))
    return index
