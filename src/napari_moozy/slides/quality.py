"""Judge focus and stain from a sample of a slide's tissue patches."""

import numpy as np
from scipy import ndimage

from napari_moozy.records import Floats, Mask, Pixels

_SCALES_PX = (1.0, 2.0, 4.0)
"""These are Gaussian widths, in pixels of about 0.5 µm. Finer detail is noise and JPEG blocks."""
_MIN_SHARPNESS = 0.52  # sharp tissue has 0.6 to 1; a blur of 2.5 px leaves 0.4 to 0.5
_MIN_COARSE_DETAIL = 0.5  # in 8-bit levels; with less there is nothing to focus on
_MIN_OCCUPIED_SHARE = 0.05
_MIN_STAIN_DEPTH = 12  # in 8-bit levels below the glass
_USUAL_GLASS = 235  # in 8-bit levels, for a patch that shows none

_MAX_SAMPLED_PIXELS = 200_000
_DARKEST_GLASS = 200
_MIN_COLOUR = 0.04  # in absorbance, between channels
_MIN_GREY = 0.3  # in absorbance
_MAX_FOREIGN_SHARE = 0.2
_MIN_EOSIN_SHARE = 0.05


def blurred(patches: Pixels) -> Mask:
    """Tell which of the [n, height, width, 3] patches, at about 0.5 µm/px, are out of focus."""
    return np.array([_is_blurred(patch) for patch in patches], bool)


def looks_like_he(patches: Pixels) -> bool:
    """Tell whether the [n, height, width, 3] patches, together, are pink and purple on white."""
    red, green, blue = _stained_absorbance(patches)
    if not green.size:
        return False
    # Both stains absorb green most. DAB absorbs blue, aniline blue red, and a dark field all.
    native = (green > 1.04 * blue) & (green > 0.9 * red)
    # Haematoxylin absorbs nearly as much red as green, so only eosin can make a pixel pink.
    eosin = native & (red < 0.68 * green)
    return bool(1 - native.mean() <= _MAX_FOREIGN_SHARE and eosin.mean() >= _MIN_EOSIN_SHARE)


def _is_blurred(patch: Pixels) -> bool:
    """Compare fine detail with coarse, as the strength of the stain scales both alike."""
    green = patch[..., 1].astype(np.float32)  # where both stains have most contrast
    fine, middle, coarse = (ndimage.gaussian_filter(green, scale) for scale in _SCALES_PX)
    glass = max(_USUAL_GLASS, float(np.percentile(middle[::4, ::4], 99)))
    occupied = middle < glass - _MIN_STAIN_DEPTH
    coarse_detail = float(np.std(middle - coarse))
    if occupied.mean() < _MIN_OCCUPIED_SHARE or coarse_detail < _MIN_COARSE_DETAIL:
        return False
    return float(np.std(fine - middle)) < _MIN_SHARPNESS * coarse_detail


def _stained_absorbance(patches: Pixels) -> Floats:
    """Give the absorbance [3, n] of a sample of the pixels that are not glass."""
    pixels = np.asarray(patches).reshape(-1, 3)
    if len(pixels) > _MAX_SAMPLED_PIXELS:
        pixels = pixels[np.random.default_rng(0).integers(len(pixels), size=_MAX_SAMPLED_PIXELS)]
    if not len(pixels):
        return np.empty((3, 0), np.float32)
    light = pixels.T.astype(np.float32).clip(1)
    white = max(_DARKEST_GLASS, float(np.percentile(light.max(axis=0), 99)))
    absorbance = np.log(white / light)
    stained = (np.ptp(absorbance, axis=0) > _MIN_COLOUR) | (absorbance[1] > _MIN_GREY)
    return absorbance[:, stained]
