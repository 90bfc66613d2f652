"""Square windows on a slide's lattice, drawn among those that hold enough tissue."""

import numpy as np

from napari_moozy.records import Ints


class Windows:
    def __init__(self, cells: Ints, least_side: int) -> None:
        """``cells`` [patches, 2] are (column, row). A small slide is padded to ``least_side``."""
        self._cells = cells
        columns, rows = np.maximum(cells.max(axis=0) + 1, least_side)
        tissue = np.zeros((rows + 1, columns + 1), np.int32)
        tissue[cells[:, 1] + 1, cells[:, 0] + 1] = 1
        self._summed = tissue.cumsum(axis=0).cumsum(axis=1)

    def draw(
        self, side: int, count: int, min_tissue: float, random: np.random.Generator
    ) -> list[tuple[Ints, Ints]]:
        """(corner, the patches inside) of each. Where none has enough, among the fullest."""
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
        return [
            (
                corner,
                np.flatnonzero(((self._cells >= corner) & (self._cells < corner + side)).all(1)),
            )
            for corner in corners
        ]
