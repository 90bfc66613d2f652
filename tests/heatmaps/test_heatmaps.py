import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL, random_features, write_trident

from napari_moozy import analyze_case
from napari_moozy.heatmaps.raster import rasterise
from napari_moozy.heatmaps.scaling import display_levels, display_ranks
from napari_moozy.records import PatchGrid

CELLS = st.sets(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=40)


def value_at(raster, level0_xy):
    column, row = (np.subtract(level0_xy, raster.level0_origin_xy) // raster.level0_cell).astype(
        int
    )
    return raster.values[row, column]


def test_ranks_are_rank_over_n_and_skip_unused_patches():
    maps = [np.array([0.3, np.nan, 0.1]), np.array([0.5])]
    np.testing.assert_allclose(np.concatenate(display_ranks(maps)), [1, np.nan, 1 / 3, 2 / 3])
    within = display_levels([{"attention": raw} for raw in maps], "attention", within_slide=True)
    np.testing.assert_allclose(np.concatenate(within), [1, np.nan, 0.5, 1])


@pytest.mark.slow
def test_a_small_slide_is_not_hot_for_being_small(tmp_path):
    paths = [write_trident(tmp_path / f"{n}.h5", random_features(n, seed=n)) for n in (100, 1600)]
    small, large = (slide.maps["case_relevance"] for slide in analyze_case(paths, SMALL).slides)
    assert np.median(small) > np.quantile(large, 0.95)
    assert 0.25 < display_ranks([small, large])[0].mean() < 0.75


@given(CELLS, st.integers(0, 5000), st.sampled_from([224, 336, 448]))
def test_each_patch_is_painted_at_its_place_and_nowhere_else(cells, offset, side):
    grid = PatchGrid(np.array(sorted(cells)) * side + offset, side)
    values = np.linspace(0.1, 1, len(grid), dtype=np.float32)
    raster = rasterise(grid, values)
    for corner, value in zip(grid.level0_xy, values, strict=True):
        assert (
            value_at(raster, corner) == value_at(raster, corner + side - 1) == pytest.approx(value)
        )
    assert np.isfinite(raster.values).sum() * raster.level0_cell**2 == len(grid) * side**2


def test_overlapping_patches_are_averaged():
    raster = rasterise(PatchGrid(np.array([(0, 0), (100, 0)]), 200), np.array([0.2, 0.6], "f"))
    assert [value_at(raster, (x, 50)) for x in (50, 150, 250)] == pytest.approx([0.2, 0.4, 0.6])


@given(CELLS)
def test_smoothing_neither_leaves_the_patches_nor_cools_their_edges(cells):
    grid = PatchGrid(np.array(sorted(cells)) * 224, 224)
    raster = rasterise(grid, np.full(len(grid), 0.8, np.float32), smoothing=1.5)
    shown = raster.values[np.isfinite(raster.values)]
    np.testing.assert_allclose(shown, 0.8, rtol=1e-5)
    assert len(shown) * raster.level0_cell**2 == len(grid) * 224**2


def test_a_threshold_keeps_the_top():
    grid = PatchGrid(np.indices((10, 10)).reshape(2, -1).T * 224, 224)
    (ranks,) = display_ranks([np.arange(100.0)])
    assert np.isfinite(rasterise(grid, ranks, threshold=0.9).values).sum() == 10


def test_far_flung_patches_give_a_small_raster():
    grid = PatchGrid(np.array([(0, 0), (2**30, 2**30)]), 224)
    raster = rasterise(grid, np.ones(2, np.float32))
    assert max(raster.values.shape) <= 2050
    assert np.isfinite(raster.values).sum() == 2


def test_a_heavier_region_is_warmer_whatever_its_slides_size():
    maps = [{"region_weight": np.full(size, weight)} for size, weight in ((900, 0.1), (50, 0.2))]
    large, small = display_levels(maps, "region_weight")
    assert small.min() > large.max()
