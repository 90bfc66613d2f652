"""CARE through the same commands and files as MOOZY."""

import json

import h5py
import numpy as np
import pytest
import shapely
import torch
from support import random_features, write_trident

from napari_moozy import MoozyError, analyze_case, load_case, load_model
from napari_moozy.models.patch.descriptor import DESCRIPTOR_NAME
from napari_moozy.pipeline import registry


def write(path, patches, seed=0, shift=0.0):
    return write_trident(
        path, 0.3 * random_features(patches, 48, seed) + shift, encoder=DESCRIPTOR_NAME
    )


@pytest.mark.slow
def test_a_case_is_saved_and_exported_with_its_regions(cli, tmp_path, slide_path):
    values = random_features(500, 48)
    values[7] = 0
    wide = write_trident(tmp_path / "wide.h5", values, encoder=DESCRIPTOR_NAME)
    analyze_case([wide, write(tmp_path / "one.h5", 1), slide_path], "demo-care").save(
        tmp_path / "c"
    )
    result = load_case(tmp_path / "c")
    np.testing.assert_allclose(
        result.embedding, np.mean([it.embedding for it in result.slides], 0), atol=1e-6
    )
    slide = result.slides[0]
    with h5py.File(tmp_path / "c/slides/wide.h5") as file:
        region = file["region"][()]
    assert (region.dtype.kind, np.flatnonzero(region < 0).tolist()) == ("i", [7])
    weights = [slide.maps["region_weight"][region == it].mean() for it in range(region.max() + 1)]
    assert (len(weights) > 4, sum(weights)) == (True, pytest.approx(1, abs=1e-5))
    np.testing.assert_allclose(weights @ slide.region_embeddings, slide.embedding, atol=1e-5)
    of_interest = region == np.argmax(weights)
    np.testing.assert_array_equal(np.isfinite(slide.maps["roi_attention"]), of_interest)

    outputs = (
        "--geojson",
        tmp_path / "g",
        "--report",
        tmp_path / "r.html",
        "--csv",
        tmp_path / "p.csv",
    )
    assert cli("export", tmp_path / "c", *outputs).status == 0
    by_class = {}
    for feature in json.loads((tmp_path / "g/wide.geojson").read_text())["features"]:
        about = feature["properties"]
        own = shapely.geometry.shape(feature["geometry"]), about["measurements"]
        assert ("metadata" in about) == (about["objectType"] == "annotation")
        by_class.setdefault(about["classification"]["name"], []).append(own)
    ((area, measured),) = by_class["Region of interest"]
    np.testing.assert_array_equal(
        shapely.contains_xy(area, *slide.features.grid.level0_centres.T), of_interest
    )
    assert measured["Region weight"] == pytest.approx(max(weights))
    assert sum(it.area for it, _ in by_class["Adaptive region"]) + area.area == 499 * 224**2
    attention = [own["Attention"] for _, own in by_class["Patch of interest"]]
    assert attention == pytest.approx(slide.maps["roi_attention"][of_interest])
    assert (
        f"{max(weights):.1%}"
        in (tmp_path / "r.html").read_text().partition("Regions of interest")[2]
    )
    assert ",region," in (tmp_path / "p.csv").read_text().splitlines()[0]


@pytest.mark.parametrize(
    "edit",
    [
        lambda it: it["care_encoder_config"].pop("window"),
        lambda it: it["care_encoder_config"].update(candidates=0),
        lambda it: it["care_encoder"].pop("gate.bias"),
        lambda it: it.pop("patch_encoder"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, edit):
    edit(contents := torch.load(registry.MODELS["demo-care"].bundled_file))
    torch.save(contents, tmp_path / "m.pt")
    with pytest.raises(MoozyError, match=r"m\.pt is not a usable checkpoint"):
        load_model(tmp_path / "m.pt")


@pytest.mark.slow
def test_two_models_are_compared_on_the_same_folds(cli, tmp_path):
    rows = [f"p{n},s{n},{n % 2}" for n in range(13)]
    for n in range(13):
        write(tmp_path / f"f/s{n}.h5", 6, n, 0.04 * (n % 2))
    for name, model, own in (
        ("a", "demo", rows),
        ("b", "demo-care", rows[11::-1]),
        ("c", "demo-care", rows[:12]),
    ):
        (table := tmp_path / f"{name}.csv").write_text("\n".join(["case_id,slide,y", *own]))
        assert (
            cli(
                "cohort",
                table,
                "--slides",
                tmp_path / "f",
                "-o",
                tmp_path / name,
                "--model",
                model,
                "--no-heatmaps",
            ).status
            == 0
        )
    question = "--label", "y", "--folds", "3", "--probe", "knn", "--json"
    both = cli("evaluate", tmp_path / "a", "--compare", tmp_path / "b", *question)
    assert "lacks them: p12" in both.err
    scores, alone = json.loads(both.out), json.loads(cli("evaluate", tmp_path / "c", *question).out)
    assert (scores["cases"], scores["compared"]["metrics"]) == (12, alone["metrics"])
    lead = alone["metrics"]["auc"]["mean"] - scores["metrics"]["auc"]["mean"]
    assert scores["compared"]["difference"]["auc"]["mean"] == pytest.approx(lead)
