"""Attention, softmax and sums within groups of tokens, for all groups at once."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_SIZE_STEP = 1.3  # Groups within this ratio of sizes are padded into one batch.
_LEAST_PADDED = 16


class Groups:
    """``of_token`` [tokens] numbers the groups from zero, and leaves none empty."""

    def __init__(self, of_token: Tensor) -> None:
        self.of_token, group = of_token, of_token.cpu().numpy()
        sizes, order = np.bincount(group), np.argsort(group, kind="stable")
        starts = np.cumsum(sizes) - sizes
        batch_of = np.ceil(np.log(np.maximum(sizes, _LEAST_PADDED)) / np.log(_SIZE_STEP))
        self.count, real, padded = len(sizes), [], []
        for members in (np.flatnonzero(batch_of == batch) for batch in np.unique(batch_of)):
            places = np.arange(sizes[members].max())
            real.append(places < sizes[members, None])
            padded.append(order[starts[members, None] + places * real[-1]].ravel())
        tokens = np.concatenate(padded)
        kept = np.flatnonzero(np.concatenate([each.ravel() for each in real]))
        self._padded, self._packed, *self._real = (
            torch.from_numpy(each).to(of_token.device)
            for each in (tokens, kept[np.argsort(tokens[kept])], *real)
        )

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """[1, heads, tokens, width] in and out."""
        counts = [real.numel() for real in self._real]
        batches = (
            each[0].to(value.dtype).transpose(0, 1).index_select(0, self._padded).split(counts)
            for each in (query, key, value)
        )
        outputs = []
        for real, *own in zip(self._real, *batches, strict=True):
            queries, keys, values = (it.unflatten(0, real.shape).transpose(1, 2) for it in own)
            attended = scaled_dot_product_attention(queries, keys, values, real[:, None, None])
            outputs.append(attended.transpose(1, 2).flatten(0, 1))
        joined = torch.cat(outputs)
        return joined.index_select(0, self._packed).transpose(0, 1)[None]

    def sum(self, values: Tensor) -> Tensor:
        """[tokens, ...] to [groups, ...]."""
        return values.new_zeros(self.count, *values.shape[1:]).index_add(0, self.of_token, values)

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self.sum(torch.ones_like(values))

    def spread(self, values: Tensor) -> Tensor:
        """[groups, ...] to [tokens, ...]."""
        return values.index_select(0, self.of_token)

    def softmax(self, scores: Tensor) -> Tensor:
        """[tokens, ...], over the tokens of each group."""
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        index = self.of_token.view(-1, *[1] * (scores.ndim - 1)).expand_as(scores)
        lowest = scores.new_full((self.count, *scores.shape[1:]), -torch.inf)
        weights = (
            scores - self.spread(lowest.scatter_reduce(0, index, scores.detach(), "amax"))
        ).exp()
        return weights / self.spread(self.sum(weights))
