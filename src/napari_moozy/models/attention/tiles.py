"""Cut attention into tiles of queries and keys, and build a tile's bias when it is needed."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

import napari_moozy.models.attention.one_tile as one_tile
from napari_moozy.models.attention.bias import DistanceBias
from napari_moozy.models.products import suits_onednn

_CPU_SIDE, _GPU_SIDE = 384, 4096
_CPU_SCORES, _GPU_SCORES = 2**19, 2**27
"""These bound a tile's side, and the scores held at once.

A CPU wants its scores in the cache, and small tiles let it skip more. A GPU wants few, large
launches.
"""
_NO_WEIGHT = -1e30  # finite, so that a tile of nothing but padding gives no NaN


def largest_side(query: Tensor) -> int:
    """Give the side of a tile, in tokens, while memory lasts."""
    if suits_onednn(query, _CPU_SIDE**2 * query.shape[-1]):
        return 2 * _CPU_SIDE  # Each of its calls has a fixed cost.
    return _CPU_SIDE if query.is_cpu else _GPU_SIDE


class Tiles:
    """This cuts tokens into runs, for both rows and columns.

    Any order of tokens gives the same result. One that keeps neighbours together lets more of the
    tiles be skipped.
    """

    def __init__(self, query: Tensor, bias: DistanceBias, side: int) -> None:
        batch, self.heads, tokens, width = query.shape
        # Sums over many tiles would lose their small terms in bfloat16.
        self.dtype = torch.promote_types(query.dtype, torch.float32)
        self.bias = bias
        self.leading = bias.leading(tokens)
        self.xy = bias.token_xy(tokens).to(self.dtype)
        self.slopes = bias.slopes.detach().to(self.dtype)
        # Tokens with no bias are near to all, and would keep a whole tile from being skipped.
        first = self.leading if tokens > 4 * side else 0
        count = math.ceil((tokens - first) / side)
        edges = sorted({0, *(first + (tokens - first) * at // count for at in range(count + 1))})
        self.runs = [slice(*pair) for pair in pairwise(edges)]

        scores_a_head = max(run.stop - run.start for run in self.runs) ** 2
        # torch's fused kernels multiply with MKL, so plain steps win where oneDNN does.
        wants_kernels = query.is_cpu and not suits_onednn(query, scores_a_head * width)
        self.has_kernels = wants_kernels and one_tile.cpu_kernels_work()
        self._scores = batch * scores_a_head
        self._most_scores = _CPU_SCORES
        if query.device.type != "cpu":
            self._most_scores = _GPU_SCORES * side**2 // _GPU_SIDE**2

    def nearest_first(self) -> list[list[int]]:
        """List, for each run, all the runs by how far their centres are from its own."""
        centres = torch.stack([self.xy[0, :, run].mean(-1) for run in self.runs])
        return (centres[:, None] - centres).norm(dim=-1).argsort(stable=True).tolist()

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
        """Yield a few of the ``wanted`` heads at a time, with their bias."""
        # A CPU's kernels give each of their threads whole heads.
        least = math.ceil(torch.get_num_threads() / len(distances)) if distances.is_cpu else 1
        step = least * max(1, self._most_scores // self._scores // least)
        for heads in _slices(wanted.nonzero()[:, 0].tolist(), step):
            slopes = self.slopes[heads, None, None]
            if self.bias.packing is None:
                yield heads, slopes * distances
            else:
                padding = torch.where(self.bias.packing.real[:, None, None, columns], 0, _NO_WEIGHT)
                yield heads, torch.addcmul(padding.to(self.dtype), slopes, distances)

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
