"""Find marker ink on an overview image, by the colours it absorbs and the shape of its strokes.

The numbers in the rules for each colour are absorbances, or ratios between them.
"""

import numpy as np
from scipy import ndimage

from napari_moozy.records import Mask
from napari_moozy.slides.tissue.overview import Overview

_NARROWEST_STROKE_UM = 100.0  # nuclei, dust and margin dye are narrower
_BROAD_ENOUGH_PX = 6  # or an understated pixel size would hide every stroke
_WIDEST_STROKE_UM = 3000.0
_SMALLEST_MARK_UM2 = 250.0**2
_FADE_UM = 1000.0  # how far faint ink is followed from unmistakable ink
_RED_FADE_UM = 4000.0
_RED_STRETCH_UM = 5000.0
_HALO_UM = 48.0  # ink lies on the coverslip, out of focus
_MIN_TILE_PX = 8  # any smaller blot may happen to be a rectangle
_MIN_RED_ELONGATION = 5.0  # length over width
_BLOOD_GAP_UM = 250.0
_MAX_INK_GRAIN = 0.006  # in absorbance


def ink(overview: Overview) -> Mask:
    """Mask the green, blue, red and black marks, at the overview's working size."""
    marks = _green_or_blue(overview) | _black(overview) | _red(overview)
    return overview.grown(marks, _HALO_UM)


def _green_or_blue(overview: Overview) -> Mask:
    """Find green and blue ink. Both absorb more red than green, which neither stain does."""
    red, green, blue = overview.absorbance
    green_ink = (red > green + 0.08) & (blue > 0.8 * green)
    blue_ink = red > green + 0.2  # haematoxylin alone comes close to red == green
    violet_ink = (red > 0.9) & (red > 0.93 * green) & (blue < 0.3 * red)
    sure = _marks(overview, (green_ink | blue_ink | violet_ink) & ~overview.colourless)
    greyed = (red > 0.7 * green) & (blue > 0.7 * green) & (green > blue)  # green over pink
    faint = (red > 0.06) & (greyed | ((red > 0.93 * green) & (red > blue + 0.02)))
    return _followed(overview, sure, faint, _FADE_UM)


def _black(overview: Overview) -> Mask:
    """Find black ink. It dims every colour, whereas the densest haematoxylin lets blue through."""
    least, most = overview.absorbance.min(axis=0), overview.absorbance.max(axis=0)
    sure = _marks(overview, (least > 0.9) & (least > 0.6 * most))
    if not sure.any():
        return sure
    faint = (least > 0.55) & (least > 0.55 * most)
    fill = overview.grown(_scanner_fill(overview, faint & (least > 0.85 * most)), _HALO_UM)
    return _followed(overview, sure & ~fill, faint & ~fill, _FADE_UM)


def _scanner_fill(overview: Overview, dark: Mask) -> Mask:
    """Keep the parts of ``dark`` that run along the frame, are too wide for a pen, or are tiles."""
    labels, count = ndimage.label(dark)
    frame = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    longest_contact = min(_WIDEST_STROKE_UM / overview.mpp, min(dark.shape) / 2)
    is_fill = np.bincount(frame, minlength=count + 1) > longest_contact
    is_fill[labels[overview.wider_than(dark, _WIDEST_STROKE_UM)]] = True
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        part = labels[box] == label
        is_tile = part.mean() > 0.95 and max(part.shape) < 4 * min(part.shape)
        is_fill[label] |= is_tile and min(part.shape) >= _MIN_TILE_PX
    return dark & is_fill[labels]


def _red(overview: Overview) -> Mask:
    """Find red ink. It is coloured like blood, so it must be a long stroke or have no grain."""
    red, green, blue = overview.absorbance
    reddish = (green > 0.2) & (blue > 0.58 * green) & (red < 0.45 * green)
    strong = reddish & (green > 0.8)
    if not _marks(overview, strong).any():
        return np.zeros_like(strong)
    smooth = reddish & _without_grain(overview)
    vivid = _marks(overview, strong & (green > 1.0) & (red < 0.3 * green))
    sure = _strokes(overview, vivid) | _mostly(vivid, smooth)
    sure |= strong & _strokes(overview, _marks(overview, smooth))
    # A stroke is vivid only here and there, so its other vivid stretches count too.
    sure |= vivid & overview.grown(sure, _RED_STRETCH_UM)
    return _followed(overview, sure, smooth | strong, _RED_FADE_UM)


def _without_grain(overview: Overview) -> Mask:
    """Find where most pixels equal the median of their neighbours, as on a slope or plateau."""
    green = overview.absorbance[1]
    grain = np.abs(green - ndimage.median_filter(green, 3))
    return overview.mean(grain < _MAX_INK_GRAIN, _NARROWEST_STROKE_UM * 2.5) > 0.5


def _strokes(overview: Overview, mask: Mask) -> Mask:
    """Keep the long parts of ``mask``. Area over width squared measures that, even if curved."""
    # Closed, or the gaps in a pool of blood would leave a maze of narrow strokes.
    labels, count = ndimage.label(ndimage.grey_closing(mask, overview.window(_BLOOD_GAP_UM)))
    is_stroke = np.zeros(count + 1, bool)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        part = np.pad(labels[box] == label, 1)
        width = 2 * ndimage.distance_transform_edt(part).max()
        is_stroke[label] = part.sum() > _MIN_RED_ELONGATION * width**2
    return mask & is_stroke[labels]


def _mostly(mask: Mask, other: Mask) -> Mask:
    """Keep the parts of ``mask`` that lie mostly within ``other``."""
    labels, _ = ndimage.label(mask)
    inside = np.bincount(labels.ravel(), other.ravel())
    return mask & (inside > 0.7 * np.bincount(labels.ravel()))[labels]


def _broad(overview: Overview, inky: Mask) -> Mask:
    return overview.wider_than(inky, min(_NARROWEST_STROKE_UM, _BROAD_ENOUGH_PX * overview.mpp))


def _marks(overview: Overview, inky: Mask) -> Mask:
    """Keep the parts of ``inky`` that are the size of a pen's mark."""
    return overview.larger_than(_broad(overview, inky), _SMALLEST_MARK_UM2)


def _followed(overview: Overview, sure: Mask, faint: Mask, reach_um: float) -> Mask:
    """Add to ``sure`` the ``faint`` ink that joins it within ``reach_um``."""
    if not sure.any():
        return sure
    near = _broad(overview, faint) & overview.grown(sure, reach_um)
    labels, count = ndimage.label(near | sure)
    return (np.bincount(labels[sure], minlength=count + 1) > 0)[labels]
