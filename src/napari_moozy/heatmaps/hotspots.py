"""Find the distinct high regions of a case's heatmap, and low ones for contrast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from napari_moozy.records import Floats, PatchGrid, Square

HIGH_COUNT, LOW_COUNT = 12, 4
_SIDE_IN_PATCHES = 3
_MIDDLE = 0.5
_LEAST_GAP_IN_PATCHES = 3.5


@dataclass(frozen=True)
class Hotspot:
    """A hotspot is a square of three by three patches that is high, or low, on a heatmap."""

    slide_index: int
    square: Square
    is_high: bool
    number: int  # from 1, among the high or among the low
    level: float  # the mean of its patches on the colour scale, from 0 to 1


def find_hotspots(grids: Sequence[PatchGrid], levels: Sequence[Floats]) -> list[Hotspot]:
    """List the high ones from the highest, then the low ones from the lowest. No two overlap.

    ``levels`` are each slide's values on the colour scale, NaN for unused patches.
    """
    rows = [np.flatnonzero(np.isfinite(values)) for values in levels]
    if not sum(map(len, rows)):
        return []
    slide = np.repeat(np.arange(len(grids)), [len(used) for used in rows])
    row = np.concatenate(rows)
    places, sums = [], []
    for grid, values, used in zip(grids, levels, rows, strict=True):
        places.append(grid.level0_xy[used] / grid.level0_side)
        sums.append(_around(places[-1], values[used]))
    total, count = np.concatenate(sums, axis=1)
    xy = np.concatenate(places)
    # Drawn towards the middle, or a lone patch at a tissue's edge would beat any region.
    strength = (total - _MIDDLE * count) / (count + 1)
    gap = max(_LEAST_GAP_IN_PATCHES, math.sqrt(len(row)) / 12)

    def near(point: int, reach: float) -> np.ndarray:
        return (slide == slide[point]) & (np.abs(xy - xy[point]).max(axis=1) < reach)

    found = []
    overlapped = np.zeros(len(row), bool)
    for sign, most in ((1, HIGH_COUNT), (-1, LOW_COUNT)):
        is_open = (sign * strength > 0) & ~overlapped
        for number in range(1, most + 1):
            if not is_open.any():
                break
            point = int(np.where(is_open, sign * strength, -1).argmax())
            square = grids[slide[point]].square(int(row[point]), _SIDE_IN_PATCHES)
            level = float(total[point] / count[point])
            found.append(Hotspot(int(slide[point]), square, sign > 0, number, level))
            is_open &= ~near(point, gap)
            overlapped |= near(point, _SIDE_IN_PATCHES)
    return found


def _around(xy: np.ndarray, values: Floats) -> np.ndarray:
    """Give the sum and the count [2, patches] over each patch and those that touch it."""
    first, second = KDTree(xy).query_pairs(_SIDE_IN_PATCHES / 2, np.inf, output_type="ndarray").T
    here, there = np.r_[first, second], np.r_[second, first]
    total = values + np.bincount(here, values[there], len(xy))
    return np.stack([total, 1 + np.bincount(here, minlength=len(xy))])
