"""An overview shows a slide at low power, in absorbance against its own glass."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats, Mask, Pixels

_WORKING_MPP = 16.0  # still resolves the net of fat cells
_WORKING_SIDES_PX = (2200, 900)
"""These limits bound the time and keep the detail, whatever pixel size is stated."""

# In 8-bit levels.
_DARKEST_GLASS = 150
_MAX_GLASS_TINT = 35
_MAX_GLASS_PINKNESS = 12
_MAX_GLASS_RIPPLE = 4
_GLASS_BAND = 8
_MAX_FILL_TINT = 3


@dataclass(frozen=True, eq=False)
class Overview:
    """This holds an overview at a working size, with filters whose sizes are in microns."""

    rgb: Pixels
    mpp: float
    reduction: int
    full_shape: tuple[int, int]

    @classmethod
    def of(cls, rgb: Pixels, mpp: float) -> Self:
        """Check an RGB image whose pixels are ``mpp`` microns wide, and reduce it for the work."""
        rgb = np.asarray(rgb)
        if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8 or not rgb.size:
            raise MoozyError(
                f"find_tissue needs a height x width x 3 uint8 image, not {rgb.shape} {rgb.dtype}."
            )
        if mpp is None or not 0 < mpp < np.inf:
            raise MoozyError(f"find_tissue needs the image's microns per pixel, not {mpp}.")
        height, width, _ = rgb.shape
        least, most = (max(height, width) / side for side in _WORKING_SIDES_PX)
        factor = max(1, round(max(least, min(_WORKING_MPP / mpp, most))))
        return cls(_reduced(rgb, factor), float(mpp) * factor, factor, (height, width))

    @cached_property
    def channels(self) -> Pixels:
        """These are the pixels as [3, height, width], on which sums of colours are much faster."""
        return np.ascontiguousarray(np.moveaxis(self.rgb, 2, 0))

    @cached_property
    def absorbance(self) -> Floats:
        """Absorbance [3, height, width] is the natural log of the glass's light over a pixel's."""
        levels = np.arange(256, dtype=np.float32).clip(4)
        pairs = zip(_glass_colour(self.rgb), self.channels, strict=True)
        return np.stack([np.log(white / levels)[channel] for white, channel in pairs])

    @cached_property
    def colourless(self) -> Mask:
        """This masks the true greys of a scanner's fill, which tinted glass makes seem coloured."""
        return np.ptp(self.channels, axis=0) <= _MAX_FILL_TINT

    def full_size(self, mask: Mask) -> Mask:
        """Enlarge a mask from the working size to that of the original image."""
        height, width = self.full_shape
        return mask.repeat(self.reduction, 1).repeat(self.reduction, 0)[:height, :width]

    def window(self, width_um: float) -> int:
        """Give a width as an odd number of pixels, up to what covers the image from any pixel."""
        return 2 * int(min(width_um / self.mpp / 2, max(self.rgb.shape))) + 1

    def mean(self, values: Floats | Mask | Pixels, width_um: float) -> Floats:
        """Average values over a square around each pixel."""
        return ndimage.uniform_filter(values.astype(np.float32), max(3, self.window(width_um)))

    def grown(self, mask: Mask, reach_um: float) -> Mask:
        """Dilate a mask by ``reach_um`` on every side."""
        size = max(3, self.window(2 * reach_um))
        return ndimage.maximum_filter(mask, size) if mask.any() else mask

    def wider_than(self, mask: Mask, width_um: float) -> Mask:
        """Keep the parts of a mask in which a square of this width fits."""
        return ndimage.grey_opening(mask, self.window(width_um)) if mask.any() else mask

    def larger_than(self, mask: Mask, area_um2: float) -> Mask:
        """Keep the connected parts of a mask that have at least this area."""
        if not mask.any():
            return mask
        labels, _ = ndimage.label(mask)
        return mask & (np.bincount(labels.ravel()) * self.mpp**2 >= area_um2)[labels]


def working_side(longer_side_um: float) -> int:
    """Give the longer side in pixels to read an overview at.

    A small slide's is up to twice as fine.
    """
    longest, shortest = _WORKING_SIDES_PX
    side = longer_side_um / _WORKING_MPP
    return math.ceil(min(longest, max(side, min(shortest, 2 * side))))


def _reduced(rgb: Pixels, factor: int) -> Pixels:
    return np.asarray(Image.fromarray(rgb).reduce(factor)) if factor > 1 else rgb


def _glass_colour(rgb: Pixels) -> Floats:
    """Find the brightest even, nearly neutral colour, other than the white of missing tiles."""
    small = _reduced(rgb, max(4, max(rgb.shape) // 256))
    even = ndimage.morphological_gradient(small[..., 1], 3) <= _MAX_GLASS_RIPPLE
    colours = small[even].astype(np.float32)
    red, green, blue = colours.T
    darkest = colours.min(axis=1)
    colours = colours[
        (darkest >= _DARKEST_GLASS)
        & (darkest < 255)
        & (np.ptp(colours, axis=1) <= _MAX_GLASS_TINT)
        & ((red + blue) / 2 - green <= _MAX_GLASS_PINKNESS)
    ]
    if len(colours) <= even.size / 100:
        return np.full(3, 255, np.float32)
    brightness = colours.mean(axis=1)
    return np.median(colours[brightness >= np.percentile(brightness, 90) - _GLASS_BAND], axis=0)
