"""Attention with a distance bias, in memory that grows linearly with the number of tokens.

Queries go through in chunks, and each chunk's bias is built when it is needed, in the forward
pass and again in the backward pass. Only the queries, keys, values and output are kept.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import scaled_dot_product_attention

from napari_moozy.models.packing import Packing

# Scores held at once. A CPU wants them in its cache; a GPU wants few, large launches.
_CPU_SCORES, _GPU_SCORES = 2**22, 2**27
_CPU_QUERIES, _GPU_QUERIES = 256, 1024


@dataclass(frozen=True, eq=False)
class DistanceBias:
    """Each head adds its slope times the distance between two patches.

    The patches are the last tokens. Those before them (CLS, registers) get no bias.
    """

    slopes: Tensor  # [heads], negative
    positions: Tensor  # [batch, patches, 2], in patch sides
    packing: Packing | None = None  # for tokens that come as one packed sequence
    on_chunk: Callable[[int], None] | None = None  # told how many queries were just done


def attend(query: Tensor, key: Tensor, value: Tensor, bias: DistanceBias) -> Tensor:
    """Attend from the first tokens to all: [batch, heads, tokens, width] in and out."""
    query, key = query.to(value.dtype), key.to(value.dtype)  # qk_norm leaves autocast as float32
    if bias.packing is None:
        return _ChunkedAttention.apply(query, key, value, bias.slopes, bias)
    padded = (bias.packing.pad(each) for each in (query, key, value))
    return bias.packing.pack(_ChunkedAttention.apply(*padded, bias.slopes, bias))


class _ChunkedAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        slopes: Tensor,
        bias: DistanceBias,
    ) -> Tensor:
        query, key, value = query.contiguous(), key.contiguous(), value.contiguous()
        output = torch.empty_like(query)
        for heads, rows, chunk_bias, _ in _chunks(query, key, bias, query.dtype):
            output[:, heads, rows] = scaled_dot_product_attention(
                query[:, heads, rows], key[:, heads], value[:, heads], attn_mask=chunk_bias
            )
        ctx.save_for_backward(query, key, value, output)
        ctx.bias = bias
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        # Sums over many chunks would lose their small terms in bfloat16.
        exact = torch.promote_types(d_output.dtype, torch.float32)
        query, key, value, output = (saved.to(exact) for saved in ctx.saved_tensors)
        d_output = d_output.to(exact).contiguous()
        scale = query.shape[-1] ** -0.5
        d_query, d_key, d_value = (torch.zeros_like(each) for each in (query, key, value))
        d_slopes = torch.zeros_like(ctx.bias.slopes) if ctx.needs_input_grad[3] else None
        through_weights = any(ctx.needs_input_grad[at] for at in (0, 1, 3))
        softmax_offset = (d_output * output).sum(-1, keepdim=True)

        with torch.autocast(query.device.type, enabled=False):
            for heads, rows, scores, distances in _chunks(query, key, ctx.bias, exact):
                queries, d_outputs = query[:, heads, rows], d_output[:, heads, rows]
                scores.flatten(0, 1).baddbmm_(
                    queries.flatten(0, 1), key[:, heads].flatten(0, 1).mT, alpha=scale
                )
                weights = scores.softmax(-1)
                d_value[:, heads] += weights.mT @ d_outputs
                if not through_weights:
                    continue
                d_scores = torch.matmul(d_outputs, value[:, heads].mT, out=scores)
                d_scores.sub_(softmax_offset[:, heads, rows]).mul_(weights)
                d_query[:, heads, rows] = d_scores @ key[:, heads]
                d_key[:, heads] += d_scores.mT @ queries
                if d_slopes is not None:
                    d_slopes[heads] += (d_scores * distances).sum((0, 2, 3))
        return d_query.mul_(scale), d_key.mul_(scale), d_value, d_slopes, None


def _chunks(
    query: Tensor, key: Tensor, bias: DistanceBias, dtype: torch.dtype
) -> Iterator[tuple[slice, slice, Tensor, Tensor]]:
    """Yield (heads, query rows, their bias, their distances). The bias buffer is reused."""
    batch, head_count, query_count, _ = query.shape
    key_count = key.shape[2]
    on_cpu = query.device.type == "cpu"
    pieces = math.ceil(query_count / (_CPU_QUERIES if on_cpu else _GPU_QUERIES))
    row_step = math.ceil(query_count / pieces)
    budget = _CPU_SCORES if on_cpu else _GPU_SCORES
    head_step = min(head_count, max(2, budget // (batch * row_step * key_count)))
    buffer = query.new_empty(batch * head_step * row_step * key_count, dtype=dtype)
    slopes = bias.slopes.detach().view(1, -1, 1, 1)
    padding = None
    if bias.packing is not None:
        padding = torch.where(bias.packing.real, 0.0, -torch.inf)[:, None, None]

    for first_row in range(0, query_count, row_step):
        rows = slice(first_row, min(first_row + row_step, query_count))
        distances = _distances(bias.positions, rows, key_count)
        for first_head in range(0, head_count, head_step):
            heads = slice(first_head, min(first_head + head_step, head_count))
            shape = torch.Size((batch, heads.stop - first_head, rows.stop - first_row, key_count))
            chunk_bias = buffer[: shape.numel()].view(shape)
            if padding is None:
                torch.mul(slopes[:, heads], distances, out=chunk_bias)
            else:
                torch.addcmul(padding, slopes[:, heads], distances, out=chunk_bias)
            yield heads, rows, chunk_bias, distances
        if bias.on_chunk is not None:
            bias.on_chunk(rows.stop - first_row)


def _distances(positions: Tensor, rows: slice, token_count: int) -> Tensor:
    """[batch, 1, rows, tokens]; zero in the rows and columns of tokens that are not patches."""
    leading = token_count - positions.shape[1]
    x, y = torch.nn.functional.pad(positions.mT, (leading, 0)).unbind(1)
    # Differences, not cdist's matrix product, which loses near distances on a large slide.
    dx, dy = x[:, rows, None] - x[:, None], y[:, rows, None] - y[:, None]
    distances = dx.mul_(dx).addcmul_(dy, dy).sqrt_()
    distances[:, :, :leading] = 0
    distances[:, : max(0, leading - rows.start)] = 0
    return distances[:, None]
