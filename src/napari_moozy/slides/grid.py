"""Lay a grid of patches over a slide's tissue, as MOOZY's authors do."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from napari_moozy.errors import MoozyError
from napari_moozy.limits import require_patch_count
from napari_moozy.options import MAGNIFICATIONS
from napari_moozy.records import Cutting, Floats, Ints, Mask, PatchGrid
from napari_moozy.slides.pixel_size import nominal_magnification
from napari_moozy.slides.slide import Slide
from napari_moozy.slides.tissue.survey import Survey

_INNER_POINTS = ((0.25, 0.25), (0.75, 0.25), (0.25, 0.75), (0.75, 0.75))  # in patch sides
_MAX_PEN_SHARE = 0.4  # The mask of pen has a halo, so this is little of the ink itself.
_MOST_ENLARGEMENT = 2


def patch_grid(slide: Slide, survey: Survey, cutting: Cutting) -> PatchGrid:
    """Choose the non-overlapping patches that have tissue under any of four inner points.

    They come in raster order, and may overhang the slide's edge. A slide that is too coarse, or
    has no tissue, is refused.
    """
    base = base_magnification(slide.path, survey.mpp, cutting)
    side = round(cutting.patch_size * base / cutting.magnification)
    shape = math.ceil(slide.height / side), math.ceil(slide.width / side)
    corners: Ints = np.indices(shape, np.int64).reshape(2, -1).T[:, ::-1] * side
    is_tissue = touch_tissue(slide, survey, corners, side)
    is_tissue &= _shares(survey.pen, slide, side, shape).ravel() <= _MAX_PEN_SHARE
    require_patch_count(slide.path, int(is_tissue.sum()))
    if not is_tissue.any():
        damage = " Some of its tiles are damaged." if slide.pyramid.damaged else ""
        raise MoozyError(
            f"No tissue was found on {slide.path}.{damage} Check that it is an H&E scan with the "
            "right pixel size, raise the tissue sensitivity, or leave it out."
        )
    scale = cutting.patch_size, base, cutting.magnification, survey.mpp
    return PatchGrid(corners[is_tissue], side, *scale, slide.scan_origin_xy)


def touch_tissue(slide: Slide, survey: Survey, level0_xy: Ints, side: int) -> Mask:
    """Mark the patches that have tissue under any of their four inner points."""
    size = np.array([slide.width, slide.height])
    touching = np.zeros(len(level0_xy), bool)
    for offset in _INNER_POINTS:
        points = level0_xy + np.multiply(offset, side)
        on_slide = ((points >= 0) & (points < size)).all(axis=1)
        columns, rows = (points[on_slide] * survey.tissue.shape[::-1] / size).astype(int).T
        touching[on_slide] |= survey.tissue[rows, columns]
    return touching


def base_magnification(path: Path, mpp: float, cutting: Cutting) -> float:
    """Give the scan's own magnification, or refuse a scan that is too coarse for the patches."""
    base, wanted = nominal_magnification(mpp) or 0, cutting.magnification
    can_be_enlarged = base * _MOST_ENLARGEMENT >= wanted
    if base >= wanted or (can_be_enlarged and cutting.upsample):
        return base
    fixes, settings = [], []
    if finest := max((power for power in MAGNIFICATIONS if power <= base), default=None):
        fixes, settings = [f"analyse it at {finest}x"], ["magnification"]
    if can_be_enlarged:
        fixes, settings = [*fixes, "allow upsampling"], [*settings, "upsample"]
    raise MoozyError(
        f"{path} is too coarse ({mpp:.3g} µm/px) for patches at {wanted}x. "
        f"{', '.join(fixes or ['use a finer scan']).capitalize()}, or correct its pixel size if "
        "that is wrong.",
        settings=settings,
    )


def _shares(mask: Mask, slide: Slide, side: int, shape: tuple[int, int]) -> Floats:
    """Give the share of each patch that a mask covers, [rows, columns]."""
    rows, columns = shape
    right = columns * side * mask.shape[1] / slide.width
    bottom = rows * side * mask.shape[0] / slide.height
    image = Image.fromarray(mask.astype(np.float32))
    padded = image.crop((0, 0, math.ceil(right), math.ceil(bottom)))
    return np.asarray(padded.resize((columns, rows), Image.Resampling.BOX, (0, 0, right, bottom)))
