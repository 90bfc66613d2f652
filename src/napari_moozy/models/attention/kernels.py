"""These Triton kernels compute distance-biased attention, in FlashAttention's scheme (Dao, 2023).

Triton, not FlexAttention, because its interpreter and its compiler both run with no GPU, so every
test run checks these. A program takes one block of tokens of one head of one sequence. Tokens are
contiguous [batch, heads, tokens, width], and places are [batch, 2, tokens].
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def _offsets(rows: tensor, tokens: tensor, width: constexpr, padded: constexpr) -> tensor:
    columns = tl.arange(0, padded)
    offsets = (tl.program_id(1).to(tl.int64) * tokens + rows[:, None]) * width + columns[None, :]
    return offsets, (rows[:, None] < tokens) & (columns[None, :] < width)


@triton.jit
def _load(
    array: tensor, rows: tensor, tokens: tensor, width: constexpr, padded: constexpr
) -> tensor:
    offsets, inside = _offsets(rows, tokens, width, padded)
    return tl.load(array + offsets, inside, 0.0)


@triton.jit
def _store(
    array: tensor, block: tensor, rows: tensor, tokens: tensor, width: constexpr, padded: constexpr
) -> None:
    offsets, inside = _offsets(rows, tokens, width, padded)
    tl.store(array + offsets, block.to(array.dtype.element_ty), inside)


@triton.jit
def _of_rows(array: tensor, rows: tensor, tokens: tensor) -> tensor:
    return tl.load(array + tl.program_id(1).to(tl.int64) * tokens + rows, rows < tokens, 0.0)


@triton.jit
def _product(left: tensor, right: tensor) -> tensor:
    return tl.dot(left.to(right.dtype), right, input_precision="ieee")


@triton.jit
def _distances(
    xy: tensor, rows: tensor, columns: tensor, tokens: tensor, leading: tensor
) -> tensor:
    x, y = tl.load(xy + rows, rows < tokens, 0.0), tl.load(xy + tokens + rows, rows < tokens, 0.0)
    dx = x[:, None] - tl.load(xy + columns, columns < tokens, 0.0)[None, :]
    dy = y[:, None] - tl.load(xy + tokens + columns, columns < tokens, 0.0)[None, :]
    are_patches = (rows[:, None] >= leading) & (columns[None, :] >= leading)
    return tl.where(are_patches, tl.sqrt(dx * dx + dy * dy), 0.0)


@triton.jit
def _of_program(
    xy: tensor, slopes: tensor, lengths: tensor, heads: tensor, tokens: tensor
) -> tensor:
    """Give this program's places, slope, and count of tokens that are not padding."""
    sequence, head = tl.program_id(1) // heads, tl.program_id(1) % heads
    return xy + sequence * 2 * tokens, tl.load(slopes + head), tl.load(lengths + sequence)


_kernel = triton.jit(do_not_specialize=["heads", "tokens", "leading"])
"""This compiles a kernel once for slides of every size."""


@_kernel
def forward(
    query: tensor,
    key: tensor,
    value: tensor,
    output: tensor,
    log_sums: tensor,
    xy: tensor,
    slopes: tensor,
    lengths: tensor,
    heads: tensor,
    tokens: tensor,
    leading: tensor,
    width: constexpr,
    padded: constexpr,
    block: constexpr,
) -> None:
    """Write a block of queries' output and log sums, by a running softmax over the keys."""
    xy, slope, length = _of_program(xy, slopes, lengths, heads, tokens)
    rows = tl.program_id(0) * block + tl.arange(0, block)
    queries = _load(query, rows, tokens, width, padded)
    peaks, sums = tl.full([block], -float("inf"), tl.float32), tl.zeros([block], tl.float32)
    mixed = tl.zeros([block, padded], tl.float32)
    for start in range(0, length, block):
        columns = start + tl.arange(0, block)
        keys = _load(key, columns, tokens, width, padded)
        scores = _product(queries, tl.trans(keys)) * width**-0.5
        scores += slope * _distances(xy, rows, columns, tokens, leading)
        scores = tl.where(columns[None, :] < length, scores, -float("inf"))
        higher = tl.maximum(peaks, tl.max(scores, 1))
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(peaks - higher)
        values = _load(value, columns, tokens, width, padded)
        mixed = mixed * fading[:, None] + _product(weights, values)
        sums, peaks = sums * fading + tl.sum(weights, 1), higher
    _store(output, mixed / sums[:, None], rows, tokens, width, padded)
    places = tl.program_id(1).to(tl.int64) * tokens + rows
    tl.store(log_sums + places, peaks + tl.log(sums), rows < tokens)


@_kernel
def backward_keys(
    query: tensor,
    key: tensor,
    value: tensor,
    d_output: tensor,
    log_sums: tensor,
    offsets: tensor,
    d_key: tensor,
    d_value: tensor,
    xy: tensor,
    slopes: tensor,
    lengths: tensor,
    heads: tensor,
    tokens: tensor,
    leading: tensor,
    width: constexpr,
    padded: constexpr,
    block: constexpr,
) -> None:
    """Write a block's gradients on keys and values. Scores are [keys, queries], untransposed."""
    xy, slope, length = _of_program(xy, slopes, lengths, heads, tokens)
    columns = tl.program_id(0) * block + tl.arange(0, block)
    keys = _load(key, columns, tokens, width, padded)
    values = _load(value, columns, tokens, width, padded)
    d_keys, d_values = tl.zeros([block, padded], tl.float32), tl.zeros([block, padded], tl.float32)
    for start in range(0, length, block):
        rows = start + tl.arange(0, block)
        queries = _load(query, rows, tokens, width, padded)
        d_outputs = _load(d_output, rows, tokens, width, padded)
        scores = _product(keys, tl.trans(queries)) * width**-0.5
        scores += slope * _distances(xy, columns, rows, tokens, leading)
        are_real = (columns[:, None] < length) & (rows[None, :] < length)
        weights = tl.where(are_real, tl.exp(scores - _of_rows(log_sums, rows, tokens)[None, :]), 0)
        d_values += _product(weights, d_outputs)
        d_weights = _product(values, tl.trans(d_outputs)) - _of_rows(offsets, rows, tokens)[None, :]
        d_keys += _product(weights * d_weights, queries)
    _store(d_key, d_keys * width**-0.5, columns, tokens, width, padded)
    _store(d_value, d_values, columns, tokens, width, padded)


@_kernel
def backward_queries(
    query: tensor,
    key: tensor,
    value: tensor,
    d_output: tensor,
    log_sums: tensor,
    offsets: tensor,
    d_query: tensor,
    d_slopes: tensor,
    xy: tensor,
    slopes: tensor,
    lengths: tensor,
    heads: tensor,
    tokens: tensor,
    leading: tensor,
    width: constexpr,
    padded: constexpr,
    block: constexpr,
) -> None:
    """Write a block's gradients on queries, and each query's part of that on the slope.

    The parts are summed outside, so that the sum repeats exactly.
    """
    xy, slope, length = _of_program(xy, slopes, lengths, heads, tokens)
    rows = tl.program_id(0) * block + tl.arange(0, block)
    queries = _load(query, rows, tokens, width, padded)
    d_outputs = _load(d_output, rows, tokens, width, padded)
    row_sums, row_offsets = _of_rows(log_sums, rows, tokens), _of_rows(offsets, rows, tokens)
    d_queries, d_slope = tl.zeros([block, padded], tl.float32), tl.zeros([block], tl.float32)
    for start in range(0, length, block):
        columns = start + tl.arange(0, block)
        keys = _load(key, columns, tokens, width, padded)
        values = _load(value, columns, tokens, width, padded)
        distances = _distances(xy, rows, columns, tokens, leading)
        scores = _product(queries, tl.trans(keys)) * width**-0.5 + slope * distances
        are_real = (rows[:, None] < length) & (columns[None, :] < length)
        weights = tl.where(are_real, tl.exp(scores - row_sums[:, None]), 0)
        d_scores = weights * (_product(d_outputs, tl.trans(values)) - row_offsets[:, None])
        d_queries += _product(d_scores, keys)
        d_slope += tl.sum(d_scores * distances, 1)
    _store(d_query, d_queries * width**-0.5, rows, tokens, width, padded)
    tl.store(d_slopes + tl.program_id(1).to(tl.int64) * tokens + rows, d_slope, rows < tokens)
