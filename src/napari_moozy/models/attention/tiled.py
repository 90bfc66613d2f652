"""The portable path takes one tile of queries and keys at a time, and skips those of no weight."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

import napari_moozy.models.attention.one_tile as one_tile
import napari_moozy.models.attention.skipping as skipping
from napari_moozy.models.attention.bias import DistanceBias
from napari_moozy.models.attention.cores import mapping_on_cores
from napari_moozy.models.attention.tiles import Tiles, largest_side
from napari_moozy.models.memory import shrinking
from napari_moozy.models.products import product


class TiledAttention(torch.autograd.Function):
    """This runs distance-biased attention on any device, in smaller tiles if memory runs out."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, slopes: Tensor, bias: DistanceBias
    ) -> Tensor:
        """Give the output [batch, heads, tokens, width], and note which tiles have weight."""
        work = partial(_forward, query, key, value, bias)
        with torch.autocast(query.device.type, enabled=False):
            (output, log_sums, ctx.losses), ctx.side = shrinking(work, largest_side(query))
        output = output.to(value.dtype)
        ctx.save_for_backward(query, key, value, output, log_sums)
        ctx.bias = bias
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        """Give the gradients on the query, the key, the value and the slopes."""
        *gradients, d_slopes = _Gradients.apply(d_output, ctx)
        return *gradients, d_slopes if ctx.needs_input_grad[3] else None, None


class _Gradients(torch.autograd.Function):
    """This is the backward pass. Under ``torch.vmap``, several targets share its weights.

    Only heatmaps are computed that way, so it then skips what is negligible in those.
    """

    @staticmethod
    def forward(d_output: Tensor, attention: Any) -> tuple[Tensor, ...]:
        of_one = _gradients(attention, d_output[None], skipping.NEGLIGIBLE)
        return tuple(gradient[0] for gradient in of_one)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Keep nothing, as no gradient of a gradient is taken."""

    @staticmethod
    def vmap(info: Any, in_dims: Any, *inputs: Any) -> tuple[tuple[Tensor, ...], int]:
        d_outputs, attention = inputs
        by_target = d_outputs.movedim(in_dims[0], 0)
        return _gradients(attention, by_target, skipping.NEGLIGIBLE_IN_MAPS), 0


def _forward(
    query: Tensor, key: Tensor, value: Tensor, bias: DistanceBias, side: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Give the output, each query's log sum, and the loss of skipping each [row, column, head]."""
    tiles = Tiles(query, bias, side)
    count = len(tiles.runs)
    bound = skipping.Bound(query, key, tiles) if count > 4 else None
    output = torch.zeros_like(query, dtype=tiles.dtype)
    log_sums = output.new_full(query.shape[:3], -torch.inf)

    def attend_from(rows: slice, nearest_first: list[int]) -> Tensor:
        """Fill in some rows. The more weight is known, the more is negligible beside it."""
        so_far, summed = output[:, :, rows], log_sums[:, :, rows]
        most = bound.without_bias(rows) if bound else None
        wanted = query.new_ones(tiles.heads, dtype=torch.bool)
        seen = summed.new_full((count, *summed.shape), -torch.inf)
        for column in nearest_first:
            columns = tiles.runs[column]
            distances = tiles.distances(rows, columns)
            if bound and most is not None:
                wanted = bound.heads_with_weight(most[..., column], distances, summed)
            for heads, tile in tiles.biases(wanted, distances, columns):
                (queries,) = tiles.of(heads, rows, query)
                keys, values = tiles.of(heads, columns, key, value)
                attended, sums = one_tile.tile_output(
                    queries, keys, values, tile, tiles.has_kernels
                )
                seen[column][:, heads] = sums
                summed[:, heads] = joint = torch.logaddexp(summed[:, heads], sums)
                so_far[:, heads].lerp_(attended, (sums - joint).exp()[..., None])
        return skipping.losses_of_skipping(seen.sub_(summed).exp_())

    losses = []
    with mapping_on_cores(query.device, count) as each:
        finishing = each(attend_from, tiles.runs, tiles.nearest_first())
        for rows, of_row in zip(tiles.runs, finishing, strict=True):
            losses.append(of_row)
            bias.report(rows.stop - rows.start)
    return output, log_sums, torch.stack(losses)


def _gradients(ctx: Any, d_outputs: Tensor, negligible: float) -> tuple[Tensor, ...]:
    """Give the four gradients for each of ``d_outputs`` [targets, batch, heads, tokens, width]."""
    work = partial(_backward, ctx, ctx.saved_tensors, d_outputs, negligible)
    with torch.autocast(d_outputs.device.type, enabled=False):
        return shrinking(work, ctx.side)[0]


def _backward(
    ctx: Any, saved: tuple[Tensor, ...], d_outputs: Tensor, negligible: float, side: int
) -> tuple[Tensor, ...]:
    query, key, value, output, log_sums = saved
    tiles = Tiles(query, ctx.bias, side)
    count = len(tiles.runs)
    weighty = ~(ctx.losses < negligible / 2)  # The forward pass may have skipped the other half.
    if side != ctx.side:  # What the forward pass saw is of other tiles.
        weighty = weighty.new_ones((count, count, tiles.heads))
    d_query, d_key, d_value = (torch.zeros_like(d_outputs, dtype=tiles.dtype) for _ in range(3))
    d_slopes = tiles.slopes.new_zeros(count, len(d_outputs), tiles.heads)
    for_slopes, for_weights = ctx.needs_input_grad[3], any(ctx.needs_input_grad[:2])
    use_kernel = tiles.has_kernels and len(d_outputs) == 1 and not for_slopes

    def add_tile(row: int, column: int) -> None:
        rows, columns = tiles.runs[row], tiles.runs[column]
        distances = tiles.distances(rows, columns)
        for heads, tile in tiles.biases(weighty[row, column], distances, columns):
            asking = tiles.of(heads, rows, query, output, log_sums)
            outward = tiles.of(heads, rows, *d_outputs)
            keys, values = tiles.of(heads, columns, key, value)
            if not (for_weights or for_slopes):
                weights = one_tile.tile_weights(asking[0], keys, tile, asking[2])
                d_value[:, :, heads, columns].add_(product(weights.mT, torch.stack(outward)))
                continue
            by_target = one_tile.tile_gradients(asking, keys, values, tile, outward, use_kernel)
            for target, gradients in enumerate(by_target):
                d_query[target, :, heads, rows].add_(gradients[0])
                d_key[target, :, heads, columns].add_(gradients[1])
                d_value[target, :, heads, columns].add_(gradients[2])
                if for_slopes:
                    d_slopes[row, target, heads] += (gradients[3] * distances).sum((0, 2, 3))

    # The tiles of one diagonal share no row and no column, so no two threads add to one place.
    with mapping_on_cores(query.device, count) as each:
        for shift, run in enumerate(tiles.runs):
            list(each(add_tile, range(count), [(row + shift) % count for row in range(count)]))
            ctx.bias.report(len(d_outputs) * (run.stop - run.start))
    return d_query, d_key, d_value, d_slopes.sum(0)
