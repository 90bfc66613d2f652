"""Cut a slide into fixed windows, and find those that each patch may join. Nothing is learned."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from napari_moozy.models.tokens import Tokens, choose_tokens
from napari_moozy.records import Floats, Ints, Mask, PatchFeatures, PatchGrid

_DISTANCES_AT_ONCE = 2**20


class Subregions(NamedTuple):
    """These are the paper's subregions, called windows here, and each patch's K candidates."""

    window: Ints  # [patches]: its own, numbered in raster order
    candidates: Ints  # [patches, K]: the windows that it may join
    inclusion: Floats  # [patches, K]: how near it is to each, from 0 to 1
    is_offered: Mask  # [patches, K]; a small slide has fewer than K windows
    windows: list[int]  # of each slide


def cells_of(grid: PatchGrid) -> Floats:
    """Give each patch's grid cell [patches, 2]: its level-0 corner, floor-divided by its side."""
    return (grid.level0_xy // grid.level0_side).astype(np.float32)


def choose_cells(features: PatchFeatures, max_patches: int | None) -> Tokens:
    """Choose the patches as for any slide encoder, with their grid cells as positions."""
    tokens = choose_tokens(features, max_patches)
    return replace(tokens, positions=cells_of(features.grid)[tokens.rows])


def subregions(cells: Floats, lengths: Sequence[int], side: int, count: int) -> Subregions:
    """Find the windows of ``side`` cells, and each patch's ``count`` nearest by soft inclusion.

    Soft inclusion is one minus a patch's distance to the window's corner over the farthest patch's.
    Slides lie end to end, and their windows are numbered on from one to the next.
    """
    slides = []
    windows: list[int] = []
    for slide in np.split(cells, np.cumsum(lengths)[:-1]):
        window, candidates, *others = _of_slide(slide - slide.min(axis=0), side, count)
        first = sum(windows)
        slides.append((window + first, candidates + first, *others))
        windows.append(int(window.max()) + 1)
    window, candidates, inclusion, is_offered = map(np.concatenate, zip(*slides, strict=True))
    return Subregions(window, candidates, inclusion, is_offered, windows)


def _of_slide(cells: Floats, side: int, count: int) -> tuple[Ints, Ints, Floats, Mask]:
    x, y = (cells // side).astype(np.int64).T
    across = x.max() + 1
    numbers, window = np.unique(y * across + x, return_inverse=True)
    anchors = side * np.stack([numbers % across, numbers // across], axis=1)
    step = max(1, _DISTANCES_AT_ONCE // len(anchors))
    chunks = [slice(start, start + step) for start in range(0, len(cells), step)]
    farthest = np.full(len(anchors), 1e-6)
    for rows in chunks:
        np.maximum(farthest, cdist(cells[rows], anchors).max(axis=0), out=farthest)

    candidates, inclusion = np.zeros((len(cells), count), np.int64), np.zeros((len(cells), count))
    for rows in chunks:
        nearness = 1 - cdist(cells[rows], anchors) / farthest
        every = np.arange(len(nearness))
        for place in range(min(count, len(anchors))):
            candidates[rows, place] = best = nearness.argmax(axis=1)  # Ties go to the lowest.
            inclusion[rows, place] = nearness[every, best]
            nearness[every, best] = -1
    is_offered = np.tile(np.arange(count) < len(anchors), (len(cells), 1))
    return window, candidates, inclusion.astype(np.float32), is_offered
