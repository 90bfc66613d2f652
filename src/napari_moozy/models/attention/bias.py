"""Attention adds two things to its scores: a bias by distance, and a mask over any padding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad


class Packing:
    """Sequences of unequal length lie end to end, so that only attention ever sees padding."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        sizes = torch.tensor(lengths)
        places = torch.arange(max(lengths))
        real = places < sizes[:, None]
        self.real = real.to(device)  # [sequences, longest]
        starts = sizes.cumsum(0) - sizes
        self.starts = starts.to(device)  # [sequences]
        self._padded = (starts[:, None] + places * real).flatten().to(device)
        self._packed = real.flatten().nonzero()[:, 0].to(device)

    def pad(self, packed: Tensor) -> Tensor:
        """Turn [1, heads, tokens, width] into [sequences, heads, longest, width]."""
        return packed[0].index_select(1, self._padded).unflatten(1, self.real.shape).transpose(0, 1)

    def pack(self, padded: Tensor) -> Tensor:
        """Undo ``pad``."""
        return padded.transpose(0, 1).flatten(1, 2).index_select(1, self._packed)[None]


@dataclass(frozen=True, eq=False)
class DistanceBias:
    """This is the 2-D ALiBi bias, equation 2 of the MOOZY paper.

    Each head adds its slope times the distance between two patches. The patches are the last
    tokens. Those before them (CLS, registers) get no bias.
    """

    slopes: Tensor  # [heads], negative
    positions: Tensor  # [batch, patches, 2], in patch sides
    packing: Packing | None = None  # for tokens that come as one packed sequence
    on_chunk: Callable[[int], None] | None = None  # told how many queries were just done

    def leading(self, tokens: int) -> int:
        """Count the tokens that come before the patches."""
        return tokens - self.positions.shape[1]

    def token_xy(self, tokens: int) -> Tensor:
        """Give the tokens' positions [batch, 2, tokens], with zeros for the leading ones."""
        return pad(self.positions.mT, (self.leading(tokens), 0)).contiguous()

    def report(self, queries: int) -> None:
        """Tell the listener, if any, that so many more queries are done."""
        if self.on_chunk is not None:
            self.on_chunk(queries)
