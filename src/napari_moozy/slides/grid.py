"""Lay a grid of patches over a slide's tissue."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_moozy.errors import MoozyError
from napari_moozy.records import PATCH_SIZE, Ints, Mask, PatchGrid, Progress, no_progress
from napari_moozy.slides.pixel_size import nominal_magnification
from napari_moozy.slides.slide import Slide
from napari_moozy.slides.tissue import find_tissue

MAGNIFICATIONS = (20, 40)
_MIN_TISSUE_SHARE = 0.25
_OVERVIEW_MPP = 8.0
_MAX_OVERVIEW_SIDE = 4096


@dataclass(frozen=True, eq=False)
class Tissue:
    """A slide's tissue, as a mask that spans the whole slide."""

    mask: Mask
    area_mm2: float


def survey_tissue(slide: Slide, progress: Progress = no_progress) -> Tissue:
    mpp = _require_mpp(slide)
    longer_side_um = max(slide.width, slide.height) * mpp
    side = min(_MAX_OVERVIEW_SIDE, math.ceil(longer_side_um / _OVERVIEW_MPP))
    overview = slide.thumbnail(side, progress)
    mask = find_tissue(overview, longer_side_um / max(overview.shape[:2]))
    return Tissue(mask, float(mask.mean()) * slide.width * slide.height * mpp**2 / 1e6)


def patch_grid(slide: Slide, tissue: Tissue, magnification: int) -> PatchGrid:
    """Whole, non-overlapping patches that are at least a quarter tissue, in raster order."""
    mpp = _require_mpp(slide)
    base = nominal_magnification(mpp)
    if base is None or base < magnification:
        fix = "Analyse it at 20x" if base == 20 else "Use a scan at 20x or 40x"
        raise MoozyError(
            f"{slide.path} is too coarse ({mpp:.3g} µm/px) for patches at {magnification}x. "
            f"{fix}, or correct its pixel size if that is wrong."
        )
    side = PATCH_SIZE * base // magnification
    corners = _tissue_cells(tissue.mask, slide.width, slide.height, side) * side
    if not len(corners):
        raise MoozyError(
            f"No tissue was found on {slide.path}. Check that it is an H&E scan with the right "
            "pixel size, or leave it out."
        )
    return PatchGrid(corners, side, PATCH_SIZE, base, magnification, mpp)


def _tissue_cells(mask: Mask, width: int, height: int, side: int) -> Ints:
    """(column, row) of the cells that hold enough tissue."""
    columns, rows = width // side, height // side
    if not columns or not rows:
        return np.empty((0, 2), np.int64)
    box = (0, 0, columns * side * mask.shape[1] / width, rows * side * mask.shape[0] / height)
    share = Image.fromarray(mask.astype(np.float32)).resize(
        (columns, rows), Image.Resampling.BOX, box
    )
    return np.argwhere(np.asarray(share) >= _MIN_TISSUE_SHARE)[:, ::-1].astype(np.int64)


def _require_mpp(slide: Slide) -> float:
    if slide.mpp is None:
        raise MoozyError(
            f"{slide.path} has no usable pixel size. {' '.join(slide.pixel_size.warnings)} Give "
            "it with --mpp: about 0.5 for a 20x scan and 0.25 for 40x."
        )
    return slide.mpp
