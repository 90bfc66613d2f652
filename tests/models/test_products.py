"""oneDNN's products must give what torch's own do. They are forced on, whatever the processor."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import CONFORMANCE_CASE, SMALL
from torch.nn import functional

from napari_moozy import analyze_case
from napari_moozy.models import products
from napari_moozy.models.attention import DistanceBias, attend, tiles
from napari_moozy.models.patch.faster_products import FasterProducts

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN here")
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def forced():
    return patch.multiple(products, _LEAST_WORK=1, _mkl_holds_back=lambda: True)


@pytest.fixture
def kernel():
    assert products.kernel_works()
    with forced(), patch.object(products, "_kernel", wraps=products._kernel) as counted:
        yield counted


def laid_out(rows, columns, layout):
    """Matrices [2, rows, columns] that lie in memory in one of four ways."""
    is_turned, is_cut = divmod(layout, 2)
    first, second = (columns, rows) if is_turned else (rows, columns)
    matrices = torch.randn(2, first, second + 3 * is_cut)[..., :second]
    return matrices.mT if is_turned else matrices


@given(st.tuples(*[st.integers(1, 9)] * 3), st.integers(0, 3), st.integers(0, 3), st.booleans())
def test_a_product_is_right_in_any_layout(sizes, left_layout, right_layout, is_broadcast):
    torch.manual_seed(0)
    left, right = laid_out(*sizes[:2], left_layout), laid_out(*sizes[1:], right_layout)
    right = torch.stack([right, -right]) if is_broadcast else right
    with forced():
        ours = products.product(left, right)
    torch.testing.assert_close(ours, (left.double() @ right.double()).float(), **CLOSE)


@pytest.mark.parametrize("has_bias", [True, False])
def test_a_linear_layer_has_torchs_gradients(kernel, has_bias):
    torch.manual_seed(0)
    layer, inputs = products.Linear(6, 5, has_bias), torch.randn(2, 7, 6, requires_grad=True)
    leaves, outward = [inputs, *layer.parameters()], torch.randn(2, 7, 5)
    outputs = layer(inputs).relu_(), functional.linear(inputs, layer.weight, layer.bias).relu()
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(each, leaves, outward) for each in outputs))
    assert kernel.call_count == 3


def test_attention_and_its_gradients_equal_the_dense_formula(kernel, monkeypatch):
    monkeypatch.setattr(tiles, "_CPU_SIDE", 6)
    torch.manual_seed(0)
    *inputs, outward = torch.randn(4, 2, 3, 73, 8)
    slopes, positions = torch.tensor([-2.0, -0.5, -0.01]), 30 * torch.rand(2, 70, 2)
    leaves = [part.requires_grad_() for part in (*inputs, slopes)]
    distances = functional.pad(
        (positions[:, :, None] - positions[:, None]).norm(dim=-1), [3, 0] * 2
    )
    scores = inputs[0] @ inputs[1].mT / 8**0.5 + slopes[:, None, None] * distances[:, None]
    outputs = attend(*inputs, DistanceBias(slopes, positions)), scores.softmax(-1) @ inputs[2]
    torch.testing.assert_close(*outputs, **CLOSE)
    gradients = (torch.autograd.grad(each, leaves, outward) for each in outputs)
    torch.testing.assert_close(*gradients, **CLOSE)
    assert kernel.called


def test_a_case_has_the_same_embedding_and_maps(result, kernel):
    ours = analyze_case(CONFORMANCE_CASE, SMALL, device="cpu")
    assert kernel.called
    np.testing.assert_allclose(ours.embedding, result.embedding, atol=1e-5)
    for slide, expected in zip(ours.slides, result.slides, strict=True):
        for name, values in expected.maps.items():
            np.testing.assert_allclose(slide.maps[name], values, atol=1e-3 * np.nanmax(values))


@pytest.mark.parametrize(
    ("options", "is_taken"),
    [
        ({}, True),
        ({"scale": 0.7, "attn_mask": None, "dropout_p": 0.0, "is_causal": False}, True),
        ({"is_causal": True}, False),
        ({"attn_mask": torch.linspace(-3, 0, 700)[None]}, False),
    ],
)
def test_another_librarys_attention_keeps_its_options(kernel, options, is_taken):
    torch.manual_seed(0)
    inputs = torch.randn(2, 700, 3, 2, 8).permute(2, 0, 3, 1, 4)
    with FasterProducts():
        ours = functional.scaled_dot_product_attention(*inputs, **options)
    torch.testing.assert_close(ours, functional.scaled_dot_product_attention(*inputs, **options))
    assert kernel.called == is_taken


def test_a_kernel_that_has_changed_is_not_used(monkeypatch, caplog):
    monkeypatch.setattr(products, "_kernel", lambda inputs, weight, bias: inputs @ weight.T)
    monkeypatch.setattr(products, "kernel_works", products.kernel_works.__wrapped__)
    layer, inputs = products.Linear(6, 5), torch.ones(2, 6)
    with forced():
        assert torch.equal(layer(inputs), functional.linear(inputs, layer.weight, layer.bias))
    assert "oneDNN product cannot be used" in caplog.text
