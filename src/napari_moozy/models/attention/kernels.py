"""Triton kernels for distance-biased attention, in FlashAttention's scheme (Dao, 2023).

Triton, not FlexAttention, because its interpreter and its compiler both run with no GPU, so every
test run checks these. A program takes one block of tokens of one head of one sequence. Tokens are
contiguous [batch, heads, tokens, width], and places are [batch, 2, tokens].
"""

import triton
import triton.language as tl


@triton.jit
def _offsets(
    rows: tl.tensor, tokens: tl.tensor, width: tl.constexpr, padded: tl.constexpr
) -> tl.tensor:
    columns = tl.arange(0, padded)
    offsets = (tl.program_id(1).to(tl.int64) * tokens + rows[:, None]) * width + columns[None, :]
    return offsets, (rows[:, None] < tokens) & (columns[None, :] < width)


@triton.jit
def _load(
    array: tl.tensor, rows: tl.tensor, tokens: tl.tensor, width: tl.constexpr, padded: tl.constexpr
) -> tl.tensor:
    offsets, inside = _offsets(rows, tokens, width, padded)
    return tl.load(array + offsets, inside, 0.0)


@triton.jit
def _store(
    array: tl.tensor,
    block: tl.tensor,
    rows: tl.tensor,
    tokens: tl.tensor,
    width: tl.constexpr,
    padded: tl.constexpr,
) -> None:
    offsets, inside = _offsets(rows, tokens, width, padded)
    tl.store(array + offsets, block.to(array.dtype.element_ty), inside)


@triton.jit
def _of_rows(array: tl.tensor, rows: tl.tensor, tokens: tl.tensor) -> tl.tensor:
    return tl.load(array + tl.program_id(1).to(tl.int64) * tokens + rows, rows < tokens, 0.0)


@triton.jit
def _product(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.dot(left.to(right.dtype), right, input_precision="ieee")


@triton.jit
def _distances(
    xy: tl.tensor, rows: tl.tensor, columns: tl.tensor, tokens: tl.tensor, leading: tl.tensor
) -> tl.tensor:
    x, y = tl.load(xy + rows, rows < tokens, 0.0), tl.load(xy + tokens + rows, rows < tokens, 0.0)
    dx = x[:, None] - tl.load(xy + columns, columns < tokens, 0.0)[None, :]
    dy = y[:, None] - tl.load(xy + tokens + columns, columns < tokens, 0.0)[None, :]
    are_patches = (rows[:, None] >= leading) & (columns[None, :] >= leading)
    return tl.where(are_patches, tl.sqrt(dx * dx + dy * dy), 0.0)


@triton.jit
def _own(
    xy: tl.tensor, slopes: tl.tensor, lengths: tl.tensor, heads: tl.tensor, tokens: tl.tensor
) -> tl.tensor:
    """This program's places, slope, and count of tokens that are not padding."""
    sequence, head = tl.program_id(1) // heads, tl.program_id(1) % heads
    return xy + sequence * 2 * tokens, tl.load(slopes + head), tl.load(lengths + sequence)


# Slides of every size share one compiled kernel.
_kernel = triton.jit(do_not_specialize=["heads", "tokens", "leading"])


@_kernel
def forward(
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    output: tl.tensor,
    log_sums: tl.tensor,
    xy: tl.tensor,
    slopes: tl.tensor,
    lengths: tl.tensor,
    heads: tl.tensor,
    tokens: tl.tensor,
    leading: tl.tensor,
    width: tl.constexpr,
    padded: tl.constexpr,
    block: tl.constexpr,
) -> None:
    xy, slope, length = _own(xy, slopes, lengths, heads, tokens)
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
    own = tl.program_id(1).to(tl.int64) * tokens + rows
    tl.store(log_sums + own, peaks + tl.log(sums), rows < tokens)


@_kernel
def backward_keys(
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    d_output: tl.tensor,
    log_sums: tl.tensor,
    offsets: tl.tensor,
    d_key: tl.tensor,
    d_value: tl.tensor,
    xy: tl.tensor,
    slopes: tl.tensor,
    lengths: tl.tensor,
    heads: tl.tensor,
    tokens: tl.tensor,
    leading: tl.tensor,
    width: tl.constexpr,
    padded: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Scores are [keys, queries] here, which spares transposing them."""
    xy, slope, length = _own(xy, slopes, lengths, heads, tokens)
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
    query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    d_output: tl.tensor,
    log_sums: tl.tensor,
    offsets: tl.tensor,
    d_query: tl.tensor,
    d_slopes: tl.tensor,
    xy: tl.tensor,
    slopes: tl.tensor,
    lengths: tl.tensor,
    heads: tl.tensor,
    tokens: tl.tensor,
    leading: tl.tensor,
    width: tl.constexpr,
    padded: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """``d_slopes`` gets each query's part, so that the sum repeats exactly."""
    xy, slope, length = _own(xy, slopes, lengths, heads, tokens)
    rows = tl.program_id(0) * block + tl.arange(0, block)
    queries = _load(query, rows, tokens, width, padded)
    d_outputs = _load(d_output, rows, tokens, width, padded)
    own_sums, own_offsets = _of_rows(log_sums, rows, tokens), _of_rows(offsets, rows, tokens)
    d_queries, d_slope = tl.zeros([block, padded], tl.float32), tl.zeros([block], tl.float32)
    for start in range(0, length, block):
        columns = start + tl.arange(0, block)
        keys = _load(key, columns, tokens, width, padded)
        values = _load(value, columns, tokens, width, padded)
        distances = _distances(xy, rows, columns, tokens, leading)
        scores = _product(queries, tl.trans(keys)) * width**-0.5 + slope * distances
        are_real = (rows[:, None] < length) & (columns[None, :] < length)
        weights = tl.where(are_real, tl.exp(scores - own_sums[:, None]), 0)
        d_scores = weights * (_product(d_outputs, tl.trans(values)) - own_offsets[:, None])
        d_queries += _product(d_scores, keys)
        d_slope += tl.sum(d_scores * distances, 1)
    _store(d_query, d_queries * width**-0.5, rows, tokens, width, padded)
    tl.store(d_slopes + tl.program_id(1).to(tl.int64) * tokens + rows, d_slope, rows < tokens)
