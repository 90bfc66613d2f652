"""Two measures of a set of embeddings that need no labels."""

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
    """The fewest principal components that explain each percentage of the variance."""
    points = _sampled(x).astype(float)
    variances = np.linalg.svd(points - points.mean(axis=0), compute_uv=False) ** 2
    explained = 100 * np.cumsum(variances) / (variances.sum() or 1)
    return {
        it: min(len(variances), int((explained < it - 1e-9).sum()) + 1) for it in VARIANCE_SHARES
    }


def stability(x: Floats) -> float:
    """The share of a case's cosine neighbours that it keeps in a subsample."""
    points, random = _sampled(x), np.random.default_rng(0)
    size = round(_KEPT_SHARE * len(points))
    count = min(_NEIGHBOURS, size - 1)

    def neighbours(rows: np.ndarray) -> np.ndarray:
        search = NearestNeighbors(n_neighbors=count, metric="cosine").fit(points[rows])
        return rows[search.kneighbors(return_distance=False)]

    whole, overlaps = neighbours(np.arange(len(points))), []
    for _ in range(_SUBSAMPLES):
        rows = random.choice(len(points), size, replace=False)
        overlaps.append((whole[rows, :, None] == neighbours(rows)[:, None]).any(axis=2).mean())
    return float(np.mean(overlaps))


def _sampled(x: Floats) -> Floats:
    return x[np.sort(np.random.default_rng(0).permutation(len(x))[:_MOST_CASES])]
