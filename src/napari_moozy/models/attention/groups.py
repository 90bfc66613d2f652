"""Attend, softmax and sum within groups of tokens, for all groups at once."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_SIZE_STEP = 1.3  # Groups within this ratio of sizes are padded into one batch.
_LEAST_PADDED = 16


class Groups:
    """This divides tokens into groups, which ``of_token`` [tokens] numbers from zero.

    No group may be empty.
    """

    def __init__(self, of_token: Tensor) -> None:
        self.of_token = of_token
        group = of_token.cpu().numpy()
        sizes = np.bincount(group)
        order = np.argsort(group, kind="stable")
        starts = np.cumsum(sizes) - sizes
        batch_of = np.ceil(np.log(np.maximum(sizes, _LEAST_PADDED)) / np.log(_SIZE_STEP))
        self.count = len(sizes)
        real, padded = [], []
        for members in (np.flatnonzero(batch_of == batch) for batch in np.unique(batch_of)):
            places = np.arange(sizes[members].max())
            real.append(places < sizes[members, None])
            padded.append(order[starts[members, None] + places * real[-1]].ravel())
        tokens = np.concatenate(padded)
        kept = np.flatnonzero(np.concatenate([mask.ravel() for mask in real]))
        self._padded = torch.from_numpy(tokens).to(of_token.device)
        self._packed = torch.from_numpy(kept[np.argsort(tokens[kept])]).to(of_token.device)
        self._real = [torch.from_numpy(mask).to(of_token.device) for mask in real]

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Let each token attend to its own group. All are [1, heads, tokens, width]."""
        counts = [real.numel() for real in self._real]
        by_token = (part[0].to(value.dtype).transpose(0, 1) for part in (query, key, value))
        batches = (part.index_select(0, self._padded).split(counts) for part in by_token)
        outputs = []
        for real, *batch in zip(self._real, *batches, strict=True):
            queries, keys, values = (
                rows.unflatten(0, real.shape).transpose(1, 2) for rows in batch
            )
            attended = scaled_dot_product_attention(queries, keys, values, real[:, None, None])
            outputs.append(attended.transpose(1, 2).flatten(0, 1))
        return torch.cat(outputs).index_select(0, self._packed).transpose(0, 1)[None]

    def sum(self, values: Tensor) -> Tensor:
        """Sum [tokens, ...] into [groups, ...]."""
        return values.new_zeros(self.count, *values.shape[1:]).index_add(0, self.of_token, values)

    def mean(self, values: Tensor) -> Tensor:
        """Average [tokens, ...] into [groups, ...]."""
        return self.sum(values) / self.sum(torch.ones_like(values))

    def spread(self, values: Tensor) -> Tensor:
        """Give each token its group's value: [groups, ...] becomes [tokens, ...]."""
        return values.index_select(0, self.of_token)

    def softmax(self, scores: Tensor) -> Tensor:
        """Take the softmax of [tokens, ...] over the tokens of each group."""
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        index = self.of_token.view(-1, *[1] * (scores.ndim - 1)).expand_as(scores)
        lowest = scores.new_full((self.count, *scores.shape[1:]), -torch.inf)
        peaks = lowest.scatter_reduce(0, index, scores.detach(), "amax")
        weights = (scores - self.spread(peaks)).exp()
        return weights / self.spread(self.sum(weights))
