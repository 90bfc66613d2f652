"""Mask blocks of a crop's patches, counting only tissue (Appendix C.3 of the MOOZY paper)."""

import math

import numpy as np

from moozy_trainer.config import Masks
from napari_moozy.records import Floats, Ints, Mask

_TRIES = 10


def ratio_ladder(crops: int, settings: Masks, random: np.random.Generator) -> Floats:
    """Give evenly spaced ratios to some of an update's global crops and 0 to the rest, shuffled."""
    masked = int(crops * settings.share_of_crops)
    ratios = np.zeros(crops, np.float32)
    ratios[:masked] = np.linspace(*settings.ratio, masked + 1)[1:]
    return random.permutation(ratios)


def block_mask(
    cells: Ints, side: int, ratio: float, settings: Masks, random: np.random.Generator
) -> Mask:
    """Mask exactly round(ratio x patches) of a crop's patches, in rectangles where those fit.

    This is Equation 12 of the MOOZY paper, but rounded to the nearest count and not down. ``cells``
    [patches, 2] lie in a window ``side`` cells wide.
    """
    masked = np.zeros(len(cells), bool)
    left = round(float(ratio) * len(cells))
    failures = 0
    while left and failures < _TRIES:
        added = _rectangle(cells, masked, side, left, settings, random) & ~masked
        if added.sum() > left:
            failures += 1
        else:
            masked |= added
            left -= int(added.sum())
            failures = 0
    masked[random.choice(np.flatnonzero(~masked), left, replace=False)] = True
    return masked


def _rectangle(
    cells: Ints, masked: Mask, side: int, left: int, settings: Masks, random: np.random.Generator
) -> Mask:
    """Draw a rectangle that lies in the window and over some unmasked tissue."""
    area = random.uniform(min(settings.min_block, left), left)
    aspect = math.exp(random.uniform(-1, 1) * math.log(settings.min_aspect))
    size = np.clip(np.rint(np.sqrt([area / aspect, area * aspect])), 1, side - 1).astype(int)
    anchor = cells[random.choice(np.flatnonzero(~masked))]
    corner = random.integers(np.maximum(0, anchor - size + 1), np.minimum(anchor, side - size) + 1)
    return np.asarray(((cells >= corner) & (cells < corner + size)).all(axis=1))
