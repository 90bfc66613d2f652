"""Attend with a distance bias, in memory that grows linearly with the number of tokens.

``bias`` defines it. ``fused`` computes it on CUDA, and ``tiled`` anywhere.
"""

from torch import Tensor

from napari_moozy.models.attention.bias import DistanceBias
from napari_moozy.models.attention.fused import FusedAttention, can_fuse
from napari_moozy.models.attention.tiled import TiledAttention

__all__ = ["DistanceBias", "attend"]


def attend(query: Tensor, key: Tensor, value: Tensor, bias: DistanceBias) -> Tensor:
    """Attend by the fastest path that works here. All are [batch, heads, tokens, width]."""
    query, key = query.to(value.dtype), key.to(value.dtype)  # qk_norm leaves autocast as float32
    attention = FusedAttention if can_fuse(value) else TiledAttention
    if bias.packing is None:
        return attention.apply(query, key, value, bias.slopes, bias)
    padded = (bias.packing.pad(part) for part in (query, key, value))
    return bias.packing.pack(attention.apply(*padded, bias.slopes, bias))
