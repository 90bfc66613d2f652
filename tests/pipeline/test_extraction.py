import shutil
import subprocess
import sys

import numpy as np
import openslide
import pytest
import torch
from support import SMALL, stained, write_checkpoint, write_tiff

from napari_moozy import MoozyError, analyze_case
from napari_moozy.models.patch.descriptor import StainDescriptor
from napari_moozy.models.patch.timm_encoder import _import_timm


def timm_features(name, path, corners):
    """OpenSlide patch by patch, through timm's own transform and model."""
    timm = _import_timm()
    network = timm.create_model(name, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    with openslide.OpenSlide(path) as slide, torch.no_grad():
        patches = [slide.read_region(xy, 0, (224, 224)).convert("RGB") for xy in corners.tolist()]
        return network(torch.stack([transform(patch) for patch in patches])).numpy()


@pytest.fixture
def encoded(monkeypatch):
    """The sizes of the batches that reach the demo's encoder, but for its one blank trial."""
    sizes, forward = [], StainDescriptor.forward

    def counting(self, patches):
        if patches.min() < 255:
            sizes.append(len(patches))
        return forward(self, patches)

    monkeypatch.setattr(StainDescriptor, "forward", counting)
    monkeypatch.setattr(StainDescriptor, "cpu_batch", 4)
    return sizes


def features_of(path, **options):
    return (
        analyze_case([path], "demo", heatmaps=False, device="cpu", **options)
        .slides[0]
        .features.values
    )


@pytest.mark.slow
def test_features_equal_timms_own(tmp_path, vit_folder):
    path = write_tiff(tmp_path / "s.tif", stained(700, 250))
    ours = analyze_case([path], SMALL, patch_encoder=vit_folder, device="cpu").slides[0].features
    expected = timm_features(f"local-dir:{vit_folder}", path, ours.grid.level0_xy)
    assert expected.shape == (3, 384)
    np.testing.assert_allclose(ours.values, expected, atol=1e-4)


@pytest.mark.slow
def test_an_encoder_from_the_real_hub(tmp_path, slide_path):
    name, model = "hf-hub:timm/resnet18.a1_in1k", write_checkpoint(tmp_path / "m.pt", 512)
    try:
        result = analyze_case([slide_path], model, patch_encoder=name, device="cpu")
    except MoozyError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip("the hub cannot be reached")
    ours = result.slides[0].features
    expected = timm_features(name, slide_path, ours.grid.level0_xy)
    np.testing.assert_allclose(ours.values, expected, atol=1e-4)


def test_the_cache_goes_by_content_and_settings(tmp_path, slide_path, encoded):
    first = features_of(slide_path)
    np.testing.assert_array_equal(features_of(shutil.copy(slide_path, tmp_path / "b.tif")), first)
    assert sum(encoded) == 12

    write_tiff(slide_path, stained(1400, 1200, (224, 224, 1120, 896), seed=1))
    assert not np.array_equal(features_of(slide_path), first)
    features_of(slide_path, precision="bf16")
    assert sum(encoded) == 36


def test_a_cancelled_extraction_resumes(slide_path, encoded, cache):
    def cancel(what, done, total):
        if what.startswith("Encoding") and done >= 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        features_of(slide_path, progress=cancel)
    resumed = features_of(slide_path)
    assert encoded == [4, 4, 4]
    shutil.rmtree(cache)
    np.testing.assert_array_equal(resumed, features_of(slide_path))


@pytest.mark.slow
def test_a_killed_extraction_resumes(slide_path, encoded):
    script = """
import os, sys
from napari_moozy import analyze_case
from napari_moozy.pipeline.features import slide_features
from napari_moozy.models.patch.descriptor import StainDescriptor
slide_features._SAVE_EVERY_S, StainDescriptor.cpu_batch = 0, 4
die = lambda what, done, total: what.startswith("Encoding") and done == 8 and os._exit(9)
analyze_case(sys.argv[1], "demo", device="cpu", progress=die)
"""
    assert subprocess.run([sys.executable, "-c", script, slide_path]).returncode == 9
    assert len(features_of(slide_path)) == 12
    assert encoded == [4]


def test_a_damaged_cache_is_computed_again(slide_path, cache):
    first = features_of(slide_path)
    (part,) = cache.glob("features/*/*.h5")
    contents = bytearray(part.read_bytes())
    contents[contents.index(first[3].tobytes())] ^= 0xFF
    part.write_bytes(contents)
    np.testing.assert_array_equal(features_of(slide_path), first)


def test_an_unwritable_cache_names_its_setting(slide_path, monkeypatch):
    monkeypatch.setenv("NAPARI_MOOZY_CACHE", str(slide_path / "cache"))
    with pytest.raises(MoozyError, match="NAPARI_MOOZY_CACHE"):
        features_of(slide_path)
