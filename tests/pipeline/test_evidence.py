from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CONFORMANCE_CASE, DATA, SMALL

from napari_moozy import MoozyError, analyze_case, load_model
from napari_moozy.heatmaps.scaling import signed_levels
from napari_moozy.models.heads import Task, TaskHeads
from napari_moozy.models.moozy.model import MoozyModel
from napari_moozy.pipeline import registry
from napari_moozy.pipeline.recompute import evidence_maps
from napari_moozy.records import no_progress

TASKS = [
    Task("grade", "classification", "case", ("low", "high")),
    Task("stain", "classification", "slide", ("pale", "dark")),
]


@pytest.fixture
def model():
    """With no biases and no learned tokens, the patches are all that a logit is made of."""
    torch.manual_seed(0)
    plain = load_model(DATA / "options.pt")
    networks = replace(
        plain.slide_model.networks, heads=TaskHeads(TASKS, "mlp", 48).requires_grad_(False)
    )
    for part in networks.parts:
        for name, parameter in part.named_parameters():
            if name.endswith("bias") or "token" in name:
                parameter.zero_()
    return replace(plain, slide_model=MoozyModel(networks))


def log_odds(prediction, name):
    return np.log(prediction.probabilities[name] / (1 - prediction.probabilities[name]))


def test_evidence_adds_up_to_the_log_odds_and_changes_nothing_else(model):
    result = analyze_case(
        CONFORMANCE_CASE, model, evidence=["grade=high", "stain=pale"], device="cpu"
    )
    grade, *stains = result.predictions
    total = sum(slide.maps["evidence:grade=high"].sum() for slide in result.slides)
    assert total == pytest.approx(log_odds(grade, "high"), abs=1e-4)
    for slide, stain in zip(result.slides, stains, strict=True):
        assert slide.maps["evidence:stain=pale"].sum() == pytest.approx(
            log_odds(stain, "pale"), abs=1e-4
        )

    plain = analyze_case(CONFORMANCE_CASE, model, device="cpu")
    assert plain.predictions == result.predictions
    np.testing.assert_array_equal(
        plain.slides[0].maps["relevance"], result.slides[0].maps["relevance"]
    )


def test_signed_levels_keep_zero_in_the_middle():
    (levels,) = signed_levels([np.array([-2, 0, 1, 2, np.nan], np.float32)])
    np.testing.assert_allclose(levels, [0, 0.5, 0.75, 1, np.nan])


def test_what_cannot_be_explained_is_refused(model, result):
    with pytest.raises(MoozyError, match="Choose among: grade=low, grade=high"):
        analyze_case(CONFORMANCE_CASE, model, evidence="grade")
    with pytest.raises(MoozyError, match="no task heads"):
        analyze_case(CONFORMANCE_CASE, SMALL, evidence="grade=low")
    with pytest.raises(MoozyError, match="other weights"):
        evidence_maps(result, "demo", "lesion=present", no_progress)


def test_the_demo_model_is_small():
    sizes = [it.bundled_file.stat().st_size for it in registry.MODELS.values() if it.bundled_file]
    assert len(sizes) == 2
    assert max(sizes) < 5e6
