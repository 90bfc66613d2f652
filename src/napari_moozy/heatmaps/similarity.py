"""Find patches that look alike, by the cosine of their features."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from napari_moozy.records import Floats, PatchFeatures, Projection

_TOUCHING_IN_PATCHES = 1.5


class Patch(NamedTuple):
    """A patch of a case is known by its slide's index, and its row in that slide's grid."""

    slide_index: int
    row: int


def cosines(slides: Sequence[PatchFeatures], query: Floats) -> list[Floats]:
    """Give the cosine of each slide's patches to a feature vector, NaN for rows of zeros."""
    with np.errstate(invalid="ignore", divide="ignore"):
        unit: np.ndarray = query / np.linalg.norm(query)
        features = (slide.values for slide in slides)
        return [rows @ unit / np.sqrt(np.einsum("pw,pw->p", rows, rows)) for rows in features]


def most_alike(
    slides: Sequence[PatchFeatures], query: Patch, alike: Sequence[Floats], count: int
) -> list[Patch]:
    """List the patches most like the query, given the ``cosines`` as ``alike``.

    Each slide's best is among them, and the patches that touch the query are left out.
    """
    scores = [np.nan_to_num(values, nan=-np.inf) for values in alike]
    grid = slides[query.slide_index].grid
    steps = np.abs(grid.level0_xy - grid.level0_xy[query.row]).max(axis=1) / grid.level0_side
    scores[query.slide_index][steps < _TOUCHING_IN_PATCHES] = -np.inf
    ranked = [
        (place > 0, -float(values[row]), Patch(index, int(row)))
        for index, values in enumerate(scores)
        for place, row in enumerate(np.argsort(-values, kind="stable")[:count])
        if np.isfinite(values[row])
    ]
    chosen = sorted(ranked)[:count]  # Each slide's best sorts first.
    return [patch for _, _, patch in sorted(chosen, key=itemgetter(1))]


def cluster_examples(projection: Projection, count: int) -> list[list[Patch]]:
    """List, for each cluster, the patches nearest its median on the plot."""
    examples = []
    for cluster in range(projection.cluster.max() + 1):
        points = np.flatnonzero(projection.cluster == cluster)
        xy = projection.xy[points]
        distances = np.hypot(*(xy - np.median(xy, axis=0)).T) if len(xy) else points
        nearest = points[np.argsort(distances)[:count]]
        examples.append([patch_at(projection, point) for point in nearest])
    return examples


def patch_at(projection: Projection, point: int) -> Patch:
    """Give the patch that a point of the projection stands for."""
    return Patch(int(projection.slide_index[point]), int(projection.patch_index[point]))
