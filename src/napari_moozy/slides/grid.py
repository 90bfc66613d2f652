"""Lay a grid of patches over a slide's tissue."""

import numpy as np
from PIL import Image

from napari_moozy.errors import MoozyError
from napari_moozy.limits import require_patch_count
from napari_moozy.records import PATCH_SIZE, Floats, Ints, Mask, PatchGrid
from napari_moozy.slides.pixel_size import nominal_magnification
from napari_moozy.slides.slide import Slide
from napari_moozy.slides.tissue.survey import Survey

_MIN_TISSUE_SHARE = 0.25
_MAX_PEN_SHARE = 0.4  # The mask of pen has a halo, so this is little of the ink itself.


def patch_grid(slide: Slide, survey: Survey, magnification: int) -> PatchGrid:
    """Choose the whole, non-overlapping patches that are at least a quarter tissue.

    They come in raster order. A slide that is too coarse, or has no tissue, is refused.
    """
    base = nominal_magnification(survey.mpp)
    if base is None or base < magnification:
        fix = "Analyse it at 20x" if base == 20 else "Use a scan at 20x or 40x"
        raise MoozyError(
            f"{slide.path} is too coarse ({survey.mpp:.3g} µm/px) for patches at {magnification}x. "
            f"{fix}, or correct its pixel size if that is wrong."
        )
    side = PATCH_SIZE * base // magnification
    tissue = _shares(survey.tissue, slide.width, slide.height, side)
    pen = _shares(survey.pen, slide.width, slide.height, side)
    is_tissue = (tissue >= _MIN_TISSUE_SHARE) & (pen <= _MAX_PEN_SHARE)
    require_patch_count(slide.path, int(is_tissue.sum()))
    if not is_tissue.any():
        damage = " Some of its tiles are damaged." if slide.pyramid.damaged else ""
        raise MoozyError(
            f"No tissue was found on {slide.path}.{damage} Check that it is an H&E scan with the "
            "right pixel size, raise the tissue sensitivity, or leave it out."
        )
    corners: Ints = np.argwhere(is_tissue)[:, ::-1].astype(np.int64) * side
    return PatchGrid(
        corners, side, PATCH_SIZE, base, magnification, survey.mpp, slide.scan_origin_xy
    )


def _shares(mask: Mask, width: int, height: int, side: int) -> Floats:
    """Give the share of each patch that a mask covers, [rows, columns]."""
    columns, rows = width // side, height // side
    if not columns or not rows:
        return np.zeros((0, 0), np.float32)
    box = (0, 0, columns * side * mask.shape[1] / width, rows * side * mask.shape[0] / height)
    image = Image.fromarray(mask.astype(np.float32))
    return np.asarray(image.resize((columns, rows), Image.Resampling.BOX, box))
