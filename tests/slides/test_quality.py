import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from skimage import data
from support import stained

from napari_moozy.samples.synthetic import SyntheticSlide
from napari_moozy.slides.quality import blurred, looks_like_he

# Absorbance of red, green and blue.
HAEMATOXYLIN, EOSIN, DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.35), (0.27, 0.57, 0.78)
ANILINE_BLUE, FUCHSIN = (0.8, 0.5, 0.15), (0.1, 0.9, 0.6)


def tissue_patches(image):
    rows, columns = (side // 224 for side in image.shape[:2])
    tiles = image[: rows * 224, : columns * 224].reshape(rows, 224, columns, 224, 3)
    tiles = tiles.swapaxes(1, 2).reshape(-1, 224, 224, 3)
    tiles = tiles[(tiles[..., 1] < 215).mean(axis=(1, 2)) > 0.25]
    return tiles[:: max(1, len(tiles) // 16)]


def restained(patches, strength):
    return (245 * (patches / 245) ** strength).round().clip(0, 255).astype(np.uint8)


def defocused(patches, sigma):
    noise = np.random.default_rng(0).normal(0, 1, patches.shape)
    soft = ndimage.gaussian_filter(patches.astype(np.float32), (0, sigma, sigma, 0))
    return (soft + noise).round().clip(0, 255).astype(np.uint8)


def two_stains(first, second, share):
    """Patches in which ``share`` of the area takes the first stain and the rest the second."""
    rng = np.random.default_rng(0)
    absorbance = np.where(rng.random((4, 64, 64, 1)) < share, first, second)
    return (245 * np.exp(-absorbance * rng.uniform(0, 1.2, (4, 64, 64, 1)))).astype(np.uint8)


@pytest.fixture(scope="module")
def patches():
    return tissue_patches(SyntheticSlide(3000, 2000, seed=3).render(1000, 700, 896, 672))


@pytest.mark.parametrize("strength", [0.3, 1, 2])
def test_blur_is_flagged_whatever_the_strength_of_the_stain(patches, strength):
    sharp = restained(patches, strength)
    assert not blurred(sharp).any()
    assert not blurred(defocused(sharp, 0.7)).any()
    assert blurred(defocused(sharp, 2.5)).all()
    assert blurred(defocused(sharp, 6)).all()


def test_sharp_fat_and_nearly_empty_patches_are_not_flagged():
    fat, smudge, empty = np.full((3, 224, 224, 3), 243, np.uint8)
    y, x = np.indices((224, 224))
    fat[(x % 100 < 4) | (y % 90 < 4)] = (230, 190, 215)
    smudge[100:115, 100:115] = 120
    soft = defocused(np.stack([smudge, empty]), 5)
    assert blurred(np.stack([fat, *soft, stained(224, 224)])).tolist() == [False] * 4


def test_no_patches_give_no_flags_and_no_stain():
    none = np.empty((0, 224, 224, 3), np.uint8)
    assert blurred(none).shape == (0,)
    assert not looks_like_he(none)


@pytest.mark.parametrize("strength", [0.2, 1, 2.2])
def test_faded_and_strong_he_look_like_he(patches, strength):
    assert looks_like_he(restained(patches, strength))
    assert looks_like_he(restained(stained(50, 30)[None], strength))


def test_lymphoid_tissue_with_little_eosin_looks_like_he():
    assert looks_like_he(two_stains(HAEMATOXYLIN, EOSIN, 0.85))


@pytest.mark.parametrize(
    "other",
    [
        two_stains(HAEMATOXYLIN, DAB, 0.5),
        two_stains(HAEMATOXYLIN, DAB, 0.95),
        two_stains(HAEMATOXYLIN, HAEMATOXYLIN, 1),
        two_stains(ANILINE_BLUE, FUCHSIN, 0.35),
        data.immunohistochemistry()[None],
        np.full((1, 8, 8, 3), 243, np.uint8),
    ],
    ids=["IHC", "weak IHC", "haematoxylin", "trichrome", "real IHC", "glass"],
)
def test_other_stains_do_not_look_like_he(other):
    assert not looks_like_he(other)


def test_grey_and_dark_field_images_do_not_look_like_he(patches):
    assert not looks_like_he(patches[..., [1, 1, 1]])
    assert not looks_like_he(255 - patches)
    nuclei = patches[..., 1:2] < 90
    assert not looks_like_he((nuclei * np.array([200, 20, 220])).astype(np.uint8))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["slides/CMU-1-Small-Region.svs", "slides/tcga-cr-7395-01a-01-ts1.svs", "quirks/reference.png"],
)
def test_real_slides_are_sharp_he(public_data, name):
    path = public_data / name
    image = tifffile.imread(path) if path.suffix == ".svs" else Image.open(path).convert("RGB")
    real = tissue_patches(np.asarray(image))
    assert looks_like_he(real)
    assert not blurred(real).any()
    assert blurred(defocused(real, 2.5)).all()
