"""Sampling grids are anchored to the slide's origin, so that overlapping windows share nodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .noise import Floats


class Grid(NamedTuple):
    """A grid has a node at every `step_px`-th level-0 pixel. `left` and `top` count nodes."""

    left: int
    top: int
    columns: int
    rows: int
    step_px: int
    mpp: float

    @property
    def step_um(self) -> float:
        """This is the distance between neighbouring nodes."""
        return self.step_px * self.mpp

    @property
    def shape(self) -> tuple[int, int]:
        """A field on this grid is [rows, columns]."""
        return self.rows, self.columns

    def points_um(self) -> tuple[Floats, Floats]:
        """Give the nodes' positions, as a row of x and a column of y."""
        x_um = np.arange(self.left, self.left + self.columns) * self.step_um
        y_um = np.arange(self.top, self.top + self.rows) * self.step_um
        return x_um.astype(np.float32)[None, :], y_um.astype(np.float32)[:, None]

    def padded(self) -> "Grid":
        """Add one node all round, which the optical blur uses up."""
        left, top = self.left - 1, self.top - 1
        return Grid(left, top, self.columns + 2, self.rows + 2, self.step_px, self.mpp)

    def split(self, side: int) -> Iterator[tuple["Grid", tuple[slice, slice]]]:
        """Yield squares of at most `side` nodes, each with its place in a field on this grid."""
        for row in range(0, self.rows, side):
            for column in range(0, self.columns, side):
                size = min(side, self.columns - column), min(side, self.rows - row)
                part = Grid(self.left + column, self.top + row, *size, self.step_px, self.mpp)
                yield part, self.locate(part)

    def locate(self, part: "Grid") -> tuple[slice, slice]:
        """Give the rows and columns of a part of this grid, in a field on it."""
        row, column = part.top - self.top, part.left - self.left
        return slice(row, row + part.rows), slice(column, column + part.columns)

    def coarser(self, factor: int, margin_um: float = 0.0) -> "Grid":
        """Give a grid that surrounds this one, with nodes `factor` times as far apart."""
        spare = int(np.ceil(margin_um / (self.step_um * factor)))
        left, top = self.left // factor - spare, self.top // factor - spare
        right = (self.left + self.columns - 1) // factor + 2 + spare
        bottom = (self.top + self.rows - 1) // factor + 2 + spare
        return Grid(left, top, right - left, bottom - top, self.step_px * factor, self.mpp)

    def enlarge(self, field: Floats, finer: "Grid") -> Floats:
        """Interpolate a field on this grid to every node of a finer grid within it."""
        factor = self.step_px // finer.step_px
        column, x_rest = np.divmod(np.arange(finer.left, finer.left + finer.columns), factor)
        row, y_rest = np.divmod(np.arange(finer.top, finer.top + finer.rows), factor)
        column, row = column - self.left, row - self.top
        wide = field.take(column, 1)
        wide += np.diff(field, axis=1)[:, column] * (x_rest / factor).astype(np.float32)
        full = np.diff(wide, axis=0).take(row, 0)
        full *= (y_rest / factor).astype(np.float32)[:, None]
        full += wide.take(row, 0)
        return full

    def sample(self, field: Floats, x_um: Floats, y_um: Floats) -> Floats:
        """Interpolate a field on this grid at scattered points."""
        x, y = x_um / self.step_um, y_um / self.step_um
        x_floor, y_floor = np.floor(x), np.floor(y)
        x, y = x - x_floor, y - y_floor
        column = np.clip(x_floor.astype(np.intp) - self.left, 0, self.columns - 2)
        row = np.clip(y_floor.astype(np.intp) - self.top, 0, self.rows - 2)
        corner = row * self.columns + column
        upper = field.take(corner) * (1 - x) + field.take(corner + 1) * x
        corner += self.columns
        lower = field.take(corner) * (1 - x) + field.take(corner + 1) * x
        return upper + (lower - upper) * y

    def slope(self, field: Floats) -> tuple[Floats, Floats]:
        """Give a field's change per micrometre along x and along y."""
        return np.gradient(field, self.step_um, axis=1), np.gradient(field, self.step_um, axis=0)
