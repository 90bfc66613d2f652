"""On CUDA, the bias is made inside the attention kernel, and never lies in memory."""

import math
import os
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from napari_moozy.models.attention.bias import DistanceBias
from napari_moozy.models.attention.tiled import TiledAttention
from napari_moozy.models.trials import passes_trial
from napari_moozy.models.triton_loading import preload_triton

OFF_SWITCH = "NAPARI_MOOZY_NO_FUSED_ATTENTION"
_TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 5e-2}  # as shares of the largest value


def can_fuse(tokens: Tensor) -> bool:
    """Tell whether the kernels are switched on, and work for these tokens' device and type."""
    is_offered = tokens.is_cuda and tokens.dtype in _TOLERANCES and not os.environ.get(OFF_SWITCH)
    return is_offered and kernels_work(tokens.device, tokens.dtype, tokens.shape[-1])


@cache
def kernels_work(device: torch.device, dtype: torch.dtype, width: int) -> bool:
    """Tell whether the kernels compile here, and agree with the portable path both ways."""
    trial = partial(_trial, device, dtype, width)
    return passes_trial("The fused attention kernel", trial, _TOLERANCES[dtype])


def block_shape(dtype: torch.dtype, width: int) -> dict[str, int]:
    """Give the kernels' constants. Triton's blocks have sides that are powers of two, from 16."""
    padded = max(16, 2 ** math.ceil(math.log2(width)))
    return {"width": width, "padded": padded, "block": 64 if dtype.itemsize * padded <= 128 else 32}


class FusedAttention(torch.autograd.Function):
    """This runs distance-biased attention through the Triton kernels."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, slopes: Tensor, bias: DistanceBias
    ) -> Tensor:
        """Give the output [batch, heads, tokens, width], and keep each query's log sum."""
        query, key, value = query.contiguous(), key.contiguous(), value.contiguous()
        output = torch.empty_like(query)
        log_sums = query.new_empty(query.shape[:3], dtype=torch.float32)
        _launch("forward", bias, query, key, value, output, log_sums)
        ctx.save_for_backward(query, key, value, output, log_sums)
        ctx.bias = bias
        bias.report(query.shape[2])
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        """Give the gradients on the query, the key, the value and the slopes."""
        query, key, value, output, log_sums = ctx.saved_tensors
        offsets = (d_output.float() * output).sum(-1).contiguous()
        known = query, key, value, d_output.contiguous(), log_sums, offsets
        d_query, d_key, d_value, d_slopes = map(torch.zeros_like, (query, key, value, log_sums))
        _launch("backward_keys", ctx.bias, *known, d_key, d_value)
        if ctx.needs_input_grad[0] or ctx.needs_input_grad[3]:
            _launch("backward_queries", ctx.bias, *known, d_query, d_slopes)
        ctx.bias.report(query.shape[2])
        return d_query, d_key, d_value, d_slopes.sum((0, 2)), None


def _launch(kernel: str, bias: DistanceBias, *arrays: Tensor) -> None:
    import napari_moozy.models.attention.kernels as kernels  # Only a GPU needs Triton.

    query = arrays[0]
    batch, heads, tokens, width = query.shape
    lengths = torch.full((batch,), tokens, device=query.device)
    if bias.packing is not None:
        lengths = bias.packing.real.sum(1)
    places = bias.token_xy(tokens).float(), bias.slopes.detach().float().contiguous(), lengths.int()
    shape = block_shape(query.dtype, width)
    launch = getattr(kernels, kernel)[math.ceil(tokens / shape["block"]), batch * heads]
    with torch.cuda.device_of(query):
        launch(*arrays, *places, heads, tokens, bias.leading(tokens), **shape)


def _trial(device: torch.device, dtype: torch.dtype, width: int, fused: bool) -> list[Tensor]:
    preload_triton()  # The kernels are first imported here.
    attention = FusedAttention if fused else TiledAttention
    random = torch.Generator().manual_seed(0)
    # The caller may be inside a checkpointed block, which must not count these tensors as its own.
    unhooked = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved)
    with torch.inference_mode(False), torch.enable_grad(), unhooked:
        *inputs, outward = torch.randn(4, 1, 2, 150, width, generator=random).to(device, dtype)
        positions = 12 * torch.rand(1, 145, 2, generator=random).to(device)
        slopes = torch.tensor([-0.5, -0.03], device=device)
        leaves = [leaf.clone().requires_grad_() for leaf in (*inputs, slopes)]
        output = attention.apply(*leaves, DistanceBias(leaves[3], positions))
        gradients = torch.autograd.grad(output, leaves, outward)
    return [result.detach().float() for result in (output, *gradients)]
