"""Patches that look alike, by the cosine of their features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_moozy.records import Floats, PatchFeatures, Projection

_TOUCHING_IN_PATCHES = 1.5


class Patch(NamedTuple):
    slide_index: int
    row: int


def cosines(slides: Sequence[PatchFeatures], query: Floats) -> list[Floats]:
    """For each slide's patches; NaN for rows of zeros."""
    with np.errstate(invalid="ignore", divide="ignore"):
        unit: np.ndarray = query / np.linalg.norm(query)
        return [it.values @ unit / _lengths(it.values) for it in slides]


def most_alike(
    slides: Sequence[PatchFeatures], query: Patch, alike: Sequence[Floats], count: int
) -> list[Patch]:
    """The best over the case, with each slide's own best. The query's neighbours are left out."""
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
    return [patch for _, _, patch in sorted(sorted(ranked)[:count], key=lambda it: it[1])]


def cluster_examples(projection: Projection, count: int) -> list[list[Patch]]:
    """For each cluster, the patches nearest its median on the plot."""
    examples = []
    for cluster in range(projection.cluster.max() + 1):
        points = np.flatnonzero(projection.cluster == cluster)
        xy = projection.xy[points]
        distances = np.hypot(*(xy - np.median(xy, axis=0)).T) if len(xy) else points
        examples.append([patch_at(projection, it) for it in points[np.argsort(distances)[:count]]])
    return examples


def patch_at(projection: Projection, point: int) -> Patch:
    return Patch(int(projection.slide_index[point]), int(projection.patch_index[point]))


def _lengths(values: Floats) -> Floats:
    return np.sqrt(np.einsum("pw,pw->p", values, values))
