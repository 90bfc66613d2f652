"""Hotspots, footprints and similar patches."""

from itertools import combinations

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity

from napari_moozy.heatmaps.annotations import footprint, patches_in
from napari_moozy.heatmaps.hotspots import find_hotspots
from napari_moozy.heatmaps.scaling import display_ranks
from napari_moozy.heatmaps.similarity import Patch, cosines, most_alike
from napari_moozy.records import PatchFeatures, PatchGrid

CELLS = st.sets(st.tuples(st.integers(0, 14), st.integers(0, 14)), min_size=1, max_size=150)
GRID = PatchGrid(224 * np.argwhere(np.ones((30, 30))), 224)


def test_planted_peaks_are_found_in_order_on_any_slide():
    def hill(x, y, height):
        return height * np.exp(-((GRID.level0_xy / 224 - (x, y)) ** 2).sum(axis=1) / 8)

    spots = find_hotspots(
        [GRID, GRID], display_ranks([hill(20, 5, 2) - hill(4, 4, 1), hill(8, 22, 3)])
    )
    found = [(it.slide_index, it.square.left // 224 + 1, it.square.top // 224 + 1) for it in spots]
    assert found[:2] == [(1, 8, 22), (0, 20, 5)]
    assert found[[it.is_high for it in spots].index(False)] == (0, 4, 4)


@given(CELLS, st.integers(0, 99))
def test_hotspots_never_overlap_and_high_is_above_low(cells, seed):
    grid = PatchGrid(448 * np.array(sorted(cells)), 448)
    spots = find_hotspots([grid], display_ranks([np.random.default_rng(seed).random(len(grid))]))
    assert spots[0].is_high
    assert all((spot.level > 0.5) == spot.is_high for spot in spots)
    for a, b in combinations(spots, 2):
        assert np.abs(np.subtract(a.square[:2], b.square[:2])).max() >= a.square.side


@given(CELLS, st.sampled_from([224, 150, 300]))
def test_a_footprint_is_the_union_of_its_patches(cells, step):
    grid = PatchGrid(step * np.array(sorted(cells)), 224)
    area = footprint(grid, np.ones(len(grid), bool))
    assert area.is_valid
    assert area.equals(shapely.union_all(shapely.box(*grid.level0_xy.T, *(grid.level0_xy + 224).T)))
    assert patches_in(grid, area).all()


def test_similar_patches_agree_with_scikit_learn_and_cover_each_slide():
    random = np.random.default_rng(0)
    values = [(random.normal(size=(900, 8)) + shift).astype(np.float32) for shift in (3, -3)]
    slides = [PatchFeatures(GRID, own, None) for own in values]
    alike = cosines(slides, values[0][31])
    expected = cosine_similarity(np.concatenate(values), values[0][31:32])[:, 0]
    np.testing.assert_allclose(np.concatenate(alike), expected, atol=1e-5)
    best = most_alike(slides, Patch(0, 31), alike, 5)
    far = [row for row in np.argsort(-expected[:900]) if row // 30 > 2 or row % 30 > 2]
    assert best == [*(Patch(0, row) for row in far[:4]), Patch(1, expected[900:].argmax())]


@given(CELLS, st.integers(0, 99))
def test_no_hotspot_is_glass_and_the_numbers_have_no_gaps(cells, seed):
    grid = PatchGrid(224 * np.array(sorted(cells)), 224)
    ranks = display_ranks([np.random.default_rng(seed).random(len(grid))])
    spots = find_hotspots([grid], ranks, lambda _, square: square.left < 1000)
    assert all(spot.square.left >= 1000 for spot in spots)
    for is_high in (True, False):
        numbers = [spot.number for spot in spots if spot.is_high == is_high]
        assert numbers == list(range(1, len(numbers) + 1))
