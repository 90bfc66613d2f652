"""A model that the source has never heard of goes all the way through it."""

import csv
import json
from dataclasses import replace

import numpy as np
import pypdf
import pytest
import shapely
import tifffile
from PIL import Image
from support import random_features, stained, write_tiff, write_trident
from toy_model import TOY_MAP, TOY_TITLE, TOY_WEIGHTS, ToyModel, install_toy_model

from napari_moozy import MoozyError, analyze_case, load_case
from napari_moozy.export.formats import EXPORT_FORMATS
from napari_moozy.map_kinds import MAP_KINDS
from napari_moozy.models.patch.descriptor import DESCRIPTOR_NAME
from napari_moozy.pipeline import recompute
from napari_moozy.pipeline.annotations import new_annotation
from napari_moozy.pipeline.features import previews
from napari_moozy.records import no_progress
from napari_moozy.store.reviews.review import Review


@pytest.fixture
def toy(tmp_path, monkeypatch):
    return install_toy_model(tmp_path, monkeypatch)


@pytest.fixture
def inputs(tmp_path):
    """A slide of twelve patches in two colours, and a file of three: too few for a slow UMAP."""
    pixels = stained(1400, 1200, (224, 224, 1120, 896))
    pixels[224:896, 672:1120, 1] //= 3
    features = write_trident(tmp_path / "b.h5", random_features(3, 48), encoder=DESCRIPTOR_NAME)
    return [write_tiff(tmp_path / "a.tif", pixels), features]


def tokens_of(slide):
    return np.tanh(slide.features.values.astype(float) @ TOY_WEIGHTS)


def loudness_of(slide):
    return np.sqrt((tokens_of(slide) ** 2).sum(axis=1))


def require_toys_numbers(result):
    assert result.kinds == [TOY_MAP]
    assert [len(slide.features.grid) for slide in result.slides] == [12, 3]
    for slide in result.slides:
        np.testing.assert_allclose(slide.maps[TOY_MAP], loudness_of(slide), rtol=1e-5)
    means = [tokens_of(slide).mean(axis=0) for slide in result.slides]
    np.testing.assert_allclose(result.embedding, np.mean(means, axis=0), atol=1e-6)


def test_it_is_analysed_cached_saved_and_reopened(toy, inputs, tmp_path, monkeypatch):
    assert TOY_MAP not in MAP_KINDS
    result = analyze_case(inputs, toy)
    require_toys_numbers(result)
    assert result.slide_shares is None
    assert not analyze_case(inputs, toy, heatmaps=False).kinds

    monkeypatch.setattr(ToyModel, "encode", lambda *_: pytest.fail("the result was not cached"))
    require_toys_numbers(analyze_case(inputs, toy))
    result.save(tmp_path / "case")
    reopened = load_case(tmp_path / "case")
    require_toys_numbers(reopened)
    assert reopened.provenance == result.provenance


@pytest.mark.slow
def test_the_commands_analyse_it_and_export_every_format(cli, toy, inputs, tmp_path):
    assert cli("analyze", *inputs, "-o", tmp_path / "case", "--model", toy).status == 0
    case = load_case(tmp_path / "case")
    require_toys_numbers(case)
    assert set(case.pictures) == {f"a.{TOY_MAP}", f"b.{TOY_MAP}", "umap"}

    out, flags = tmp_path / "out", []
    for name, form in EXPORT_FORMATS.items():
        paths = [out] if form.per_slide else [out / f"case{ending}" for ending in form.writers]
        flags += [f"--{name}={path}" for path in paths]
    assert cli("export", tmp_path / "case", *flags).status == 0

    loudness = np.concatenate([loudness_of(slide) for slide in case.slides])
    ranks = (1 + loudness.argsort().argsort()) / 15
    rows = list(csv.DictReader((out / "case.csv").read_text("utf-8-sig").splitlines()))
    np.testing.assert_allclose([float(row[TOY_MAP]) for row in rows], loudness, rtol=1e-5)
    np.testing.assert_allclose([float(row["colour_level"]) for row in rows], ranks, rtol=1e-6)

    tissue = json.loads((out / "a.geojson").read_text())["features"][0]["properties"]
    level = tissue["measurements"][f"Colour level: {TOY_TITLE}"]
    assert level == pytest.approx(ranks[:12].mean())
    assert TOY_TITLE in (out / "case.html").read_text("utf-8")
    assert TOY_TITLE in " ".join(
        page.extract_text() for page in pypdf.PdfReader(out / "case.pdf").pages
    )
    assert np.asarray(Image.open(out / "a.overlay.png")).std() > 5

    # A feature file has no tissue under its heatmap, so the louder of its patches is the redder.
    overlay = tifffile.imread(out / "b.overlay.ome.tif").astype(int)
    centres = overlay[28, 28::56]
    redness = centres[:, 0] - centres[:, 2]
    assert redness[loudness[12:].argmax()] > redness[loudness[12:].argmin()]


def test_what_if_leaves_out_a_slide_and_a_region(toy, inputs):
    result = analyze_case(inputs, toy)
    first, second = result.slides
    left = new_annotation(first.source.fingerprint, "exclude", "", shapely.box(0, 0, 672, 1200))
    review = Review(annotations=(left,), unticked=(second.source.fingerprint,))
    outcome, maps = recompute.what_if(result, review, str(toy), no_progress)

    is_kept = first.features.grid.level0_xy[:, 0] >= 672
    assert outcome.patches == {"a": 6, "b": 0}
    expected = np.where(is_kept, loudness_of(first), np.nan)
    np.testing.assert_allclose(maps["a"][TOY_MAP], expected, rtol=1e-5)
    assert np.isnan(maps["b"][TOY_MAP]).all()
    moved = np.linalg.norm(tokens_of(first)[is_kept].mean(axis=0) - result.embedding)
    assert outcome.moved == pytest.approx(moved / np.linalg.norm(result.embedding), rel=1e-4)


def test_what_it_lacks_is_refused_in_words(toy, inputs):
    with pytest.raises(MoozyError, match="has no task heads"):
        analyze_case(inputs, toy, evidence="lesion=present")
    with pytest.raises(MoozyError, match="no token for each patch"):
        recompute.patch_tokens(analyze_case(inputs, toy), str(toy), no_progress)


def test_a_probe_is_fitted_to_its_cohort_and_applied(cli, toy, tmp_path):
    lines = ["case_id,slide,lesion"]
    for number in range(14):  # The last two are not in the cohort.
        values = random_features(4, 48, seed=number) + 3 * (number % 2)
        write_trident(tmp_path / f"features/s{number}.h5", values, encoder=DESCRIPTOR_NAME)
        lines.append(f"p{number},s{number},{'yes' if number % 2 else 'no'}")
    table, cohort, probe = tmp_path / "table.csv", tmp_path / "cohort", tmp_path / "lesion.probe"
    table.write_text("\n".join(lines[:-2]) + "\n")
    run = cli("cohort", table, "--slides", tmp_path / "features", "-o", cohort, "--model", toy)
    assert run.status == 0
    run = cli("evaluate", cohort, "--label", "lesion", "--folds", 3, "--save-probe", probe)
    assert run.status == 0

    for name, truth in (("s12", "no"), ("s13", "yes")):
        file = tmp_path / f"features/{name}.h5"
        run = cli("analyze", file, "-o", tmp_path / name, "--model", toy, "--probe", probe)
        assert f"Predicted lesion probe: {truth} " in run.out
        case = load_case(tmp_path / name)
        assert case.predictions[0].probabilities[truth] > 0.5
        assert case.kinds == [TOY_MAP]


def test_its_map_is_previewed_and_a_model_with_no_map_has_none(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(previews, "_LEAST_WAIT_S", 0)
    shown = []
    path = write_tiff(tmp_path / "a.tif", stained(1792, 1792))
    analyze_case(path, toy, on_preview=shown.append)
    assert [(preview.kind, preview.seen) for preview in shown] == [(TOY_MAP, 32)]

    encode = ToyModel.encode
    monkeypatch.setattr(ToyModel, "encode", lambda *given: replace(encode(*given), maps=({},)))
    path = write_tiff(tmp_path / "b.tif", stained(1792, 1792, seed=1))
    result = analyze_case(path, toy, on_preview=pytest.fail)
    assert not result.kinds
    assert recompute.what_if(result, Review(), str(toy), no_progress)[0].patches == {"b": 64}
