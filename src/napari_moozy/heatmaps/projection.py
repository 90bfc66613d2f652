"""Lay a case's patches, or a cohort's cases, out in two dimensions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from napari_moozy.heatmaps.umap_layout import NEIGHBOURS, umap_layout
from napari_moozy.records import Floats, Ints, Projection, SlideResult

_SEED = 0
_COMPONENTS = 32
_PLACING_NEIGHBOURS = 3
_MAX_FITTED = 4000
_CLUSTERS = 8
_PATCH_EPOCHS = 200  # UMAP's own number for large sets. Its 500 keep neighbours hardly better.
_MAX_FOR_COMPONENTS = 8000
_COHORT_NEIGHBOURS = 120
_PERPLEXITY = 25
_FEWEST_IN_COHORT = 9


def principal_components(
    slides: Sequence[SlideResult], vectors: Sequence[Floats] | None = None
) -> tuple[Projection, Floats]:
    """Make a PCA of the used patches, and give the components [points, count] for their UMAP.

    Patches are compared by the cosine of their features, or of ``vectors``, which has one for each
    patch of each slide. With too few patches for a UMAP, the PCA is final.
    """
    rows = [np.flatnonzero(slide.used) for slide in slides]
    vectors = vectors or [slide.features.values for slide in slides]
    features = np.concatenate([values[used] for values, used in zip(vectors, rows, strict=True)])
    # Between unit vectors, Euclidean distance orders neighbours as cosine distance does.
    points = _reduced(normalize(features))
    distinct = len(np.unique(points, axis=0))
    projection = Projection(
        "PCA",
        points[:, :2],
        np.repeat(np.arange(len(slides)), [len(used) for used in rows]),
        np.concatenate(rows),
        _clusters(points, min(_CLUSTERS, max(1, distinct // 5))),
        awaits_umap=distinct > NEIGHBOURS,
    )
    return projection, points


def as_umap(projection: Projection, points: Floats) -> Projection:
    """Turn a PCA into the UMAP of its components. The clusters stay as they are."""
    xy = _laid_out(points, partial(umap_layout, epochs=_PATCH_EPOCHS))
    return replace(projection, method="UMAP", xy=xy, awaits_umap=False)


def project_cohort(embeddings: Floats, method: str) -> Floats:
    """Lay embeddings out as [cases or slides, 2] by cosine, with "UMAP", "t-SNE" or "PCA".

    The neighbourhood, minimum distance and perplexity are those of Appendix 0.O of the MOOZY paper,
    where the cohort is large enough. Too few points for the method get a PCA.
    """
    points = _reduced(normalize(embeddings))
    if method == "PCA" or len(np.unique(points[:_MAX_FITTED], axis=0)) < _FEWEST_IN_COHORT:
        return points[:, :2]
    neighbours = min(_COHORT_NEIGHBOURS, len(points) // 3)
    return _laid_out(
        points, partial(umap_layout, neighbours=neighbours) if method == "UMAP" else _tsne
    )


def place_among(embeddings: Floats, xy: Floats, new: Floats) -> Floats:
    """Place one more embedding on a map, among its nearest. One already on it keeps its place."""
    lengths = np.sqrt(np.einsum("cd,cd->c", embeddings, embeddings))
    distances = np.sqrt(np.maximum(0, 2 - 2 * embeddings @ new / lengths / np.linalg.norm(new)))
    nearest = np.argsort(distances)[:_PLACING_NEIGHBOURS]
    if np.array_equal(embeddings[nearest[0]], new):
        return xy[nearest[0]]
    return np.average(xy[nearest], axis=0, weights=1 / (distances[nearest] + 1e-6))


def _reduced(points: Floats) -> Floats:
    """Give the first principal components, padded to at least two."""
    if not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2), np.float32)
    sample = points[:: 1 + len(points) // _MAX_FOR_COMPONENTS]
    components = PCA(min(_COMPONENTS, *sample.shape), random_state=_SEED).fit(sample)
    reduced = components.transform(points)
    return np.pad(reduced, ((0, 0), (0, max(0, 2 - reduced.shape[1])))).astype(np.float32)


def _laid_out(points: Floats, fit: Callable[[Floats], Floats]) -> Floats:
    """Fit a few thousand points, and place each of the others among its nearest of those."""
    order = np.random.default_rng(_SEED).permutation(len(points))
    fitted, placed = order[:_MAX_FITTED], order[_MAX_FITTED:]
    xy = np.empty((len(points), 2), np.float32)
    xy[fitted] = fit(points[fitted])
    if len(placed):
        search = NearestNeighbors(n_neighbors=_PLACING_NEIGHBOURS).fit(points[fitted])
        distances, neighbours = search.kneighbors(points[placed])
        weights = normalize(1 / (distances + 1e-6), norm="l1")
        xy[placed] = np.einsum("pn,pnd->pd", weights, xy[fitted][neighbours])
    return xy


def _tsne(points: Floats) -> Floats:
    perplexity = min(_PERPLEXITY, (len(points) - 1) / 3)
    return TSNE(perplexity=perplexity, random_state=_SEED).fit_transform(points)


def _clusters(points: Floats, count: int) -> Ints:
    """Give k-means groups, numbered from the largest."""
    labels = KMeans(count, n_init=3, random_state=_SEED).fit_predict(points)
    by_size = np.argsort(-np.bincount(labels, minlength=count), kind="stable")
    return np.argsort(by_size)[labels]
