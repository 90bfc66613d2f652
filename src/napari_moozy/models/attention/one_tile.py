"""Compute attention within one tile, over [batch, heads, tokens, width]. The bias is used up.

On a CPU, this calls the two private operators behind ``scaled_dot_product_attention``, which itself
keeps the log sums back. If torch drops or changes either, plain tensor operations take over.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import torch
from torch import Tensor

from napari_moozy.models.products import add_product, product
from napari_moozy.models.trials import passes_trial

_aten = torch.ops.aten
_LEAST_LOG_WEIGHT = -50.0  # A CPU is many times slower with numbers that underflow.


@cache
def cpu_kernels_work() -> bool:
    """Tell whether torch's private operators exist, and agree with the plain path."""
    return passes_trial("torch's CPU attention kernel", _trial, 1e-4)


def tile_output(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, use_kernel: bool
) -> tuple[Tensor, Tensor]:
    """Give the output as if there were no other keys, and each query's log sum of weights."""
    if use_kernel:
        return _aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, attn_mask=bias)
    scores = _scores(query, key, bias)
    peaks = scores.amax(-1, keepdim=True)
    sums = _exponentiated(scores.sub_(peaks)).sum(-1, keepdim=True)
    return product(scores, value) / sums, (peaks + sums.log())[..., 0]


def tile_gradients(
    of_queries: Sequence[Tensor],
    key: Tensor,
    value: Tensor,
    bias: Tensor,
    d_outputs: Sequence[Tensor],
    use_kernel: bool,
) -> Iterator[Sequence[Tensor]]:
    """Yield this tile's part of the gradients on the query, the key, the value and the bias.

    They come once for each gradient on the output. ``of_queries`` holds the query, and its output
    and log sums over all keys. The kernel leaves out the gradient on the bias.
    """
    query, output, log_sums = of_queries
    if use_kernel:
        kernel = _aten._scaled_dot_product_flash_attention_for_cpu_backward
        known = query, key, value, output.contiguous(), log_sums.contiguous()
        for d_output in d_outputs:
            yield kernel(d_output.contiguous(), *known, 0.0, False, attn_mask=bias)
        return
    weights = tile_weights(query, key, bias, log_sums)
    scale = query.shape[-1] ** -0.5
    for d_output in d_outputs:
        offsets = (d_output * output).sum(-1, keepdim=True)
        d_scores = product(d_output, value.mT).sub_(offsets).mul_(weights)
        d_query, d_key = product(d_scores, key) * scale, product(d_scores.mT, query) * scale
        yield d_query, d_key, product(weights.mT, d_output), d_scores


def tile_weights(query: Tensor, key: Tensor, bias: Tensor, log_sums: Tensor) -> Tensor:
    """Give the attention weights [batch, heads, queries, keys], from log sums over all keys."""
    return _exponentiated(_scores(query, key, bias).sub_(log_sums[..., None]))


def _exponentiated(scores: Tensor) -> Tensor:
    """Take the exponential in place. torch's own is MKL's, which is slow on AMD's processors."""
    return scores.clamp_(min=_LEAST_LOG_WEIGHT).mul_(math.log2(math.e)).exp2_()


def _scores(query: Tensor, key: Tensor, bias: Tensor) -> Tensor:
    scale = query.shape[-1] ** -0.5
    add_product(bias.flatten(0, 1), query.flatten(0, 1), key.flatten(0, 1).mT, scale)
    return bias


def _trial(use_kernel: bool) -> list[Tensor]:
    random = torch.Generator().manual_seed(0)
    query, key, value, d_output, bias = torch.randn(5, 1, 2, 8, 8, generator=random)
    output, log_sums = tile_output(query, key, value, bias.clone(), use_kernel)
    asking = query, output, log_sums
    (gradients,) = tile_gradients(asking, key, value, bias, [d_output], use_kernel)
    return [output, log_sums, *gradients[:3]]
