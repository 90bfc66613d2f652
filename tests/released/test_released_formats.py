"""What a release stored must open in every later one. These files are never regenerated."""

import numpy as np
import pytest

from moozy_trainer.cli import app
from napari_moozy import analyze_case, load_case, load_model
from napari_moozy.cohort.evaluation.saved_probes.applying import probe_for
from napari_moozy.cohort.evaluation.saved_probes.cases import with_probe
from napari_moozy.records import Square, no_progress
from napari_moozy.store.cohort import Method, load_cohort
from napari_moozy.store.reviews.file import read_review
from napari_moozy.store.training_run.folder import RunFolder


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


def test_a_cohort_and_its_care_model(stored):
    cohort = load_cohort(stored / "cohort")
    assert cohort.case_ids == ["p0", "p1", "p2", "p3"]
    assert cohort.labels.texts("grade") == ["low", "high", "low", "high"]
    (slide,) = load_case(cohort.case_folder(1)).slides
    again = analyze_case(slide.source.path, stored / "care.pt", device="cpu")
    np.testing.assert_allclose(again.embedding, cohort.embeddings[1], atol=1e-5)
    np.testing.assert_array_equal(again.slides[0].region, slide.region)
    assert set(slide.maps) == {"region_weight", "roi_attention"}
    for kind, values in slide.maps.items():
        np.testing.assert_allclose(again.slides[0].maps[kind], values, atol=1e-5)


def test_a_review(stored):
    review = read_review(folder := stored / "cohort/cases/p0")
    case = load_case(folder)
    slide = case.slides[0].source.fingerprint
    mark, (region,) = review.mark_at(slide, Square(0, 0, 224)), review.annotations_of(slide)
    assert (mark.verdict, mark.note) == ("artefact", "A fold")
    assert (region.role, region.name) == ("exclude", "Ink")
    assert (review.what_if.original, review.what_if.choice) == (case.key, review.choice([slide]))


def test_a_probe_predicts_as_it_did(stored):
    model = load_model(stored / "care.pt")
    case = analyze_case(stored / "features/s1.h5", model, device="cpu")
    probe = probe_for(stored / "grade.probe", Method.of(case.provenance))
    (prediction,) = with_probe(case, probe, model, no_progress).predictions
    assert prediction.probabilities["high"] == pytest.approx(0.480693, abs=1e-4)
