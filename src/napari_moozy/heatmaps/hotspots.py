"""Find the distinct high regions of a case's heatmap, and low ones for contrast."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from napari_moozy.records import Floats, PatchGrid, Square

HIGH_COUNT, LOW_COUNT = 12, 4
_SIDES_IN_PATCHES = (3, 1)  # The second is for a case whose tissue fills no larger square.
_MIDDLE = 0.5
_LEAST_GAP_IN_PATCHES = 3.5
_MOST_REFUSALS = 100  # of the high places, and of the low. Each one costs a look at the slide.

IsGlass = Callable[[int, Square], bool]
"""This tells whether a square of the slide with this index is mostly glass."""


@dataclass(frozen=True)
class Hotspot:
    """A hotspot is a square, as a rule of three by three patches, that is high or low on a map."""

    slide_index: int
    square: Square
    is_high: bool
    number: int  # from 1, among the high or among the low
    level: float  # the mean of its patches on the colour scale, from 0 to 1


def find_hotspots(
    grids: Sequence[PatchGrid], levels: Sequence[Floats], is_glass: IsGlass = lambda *_: False
) -> list[Hotspot]:
    """List the high ones from the highest, then the low ones from the lowest. No two overlap.

    ``levels`` are each slide's values on the colour scale, NaN for unused patches.
    """
    if any(np.isfinite(values).any() for values in levels):
        for side in _SIDES_IN_PATCHES:
            found = _of_side(side, grids, levels, is_glass)
            if any(spot.is_high for spot in found) or side == _SIDES_IN_PATCHES[-1]:
                return found
    return []


def _of_side(
    side: int, grids: Sequence[PatchGrid], levels: Sequence[Floats], is_glass: IsGlass
) -> list[Hotspot]:
    rows = [np.flatnonzero(np.isfinite(values)) for values in levels]
    slide = np.repeat(np.arange(len(grids)), [len(used) for used in rows])
    row = np.concatenate(rows)
    places, sums = [], []
    for grid, values, used in zip(grids, levels, rows, strict=True):
        places.append(grid.level0_xy[used] / grid.level0_side)
        sums.append(_around(places[-1], values[used], side))
    total, count = np.concatenate(sums, axis=1)
    is_filled = np.concatenate([_is_filled(counts, side) for _, counts in sums])
    xy = np.concatenate(places)
    # Drawn towards the middle, or a lone patch at a tissue's edge would beat any region.
    strength = (total - _MIDDLE * count) / (count + 1)
    gap = max(_LEAST_GAP_IN_PATCHES, math.sqrt(len(row)) / 12)

    def near(point: int, reach: float) -> np.ndarray:
        is_near_across, is_near_down = (np.abs(xy - xy[point]) < reach).T
        return (slide == slide[point]) & is_near_across & is_near_down

    found = []
    overlapped = np.zeros(len(row), bool)
    for sign, most in ((1, HIGH_COUNT), (-1, LOW_COUNT)):
        is_open = (sign * strength > 0) & is_filled & ~overlapped
        number = refusals = 0
        while is_open.any() and number < most and refusals < _MOST_REFUSALS:
            point = int(np.where(is_open, sign * strength, -1).argmax())
            index = int(slide[point])
            square = grids[index].square(int(row[point]), side)
            if is_glass(index, square):
                is_open[point] = False
                refusals += 1
                continue
            number += 1
            level = float(total[point] / count[point])
            found.append(Hotspot(index, square, sign > 0, number, level))
            is_open &= ~near(point, gap)
            overlapped |= near(point, side)
    return found


def _is_filled(counts: np.ndarray, side: int) -> np.ndarray:
    """Mark the squares that are mostly patches. Where few are, the grid may have been thinned.

    Then it says nothing of the glass, and every square passes.
    """
    is_filled = counts > side**2 / 2
    return is_filled | (2 * is_filled.sum() < len(counts))


def _around(xy: np.ndarray, values: Floats, side: int) -> np.ndarray:
    """Give the sum and the count [2, patches] over the square of ``side`` around each patch."""
    first, second = KDTree(xy).query_pairs(side / 2, np.inf, output_type="ndarray").T
    here, there = np.r_[first, second], np.r_[second, first]
    total = values + np.bincount(here, values[there], len(xy))
    return np.stack([total, 1 + np.bincount(here, minlength=len(xy))])
