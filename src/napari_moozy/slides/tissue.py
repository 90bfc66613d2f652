"""Tell tissue from glass on an overview image."""

import numpy as np
from scipy import ndimage

from napari_moozy.errors import MoozyError
from napari_moozy.records import Floats, Mask, Pixels

# Eosin and haematoxylin both absorb green most; glass, dust and shadows absorb all colours alike.
_MIN_STAIN = 0.02
_BLUR_UM = 12.0
_GAP_UM = 48.0
_SMALLEST_FRAGMENT_UM2 = 100.0**2
_LARGEST_FILLED_HOLE_UM2 = 350.0**2  # fat cells and gland lumina count as tissue


def find_tissue(rgb: Pixels, mpp: float) -> Mask:
    """A boolean mask of the stained tissue in ``rgb``, whose pixels are ``mpp`` microns wide."""
    rgb = np.asarray(rgb)
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8 or not rgb.size:
        raise MoozyError(
            f"find_tissue needs a height x width x 3 uint8 image, not {rgb.shape} {rgb.dtype}."
        )
    if mpp is None or not 0 < mpp < np.inf:
        raise MoozyError(f"find_tissue needs the image's microns per pixel, not {mpp}.")
    stained = ndimage.gaussian_filter(_stain(rgb), _BLUR_UM / mpp) > _MIN_STAIN
    gap = 2 * round(_GAP_UM / mpp / 2) + 1
    closed = ndimage.minimum_filter(ndimage.maximum_filter(stained, gap), gap)
    filled = ~_without_small_parts(~closed, _LARGEST_FILLED_HOLE_UM2 / mpp**2, keep_edges=True)
    return _without_small_parts(filled, _SMALLEST_FRAGMENT_UM2 / mpp**2, keep_edges=False)


def _stain(rgb: Pixels) -> Floats:
    """How far green falls below the mean of red and blue, beyond the glass's own tint; 0 to 1."""
    red, green, blue = (rgb[..., channel].astype(np.float32) / 255 for channel in range(3))
    stain = (red + blue) / 2 - green
    glass = rgb.min(axis=2) > 225
    tint = float(np.median(stain[glass])) if glass.mean() > 0.1 else 0.0
    # Capped, so that blurring does not spread strong stain far out over the glass.
    return np.clip(stain - np.clip(tint, -0.03, 0.03), 0, 3 * _MIN_STAIN).astype(np.float32)


def _without_small_parts(mask: Mask, min_pixels: float, keep_edges: bool) -> Mask:
    labels, _ = ndimage.label(mask)
    keep = np.bincount(labels.ravel()) >= min_pixels
    if keep_edges:
        keep[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = True
    return mask & keep[labels]
