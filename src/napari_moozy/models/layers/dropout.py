"""Dropout and stochastic depth depend here on the sample, not on what it is batched with.

Each place that drops something draws one table from the seed, and each token reads its mask from
its own offset in it. That also makes a recomputed block repeat itself with no saved generator.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

_OFFSETS = 2**16
_STRIDE = 40503  # odd, so that the tokens of a sequence get different offsets


class Draw(NamedTuple):
    """A draw is the randomness of one training pass: a seed, and an integer for each sequence."""

    seed: int
    keys: Sequence[int]


@dataclass(frozen=True, eq=False)
class SeededDropout:
    """This drops from tokens [1, tokens, width]. With no offsets, as in inference, it does not."""

    seed: int = 0
    token_offsets: Tensor | None = None
    sequence_offsets: Tensor | None = None

    @classmethod
    def of(cls, draw: Draw | None, lengths: Sequence[int], device: torch.device) -> "SeededDropout":
        """Make the dropout for sequences of these lengths, laid end to end."""
        if draw is None:
            return cls()
        keys = torch.tensor(draw.keys).repeat_interleave(torch.tensor(lengths))
        places = torch.cat([torch.arange(length) for length in lengths])
        offsets = (keys + places * _STRIDE) % _OFFSETS
        return cls(draw.seed, offsets.to(device), (keys % _OFFSETS).to(device))

    def in_batch(self, sequences: int) -> "SeededDropout":
        """Give the same masks for sequences of one length, as [sequences, tokens, width]."""
        if self.token_offsets is None or self.sequence_offsets is None:
            return self
        offsets = self.token_offsets.view(sequences, -1), self.sequence_offsets.view(sequences, -1)
        return SeededDropout(self.seed, *offsets)

    def at(self, place: int) -> "SeededDropout":
        """Give an independent dropout, for one layer or one place in a layer."""
        return replace(self, seed=(self.seed * 1_000_003 + place + 1) % (2**32 - 5))

    def rows(self, rows: slice | Tensor) -> "SeededDropout":
        """Give the dropout of some of the tokens, with the masks that they have in the whole."""
        if self.token_offsets is None or self.sequence_offsets is None:
            return self
        return SeededDropout(
            self.seed, self.token_offsets[..., rows], self.sequence_offsets[..., rows]
        )

    def drop_units(self, tokens: Tensor, rate: float) -> Tensor:
        """Zero single values at this rate, and scale up the rest."""
        return self._drop(tokens, rate, self.token_offsets, tokens.shape[-1])

    def drop_path(self, tokens: Tensor, rate: float) -> Tensor:
        """Drop whole sequences."""
        return self._drop(tokens, rate, self.sequence_offsets, 1)

    def _drop(self, tokens: Tensor, rate: float, offsets: Tensor | None, width: int) -> Tensor:
        if offsets is None or not rate:
            return tokens
        kept = _masks(self.seed, rate, width, tokens.device)[offsets]
        return torch.where(kept, tokens, 0).div_(1 - rate)


NO_DROPOUT = SeededDropout()


@lru_cache(maxsize=256)  # Every sample of an update asks for the same ones.
def _masks(seed: int, rate: float, width: int, device: torch.device) -> Tensor:
    """Give masks [offsets, width], as overlapping windows on one row."""
    table = torch.rand(_OFFSETS + width, generator=torch.Generator().manual_seed(seed))
    return (table >= rate).to(device).unfold(0, width, 1)
