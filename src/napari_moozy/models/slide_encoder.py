"""MOOZY's slide encoder: patch features and their positions in, one embedding out."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from napari_moozy.models.attention import DistanceBias
from napari_moozy.models.blocks import Block, BlockShape, Summary, learned_tokens, summarise


@dataclass(frozen=True)
class SlideEncoderConfig:
    """Named as in the checkpoint. The defaults are the published model's."""

    feat_dim: int = 384
    d_model: int = 768
    n_layers: int = 6
    n_heads: int = 12
    dim_feedforward: int = 3072
    num_registers: int = 4
    learnable_alibi: bool = False
    qk_norm: bool = False
    layerscale_enabled: bool = False
    layerscale_init: float = 0.0
    dropout: float = 0.1
    attn_dropout: float = 0.0
    layer_drop: float = 0.1


def alibi_slopes(heads: int) -> Tensor:
    """The slopes of a new model, [heads]."""
    power = 2 ** (heads.bit_length() - 1)
    exponents = [8 * i / power for i in range(1, power + 1)]
    exponents += [4 * j / power for j in range(1, 2 * (heads - power), 2)]
    return torch.tensor([-(2**-exponent) for exponent in exponents])


class Slopes(nn.Module):
    def __init__(self, heads: int, learnable: bool) -> None:
        super().__init__()
        self.slopes = nn.Parameter(alibi_slopes(heads)[:, None], requires_grad=learnable)


class SlideEncoder(nn.Module):
    def __init__(self, config: SlideEncoderConfig) -> None:
        super().__init__()
        width = config.d_model
        gain = config.layerscale_init if config.layerscale_enabled else None
        shape = BlockShape(width, config.n_heads, config.dim_feedforward, config.qk_norm, gain)
        self.config = config
        self.cls_token = learned_tokens(1, width)
        self.register_tokens = learned_tokens(config.num_registers, width)
        self.mask_token = learned_tokens(1, width)
        self.input_proj = nn.Sequential(nn.Linear(config.feat_dim, width), nn.GELU())
        self.pos_bias = Slopes(config.n_heads, config.learnable_alibi)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(config.n_layers))
        self.norm = nn.LayerNorm(width)
        for block in self.blocks:
            block.pos_bias = self.pos_bias  # The checkpoint repeats the slopes under every block.

    def forward(
        self, features: Tensor, positions: Tensor, on_chunk: Callable[[int], None] | None = None
    ) -> Summary:
        """``features`` [batch, patches, feat_dim]; ``positions`` [batch, patches, 2] in sides."""
        bias = DistanceBias(self.pos_bias.slopes[:, 0], positions, on_chunk)
        leading: list[Tensor | None] = [self.cls_token, self.register_tokens]
        return summarise(self.blocks, self.norm, leading, self.input_proj(features), bias)

    def queries_per_pass(self, patches: int) -> int:
        """What ``on_chunk`` is told in all, over one forward or one backward pass."""
        return (self.config.n_layers - 1) * (1 + self.config.num_registers + patches)
