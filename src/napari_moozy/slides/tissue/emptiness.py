"""Tell at a patch's own resolution whether it shows anything but glass."""

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_moozy.records import Mask, Pixels

JUDGED_SIDE = 56  # in pixels. Reducing a patch to this averages away the noise and JPEG's blocks.
_WIDEST_DETAIL = 11  # in those pixels
_WIDEST_GAP, _WIDEST_SPECK = 15, 5  # in those pixels
_LEAST_SHARE = 0.015  # of the patch: more than a speck of dust, and less than a fat cell's wall

# In 8-bit levels of green, which both stains absorb most.
_LEAST_CONTRAST = 8
_DARKEST_GLASS = 170
_LEAST_COLOUR = 10  # between channels; a scanner's black or grey fill has less


def is_empty(patch: Pixels) -> bool:
    """Tell whether a patch is light and has no structure, whatever its tint.

    Colloid and keratin may have no structure either, but they are dark.
    """
    reduced = Image.fromarray(patch).resize((JUDGED_SIDE,) * 2, Image.Resampling.BOX)
    return bool(np.mean(_shows_something(np.asarray(reduced))) < _LEAST_SHARE)


def glass_share(pixels: Pixels) -> float:
    """Measure how much of a picture is bare glass. A patch must be ``JUDGED_SIDE`` wide in it.

    Gaps as narrow as a small fat cell count as tissue, and specks as glass.
    """
    shown = _shows_something(pixels).astype(np.uint8)
    tissue = ndimage.grey_opening(ndimage.grey_closing(shown, _WIDEST_GAP), _WIDEST_SPECK)
    return 1 - float(tissue.mean())


def _shows_something(pixels: Pixels) -> Mask:
    red, green, blue = np.moveaxis(pixels, 2, 0)
    # np.ptp is many times slower along so short an axis.
    colour = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    has_detail = ndimage.black_tophat(green, _WIDEST_DETAIL) >= _LEAST_CONTRAST
    is_stained = (green < _DARKEST_GLASS) & (colour >= _LEAST_COLOUR)
    return has_detail | is_stained
