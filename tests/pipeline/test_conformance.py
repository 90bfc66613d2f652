import numpy as np
import pytest
import torch
from support import CONFORMANCE_CASE, DATA, SMALL

from napari_moozy import analyze_case
from napari_moozy.models.device import available_devices


@pytest.mark.parametrize("device", available_devices())
@pytest.mark.parametrize("name", ["small", "options"])
def test_embeddings_and_every_map(name, device):
    result = analyze_case(CONFORMANCE_CASE, DATA / f"{name}.pt", device=device, precision="fp32")
    expected = np.load(DATA / f"{name}.expected.npz")
    np.testing.assert_allclose(result.embedding, expected["case"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(result.slide_attention, expected["case_attention"], atol=1e-5)
    for slide in result.slides:
        reference = expected[f"{slide.name}/embedding"]
        np.testing.assert_allclose(slide.embedding, reference, atol=1e-4, rtol=0)
        for kind in ("relevance", "case_relevance", "attention"):
            reference = expected[f"{slide.name}/{kind}"]
            tolerance = 1e-3 * reference.max()
            np.testing.assert_allclose(slide.maps[kind], reference, atol=tolerance, rtol=0)


@pytest.mark.parametrize(("key", "cap", "used"), [("case", None, 79), ("case_capped_30", 30, 30)])
def test_jittered_file_with_a_zero_row(key, cap, used):
    result = analyze_case([DATA / "d_jittered.h5"], SMALL, max_patches=cap, device="cpu")
    expected = np.load(DATA / "jittered.expected.npz")[key]
    np.testing.assert_allclose(result.embedding, expected, atol=1e-4, rtol=0)
    assert result.provenance.settings.max_patches == cap
    for values in result.slides[0].maps.values():
        assert (len(values), np.isfinite(values).sum()) == (80, used)


@pytest.mark.parametrize("device", available_devices())
@pytest.mark.parametrize("name", ["small", "options"])
def test_bfloat16_stays_close(name, device):
    result = analyze_case(CONFORMANCE_CASE, DATA / f"{name}.pt", device=device, precision="bf16")
    expected = np.load(DATA / f"{name}.expected.npz")
    assert np.corrcoef(result.embedding, expected["case"])[0, 1] > 0.999
    for kind, values in result.slides[0].maps.items():
        assert np.corrcoef(values, expected[f"a_trident/{kind}"])[0, 1] > 0.99


def test_heatmaps_do_not_depend_on_the_callers_grad_mode(result):
    with torch.no_grad():
        again = analyze_case(CONFORMANCE_CASE, SMALL, device="cpu")
    np.testing.assert_array_equal(
        again.slides[0].maps["relevance"], result.slides[0].maps["relevance"]
    )
