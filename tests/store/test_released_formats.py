"""What a release stored must open in every later one. These files are never regenerated."""

import shutil

import numpy as np
import pytest
from support import DATA

from moozy_trainer.cli import app
from napari_moozy import analyze_case, load_case
from napari_moozy.store.runs import RunFolder


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(DATA / "format-1", tmp_path / "stored")


def test_a_case_and_its_model_and_features(stored):
    case = load_case(stored / "case")
    (slide,) = case.slides
    assert (case.case_id, len(case.projection.xy), slide.features.grid.mpp) == ("P1", 4, 0.5)
    again = analyze_case(
        slide.source.path, stored / "model.pt", evidence="grade=high", device="cpu"
    )
    np.testing.assert_allclose(again.embedding, case.embedding, atol=1e-5)
    assert again.predictions[0].probabilities == pytest.approx(
        case.predictions[0].probabilities, abs=1e-5
    )
    assert set(slide.maps) == set(again.slides[0].maps)
    for kind, values in slide.maps.items():
        np.testing.assert_allclose(again.slides[0].maps[kind], values, atol=1e-5)


def test_a_stopped_run_resumes_to_the_same_model(stored):
    data = ["--features", str(stored / "features"), "--tasks", str(stored / "tasks")]
    app(
        ["run", str(stored / "run/config.toml"), "-o", str(stored / "run"), *data],
        standalone_mode=False,
    )
    assert RunFolder(stored / "run").status().resumed_from == 2
    ours, theirs = (
        analyze_case(stored / "features/s0.h5", stored / it) for it in ("run", "model.pt")
    )
    np.testing.assert_allclose(ours.embedding, theirs.embedding, atol=1e-4)
