"""Block masks that count only tissue."""

import math

import numpy as np

from moozy_trainer.config import Masks
from napari_moozy.records import Floats, Ints, Mask

_TRIES = 10


def ratio_ladder(crops: int, settings: Masks, random: np.random.Generator) -> Floats:
    """Evenly spaced ratios for some of an update's global crops, 0 for the rest, shuffled."""
    masked = int(crops * settings.share_of_crops)
    ratios = np.zeros(crops, np.float32)
    ratios[:masked] = np.linspace(*settings.ratio, masked + 1)[1:]
    return random.permutation(ratios)


def block_mask(
    cells: Ints, side: int, ratio: float, settings: Masks, random: np.random.Generator
) -> Mask:
    """Exactly round(ratio x patches) of a crop's patches, in rectangles where those fit."""
    masked = np.zeros(len(cells), bool)
    left, failures = round(float(ratio) * len(cells)), 0
    while left and failures < _TRIES:
        added = _rectangle(cells, masked, side, left, settings, random) & ~masked
        if (count := int(added.sum())) > left:
            failures += 1
        else:
            masked |= added
            left, failures = left - count, 0
    masked[random.choice(np.flatnonzero(~masked), left, replace=False)] = True
    return masked


def _rectangle(
    cells: Ints, masked: Mask, side: int, left: int, settings: Masks, random: np.random.Generator
) -> Mask:
    """One that lies in the window and over some unmasked tissue."""
    area = random.uniform(min(settings.min_block, left), left)
    aspect = math.exp(random.uniform(-1, 1) * math.log(settings.min_aspect))
    size = np.clip(np.rint(np.sqrt([area / aspect, area * aspect])), 1, side - 1).astype(int)
    anchor = cells[random.choice(np.flatnonzero(~masked))]
    corner = random.integers(np.maximum(0, anchor - size + 1), np.minimum(anchor, side - size) + 1)
    return np.asarray(((cells >= corner) & (cells < corner + size)).all(axis=1))
