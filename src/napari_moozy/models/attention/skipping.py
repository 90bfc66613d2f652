"""Decide which tiles a head may skip, from the queries and keys in hand.

The forward pass goes by a bound, and the backward pass by the weights that the forward pass saw.
Either way, all that a query skips has at most a stated share of its weight.
"""

import math

import torch
from torch import Tensor

from napari_moozy.models.attention.tiles import Tiles

NEGLIGIBLE = 1e-6  # about what float32 loses in summing a row
NEGLIGIBLE_IN_MAPS = 1e-4
"""This holds for the gradients of heatmaps, which need match the authors' only to a thousandth."""


class Bound:
    """This bounds what a tile can add to a query's sum of weights, by Cauchy and Schwarz."""

    def __init__(self, query: Tensor, key: Tensor, tiles: Tiles) -> None:
        self._query, self._tiles = query, tiles
        centres, radii = [], []
        for run in tiles.runs:
            keys = key[:, :, run].to(tiles.dtype)
            centres.append(keys.mean(2, keepdim=True))
            radii.append((keys - centres[-1]).norm(dim=-1).amax(2, keepdim=True))
        self._centres, self._radii = torch.cat(centres, 2), torch.cat(radii, 2)
        self._log_sizes = self._radii.new_tensor([run.stop - run.start for run in tiles.runs]).log()
        self._least_log_share = math.log(NEGLIGIBLE / len(tiles.runs) / 2)

    def without_bias(self, rows: slice) -> Tensor:
        """Give the bound's logarithm [batch, heads, rows, tiles], were no key further than any."""
        queries = self._query[:, :, rows].to(self._tiles.dtype)
        lengths = queries.norm(dim=-1, keepdim=True)
        scores = queries @ self._centres.mT + lengths * self._radii[:, :, None]
        return scores * queries.shape[-1] ** -0.5 + self._log_sizes

    def heads_with_weight(self, without_bias: Tensor, distances: Tensor, known: Tensor) -> Tensor:
        """Mark the heads in which a tile may matter, beside the log sums ``known`` so far."""
        slopes = self._tiles.slopes
        most = without_bias + slopes[:, None] * distances.amin(-1)
        is_negligible = (most - known < self._least_log_share).all(2).all(0)
        return ~is_negligible | (slopes > 0)  # A learned slope may favour far patches.


def losses_of_skipping(shares: Tensor) -> Tensor:
    """Give the most weight that a query loses if a tile is skipped, with every lighter one.

    ``shares`` [tiles, batch, heads, rows] are the tiles' parts of each query's weight. The result
    is [tiles, heads].
    """
    by_query = shares.transpose(1, 2).flatten(2)
    lightest_first = by_query.amax(2).argsort(dim=0, stable=True)
    losses = by_query.take_along_dim(lightest_first[..., None], 0).cumsum(0).amax(2)
    return torch.empty_like(losses).scatter_(0, lightest_first, losses)
