"""Readers and layers, with no window."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from npe2 import PluginManager
from PIL import Image
from support import SMALL, random_features, stained, write_trident

from napari_moozy import analyze_case
from napari_moozy.viewer.reader import case_reader, slide_reader


@pytest.fixture(autouse=True)
def plugins():
    PluginManager.instance().discover()


def test_a_slide_opens_lazily_in_microns(slide_path):
    (layer,) = ViewerModel().open(slide_path, plugin="napari-moozy")
    assert (layer.rgb, layer.multiscale, tuple(layer.scale)) == (True, True, (0.5, 0.5))
    assert str(layer.units[0]) == "micrometer"
    assert all(isinstance(level, da.Array) for level in layer.data)


def test_the_sample_lies_side_by_side():
    layers = ViewerModel().open_sample("napari-moozy", "synthetic-case")
    edges = np.concatenate([layer.extent.world[:, 1] for layer in layers])
    assert len(layers) == 3
    assert (np.diff(edges) > 0).all()


def test_a_saved_case_opens_with_aligned_heatmaps(slide_path, tmp_path):
    analyze_case([slide_path], "demo").save(tmp_path / "case")
    slide, heatmap, _ = ViewerModel().open(tmp_path / "case/case.moozy", plugin="napari-moozy")
    corner = slide.world_to_data(heatmap.data_to_world((-0.5, -0.5)))
    assert corner == pytest.approx((223.5, 223.5))
    assert case_reader(str(tmp_path)) is None


def test_a_case_of_feature_files_opens_without_pictures(tmp_path):
    source = write_trident(tmp_path / "f.h5", random_features(50))
    analyze_case([source], SMALL).save(tmp_path / "case")
    _, heatmap, captions = ViewerModel().open(tmp_path / "case", plugin="napari-moozy")
    assert np.isfinite(heatmap.data).sum() == 50
    assert captions.text.values == "f (not to scale)"


def test_ordinary_pictures_and_stacks_are_left_to_napari(slide_path, tmp_path):
    Image.fromarray(stained(300, 200)).save(tmp_path / "icon.png")
    Image.fromarray(stained(640, 480)).save(tmp_path / "photo.jpg")
    tifffile.imwrite(tmp_path / "stack.tif", np.zeros((5, 64, 64), np.uint16))
    Image.fromarray(np.tile(stained(500, 500), (10, 10, 1))).save(tmp_path / "section.jpg")
    files = [tmp_path / name for name in ("icon.png", "photo.jpg", "stack.tif", "section.jpg")]
    claimed = [path.name for path in (*files, slide_path) if slide_reader(str(path))]
    assert claimed == ["section.jpg", "slide.tif"]
    assert slide_reader([str(slide_path), str(files[0])]) is None


def test_a_folder_of_cases_is_claimed_and_one_of_pictures_is_not(slide_path, tmp_path):
    for name in ("photos/holiday", "morning/S26-101"):
        (tmp_path / name).mkdir(parents=True)
        Image.fromarray(stained(300, 200)).save(tmp_path / name / "icon.png")
    slide_path.rename(tmp_path / "morning/S26-101/A1.tif")
    claims = [bool(case_reader(str(tmp_path / name))) for name in ("photos", "morning")]
    assert claims == [False, True]
