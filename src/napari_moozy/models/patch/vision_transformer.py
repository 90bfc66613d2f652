"""Run timm's plain vision transformers with less work."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

_TRIAL_TOLERANCE = 1e-4


class _ClassTokenBlock(nn.Module):
    """This last block computes only the token that is read out."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor, **_: object) -> Tensor:
        block, attention = self.block, self.block.attn
        projected = attention.qkv(block.norm1(tokens)).unflatten(-1, (3, attention.num_heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(
            attention.q_norm(query[:, :, :1]), attention.k_norm(key), value
        )
        first = tokens[:, :1] + block.ls1(attention.proj(attended.transpose(1, 2).flatten(2)))
        return first + block.ls2(block.mlp(block.norm2(first)))


def shorten_last_block(network: Any) -> None:
    """Make the last block compute only the class token, where that changes nothing.

    timm has many kinds of block, so a small trial decides.
    """
    is_plain = type(network).__name__ == "VisionTransformer"
    if not (is_plain and network.global_pool == "token" and not network.attn_pool):
        return
    whole, short = network.blocks[-1], _ClassTokenBlock(network.blocks[-1])
    tokens = torch.randn(1, 9, network.embed_dim, generator=torch.Generator().manual_seed(0))
    try:
        expected = whole(tokens)[:, :1]
        error = (short(tokens) - expected).abs().max() / (expected - tokens[:, :1]).abs().max()
    except (AttributeError, RuntimeError):
        return
    if error < _TRIAL_TOLERANCE:
        network.blocks[-1] = short
