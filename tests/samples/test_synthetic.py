"""The synthetic slide generator, its TIFF writer and the sample case made with them."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import openslide
import PIL.Image
import pytest
import tiffslide
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_moozy.samples.synthetic import SyntheticSlide, write_slide

SAMPLE_FOLDER = Path(__file__).parents[2] / "sample_data"
SAMPLE_NAMES = ["synthetic-A1", "synthetic-A2", "synthetic-A3"]
SMALL = SyntheticSlide(2100, 1501, seed=1, lesion_share=0.25)
TINY = SyntheticSlide(900, 700)


def render_all(slide):
    return slide.render(0, 0, slide.width, slide.height)


def read_level(reader, level):
    region = reader.read_region((0, 0), level, reader.level_dimensions[level])
    return np.asarray(region.convert("RGB"))


def decode_level(reader, level):
    """tiffslide's own read_region fails with zarr 3.5, which asks tifffile for parts of tiles."""
    return reader.ts_tifffile.series[0].levels[level].asarray()


def mean_difference(first, second):
    return np.abs(first.astype(np.int16) - second).mean()


@pytest.fixture(scope="module")
def pixels():
    return render_all(SMALL)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("synthetic") / "small.tif"
    write_slide(SMALL, path, quality=90)
    return path


def test_the_seed_alone_decides_the_pixels():
    first = render_all(TINY)
    assert (first.shape, first.dtype) == ((700, 900, 3), np.uint8)
    assert np.array_equal(first, render_all(SyntheticSlide(900, 700)))
    assert np.array_equal(first, render_all(pickle.loads(pickle.dumps(TINY))))
    assert mean_difference(first, render_all(replace(TINY, seed=1))) > 10


@pytest.mark.slow
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.integers(0, 1800), st.integers(0, 1200), st.integers(1, 300), st.integers(1, 300))
def test_a_window_is_a_crop_of_the_whole(pixels, x, y, width, height):
    assert np.array_equal(SMALL.render(x, y, width, height), pixels[y : y + height, x : x + width])


@pytest.mark.slow
@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(
    seed=st.integers(0, 1000),
    mpp=st.sampled_from([0.25, 0.4942, 1.0]),
    x=st.integers(10_000, 50_000),
    y=st.integers(10_000, 50_000),
    cut=st.integers(1, 199),
)
def test_tiles_of_a_huge_slide_have_no_seam(seed, mpp, x, y, cut):
    slide = SyntheticSlide(60_000, 60_000, seed, mpp, lesion_share=0.3, fat_share=0.25)
    tiles = [slide.render(x, y, cut, 200), slide.render(x + cut, y, 200 - cut, 200)]
    assert np.array_equal(np.hstack(tiles), slide.render(x, y, 200, 200))


def test_beyond_the_slide_is_glass(pixels):
    overhanging = SMALL.render(-50, -30, 600, 500)
    assert np.array_equal(overhanging[30:, 50:], pixels[:470, :550])
    assert (overhanging[:30] == SMALL.glass_rgb).all()
    assert (SMALL.render(-500, 9000, 20, 20) == SMALL.glass_rgb).all()


def test_the_tissue_mask_agrees_with_the_pixels(pixels):
    tissue = SMALL.tissue_mask(4)
    stained = (pixels[::4, ::4] != SMALL.glass_rgb).any(axis=2)
    assert stained[tissue].mean() > 0.95
    assert stained[~ndimage.binary_dilation(tissue, iterations=10)].mean() < 0.001


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_even_a_tiny_slide_has_tissue_and_a_dark_lesion_where_its_mask_says(seed):
    slide = replace(TINY, seed=seed)
    lesion = slide.lesion_mask(1)
    red, benign_red = (render_all(s)[..., 0] for s in (slide, replace(slide, lesion_share=0)))
    assert slide.tissue_mask(8).mean() > 0.4
    assert red[lesion].mean() < benign_red[lesion].mean() - 15


def test_the_lesion_is_crowded_with_nuclei(pixels):
    nuclear = pixels[::4, ::4, 0] < 130
    lesion = SMALL.lesion_mask(4)
    assert nuclear[lesion].mean() > 2.5 * nuclear[SMALL.tissue_mask(4) & ~lesion].mean()


@pytest.mark.parametrize("specimen", ["resection", "cores"])
@pytest.mark.parametrize("share", [0, 0.02, 0.3, 1])
def test_the_lesion_takes_its_share_of_the_tissue(specimen, share):
    slide = SyntheticSlide(30_000, 20_000, seed=5, lesion_share=share, specimen=specimen)
    tissue, lesion = slide.tissue_mask(64), slide.lesion_mask(64)
    assert lesion.shape == (313, 469)
    assert not (lesion & ~tissue).any()
    assert lesion.sum() / tissue.sum() == pytest.approx(share, rel=0.1)


@pytest.mark.parametrize(
    "bad",
    [
        {"width": 0},
        {"height": 700.5},
        {"seed": "one"},
        {"mpp": float("nan")},
        {"lesion_share": 1.5},
        {"fat_share": -0.1},
        {"specimen": "smear"},
    ],
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        replace(TINY, **bad)


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(ValueError, match="width"):
        TINY.render(0, 0, 0, 10)
    with pytest.raises(ValueError, match="downsample"):
        TINY.tissue_mask(0)
    with pytest.raises(ValueError, match="quality"):
        write_slide(TINY, tmp_path / "slide.tif", quality=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opener", "prefix", "read"),
    [
        (openslide.OpenSlide, "openslide", read_level),
        (tiffslide.TiffSlide, "tiffslide", decode_level),
    ],
)
def test_readers_see_the_size_scale_and_colours(written, pixels, opener, prefix, read):
    with opener(written) as reader:
        assert reader.level_dimensions == ((2100, 1501), (525, 376))
        assert float(reader.properties[f"{prefix}.mpp-x"]) == pytest.approx(0.5)
        assert "synthetic" in reader.properties["tiff.ImageDescription"]
        assert mean_difference(read(reader, 0), pixels) < 3
        reduced = np.asarray(PIL.Image.fromarray(pixels).reduce(4))
        assert mean_difference(read(reader, 1), reduced) < 5
    assert list(written.parent.iterdir()) == [written]


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_a_sample_slide_matches_its_mask(name):
    lesion = np.asarray(PIL.Image.open(SAMPLE_FOLDER / f"{name}.lesion.png")) > 0
    with openslide.OpenSlide(SAMPLE_FOLDER / f"{name}.tif") as reader:
        assert reader.level_downsamples == (1, 4, 16)
        red = np.asarray(PIL.Image.fromarray(read_level(reader, 2)).reduce(2))[..., 0]
    assert lesion.shape == red.shape
    assert lesion.any() == (name != "synthetic-A2")
    if lesion.any():
        assert red[lesion].mean() < 180 < np.median(red[~lesion])


def test_the_sample_is_small_enough_to_ship():
    assert sum(path.stat().st_size for path in SAMPLE_FOLDER.iterdir()) < 14_000_000
