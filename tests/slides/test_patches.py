import numpy as np
import pytest
from PIL import Image
from support import stained, write_tiff

from napari_moozy import MoozyError, find_tissue, open_slide
from napari_moozy.samples.bundled import sample_slides
from napari_moozy.samples.synthetic import SyntheticSlide
from napari_moozy.slides.grid import patch_grid
from napari_moozy.slides.patches import read_patches
from napari_moozy.slides.tissue.survey import survey_slide


def grid_of(path, magnification=20):
    slide = open_slide(path)
    return slide, patch_grid(slide, survey_slide(slide), magnification)


def test_the_grid_covers_the_tissue_and_no_more(slide_path):
    slide, grid = grid_of(slide_path)
    expected = [[x, y] for y in (224, 448, 672) for x in (224, 448, 672, 896)]
    assert grid.level0_xy.tolist() == expected
    assert survey_slide(slide).tissue_mm2 == pytest.approx(0.448 * 0.336, rel=0.1)


@pytest.mark.slow
def test_tissue_agrees_with_the_generators_mask():
    slide = SyntheticSlide(3000, 2000, seed=3)
    overview = np.asarray(Image.fromarray(slide.render(0, 0, 3000, 2000)).reduce(8))
    found, known = find_tissue(overview, mpp=4), slide.tissue_mask(8)
    assert (found & known).sum() / (found | known).sum() > 0.85


def test_the_sample_has_enough_tissue():
    assert len(sample_slides()) == 3
    assert sum(len(grid_of(path)[1]) for path in sample_slides()) >= 1500


@pytest.mark.parametrize(
    ("mpp", "magnification", "downsamples", "side"),
    [
        (0.5, 20, (1, 4), 224),
        (0.25, 40, (1, 4), 224),
        (0.25, 20, (1, 4), 448),
        (0.25, 20, (1, 2), 448),
        (0.17, 40, (1, 2), 336),
        (0.12, 20, (1, 4), 896),
    ],
)
def test_each_patch_shows_its_place(tmp_path, mpp, magnification, downsamples, side):
    y, x = np.indices((1001, 2101))
    pixels = np.stack([150 + x % 100, 20 + y % 100, 200 + 0 * x], axis=-1).astype(np.uint8)
    slide, grid = grid_of(write_tiff(tmp_path / "s.tif", pixels, mpp, downsamples), magnification)
    assert (grid.level0_side, len(grid)) == (side, (1001 // side) * (2101 // side))
    wanted = np.arange(len(grid)) != 1
    seen = []
    for rows, patches, _ in read_patches(slide, grid, wanted):
        seen += rows.tolist()
        for (left, top), patch in zip(grid.level0_xy[rows], patches, strict=True):
            whole = Image.fromarray(pixels[top : top + side, left : left + side])
            expected = np.asarray(whole.resize((224, 224), Image.Resampling.BOX), int)
            assert np.abs(patch - expected).mean() <= (0 if side == 224 else 1)
    assert sorted(seen) == np.flatnonzero(wanted).tolist()


@pytest.mark.parametrize(
    ("pixels", "mpp", "magnification", "message"),
    [
        (stained(600, 600), None, 20, "no usable pixel size.*microns per pixel"),
        (stained(600, 600), 0.5, 40, "too coarse"),
        (stained(600, 600), 1.0, 20, "too coarse"),
        (stained(600, 600, (0, 0, 0, 0)), 0.5, 20, "No tissue"),
        (stained(100, 100), 0.5, 20, "No tissue"),
    ],
)
def test_a_slide_without_patches_says_why(tmp_path, pixels, mpp, magnification, message):
    with pytest.raises(MoozyError, match=message) as error:
        grid_of(write_tiff(tmp_path / "s.tif", pixels, mpp), magnification)
    assert "s.tif" in str(error.value)
    assert ("mpp" in error.value.settings) == ("no usable pixel size" in message)
