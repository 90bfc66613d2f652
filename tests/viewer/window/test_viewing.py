"""Panning, colour and the tissue outline, in the real window."""

import threading

import numpy as np
import pytest
import slide_mocks as mocks
from napari.settings import get_settings
from PIL import ImageCms
from support import stained, write_tiff

from napari_moozy.slides.display import DisplayPyramid

pytestmark = pytest.mark.slow


def test_a_slow_view_shows_a_draft_and_then_its_pixels(window, tmp_path, monkeypatch, qtbot):
    pixels = np.tile(mocks.picture(), (6, 8, 1))
    settings = get_settings().model_dump()
    window.pick(window.case.slides.add, write_tiff(tmp_path / "s.tif", pixels, downsamples=(1, 16)))
    layer, camera = window.viewer.layers["s"], window.viewer.scene.camera
    release, read = threading.Event(), DisplayPyramid.read

    def slow_read(display, step, *others):
        assert display.pyramid.is_held(*step) or release.wait(20)
        return read(display, step, *others)

    monkeypatch.setattr(DisplayPyramid, "read", slow_read)

    def shown_and_stored():
        window.viewer.screenshot(flash=False)
        (top, left), (bottom, right) = layer.corner_pixels
        return layer._data_view.astype(int), pixels[top : bottom + 1, left : right + 1]

    camera.center, camera.zoom = (1100, 2000), 4
    draft, stored = shown_and_stored()
    assert layer.data_level == 0
    assert 0 < np.abs(draft - stored).mean() < 12
    release.set()
    qtbot.waitUntil(lambda: np.array_equal(*shown_and_stored()))
    np.testing.assert_array_equal(layer.data[0][:300, :300], pixels[:300, :300])
    assert get_settings().experimental.model_dump() == settings["experimental"]
    assert get_settings().plugins.model_dump() == settings["plugins"]


def test_the_outline_and_the_count_follow_the_sensitivity(window, tmp_path):
    pixels = stained(1400, 1200, (224, 224, 672, 672))
    pixels[672:1120, 896:1344] = (243, 233, 241)
    window.pick(window.case.slides.add, path := write_tiff(tmp_path / "s.tif", pixels))
    controls, layers = window.case.slides.form, window.viewer.layers

    def right_edge():
        return layers["s"].world_to_data(layers["Tissue outline"].data[:, 0].max(axis=0))[1]

    assert window.case.slides.outlook.text().startswith("8 patches to analyse.")
    assert abs(right_edge() - 1344) < 32
    assert "No pen, in focus" in window.case.slides.cards[path].facts.text()
    controls.tissue["step"].value = 0
    window.settle()
    assert window.case.slides.outlook.text().startswith("4 patches to analyse.")
    assert abs(right_edge() - 672) < 32
    controls.look["shows_outline"].native.click()
    assert "Tissue outline" not in layers
    assert not controls.look["uses_icc"].enabled


def test_icc_colour_and_a_dicom_series_dropped_file_by_file(window, tmp_path):
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    profile[red], profile[blue] = profile[blue], profile[red]
    path = write_tiff(tmp_path / "s.tif", pixels := mocks.picture(), iccprofile=bytes(profile))
    window.pick(window.case.slides.add, path, *mocks.write_dicom(tmp_path / "d", pixels).iterdir())
    assert len(window.state.entries) == 2
    window.case.slides.form.look["uses_icc"].native.click()
    np.testing.assert_allclose(window.viewer.layers["s"].data[0], pixels[..., ::-1], atol=2)
