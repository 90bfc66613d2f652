"""Flip and turn a slide. That keeps every distance, so MOOZY's encoder cannot see it."""

import numpy as np

from moozy_trainer.config import Augment
from napari_moozy.records import Floats


def orientation(settings: Augment, random: np.random.Generator) -> Floats:
    """Draw flips and quarter turns, as a 2 x 2 matrix to multiply rows of (x, y) by."""
    flips = random.random(2) < (settings.flip_x, settings.flip_y)
    turns = random.integers(1, 4) if random.random() < settings.rotate else 0
    turn = np.linalg.matrix_power(np.array([[0, 1], [-1, 0]]), turns)
    return (np.diag(np.where(flips, -1, 1)) @ turn).astype(np.float32)
