"""torch's private operators may go or change. The plain path must then give the same numbers."""

import pytest
import torch
from torch.nn.functional import pad, scaled_dot_product_attention

from napari_moozy import MoozyError
from napari_moozy.models.attention import DistanceBias, attend, one_tile
from napari_moozy.models.checkpoints import read_tensors
from napari_moozy.models.patch import int8

ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"


class Changed:
    """This is a namespace of operators in which one is absent, or has changed."""

    def __init__(self, operators, name, change):
        self._operators, self._name, self._change = operators, name, change

    def __getattr__(self, name):
        operator = getattr(self._operators, name)
        if name != self._name:
            return operator
        if self._change == "absent":
            raise AttributeError(f"no operator {name}")
        if self._change == "arguments":
            return lambda *values, **options: operator(*values[1:], **options)
        if name == "qlinear_prepack":
            return lambda weights, shape: operator(weights.flip(0), shape)
        if name == "qlinear_pointwise":
            return lambda *values: 2 * operator(*values)
        return lambda *values, **options: operator(*values, **options)[::-1]


@pytest.fixture(autouse=True)
def fresh_trials():
    one_tile.cpu_kernels_work.cache_clear()
    int8.kernel_works.cache_clear()
    yield
    one_tile.cpu_kernels_work.cache_clear()
    int8.kernel_works.cache_clear()


def test_the_installed_torch_has_the_attention_operators(caplog):
    assert one_tile.cpu_kernels_work(), f"torch {torch.__version__}: {caplog.text}"


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
def test_the_installed_torch_has_the_int8_operators(caplog):
    assert int8.kernel_works(), f"torch {torch.__version__}: {caplog.text}"


@pytest.mark.parametrize("change", ["absent", "arguments", "results"])
@pytest.mark.parametrize("name", [ATTENTION, f"{ATTENTION}_backward"])
def test_attention_does_without_an_operator(monkeypatch, caplog, name, change):
    monkeypatch.setattr(one_tile, "_aten", Changed(torch.ops.aten, name, change))
    torch.manual_seed(0)
    *inputs, outward = torch.randn(4, 1, 2, 33, 8)
    leaves = [part.requires_grad_() for part in inputs]
    slopes, positions = torch.tensor([-0.5, -0.1]), 9 * torch.rand(1, 30, 2)
    distances = (positions[:, :, None] - positions[:, None]).norm(dim=-1)
    bias = slopes[:, None, None] * pad(distances, (3, 0, 3, 0))

    ours = attend(*leaves, DistanceBias(slopes, positions))
    expected = scaled_dot_product_attention(*leaves, bias)
    torch.testing.assert_close(ours, expected)
    gradients = [torch.autograd.grad(output, leaves, outward) for output in (ours, expected)]
    torch.testing.assert_close(*gradients)
    assert caplog.text.count("CPU attention kernel cannot be used") == 1


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("change", ["absent", "arguments", "results"])
@pytest.mark.parametrize("name", ["qlinear_prepack", "qlinear_pointwise"])
def test_int8_does_without_an_operator(monkeypatch, caplog, name, change):
    torch.manual_seed(0)
    linear, tokens = torch.nn.Linear(384, 40), torch.randn(2, 7, 384)
    expected = int8.Int8Linear(linear)(tokens)
    int8.kernel_works.cache_clear()
    monkeypatch.setattr(torch.ops, "onednn", Changed(torch.ops.onednn, name, change))
    torch.testing.assert_close(int8.Int8Linear(linear)(tokens), expected)
    assert "int8 kernel cannot be used" in caplog.text


def test_a_checkpoint_that_does_not_fit_is_not_called_damaged(tmp_path, monkeypatch):
    def load(*values, **options):
        raise MemoryError

    torch.save({}, tmp_path / "model.pt")
    monkeypatch.setattr(torch, "load", load)
    with pytest.raises(MoozyError, match="does not fit in the memory"):
        read_tensors(tmp_path / "model.pt")
