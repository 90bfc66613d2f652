"""Lay a case's patches out in two dimensions, and group them."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from napari_moozy.records import Floats, Ints, Projection, SlideResult

COMPUTING_UMAP = "Computing the UMAP (a minute or two the first time)"
_SEED = 0
_COMPONENTS = 32
_NEIGHBOURS = 15
_PLACING_NEIGHBOURS = 3
_MAX_FITTED = 4000
_CLUSTERS = 8


def project_patches(
    slides: Sequence[SlideResult], vectors: Sequence[Floats] | None = None
) -> Projection:
    """A seeded UMAP of the patches that the model used, by the cosine of their features.

    ``vectors``, one for each patch of each slide, stand in for the features.
    """
    rows = [np.flatnonzero(slide.used) for slide in slides]
    vectors = vectors or [slide.features.values for slide in slides]
    features = np.concatenate([it[used] for it, used in zip(vectors, rows, strict=True)])
    # Between unit vectors, Euclidean distance orders neighbours as cosine distance does.
    points = _reduced(normalize(features))
    distinct = len(np.unique(points, axis=0))
    enough = distinct > _NEIGHBOURS
    return Projection(
        "UMAP" if enough else "PCA",
        _umap(points) if enough else points[:, :2],
        np.repeat(np.arange(len(slides)), [len(used) for used in rows]),
        np.concatenate(rows),
        _clusters(points, min(_CLUSTERS, max(1, distinct // 5))),
    )


def _reduced(points: Floats) -> Floats:
    if not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2), np.float32)
    reduced = PCA(min(_COMPONENTS, *points.shape), random_state=_SEED).fit_transform(points)
    return np.pad(reduced, ((0, 0), (0, max(0, 2 - reduced.shape[1])))).astype(np.float32)


def _umap(points: Floats) -> Floats:
    """Fit a few thousand points, and place each of the others among its nearest of those."""
    from umap import UMAP  # On its first import it compiles for a minute.

    order = np.random.default_rng(_SEED).permutation(len(points))
    fitted, placed = order[:_MAX_FITTED], order[_MAX_FITTED:]
    # Exact neighbours of so few points take less time than compiling UMAP's own search.
    search = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(points[fitted])
    distances, neighbours = search.kneighbors(points[fitted])
    umap = UMAP(
        n_neighbors=_NEIGHBOURS,
        min_dist=0.3,
        init="pca",
        random_state=_SEED,
        n_jobs=1,
        compatibility_layout=True,
        precomputed_knn=(neighbours, distances.astype(np.float32)),
        force_approximation_algorithm=True,
    )
    xy = np.empty((len(points), 2), np.float32)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "precomputed_knn")
        xy[fitted] = umap.fit_transform(points[fitted])
    if len(placed):
        distances, neighbours = search.kneighbors(points[placed], _PLACING_NEIGHBOURS)
        weights = normalize(1 / (distances + 1e-6), norm="l1")
        xy[placed] = np.einsum("pn,pnd->pd", weights, xy[fitted][neighbours])
    return xy


def _clusters(points: Floats, count: int) -> Ints:
    """K-means groups, numbered from the largest."""
    labels = KMeans(count, n_init=3, random_state=_SEED).fit_predict(points)
    by_size = np.argsort(-np.bincount(labels, minlength=count), kind="stable")
    return np.argsort(by_size)[labels]
