"""Scatter objects, one to a square of an endless lattice, and give the shapes that they make."""

from typing import NamedTuple

import numpy as np

from .noise import Floats, Ints, Noise, ramp


class Sites:
    """One site lies at random in each lattice square that holds or adjoins the given points."""

    def __init__(
        self, noise: Noise, name: str, x_um: Floats, y_um: Floats, spacing_um: float
    ) -> None:
        self._noise, self._name, self.spacing_um = noise, name, spacing_um
        columns, rows = self._square(x_um), self._square(y_um)
        self._left, self._top = int(columns.min()) - 1, int(rows.min()) - 1
        self._columns = int(columns.max()) + 2 - self._left
        count = (int(rows.max()) + 2 - self._top) * self._columns
        row, column = np.divmod(np.arange(count), self._columns)
        row, column = row + self._top, column + self._left
        self.identity: Ints = (row << 32) + column
        self.x_um: Floats = (column.astype(np.float32) + self.draw("x", 0.08, 0.92)) * spacing_um
        self.y_um: Floats = (row.astype(np.float32) + self.draw("y", 0.08, 0.92)) * spacing_um

    def _square(self, position_um: Floats) -> Ints:
        return np.floor(position_um / self.spacing_um).astype(np.intp)

    def draw(self, trait: str, low: float = 0.0, high: float = 1.0) -> Floats:
        """Draw a uniform number for each site, which depends only on the site and the trait."""
        return low + (high - low) * self._noise.uniform(f"{self._name} {trait}", self.identity)

    def around(self, x_um: Floats, y_um: Floats) -> list[Ints]:
        """Give, for each point, the indices of the nine sites around it."""
        home = (self._square(y_um) - self._top) * self._columns + (self._square(x_um) - self._left)
        steps = -1, 0, 1
        return [home + (down * self._columns + right) for down in steps for right in steps]


class Packing(NamedTuple):
    """This holds each point's Voronoi cell, and its distance from that cell's site and wall."""

    site: Ints
    to_site_um: Floats
    to_wall_um: Floats


def pack(sites: Sites, x_um: Floats, y_um: Floats, rounding_um: float) -> Packing:
    """Divide the plane into cells of unequal size with rounded corners, as in a foam."""
    # Weights move the walls off the midlines, so that small cells sit between large ones.
    weight_um2 = sites.draw("weight", 0, 0.2 * sites.spacing_um**2)
    neighbours = sites.around(x_um, y_um)
    site = neighbours[0].copy()
    first, second, third = np.full((3, *site.shape), np.inf, np.float32)
    for index in neighbours:
        power = (x_um - sites.x_um.take(index)) ** 2 + (y_um - sites.y_um.take(index)) ** 2
        power += weight_um2.take(index)
        np.copyto(site, index, where=power < first)
        np.minimum(third, np.maximum(second, power), out=third)
        np.minimum(second, np.maximum(first, power), out=second)
        np.minimum(first, power, out=first)
    to_wall_um = (second - first) / (2 * sites.spacing_um)
    corner = ramp((third - second) / (2 * sites.spacing_um), 4 * rounding_um, 0)
    to_site_um = np.sqrt(np.maximum(first - weight_um2.take(site), 0))
    return Packing(site, to_site_um, to_wall_um - rounding_um * corner**2)


def ellipse_depth_um(
    sites: Sites, x_um: Floats, y_um: Floats, radius_um: Floats, max_stretch: float
) -> Floats:
    """Give the depth within the nearest of the sites' ellipses. A radius of 0 means none."""
    floor_um = -0.3 * sites.spacing_um
    depth_um = np.full(np.broadcast_shapes(x_um.shape, y_um.shape), floor_um, np.float32)
    angle = sites.draw("angle", 0, np.pi)
    stretch = 1 + (max_stretch - 1) * sites.draw("stretch") ** 2
    cos, sin = np.cos(angle), np.sin(angle)
    # Sites are few, so each visits only the rows and columns that it can reach.
    x_um, y_um = np.broadcast_arrays(x_um, y_um)
    x_low, x_high, y_low, y_high = x_um.min(0), x_um.max(0), y_um.min(1), y_um.max(1)
    for site in np.flatnonzero(radius_um > 0):
        site_x_um, site_y_um = sites.x_um[site], sites.y_um[site]
        reach_um = min((radius_um[site] - floor_um) * stretch[site], sites.spacing_um)
        columns = np.flatnonzero((x_high > site_x_um - reach_um) & (x_low < site_x_um + reach_um))
        rows = np.flatnonzero((y_high > site_y_um - reach_um) & (y_low < site_y_um + reach_um))
        if not (columns.size and rows.size):
            continue
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        right, down = x_um[box] - site_x_um, y_um[box] - site_y_um
        along = (right * cos[site] + down * sin[site]) / stretch[site]
        across = down * cos[site] - right * sin[site]
        within_um = radius_um[site] - np.sqrt(along**2 + across**2)
        # Nothing may outreach the spacing, or windows that lack this site would miss it.
        limit_um = floor_um + 0.99 * sites.spacing_um - np.sqrt(right**2 + down**2)
        np.maximum(depth_um[box], np.minimum(within_um, limit_um), out=depth_um[box])
    return depth_um
