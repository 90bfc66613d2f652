"""Choose the patches that a user should mark next."""

import numpy as np
from scipy.spatial import KDTree

from napari_moozy.heatmaps.similarity import Patch
from napari_moozy.tissue_classes.class_map import NO_TISSUE, ClassMap
from napari_moozy.tissue_classes.fitting import NO_CLASS

_APART = 3  # patch sides. A neighbour of a patch that is offered teaches little more.


def least_sure(mapped: ClassMap, count: int) -> list[Patch]:
    """List patches whose two best classes are nearly level. Every third is an unclassified one."""
    labels, scores = np.concatenate(mapped.labels), np.concatenate(mapped.scores)
    second, best = np.sort(scores, axis=1)[:, -2:].T
    doubt = np.where(labels == NO_TISSUE, -np.inf, second - best)
    slide_of = np.repeat(range(len(mapped.slides)), [len(own) for own in mapped.labels])
    starts = np.searchsorted(slide_of, range(len(mapped.slides)))
    grids = [slide.features.grid for slide in mapped.slides]
    x, y = np.concatenate([grid.level0_xy / grid.level0_side for grid in grids]).T
    examples = mapped.classifier.examples
    for index, slide in enumerate(mapped.slides):
        marked = examples.position[examples.slide == slide.source.fingerprint]
        if len(marked):
            rows = np.flatnonzero(slide_of == index)
            nearest, _ = KDTree(marked).query(np.c_[x[rows], y[rows]], distance_upper_bound=0.5)
            doubt[rows[np.isfinite(nearest)]] = -np.inf
    chosen: list[Patch] = []
    while len(chosen) < count and np.isfinite(doubt).any():
        is_wanted = (labels == NO_CLASS) == (len(chosen) % 3 == 2)
        row = int((doubt + 2 * is_wanted).argmax())
        chosen.append(Patch(int(slide_of[row]), row - int(starts[slide_of[row]])))
        is_near = np.maximum(abs(x - x[row]), abs(y - y[row])) < _APART
        doubt[is_near & (slide_of == slide_of[row])] = -np.inf
    return chosen
