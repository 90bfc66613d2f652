"""Trace the outline of a mask as line segments."""

import numpy as np
from numpy.typing import NDArray
from skimage.measure import approximate_polygon, find_contours

from napari_moozy.records import Mask


def outline_segments(mask: Mask, width: float, height: float) -> NDArray[np.float64]:
    """Give the outline [segments, 2 ends, xy] of a mask that spans ``width`` by ``height``."""
    scale = np.array([width / mask.shape[1], height / mask.shape[0]])
    segments = [np.empty((0, 2, 2))]
    for contour in find_contours(np.pad(mask, 1), 0.5):
        # Back by the padding, and on by half a pixel from a centre to where that centre lies.
        xy = (approximate_polygon(contour, 0.7)[:, ::-1] - 0.5) * scale
        segments.append(np.stack([xy[:-1], xy[1:]], axis=1))
    return np.concatenate(segments)
