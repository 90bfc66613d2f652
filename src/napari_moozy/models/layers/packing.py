"""A batch of crops or slides is packed end to end, with no padding."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Crops:
    """This holds the patches of several crops end to end, and how many each crop has."""

    features: Tensor  # [patches, feat_dim]
    positions: Tensor  # [patches, 2]
    lengths: list[int]
