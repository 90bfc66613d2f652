"""Read a grid's patches in blocks, one block ahead of the caller."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from napari_moozy.records import PATCH_SIZE, Ints, Mask, PatchGrid, Pixels
from napari_moozy.slides.slide import Slide

# Neighbouring patches share tiles, so a block decodes each tile once, not up to four times.
_BLOCK_PATCHES = 8


def read_patches(
    slide: Slide, grid: PatchGrid, wanted: Mask
) -> Generator[tuple[Ints, Pixels], None, None]:
    """Yield (rows of the grid, their pixels [n, 224, 224, 3]) until all wanted rows are read."""
    blocks = _blocks(grid, np.flatnonzero(wanted))
    if not blocks:
        return
    with ThreadPoolExecutor(1, "read-patches") as reader:
        ahead = reader.submit(_read_block, slide, grid, blocks[0])
        for number, rows in enumerate(blocks, start=1):
            pixels = ahead.result()
            if number < len(blocks):
                ahead = reader.submit(_read_block, slide, grid, blocks[number])
            yield rows, pixels


def _blocks(grid: PatchGrid, rows: Ints) -> list[Ints]:
    block_yx = grid.level0_xy[rows, ::-1] // (grid.level0_side * _BLOCK_PATCHES)
    distinct, block_of_row = np.unique(block_yx, axis=0, return_inverse=True)
    return [rows[block_of_row.ravel() == block] for block in range(len(distinct))]


def _read_block(slide: Slide, grid: PatchGrid, rows: Ints) -> Pixels:
    level = slide.levels[slide.level_for(grid.level0_side / PATCH_SIZE)]
    level_size = np.array([level.shape[1], level.shape[0]])
    downsample_xy = np.array([slide.width, slide.height]) / level_size
    side = round(grid.level0_side / downsample_xy.mean())
    corners = np.rint(grid.level0_xy[rows] / downsample_xy).astype(np.int64)
    corners = np.maximum(0, np.minimum(corners, level_size - side))
    (left, top), (right, bottom) = corners.min(axis=0), corners.max(axis=0) + side
    block = np.asarray(level[top:bottom, left:right])
    crops = (block[y : y + side, x : x + side] for x, y in corners - (left, top))
    return np.stack([_resized(crop) for crop in crops])


def _resized(patch: Pixels) -> Pixels:
    size = (PATCH_SIZE, PATCH_SIZE)
    if patch.shape[:2] == size:
        return patch
    return np.asarray(Image.fromarray(patch).resize(size, Image.Resampling.BICUBIC))
