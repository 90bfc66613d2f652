"""The heatmap, the search and what-if, with no window."""

import numpy as np
import pytest
import shapely
from scipy.stats import rankdata

from napari_moozy import analyze_case
from napari_moozy.map_kinds import SELECTION, SIMILARITY
from napari_moozy.store.reviews.file import read_review

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("model", "first_map"), [("demo", "case_relevance"), ("demo-care", "region_weight")]
)
def test_a_what_if_has_a_heatmap_with_any_model(session, settle, opened, slides, model, first_map):
    opened(model)
    session.review.tick(session.case.entries[1].fingerprint, False)
    session.analysis.recompute()
    settle()
    overlay = session.heatmap.overlay
    assert overlay.kind == session.analysis.what_if_map == f"what-if:{first_map}"
    (alone,) = analyze_case(slides[0], model).slides
    np.testing.assert_allclose(overlay.values[slides[0]][1], alone.maps[first_map], rtol=1e-4)
    assert np.isnan(overlay.rasters[slides[1]].values).all()
    assert not overlay.outlines

    session.heatmap.show_map(first_map)
    settle()
    assert bool(session.heatmap.overlay.outlines[slides[1]]) == (model == "demo-care")


def test_an_unsaved_analysis_leaves_the_saved_what_if_alone(session, settle, opened):
    folder = opened()
    session.review.tick(session.case.entries[1].fingerprint, False)
    session.analysis.recompute()
    settle()
    first = session.case.review.what_if
    assert read_review(folder).what_if == first is not None

    session.slides.choose(model="demo-care")
    settle()
    session.analysis.start()
    assert session.status.progress == ("", 0, 0)  # and not where the last run ended
    settle()
    session.analysis.recompute()
    settle()
    second = session.case.review.what_if
    assert second.original == session.case.result.key != first.original
    assert read_review(folder).what_if == first

    session.files.save(folder)
    settle()
    assert read_review(folder).what_if == second
    assert session.review.is_stored


def test_similar_patches_are_ranked_by_their_cosine(session, settle, opened, slides):
    opened()
    session.search.find_similar(slides[1], 2)
    settle()
    features = np.concatenate([slide.features.values for slide in session.case.result.slides])
    cosines = features @ features[14] / np.linalg.norm(features, axis=1)
    levels = np.concatenate([session.heatmap.overlay.values[path][0] for path in slides])
    assert session.heatmap.overlay.kind == SIMILARITY
    assert np.corrcoef(levels, rankdata(cosines))[0, 1] > 0.95  # Near ties may swap.
    assert (session.search.alike[0].path, session.search.alike[0].caption) == (slides[1], "Chosen")


def test_derived_maps_do_not_outlast_their_case(session, settle, opened, slides):
    folder = opened()
    session.search.select_areas({slides[0]: shapely.box(224, 224, 672, 448)})
    settle()
    assert session.heatmap.overlay.kind == SELECTION
    assert np.isfinite(session.heatmap.overlay.rasters[slides[0]].values).sum() == 2
    session.search.find_similar(slides[0], 0)  # It is still running as the case is left.
    session.files.new_case()
    session.open([folder])
    settle()
    assert (session.heatmap.derived, session.search.alike) == ({}, ())
    assert session.heatmap.overlay.kind == "case_relevance"


def test_the_last_of_many_quick_changes_is_drawn(session, settle, opened):
    opened()
    for step in range(1, 51):
        session.heatmap.restyle(threshold=step / 100)
    settle()
    rasters = session.heatmap.overlay.rasters.values()
    assert sum(np.isfinite(raster.values).sum() for raster in rasters) == 9  # half of 18
