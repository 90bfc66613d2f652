"""Draw square windows on a slide's grid, among those that hold enough tissue."""

import numpy as np

from napari_moozy.records import Ints


class Windows:
    """This counts the tissue in every window of a slide, with a summed-area table."""

    def __init__(self, cells: Ints, least_side: int) -> None:
        """Take ``cells`` [patches, 2] as (column, row), and pad the grid to ``least_side``."""
        self._cells = cells
        columns, rows = np.maximum(cells.max(axis=0) + 1, least_side)
        tissue = np.zeros((rows + 1, columns + 1), np.int32)
        tissue[cells[:, 1] + 1, cells[:, 0] + 1] = 1
        self._summed = tissue.cumsum(axis=0).cumsum(axis=1)

    def draw(
        self, side: int, count: int, min_tissue: float, random: np.random.Generator
    ) -> list[tuple[Ints, Ints]]:
        """Give each window's corner cell, and the indices of the patches inside it.

        They meet Equation 11 of the MOOZY paper. If no window does, they are among the fullest.
        """
        summed = self._summed
        tissue = (
            summed[side:, side:]
            - summed[:-side, side:]
            - summed[side:, :-side]
            + summed[:-side, :-side]
        )
        enough = min(tissue.max(), max(1, min_tissue * side**2))
        chosen = random.choice(np.flatnonzero(tissue >= enough), count)
        corners = np.stack(np.unravel_index(chosen, tissue.shape)[::-1], axis=1)
        windows = []
        for corner in corners:
            is_inside = ((self._cells >= corner) & (self._cells < corner + side)).all(axis=1)
            windows.append((corner, np.flatnonzero(is_inside)))
        return windows
