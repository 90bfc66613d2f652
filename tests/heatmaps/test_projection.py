from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import silhouette_score
from support import random_features

from napari_moozy.heatmaps import projection
from napari_moozy.heatmaps.projection import as_umap, principal_components


def project_patches(slides):
    pca, points = principal_components(slides)
    return as_umap(pca, points) if pca.awaits_umap else pca


def slide_of(values, skipped=()):
    attention = np.ones(len(values))
    attention[list(skipped)] = np.nan
    return SimpleNamespace(features=SimpleNamespace(values=values), used=np.isfinite(attention))


def test_kinds_of_tissue_part_whether_fitted_or_placed(monkeypatch):
    monkeypatch.setattr(projection, "_MAX_FITTED", 150)
    centres = 3 * random_features(3, 40)
    slides = [slide_of(random_features(100, 40, n) + centres[n], skipped=[5]) for n in range(3)]
    first = project_patches(slides)
    assert (first.method, first.xy.shape) == ("UMAP", (297, 2))
    assert 5 not in first.patch_index
    assert silhouette_score(first.xy, first.slide_index) > 0.6
    assert all(len(set(first.slide_index[first.cluster == each])) == 1 for each in first.cluster)
    np.testing.assert_array_equal(project_patches(slides).xy, first.xy)


@pytest.mark.parametrize(
    "values", [*(random_features(n) for n in (1, 2, 15, 16)), np.ones((50, 8), np.float32)]
)
def test_few_or_equal_patches_still_get_places(values):
    projected = project_patches([slide_of(values)])
    assert projected.xy.shape == (len(values), 2)
    assert np.isfinite(projected.xy).all()
    assert projected.method == ("UMAP" if len(values) == 16 else "PCA")
