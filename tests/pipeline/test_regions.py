"""Regions from GeoJSON, and what-if."""

import json

import h5py
import numpy as np
import pytest
import shapely
import torch
from support import SMALL, random_features, write_trident

from napari_moozy import MoozyError, analyze_case, load_case, load_model
from napari_moozy.models.layers.packing import Crops
from napari_moozy.models.tokens import choose_tokens
from napari_moozy.pipeline.annotations import new_annotation
from napari_moozy.pipeline.features.patch_runner import PatchRunner
from napari_moozy.pipeline.recompute import patch_tokens, what_if
from napari_moozy.records import no_progress
from napari_moozy.store.reviews.review import Review

VALUES = random_features(120)  # 40 columns, 3 rows
SQUARE = {"type": "Polygon", "coordinates": [[[0, 0], [448, 0], [448, 448], [0, 448], [0, 0]]]}
FEATURE = {"type": "Feature", "geometry": SQUARE, "properties": None}
POINT = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 1]}}
BOW_TIE = {"type": "Polygon", "coordinates": [[[0, 0], [2000, 600], [2000, 0], [0, 600]]]}


@pytest.fixture
def features(tmp_path):
    return write_trident(tmp_path / "f.h5", VALUES)


def written(tmp_path, contents, encoding="utf-8"):
    text = contents if isinstance(contents, str) else json.dumps(contents)
    (path := tmp_path / "a=b.geojson").write_text(text, encoding=encoding)
    return path


@pytest.mark.parametrize(
    ("contents", "encoding"),
    [
        (SQUARE, "utf-8-sig"),
        (FEATURE, "utf-16"),
        ([FEATURE, FEATURE], "utf-8"),
        ({"type": "FeatureCollection", "features": [POINT, FEATURE]}, "utf-8"),
    ],
)
def test_a_region_gives_the_result_of_its_patches_alone(
    cli, tmp_path, features, contents, encoding
):
    rows = [0, 1, 40, 41]
    xy = 224 * np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
    expected = analyze_case(write_trident(tmp_path / "part.h5", VALUES[rows], xy), SMALL)
    file, quick = written(tmp_path, contents, encoding), ("--model", SMALL, "--no-heatmaps")
    run = cli("analyze", features, "-o", tmp_path / "case", "--region", file, *quick)
    case = load_case(tmp_path / "case")
    np.testing.assert_allclose(case.embedding, expected.embedding, atol=1e-5)
    assert len(case.review.annotations) == 1
    assert ("1 imported shape(s) were skipped" in run.err) == ("features" in contents)
    cli(
        "analyze",
        features,
        tmp_path / "part.h5",
        "-o",
        tmp_path / "out",
        "--exclude",
        f"f={file}",
        *quick,
    )
    assert [len(it.features.grid) for it in load_case(tmp_path / "out").slides] == [116, 4]


def test_an_outline_that_crosses_itself_keeps_both_halves(tmp_path, features):
    result = analyze_case(features, SMALL, region=written(tmp_path, BOW_TIE), heatmaps=False)
    x = result.slides[0].features.grid.level0_xy[:, 0]
    assert (x.min(), x.max()) == (0, 1792)
    assert "repaired" in result.warnings[0]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "is empty"),
        ("{", "not JSON"),
        ([], "it is empty"),
        ({"features": []}, "has no 'type'"),
        ([1, 2], "bare values"),
        ([POINT], "only 1 points or lines"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, "x"], [2, 2]]]}, "three or more"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1, NaN], [2, 2]]]}', "three or more"),
        (shapely.box(1e5, 0, 2e5, 500).__geo_interface__, "wholly off the slide"),
        (shapely.box(0, 0, 9, 9).__geo_interface__, "leave no patch"),
        pytest.param("[" * 100_000, "not valid GeoJSON", id="nested"),
    ],
)
def test_bad_geojson_is_refused_with_the_reason(tmp_path, features, contents, message):
    with pytest.raises(MoozyError, match=rf"a=b\.geojson.*{message}"):
        analyze_case(features, SMALL, region=written(tmp_path, contents))


def test_a_bare_region_needs_a_case_of_one_slide(tmp_path, features, slide_path):
    with pytest.raises(MoozyError, match="say which one"):
        analyze_case([features, slide_path], SMALL, region=written(tmp_path, SQUARE))


def test_regions_share_the_cache_with_the_whole_slide(tmp_path, slide_path, monkeypatch):
    encoded, encode = [], PatchRunner._encode
    monkeypatch.setattr(
        PatchRunner, "_encode", lambda *it: encoded.append(len(it[1])) or encode(*it)
    )
    for choice in (
        {"region": written(tmp_path, SQUARE)},
        {},
        {"exclude": written(tmp_path, SQUARE)},
    ):
        analyze_case(slide_path, "demo", heatmaps=False, **choice)
    assert sum(encoded) == 12 + 1  # and one blank patch, for the encoder's width


@pytest.mark.parametrize(("name", "holes"), [("dlup-qupath05", 0), ("histoqc-holed", 1)])
def test_qupaths_own_files(public_data, tmp_path, name, holes):
    xy = 100 * np.argwhere(np.ones((200, 200)))
    path = write_trident(tmp_path / "f.h5", random_features(40_000, 1), xy, patch_size_level0=100)
    with h5py.File(path, "r+") as file:
        del file["features"]
        file.create_dataset("features", (40_000, 384), "f4", fillvalue=1)
    result = analyze_case(
        path,
        SMALL,
        region=public_data / f"annotations/{name}.geojson",
        max_patches=9,
        heatmaps=False,
    )
    area = shapely.union_all(
        [shapely.from_wkt(it.level0_wkt) for it in result.slides[0].annotations]
    )
    assert len(result.slides[0].features.grid) * 100**2 == pytest.approx(area.area, rel=0.3)
    assert bool(shapely.get_num_interior_rings(shapely.get_parts(area)).sum()) == bool(holes)


def test_what_if_equals_a_fresh_analysis_and_leaves_the_original(tmp_path, features):
    other = write_trident(tmp_path / "g.h5", random_features(30, seed=1))
    result = analyze_case([features, other], SMALL)
    region = new_annotation(
        result.slides[0].source.fingerprint, "exclude", "", shapely.box(0, 0, 448, 448)
    )
    outcome, maps = what_if(result, Review(annotations=(region,)), str(SMALL), no_progress)
    fresh = analyze_case([features, other], SMALL, exclude={"f": written(tmp_path, SQUARE)})
    assert outcome.patches == {"f": 116, "g": 30}
    np.testing.assert_allclose(list(outcome.shares.values()), fresh.slide_shares, atol=1e-5)
    cosine = torch.cosine_similarity(*map(torch.from_numpy, (fresh.embedding, result.embedding)), 0)
    assert outcome.cosine == pytest.approx(float(cosine), abs=1e-5)
    assert np.flatnonzero(np.isnan(maps["f"]["attention"])).tolist() == [0, 1, 40, 41]
    with pytest.raises(MoozyError, match="other weights"):
        what_if(result, Review(), "moozy", no_progress)


def test_tokens_are_those_that_training_sees(features):
    result = analyze_case(features, SMALL, heatmaps=False)
    (tokens,) = patch_tokens(result, str(SMALL), no_progress)
    positions = torch.from_numpy(choose_tokens(result.slides[0].features, None).positions)
    crops, every = Crops(torch.from_numpy(VALUES), positions, [120]), torch.ones(120, dtype=bool)
    _, expected = load_model(SMALL).slide_model.networks.slide_encoder.encode_crops(
        crops, ~every, every
    )
    np.testing.assert_allclose(tokens, expected.detach(), atol=1e-5)
