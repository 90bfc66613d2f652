"""The portable path takes one tile of queries and keys at a time, and builds its bias when needed.

A head skips a tile only where its own queries and keys prove that all that a query skips has under
``NEGLIGIBLE`` of its weight. The forward pass goes by a bound, and the backward pass by the weights
that the forward pass saw.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

import napari_moozy.models.attention.one_tile as one_tile
from napari_moozy.models.attention.bias import DistanceBias
from napari_moozy.models.memory import shrinking

NEGLIGIBLE = 1e-6  # about what float32 loses in summing a row
_CPU_SIDE, _GPU_SIDE = 1100, 4096
_CPU_SCORES, _GPU_SCORES = 2**21, 2**27
"""These bound a tile's side, and the scores held at once.

A CPU wants its scores in the cache, in pieces large enough for torch's fastest blocking. A GPU
wants few, large launches.
"""
_NO_WEIGHT = -1e30  # finite, so that a tile of nothing but padding gives no NaN


class TiledAttention(torch.autograd.Function):
    """This runs distance-biased attention on any device, in smaller tiles if memory runs out."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, slopes: Tensor, bias: DistanceBias
    ) -> Tensor:
        """Give the output [batch, heads, tokens, width], and note which tiles have weight."""
        side = _CPU_SIDE if query.device.type == "cpu" else _GPU_SIDE
        with torch.autocast(query.device.type, enabled=False):
            results, ctx.side = shrinking(partial(_forward, query, key, value, bias), side)
        output, log_sums, ctx.weighty = results
        output = output.to(value.dtype)
        ctx.save_for_backward(query, key, value, output, log_sums)
        ctx.bias = bias
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        """Give the gradients on the query, the key, the value and the slopes."""
        with torch.autocast(d_output.device.type, enabled=False):
            gradients, _ = shrinking(partial(_backward, ctx, ctx.saved_tensors, d_output), ctx.side)
        return *gradients, None


class _Tiles:
    """This cuts tokens into runs, for both rows and columns. Raster order makes them bands."""

    def __init__(self, query: Tensor, bias: DistanceBias, side: int) -> None:
        batch, self.heads, tokens, _ = query.shape
        # Sums over many tiles would lose their small terms in bfloat16.
        self.dtype = torch.promote_types(query.dtype, torch.float32)
        self.bias = bias
        self.leading = bias.leading(tokens)
        self.has_kernels = query.device.type == "cpu" and one_tile.cpu_kernels_work()
        self.xy = bias.token_xy(tokens).to(self.dtype)
        self.slopes = bias.slopes.detach().to(self.dtype)
        # Tokens with no bias are near to all, and would keep a whole tile from being skipped.
        first = self.leading if tokens > 2 * side else 0
        count = math.ceil((tokens - first) / side)
        edges = sorted({0, *(first + (tokens - first) * at // count for at in range(count + 1))})
        self.runs = [slice(*pair) for pair in pairwise(edges)]
        self.least_log_share = math.log(NEGLIGIBLE / len(self.runs) / 2)

        scores = batch * max(run.stop - run.start for run in self.runs) ** 2
        if query.device.type == "cpu":  # Its backward kernel gives each thread whole heads.
            step = max(math.ceil(torch.get_num_threads() / batch), _CPU_SCORES // scores)
        else:
            step = max(1, _GPU_SCORES * side**2 // _GPU_SIDE**2 // scores)
        self._head_step = min(self.heads, step)
        self._buffer = query.new_empty(self._head_step * scores, dtype=self.dtype)

    def distances(self, rows: slice, columns: slice) -> Tensor:
        """Give the distances [batch, 1, rows, columns], with zero for the leading tokens."""
        # Differences, not cdist's matrix product, which loses near distances on a large slide.
        dx, dy = (axis[:, rows, None] - axis[:, None, columns] for axis in self.xy.unbind(1))
        distances = dx.mul_(dx).addcmul_(dy, dy).sqrt_()
        distances[:, :, : max(0, self.leading - columns.start)] = 0
        distances[:, : max(0, self.leading - rows.start)] = 0
        return distances[:, None]

    def biases(
        self, wanted: Tensor, distances: Tensor, columns: slice
    ) -> Iterator[tuple[slice, Tensor]]:
        """Yield a few of the ``wanted`` heads at a time, with their bias in a reused buffer."""
        for heads in _slices(wanted.nonzero()[:, 0].tolist(), self._head_step):
            slopes = self.slopes[heads, None, None]
            shape = torch.Size((len(distances), len(slopes), *distances.shape[2:]))
            tile = self._buffer[: shape.numel()].view(shape)
            if self.bias.packing is None:
                yield heads, torch.mul(slopes, distances, out=tile)
            else:
                padding = torch.where(self.bias.packing.real[:, None, None, columns], 0, _NO_WEIGHT)
                yield heads, torch.addcmul(padding.to(self.dtype), slopes, distances, out=tile)

    def of(self, heads: slice, run: slice, *arrays: Tensor) -> list[Tensor]:
        """Cut some heads and a run of tokens out of each array, in the working precision."""
        return [array[:, heads, run].to(self.dtype) for array in arrays]


def _slices(numbers: list[int], most: int) -> Iterator[slice]:
    """Yield evenly spaced runs of the numbers, which index a tensor without copying it."""
    while numbers:
        step = numbers[1] - numbers[0] if len(numbers) > 1 else 1
        count = 1
        while count < min(most, len(numbers)) and numbers[count] == numbers[0] + count * step:
            count += 1
        yield slice(numbers[0], numbers[count - 1] + 1, step)
        numbers = numbers[count:]


class _Bound:
    """This bounds what a tile can add to a query's sum of weights, by Cauchy and Schwarz."""

    def __init__(self, query: Tensor, key: Tensor, tiles: _Tiles) -> None:
        self._query, self._tiles = query, tiles
        self._balls = []
        for run in tiles.runs:
            keys = key[:, :, run].to(tiles.dtype)
            centre = keys.mean(2, keepdim=True)
            self._balls.append((centre, (keys - centre).norm(dim=-1).amax(2, keepdim=True)))

    def log_sums(self, rows: slice) -> Tensor:
        """Give the bound's logarithm, [batch, heads, rows, tiles]."""
        tiles = self._tiles
        queries = self._query[:, :, rows].to(tiles.dtype)
        centres, radii = (torch.cat(part, 2) for part in zip(*self._balls, strict=True))
        scores = queries @ centres.mT + queries.norm(dim=-1, keepdim=True) * radii[:, :, None]
        gaps = torch.stack([self._gaps(rows, run) for run in tiles.runs], -1)[:, None]
        slopes = tiles.slopes[:, None, None]
        sizes = scores.new_tensor([math.log(run.stop - run.start) for run in tiles.runs])
        bound = scores * queries.shape[-1] ** -0.5 + slopes * gaps + sizes
        return bound.masked_fill_(slopes > 0, torch.inf)  # A learned slope may favour far patches.

    def _gaps(self, rows: slice, columns: slice) -> Tensor:
        """Give the distance from each query to the box around the keys."""
        queries, keys = self._tiles.xy[:, :, rows], self._tiles.xy[:, :, columns]
        gaps = (queries - queries.clamp(*keys.aminmax(dim=2, keepdim=True))).norm(dim=1)
        return gaps * (min(rows.start, columns.start) >= self._tiles.leading)


def _forward(
    query: Tensor, key: Tensor, value: Tensor, bias: DistanceBias, side: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Give the output, each query's log sum, and which [row, column, head] have weight."""
    tiles = _Tiles(query, bias, side)
    count = len(tiles.runs)
    bound = _Bound(query, key, tiles) if count > 2 else None
    output = torch.zeros_like(query, dtype=tiles.dtype)
    log_sums = output.new_full(query.shape[:3], -torch.inf)
    weighty = query.new_ones((count, count, tiles.heads), dtype=torch.bool)
    for row, rows in enumerate(tiles.runs):
        so_far, summed = output[:, :, rows], log_sums[:, :, rows]
        most = bound.log_sums(rows) if bound else None
        seen = summed.new_full((count, *summed.shape), -torch.inf)
        # The nearest first: the more weight is known, the more is negligible beside it.
        for column in sorted(range(count), key=lambda column: abs(column - row)):
            columns, wanted = tiles.runs[column], weighty[row, column]
            if most is not None:
                wanted = ~(most[..., column] - summed < tiles.least_log_share).all(2).all(0)
                if not wanted.any():
                    continue
            for heads, tile in tiles.biases(wanted, tiles.distances(rows, columns), columns):
                (queries,) = tiles.of(heads, rows, query)
                keys, values = tiles.of(heads, columns, key, value)
                attended, sums = one_tile.tile_output(
                    queries, keys, values, tile, tiles.has_kernels
                )
                seen[column][:, heads] = sums
                summed[:, heads] = joint = torch.logaddexp(summed[:, heads], sums)
                so_far[:, heads].lerp_(attended, (sums - joint).exp()[..., None])
        weighty[row] = ~(seen - summed < tiles.least_log_share).all(3).all(1)
        bias.report(rows.stop - rows.start)
    return output, log_sums, weighty


def _backward(
    ctx: Any, saved: tuple[Tensor, ...], d_output: Tensor, side: int
) -> tuple[Tensor | None, ...]:
    query, key, value, output, log_sums = saved
    tiles = _Tiles(query, ctx.bias, side)
    weighty = ctx.weighty
    if side != ctx.side:  # What the forward pass saw is of other tiles.
        weighty = weighty.new_ones((len(tiles.runs), len(tiles.runs), tiles.heads))
    d_query, d_key, d_value = (torch.zeros_like(part, dtype=tiles.dtype) for part in saved[:3])
    d_slopes = torch.zeros_like(tiles.slopes)
    for_slopes, for_weights = ctx.needs_input_grad[3], any(ctx.needs_input_grad[:2])
    for rows, of_row in zip(tiles.runs, weighty, strict=True):
        for columns, wanted in zip(tiles.runs, of_row, strict=True):
            if not wanted.any():
                continue
            distances = tiles.distances(rows, columns)
            for heads, tile in tiles.biases(wanted, distances, columns):
                asking = tiles.of(heads, rows, query, output, log_sums, d_output)
                keys, values = tiles.of(heads, columns, key, value)
                if not (for_weights or for_slopes):
                    weights = one_tile.tile_weights(asking[0], keys, tile, asking[2])
                    d_value[:, heads, columns].add_(weights.mT @ asking[3])
                    continue
                use_kernel = tiles.has_kernels and not for_slopes
                gradients = one_tile.tile_gradients(asking, keys, values, tile, use_kernel)
                d_query[:, heads, rows].add_(gradients[0])
                d_key[:, heads, columns].add_(gradients[1])
                d_value[:, heads, columns].add_(gradients[2])
                if for_slopes:
                    d_slopes[heads] += (gradients[3] * distances).sum((0, 2, 3))
        ctx.bias.report(rows.stop - rows.start)
    return d_query, d_key, d_value, d_slopes if for_slopes else None
