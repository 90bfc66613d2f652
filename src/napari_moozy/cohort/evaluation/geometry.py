"""Measure a set of embeddings [cases, width] in two ways that need no labels."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from napari_moozy.records import Floats

VARIANCE_SHARES = (80, 90, 95)
STABILITY_NOTE = (
    "Stability is near 0.8 for any embedding, by construction: a subsample keeps 80% of the "
    "neighbours. It says little about quality."
)
_MOST_CASES = 5000
_NEIGHBOURS, _SUBSAMPLES, _KEPT_SHARE = 10, 20, 0.8


def compactness(x: Floats) -> dict[int, int]:
    """Count the fewest principal components that explain each percentage of the variance.

    These are Equations 28 to 31 of the MOOZY paper.
    """
    points = _sampled(x).astype(float)
    variances = np.linalg.svd(points - points.mean(axis=0), compute_uv=False) ** 2
    explained = 100 * np.cumsum(variances) / (variances.sum() or 1)
    # The last component is not counted, so that embeddings with no variance need all and no more.
    return {share: int((explained[:-1] < share - 1e-9).sum()) + 1 for share in VARIANCE_SHARES}


def stability(x: Floats) -> float:
    """Give the mean share of a case's cosine neighbours that it keeps in a subsample.

    These are Equations 32 to 36 of the MOOZY paper, at one number of neighbours.
    """
    points = _sampled(x)
    random = np.random.default_rng(0)
    size = round(_KEPT_SHARE * len(points))
    count = min(_NEIGHBOURS, size - 1)

    def neighbours(rows: np.ndarray) -> np.ndarray:
        search = NearestNeighbors(n_neighbors=count, metric="cosine").fit(points[rows])
        return rows[search.kneighbors(return_distance=False)]

    whole = neighbours(np.arange(len(points)))
    overlaps = []
    for _ in range(_SUBSAMPLES):
        rows = random.choice(len(points), size, replace=False)
        overlaps.append((whole[rows, :, None] == neighbours(rows)[:, None]).any(axis=2).mean())
    return float(np.mean(overlaps))


def _sampled(x: Floats) -> Floats:
    return x[np.sort(np.random.default_rng(0).permutation(len(x))[:_MOST_CASES])]
