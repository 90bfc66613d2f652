import weakref
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL
from torch.utils._python_dispatch import TorchDispatchMode

from napari_moozy import load_model
from napari_moozy.models.attention import DistanceBias, attend, cores, one_tile, skipping, tiles
from napari_moozy.models.attention.bias import Packing
from napari_moozy.models.device import Compute
from napari_moozy.models.layers import blocks
from napari_moozy.models.moozy.slide_encoder import SlideEncoder, SlideEncoderConfig, alibi_slopes
from napari_moozy.models.tokens import Tokens
from napari_moozy.options import AnalysisOptions
from napari_moozy.records import no_progress


def dense(query, key, value, slopes, positions):
    """The formula, with its N x N arrays."""
    leading = key.shape[2] - positions.shape[1]
    distances = (positions[:, :, None] - positions[:, None]).norm(dim=-1)
    distances = torch.nn.functional.pad(distances, (leading, 0, leading, 0))
    scores = query @ key.mT / query.shape[-1] ** 0.5 + slopes[:, None, None] * distances[:, None]
    return scores.softmax(-1) @ value


@pytest.mark.slow
@given(
    batch=st.integers(1, 3),
    heads=st.integers(1, 5),
    leading=st.integers(1, 6),
    patches=st.integers(1, 30),
    chunk=st.integers(3, 40),
    seed=st.integers(0, 1000),
    cpu_kernels=st.booleans(),
    learns_slopes=st.booleans(),
)
def test_output_and_gradients_equal_the_dense_formula(
    batch, heads, leading, patches, chunk, seed, cpu_kernels, learns_slopes
):
    torch.manual_seed(seed)
    *inputs, outward = torch.randn(4, batch, heads, leading + patches, 6, dtype=torch.float64)
    slopes = -torch.rand(heads, dtype=torch.float64)
    positions = 20 * torch.rand(batch, patches, 2, dtype=torch.float64)
    leaves = [each.requires_grad_() for each in (*inputs, slopes)[: 3 + learns_slopes]]

    with (
        patch.multiple(tiles, _CPU_SIDE=chunk, _CPU_SCORES=1),
        patch.object(skipping, "NEGLIGIBLE", 1e-12),
        patch.object(one_tile, "cpu_kernels_work", lambda: cpu_kernels),
    ):
        ours = attend(*inputs, DistanceBias(slopes, positions))
        gradients = torch.autograd.grad(ours, leaves, outward)
    expected = dense(*inputs, slopes, positions)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, leaves, outward))


def strip(patches, leading=3, seed=0):
    """Queries, keys, values and an outward gradient on a row of patches, with three heads."""
    torch.manual_seed(seed)
    positions = torch.stack([torch.zeros(patches), torch.arange(patches)], 1)[None]
    *inputs, outward = torch.randn(4, 1, 3, leading + patches, 8)
    return inputs, outward, torch.tensor([-1.0, -0.5, -0.01]), positions


def require_dense(inputs, outward, slopes, positions):
    leaves = [each.requires_grad_() for each in inputs]
    ours, expected = (
        attend(*inputs, DistanceBias(slopes, positions)),
        dense(*inputs, slopes, positions),
    )
    torch.testing.assert_close(ours, expected, atol=2e-5, rtol=1e-4)
    gradients = [torch.autograd.grad(each, leaves, outward) for each in (ours, expected)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-3)


def test_far_tiles_are_skipped_forward_and_backward(monkeypatch):
    monkeypatch.setattr(tiles, "_CPU_SIDE", 20)
    one_tile.cpu_kernels_work()  # Its trial is not to be counted.
    with (
        patch.object(one_tile, "tile_output", wraps=one_tile.tile_output) as forward,
        patch.object(one_tile, "tile_gradients", wraps=one_tile.tile_gradients) as backward,
    ):
        require_dense(*strip(300))
    heads = [sum(call.args[1].shape[1] for call in it.call_args_list) for it in (forward, backward)]
    assert 16 * 16 < heads[1] <= heads[0] < 0.7 * 3 * 16 * 16


@pytest.mark.slow
@given(row=st.integers(3, 30), column=st.integers(70, 122), slope=st.sampled_from([-1.0, 0.2]))
def test_a_far_key_that_outweighs_its_distance_is_kept(row, column, slope):
    (query, key, value), outward, slopes, positions = strip(120)
    key[:, :, column] = query[:, :, row] * 400 / query[:, :, row].square().sum(-1, keepdim=True)
    slopes[0] = slope
    inputs = [each.double() for each in (query, key, value)]
    with patch.object(tiles, "_CPU_SIDE", 25):
        require_dense(inputs, outward.double(), slopes.double(), positions.double())


def test_tiles_of_nothing_but_padding_change_nothing(monkeypatch):
    monkeypatch.setattr(tiles, "_CPU_SIDE", 10)
    inputs, _, slopes, positions = strip(45)
    packed = [torch.cat([each[:, :, :8], each], 2) for each in inputs]
    bias = DistanceBias(slopes, positions.expand(2, -1, -1), Packing([8, 48], "cpu"))
    short = dense(*(each[:, :, :8] for each in inputs), slopes, positions[:, :5])
    torch.testing.assert_close(
        attend(*packed, bias), torch.cat([short, dense(*inputs, slopes, positions)], 2)
    )


def disc(radius):
    cells = np.argwhere(np.ones((2 * radius, 2 * radius)))
    cells = cells[np.hypot(*(cells - radius).T) < radius]
    return Tokens(np.arange(len(cells)), cells[:, ::-1].astype(np.float32))


def test_the_compact_order_of_a_square_steps_from_neighbour_to_neighbour():
    cells = np.random.default_rng(0).permutation(np.argwhere(np.ones((16, 16)))).astype("f")
    ordered = Tokens(np.arange(256), cells).in_compact_order()
    assert (np.abs(np.diff(ordered.positions, axis=0)).sum(1) == 1).all()
    np.testing.assert_array_equal(cells[ordered.rows], ordered.positions)


def test_the_compact_order_lets_more_be_skipped_than_bands(monkeypatch):
    monkeypatch.setattr(tiles, "_CPU_SIDE", 150)
    work = []
    for tokens in (disc(40), disc(40).in_compact_order()):
        inputs = torch.zeros(3, 1, 1, 1 + len(tokens.rows), 4)
        bias = DistanceBias(torch.tensor([-1.5]), torch.from_numpy(tokens.positions)[None])
        with patch.object(one_tile, "tile_output", wraps=one_tile.tile_output) as forward:
            attend(*inputs, bias)
        work.append(sum(call.args[3].numel() for call in forward.call_args_list))
    assert work[1] < work[0]


@given(seed=st.integers(0, 1000), limit=st.sampled_from([1e-6, 1e-4, 1e-2]))
def test_no_query_loses_more_weight_than_the_limit(seed, limit):
    torch.manual_seed(seed)
    shares = (-25 * torch.rand(12, 1, 3, 1) + torch.randn(12, 2, 3, 5)).softmax(0)
    is_skipped = skipping.losses_of_skipping(shares) < limit
    assert (shares * is_skipped[:, None, :, None]).sum(0).max() < limit
    assert is_skipped[shares.amax((1, 3)) < limit / 12].all()


@pytest.mark.parametrize("only_values", [False, True])
def test_two_targets_share_a_backward_pass(monkeypatch, only_values):
    monkeypatch.setattr(tiles, "_CPU_SIDE", 30)
    inputs, outward, slopes, positions = strip(200)
    leaves = [each.requires_grad_() for each in inputs[2 * only_values :]]
    targets = torch.stack([outward, outward.flip(2)])
    ours = attend(*inputs, DistanceBias(slopes, positions))
    with patch.object(one_tile, "tile_weights", wraps=one_tile.tile_weights) as weights:
        shared = torch.vmap(lambda target: torch.autograd.grad(ours, leaves, target))(targets)
    assert sum(call.args[2].numel() for call in weights.call_args_list) < 3 * 203**2
    for number, target in enumerate(targets):
        expected = torch.autograd.grad(dense(*inputs, slopes, positions), leaves, target)
        torch.testing.assert_close([each[number] for each in shared], expected, atol=3e-4, rtol=0)


@pytest.mark.parametrize("count", [2, 3])
def test_several_cores_give_what_one_does_and_keep_their_number(monkeypatch, count):
    monkeypatch.setattr(tiles, "_CPU_SIDE", 12)
    inputs, outward, slopes, positions = strip(150)
    leaves = [each.requires_grad_() for each in (*inputs, slopes)]

    def computed(threads):
        torch.set_num_threads(threads)
        output = attend(*inputs, DistanceBias(slopes, positions))
        return output, *torch.autograd.grad(output, leaves, outward)

    with patch.object(cores, "ThreadPoolExecutor", wraps=cores.ThreadPoolExecutor) as pool:
        torch.testing.assert_close(computed(1), computed(count))
    assert [call.args for call in pool.call_args_list] == [(count,), (count,)]
    assert torch.get_num_threads() == count
    with torch.inference_mode():
        output = attend(*inputs, DistanceBias(slopes, positions))
    torch.testing.assert_close(output, dense(*inputs, slopes, positions).detach())


def test_tiles_shrink_when_memory_runs_out(monkeypatch):
    def within(most, work):
        def guarded(query, key, *others):
            if key.shape[2] > most:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return work(query, key, *others)

        return guarded

    monkeypatch.setattr(one_tile, "tile_output", within(200, one_tile.tile_output))
    monkeypatch.setattr(one_tile, "tile_gradients", within(100, one_tile.tile_gradients))
    require_dense(*strip(300))


@pytest.mark.slow
def test_a_large_slide_keeps_less_for_the_same_gradient(monkeypatch):
    encoder = SlideEncoder(SlideEncoderConfig(8, 16, 3, 2, 64)).requires_grad_(False)
    features, positions = torch.randn(1, 90, 8, requires_grad=True), torch.rand(1, 90, 2)

    def kept_and_gradient():
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda it: kept.append(it) or it, lambda it: it
        ):
            score = encoder(features, positions).embedding[0, 0]
        return sum(it.shape[1:] == (95, 64) for it in kept), torch.autograd.grad(score, features)

    wide, expected = kept_and_gradient()
    monkeypatch.setattr(blocks, "_RECOMPUTED_FROM_TOKENS", 50)
    fewer, gradient = kept_and_gradient()
    assert (wide, fewer) == (2, 0)
    torch.testing.assert_close(gradient, expected)


def test_a_large_slide_keeps_no_query_key_or_value_for_the_same_maps(result, monkeypatch):
    monkeypatch.setattr(blocks, "_RECOMPUTED_FROM_TOKENS", 1)
    monkeypatch.setattr(tiles, "_CPU_SIDE", 8)
    projected, project = [], blocks.Block._project

    def noting(self, tokens, queries):
        assert all(earlier() is None for earlier in projected)
        parts = project(self, tokens, queries)
        projected.extend(map(weakref.ref, parts if queries == slice(None) else ()))
        return parts

    monkeypatch.setattr(blocks.Block, "_project", noting)
    features = {result.slides[0].name: result.slides[0].features}
    model = load_model(SMALL).slide_model
    encoding = model.encode(features, AnalysisOptions(), Compute("cpu", "fp32"), no_progress)
    expected = result.slides[0].maps["relevance"]
    np.testing.assert_allclose(encoding.maps[0]["relevance"], expected, atol=1e-4 * expected.max())
    assert projected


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


@pytest.mark.slow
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
