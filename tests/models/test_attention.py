from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from napari_moozy.models import attention
from napari_moozy.models.attention import DistanceBias, attend
from napari_moozy.models.slide_encoder import SlideEncoder, SlideEncoderConfig, alibi_slopes


def dense(query, key, value, slopes, positions):
    """The formula, with its N x N arrays."""
    leading = key.shape[2] - positions.shape[1]
    distances = (positions[:, :, None] - positions[:, None]).norm(dim=-1)
    distances = torch.nn.functional.pad(distances, (leading, 0, leading, 0))
    scores = query @ key.mT / query.shape[-1] ** 0.5 + slopes[:, None, None] * distances[:, None]
    return scores.softmax(-1) @ value


@given(
    batch=st.integers(1, 3),
    heads=st.integers(1, 5),
    leading=st.integers(1, 6),
    patches=st.integers(1, 30),
    chunk=st.integers(1, 40),
    seed=st.integers(0, 1000),
)
def test_output_and_gradients_equal_the_dense_formula(batch, heads, leading, patches, chunk, seed):
    torch.manual_seed(seed)
    *inputs, outward = torch.randn(4, batch, heads, leading + patches, 6, dtype=torch.float64)
    slopes = -torch.rand(heads, dtype=torch.float64)
    positions = 20 * torch.rand(batch, patches, 2, dtype=torch.float64)
    leaves = [each.requires_grad_() for each in (*inputs, slopes)]

    with patch.multiple(attention, _CPU_QUERIES=chunk, _CPU_SCORES=1):
        ours = attend(*inputs, DistanceBias(slopes, positions))
        gradients = torch.autograd.grad(ours, leaves, outward)
    expected = dense(*inputs, slopes, positions)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, leaves, outward))


def test_near_distances_stay_exact_far_from_the_origin():
    query, key, value = torch.randn(3, 1, 2, 41, 4)
    positions, slopes = torch.randint(0, 5, (1, 40, 2)).float(), alibi_slopes(2)
    far = attend(query, key, value, DistanceBias(slopes, positions + 4000))
    torch.testing.assert_close(far, dense(query, key, value, slopes, positions))


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        output = function(*args, **kwargs or {})
        for each in output if isinstance(output, tuple | list) else [output]:
            self.elements = max(self.elements, each.numel() if torch.is_tensor(each) else 0)
        return output


def test_no_tensor_is_n_by_n_forward_or_backward():
    patches = 4000
    encoder = SlideEncoder(SlideEncoderConfig(8, 16, n_layers=2, n_heads=2, dim_feedforward=16))
    features = torch.randn(1, patches, 8, requires_grad=True)
    with LargestTensor() as largest:
        encoder(features, torch.rand(1, patches, 2)).embedding[0, 0].backward()
    assert features.grad.abs().sum() > 0
    assert largest.elements < patches**2 / 6


@pytest.mark.parametrize(
    ("heads", "exponents"),
    [(4, [2, 4, 6, 8]), (12, [1, 2, 3, 4, 5, 6, 7, 8, 0.5, 1.5, 2.5, 3.5])],
)
def test_slopes_of_a_new_model(heads, exponents):
    torch.testing.assert_close(alibi_slopes(heads), -(2.0 ** -torch.tensor(exponents)))
