"""Find marker ink on an overview image, by the colours it absorbs and the shape of its strokes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image
from scipy import ndimage

from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats, Mask, Pixels

_WORKING_MPP = 16.0  # still resolves the net of fat cells
# Longest and shortest: whatever pixel size is stated, the time is bounded and detail remains.
_WORKING_SIDES_PX = (2200, 900)

# In 8-bit levels.
_DARKEST_GLASS = 150
_MAX_GLASS_TINT = 35
_MAX_GLASS_PINKNESS = 12
_MAX_GLASS_RIPPLE = 4
_GLASS_BAND = 8
_MAX_FILL_TINT = 3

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


@dataclass(frozen=True, eq=False)
class Overview:
    """An overview at a working size, with filters whose sizes are in microns."""

    rgb: Pixels
    mpp: float
    reduction: int
    full_shape: tuple[int, int]

    @classmethod
    def of(cls, rgb: Pixels, mpp: float, caller: str) -> Self:
        rgb = np.asarray(rgb)
        if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8 or not rgb.size:
            raise MoozyError(
                f"{caller} needs a height x width x 3 uint8 image, not {rgb.shape} {rgb.dtype}."
            )
        if mpp is None or not 0 < mpp < np.inf:
            raise MoozyError(f"{caller} needs the image's microns per pixel, not {mpp}.")
        height, width, _ = rgb.shape
        least, most = (max(height, width) / side for side in _WORKING_SIDES_PX)
        factor = max(1, round(max(least, min(_WORKING_MPP / mpp, most))))
        return cls(_reduced(rgb, factor), float(mpp) * factor, factor, (height, width))

    @cached_property
    def channels(self) -> Pixels:
        """[3, height, width], on which arithmetic between colours is several times faster."""
        return np.ascontiguousarray(np.moveaxis(self.rgb, 2, 0))

    @cached_property
    def absorbance(self) -> Floats:
        """[3, height, width]: the natural log of the glass's brightness over each pixel's."""
        levels = np.arange(256, dtype=np.float32).clip(4)
        pairs = zip(_glass_colour(self.rgb), self.channels, strict=True)
        return np.stack([np.log(white / levels)[channel] for white, channel in pairs])

    @cached_property
    def colourless(self) -> Mask:
        """True greys, as a scanner paints them. Against tinted glass they would seem coloured."""
        return np.ptp(self.channels, axis=0) <= _MAX_FILL_TINT

    def full_size(self, mask: Mask) -> Mask:
        height, width = self.full_shape
        return mask.repeat(self.reduction, 1).repeat(self.reduction, 0)[:height, :width]

    def window(self, width_um: float) -> int:
        """The nearest odd number of pixels, up to what covers the image from any pixel."""
        return 2 * int(min(width_um / self.mpp / 2, max(self.rgb.shape))) + 1

    def mean(self, values: Floats | Mask | Pixels, width_um: float) -> Floats:
        return ndimage.uniform_filter(values.astype(np.float32), max(3, self.window(width_um)))

    def grown(self, mask: Mask, reach_um: float) -> Mask:
        size = max(3, self.window(2 * reach_um))
        return ndimage.maximum_filter(mask, size) if mask.any() else mask

    def wider_than(self, mask: Mask, width_um: float) -> Mask:
        return ndimage.grey_opening(mask, self.window(width_um)) if mask.any() else mask

    def larger_than(self, mask: Mask, area_um2: float) -> Mask:
        if not mask.any():
            return mask
        labels, _ = ndimage.label(mask)
        return mask & (np.bincount(labels.ravel()) * self.mpp**2 >= area_um2)[labels]


def find_pen(rgb: Pixels, mpp: float) -> Mask:
    """A boolean mask of the green, blue, red and black ink in ``rgb``, at ``mpp`` µm a pixel."""
    overview = Overview.of(rgb, mpp, "find_pen")
    return overview.full_size(ink(overview))


def ink(overview: Overview) -> Mask:
    """The pen marks, at the overview's working size."""
    marks = _green_or_blue(overview) | _black(overview) | _red(overview)
    return overview.grown(marks, _HALO_UM)


def _reduced(rgb: Pixels, factor: int) -> Pixels:
    return np.asarray(Image.fromarray(rgb).reduce(factor)) if factor > 1 else rgb


def _glass_colour(rgb: Pixels) -> Floats:
    """The brightest even, nearly neutral colour, other than the pure white of missing tiles."""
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


# The numbers in the three rules below are absorbances, or ratios between them.
def _green_or_blue(overview: Overview) -> Mask:
    """Both inks absorb more red than green, which neither stain does."""
    red, green, blue = overview.absorbance
    green_ink = (red > green + 0.08) & (blue > 0.8 * green)
    blue_ink = red > green + 0.2  # haematoxylin alone comes close to red == green
    violet_ink = (red > 0.9) & (red > 0.93 * green) & (blue < 0.3 * red)
    sure = _marks(overview, (green_ink | blue_ink | violet_ink) & ~overview.colourless)
    greyed = (red > 0.7 * green) & (blue > 0.7 * green) & (green > blue)  # green over pink
    faint = (red > 0.06) & (greyed | ((red > 0.93 * green) & (red > blue + 0.02)))
    return _followed(overview, sure, faint, _FADE_UM)


def _black(overview: Overview) -> Mask:
    """Black ink dims every colour, whereas the densest haematoxylin lets blue through."""
    least, most = overview.absorbance.min(axis=0), overview.absorbance.max(axis=0)
    sure = _marks(overview, (least > 0.9) & (least > 0.6 * most))
    if not sure.any():
        return sure
    faint = (least > 0.55) & (least > 0.55 * most)
    fill = overview.grown(_scanner_fill(overview, faint & (least > 0.85 * most)), _HALO_UM)
    return _followed(overview, sure & ~fill, faint & ~fill, _FADE_UM)


def _scanner_fill(overview: Overview, dark: Mask) -> Mask:
    """The parts of ``dark`` that run along the frame, are too wide for a pen, or are tiles."""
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
    """Red ink has the colour of blood, so it must also be a long stroke or have no grain."""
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
    """Where most pixels equal the median of their neighbours, as on any slope or plateau."""
    green = overview.absorbance[1]
    grain = np.abs(green - ndimage.median_filter(green, 3))
    return overview.mean(grain < _MAX_INK_GRAIN, _NARROWEST_STROKE_UM * 2.5) > 0.5


def _strokes(overview: Overview, mask: Mask) -> Mask:
    """The long parts of ``mask``. Area over width squared is length over width, even if curved."""
    # Closed, or the gaps in a pool of blood would leave a maze of narrow strokes.
    labels, count = ndimage.label(ndimage.grey_closing(mask, overview.window(_BLOOD_GAP_UM)))
    is_stroke = np.zeros(count + 1, bool)
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        part = np.pad(labels[box] == label, 1)
        width = 2 * ndimage.distance_transform_edt(part).max()
        is_stroke[label] = part.sum() > _MIN_RED_ELONGATION * width**2
    return mask & is_stroke[labels]


def _mostly(mask: Mask, other: Mask) -> Mask:
    """The parts of ``mask`` that lie mostly within ``other``."""
    labels, _ = ndimage.label(mask)
    inside = np.bincount(labels.ravel(), other.ravel())
    return mask & (inside > 0.7 * np.bincount(labels.ravel()))[labels]


def _broad(overview: Overview, inky: Mask) -> Mask:
    return overview.wider_than(inky, min(_NARROWEST_STROKE_UM, _BROAD_ENOUGH_PX * overview.mpp))


def _marks(overview: Overview, inky: Mask) -> Mask:
    """The parts of ``inky`` that are the size of a pen's mark."""
    return overview.larger_than(_broad(overview, inky), _SMALLEST_MARK_UM2)


def _followed(overview: Overview, sure: Mask, faint: Mask, reach_um: float) -> Mask:
    """``sure``, with the ``faint`` ink that joins it within ``reach_um``."""
    if not sure.any():
        return sure
    near = _broad(overview, faint) & overview.grown(sure, reach_um)
    labels, count = ndimage.label(near | sure)
    return (np.bincount(labels[sure], minlength=count + 1) > 0)[labels]
