"""Patches reach the encoder as MOOZY's authors cut them, at the scale that the model expects."""

import shutil

import numpy as np
import openslide
import pytest
import shapely
import torch
from PIL import Image
from support import DATA, stained, write_tiff, write_trident

from napari_moozy import analyze_case, load_case
from napari_moozy.models.patch.timm_encoder import _import_timm
from napari_moozy.pipeline.annotations import new_annotation
from napari_moozy.pipeline.features.patch_runner import PatchRunner
from napari_moozy.store.cohort import load_cohort
from napari_moozy.store.fingerprint import fingerprint
from napari_moozy.store.reviews.file import save_review
from napari_moozy.store.reviews.review import Review

RELEASED = DATA / "format-1/study"


@pytest.mark.slow
def test_features_at_40x_are_timms_on_openslides_pixels_by_a_2_by_2_mean(tmp_path, vit_folder):
    path = write_tiff(tmp_path / "s.tif", stained(900, 700), mpp=0.25)
    (slide,) = analyze_case(path, "patch-mean", patch_encoder=vit_folder, device="cpu").slides
    assert slide.features.grid.level0_xy.tolist() == [[0, 0], [448, 0], [0, 448], [448, 448]]
    timm = _import_timm()
    network = timm.create_model(f"local-dir:{vit_folder}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    for xy, ours in zip(slide.features.grid.level0_xy.tolist(), slide.features.values, strict=True):
        region = openslide.OpenSlide(path).read_region(xy, 0, (448, 448))
        on_white = Image.alpha_composite(Image.new("RGBA", region.size, "white"), region)
        with torch.no_grad():
            theirs = network(transform(on_white.convert("RGB").reduce(2))[None])[0]
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_glass_never_reaches_the_encoder_whatever_the_outline_says(slide_path, monkeypatch):
    plain = analyze_case(slide_path, "demo")
    everything = new_annotation(fingerprint(slide_path), "add", "", shapely.box(0, 0, 1400, 1200))
    monkeypatch.setattr(PatchRunner, "_run", lambda _, __, pixels: only_blank(pixels))
    widened = analyze_case(slide_path, "demo", drawn=[everything])
    assert widened.key == plain.key
    assert "24 of its 36 patches show only glass" in widened.warnings[-1]


def only_blank(pixels):
    """The patches of tissue are cached, so only the blank that finds the width may be encoded."""
    assert (pixels == 255).all()
    return torch.ones(1, 48)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["stage1-tiny", "care-tiny"])
def test_a_trained_model_cuts_slides_as_its_features_were(trainer, tmp_path, recipe):
    scale = {"patch_size": 256, "patch_size_level0": 512, "target_magnification": 10}
    xy = 512 * np.argwhere(np.ones((6, 6)))
    for seed in range(8):
        values = np.random.default_rng(seed).normal(size=(36, 48))
        write_trident(tmp_path / f"f/{seed}.h5", values, xy, "demo-descriptor-1", **scale)
    run = tmp_path / "run"
    done = trainer("run", recipe, "-o", run, "--features", tmp_path / "f", "--set=train.steps=2")
    assert done.status == 0, done.err
    slide = write_tiff(tmp_path / "s.tif", stained(1024, 1024))
    case = analyze_case(slide, run)
    grid = case.slides[0].features.grid
    assert (grid.patch_size, grid.level0_side, case.case_warnings) == (256, 512, ())
    assert case.provenance.settings.magnification == 10
    assert torch.load(run / "model.pt")["napari_moozy_format_version"] == 2
    (warning,) = analyze_case(slide, run, magnification=20).case_warnings
    assert "trained on patches at 10x, not at 20x" in warning


def test_upsampling_is_recorded_in_a_case_that_the_first_release_leaves_alone(cli, tmp_path):
    slide = write_tiff(tmp_path / "s.tif", stained(500, 500), mpp=1.0)
    command = ("analyze", slide, "-o", tmp_path / "case", "--model", "demo", "--no-heatmaps")
    assert "See --magnification, --upsample" in cli(*command).err
    assert "upsampled from 10x to 20x" in cli(*command, "--upsample").err
    assert load_case(tmp_path / "case").provenance.settings.upsample
    assert '"format_version": 2' in (tmp_path / "case/case.moozy").read_text()


@pytest.mark.slow
def test_the_first_releases_patches_are_never_mixed_in_silently(cli, trainer, tmp_path):
    old = shutil.copy(RELEASED / "extracted/A1.h5", tmp_path / "A1.h5")
    slide = RELEASED / "slides/A2.scn"
    assert cli("extract", slide, "-o", tmp_path, "--model", "demo").status == 0
    older = "The patches of {} were cut by an earlier napari-moozy"
    assert older.format("A1") in analyze_case([old, slide], "demo").case_warnings[-1]
    assert not any("earlier" in text for text in analyze_case(old, "demo").warnings)

    refused = trainer("run", "stage1-tiny", "-o", tmp_path / "run", "--features", tmp_path)
    assert (refused.status, older.format(old) in refused.err) == (2, True)

    (tmp_path / "t.csv").write_text("case_id,slide\nold,A1\nnew,A2\n")
    command = ("cohort", tmp_path / "t.csv", "--slides", tmp_path, "-o", tmp_path / "cohort")
    for _ in range(2):
        assert older.format("old") in cli(*command, "--model", "demo", "--no-heatmaps").err
    assert older.format("old") in load_cohort(tmp_path / "cohort").mixture


@pytest.mark.slow
def test_a_released_probe_says_that_todays_patches_differ(cli, tmp_path):
    model = ("--model", RELEASED / "models/stage2.pt", "--probe", RELEASED / "probes/knn.probe")
    for name, is_doubted in (("extracted/A2.h5", False), ("slides/A2.scn", True)):
        done = cli("analyze", RELEASED / name, "-o", tmp_path / name, *model, "--no-heatmaps")
        assert (done.status, "not cut by the same tool" in done.out) == (0, is_doubted)


@pytest.mark.slow
def test_three_real_sections_run_as_one_case_on_their_tissue(public_data):
    """Each section has about 185 spots of tissue, 200 µm apart, and a patch is 155 µm wide."""
    slides = [public_data / f"real/her2st/C{number}.jpg" for number in (2, 4, 6)]
    case = analyze_case(slides, "patch-mean", patch_encoder="demo", mpp=0.69, magnification=10)
    for slide in case.slides:
        assert 1 <= len(slide.features.grid) * 155**2 / (185 * 200**2) < 1.25


def test_analysing_into_a_saved_case_keeps_to_its_edits(cli, slide_path, tmp_path):
    analyze_case(slide_path, "demo").save(folder := tmp_path / "case")
    erased = new_annotation(fingerprint(slide_path), "erase", "", shapely.box(0, 0, 448, 1200))
    save_review(folder, None, Review(annotations=(erased,)))
    done = cli("analyze", slide_path, "-o", folder, "--model", "demo", "--no-heatmaps")
    assert "1 edit(s) of the tissue" in done.err
    assert len(load_case(folder).slides[0].features.grid) == 9
