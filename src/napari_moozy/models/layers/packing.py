"""Sequences of unequal length laid end to end, so that only attention ever sees padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


class Packing:
    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        sizes = torch.tensor(lengths)
        places = torch.arange(max(lengths))
        real = places < sizes[:, None]
        self.real = real.to(device)  # [sequences, longest]
        self._padded = ((sizes.cumsum(0) - sizes)[:, None] + places * real).flatten().to(device)
        self._packed = real.flatten().nonzero()[:, 0].to(device)

    def pad(self, packed: Tensor) -> Tensor:
        """[1, heads, tokens, width] to [sequences, heads, longest, width]."""
        return packed[0].index_select(1, self._padded).unflatten(1, self.real.shape).transpose(0, 1)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.transpose(0, 1).flatten(1, 2).index_select(1, self._packed)[None]


@dataclass(frozen=True, eq=False)
class Crops:
    """The patches of several crops, end to end."""

    features: Tensor  # [patches, feat_dim]
    positions: Tensor  # [patches, 2]
    lengths: list[int]
