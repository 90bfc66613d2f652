"""Attention within one tile, over [batch, heads, tokens, width]. The bias is used up."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# The kernels behind scaled_dot_product_attention, which itself keeps the log sums back.
_aten = torch.ops.aten


class Gradients(NamedTuple):
    query: Tensor | None
    key: Tensor | None
    value: Tensor
    bias: Tensor | None = None


def tile_output(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """As if there were no other keys, with each query's log sum of weights."""
    if _has_kernels(query):
        return _aten._scaled_dot_product_flash_attention_for_cpu(query, key, value, attn_mask=bias)
    scores = _scores(query, key, bias)
    peaks = scores.amax(-1, keepdim=True)
    sums = scores.sub_(peaks).exp_().sum(-1, keepdim=True)
    return scores @ value / sums, (peaks + sums.log())[..., 0]


def tile_gradients(
    of_queries: Sequence[Tensor],
    key: Tensor,
    value: Tensor,
    bias: Tensor,
    for_weights: bool,
    for_bias: bool,
) -> Gradients:
    """This tile's part of them. The queries' output and log sums are over all keys."""
    query, output, log_sums, d_output = of_queries
    if for_weights and not for_bias and _has_kernels(query):
        d_output, output, log_sums = (each.contiguous() for each in (d_output, output, log_sums))
        kernel = _aten._scaled_dot_product_flash_attention_for_cpu_backward
        return Gradients(
            *kernel(d_output, query, key, value, output, log_sums, 0.0, False, attn_mask=bias)
        )
    weights = _scores(query, key, bias).sub_(log_sums[..., None]).exp_()
    d_value = weights.mT @ d_output
    if not (for_weights or for_bias):
        return Gradients(None, None, d_value)
    d_scores = (d_output @ value.mT).sub_((d_output * output).sum(-1, keepdim=True)).mul_(weights)
    scale = query.shape[-1] ** -0.5
    return Gradients(d_scores @ key * scale, d_scores.mT @ query * scale, d_value, d_scores)


def _has_kernels(query: Tensor) -> bool:
    return query.device.type == "cpu"


def _scores(query: Tensor, key: Tensor, bias: Tensor) -> Tensor:
    scale = query.shape[-1] ** -0.5
    bias.flatten(0, 1).baddbmm_(query.flatten(0, 1), key.flatten(0, 1).mT, alpha=scale)
    return bias
