"""Read a grid's patches in blocks, ahead of the caller."""

from collections.abc import Generator
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from napari_moozy.prefetch import prefetched
from napari_moozy.records import PATCH_SIZE, Ints, Mask, PatchGrid, Pixels
from napari_moozy.slides.formats.contents import Box
from napari_moozy.slides.slide import Slide

_BLOCK_PATCHES = 8
"""This is a block's side. Neighbours share tiles, which a block decodes once, not four times."""


class Patches(NamedTuple):
    """This holds the pixels of some rows of a grid."""

    rows: Ints  # of the grid
    pixels: Pixels  # [patches, size, size, 3]
    damaged: Mask  # those that touch a tile that could not be decoded

    def part(self, of_patches: slice) -> "Patches":
        """Give a slice of these patches."""
        return Patches(self.rows[of_patches], self.pixels[of_patches], self.damaged[of_patches])

    def joined(self, other: "Patches") -> "Patches":
        """Give these patches, followed by the others."""
        pairs = zip(self, other, strict=True)
        return Patches._make(np.concatenate([mine, theirs]) for mine, theirs in pairs)


def read_patches(
    slide: Slide, grid: PatchGrid, wanted: Mask, readers: int = 1
) -> Generator[Patches, None, None]:
    """Yield blocks until all wanted rows are read."""
    blocks = _blocks(grid, np.flatnonzero(wanted))
    return prefetched(partial(read_block, slide, grid), blocks, readers, readers)


def read_block(slide: Slide, grid: PatchGrid, rows: Ints, size: int = PATCH_SIZE) -> Patches:
    """Read patches that lie close together, from the coarsest level that is fine enough."""
    level = slide.level_for(grid.level0_side / size)
    whole = slide.pyramid.contents.levels[level].box
    corners = grid.level0_xy[rows]
    exact = np.hstack([corners, corners + grid.level0_side]) / slide.downsamples[level]
    exact = np.clip(exact, 0, whole[2:] * 2)
    boxes = [Box.around(edges) for edges in exact.tolist()]
    block = Box(*np.min(boxes, axis=0)[:2].tolist(), *np.max(boxes, axis=0)[2:].tolist())
    window = slide.pyramid.read(level, block)
    pixels = np.empty((len(rows), size, size, 3), np.uint8)
    for index, box in enumerate(boxes):
        crop = window.pixels[box.within(block)]
        pixels[index] = _resampled(crop, exact[index] - box[:2] * 2, size)
    damaged = [any(not tile.overlap(box).is_empty for tile in window.damaged) for box in boxes]
    return Patches(rows, pixels, np.array(damaged))


def _blocks(grid: PatchGrid, rows: Ints) -> list[Ints]:
    if not len(rows):
        return []
    x, y = (grid.level0_xy[rows] // (grid.level0_side * _BLOCK_PATCHES)).T
    block_of_row = y * (x.max() + 1) + x
    order = np.argsort(block_of_row, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(block_of_row[order])) + 1)


def _resampled(crop: Pixels, exact_box: np.ndarray, size: int) -> Pixels:
    """Resize a patch, whose edges fall between a level's pixels if the downsample is not whole."""
    if crop.shape[:2] == (size, size):
        return crop
    image = Image.fromarray(crop)
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, tuple(exact_box)))
