"""What attention adds to its scores."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import pad

from napari_moozy.models.layers.packing import Packing


@dataclass(frozen=True, eq=False)
class DistanceBias:
    """Each head adds its slope times the distance between two patches.

    The patches are the last tokens. Those before them (CLS, registers) get no bias.
    """

    slopes: Tensor  # [heads], negative
    positions: Tensor  # [batch, patches, 2], in patch sides
    packing: Packing | None = None  # for tokens that come as one packed sequence
    on_chunk: Callable[[int], None] | None = None  # told how many queries were just done

    def leading(self, tokens: int) -> int:
        return tokens - self.positions.shape[1]

    def token_xy(self, tokens: int) -> Tensor:
        """[batch, 2, tokens], with zeros for those that are not patches."""
        return pad(self.positions.mT, (self.leading(tokens), 0)).contiguous()

    def report(self, queries: int) -> None:
        if self.on_chunk is not None:
            self.on_chunk(queries)
