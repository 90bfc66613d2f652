"""Save memory by computing tensors again for the gradient, where that costs little."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks


def not_keeping(
    tensors: Sequence[Tensor], compute: Callable[[], Sequence[Tensor]]
) -> saved_tensors_hooks:
    """Give a context whose operations get these tensors from ``compute`` when going backward.

    torch's own checkpointing would run the operations again too.
    """
    places = {id(tensor): place for place, tensor in enumerate(tensors)}
    unclaimed: dict[int, Tensor] = {}

    def pack(tensor: Tensor) -> int | Tensor:
        return places.pop(id(tensor)) if id(tensor) in places else tensor.detach()

    def unpack(packed: int | Tensor) -> Tensor:
        if isinstance(packed, Tensor):
            return packed
        if packed not in unclaimed:
            with torch.no_grad():
                unclaimed.update(enumerate(compute()))
        return unclaimed.pop(packed)

    return saved_tensors_hooks(pack, unpack)
