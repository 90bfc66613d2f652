"""MOOZY's slide encoder: patch features and their positions in, one embedding out."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from napari_moozy.models.attention import DistanceBias
from napari_moozy.models.layers.blocks import (
    BlockSettings,
    Summary,
    joined,
    learned_tokens,
    stack_of_blocks,
    summarise,
)
from napari_moozy.models.layers.dropout import Draw, SeededDropout
from napari_moozy.models.layers.packing import Crops, Packing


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
        settings = BlockSettings(
            width,
            config.n_heads,
            config.dim_feedforward,
            config.qk_norm,
            gain,
            config.dropout,
            config.layer_drop,
        )
        self.config = config
        self.cls_token = learned_tokens(1, width)
        self.register_tokens = learned_tokens(config.num_registers, width)
        self.mask_token = learned_tokens(1, width)
        self.input_proj = nn.Sequential(nn.Linear(config.feat_dim, width), nn.GELU())
        self.pos_bias = Slopes(config.n_heads, config.learnable_alibi)
        self.blocks = stack_of_blocks(settings, config.n_layers)
        self.norm = nn.LayerNorm(width)
        for block in self.blocks:
            block.pos_bias = self.pos_bias  # The checkpoint repeats the slopes under every block.

    def forward(
        self,
        features: Tensor,
        positions: Tensor,
        on_chunk: Callable[[int], None] | None = None,
        draw: Draw | None = None,
    ) -> Summary:
        """``features`` [batch, patches, feat_dim]; ``positions`` [batch, patches, 2] in sides.

        With a ``draw``, the batch is one slide, and dropout is on.
        """
        leading = joined(self.cls_token, self.register_tokens)
        bias = DistanceBias(self.pos_bias.slopes[:, 0], positions, on_chunk=on_chunk)
        return summarise(self.blocks, self.norm, leading, self.input_proj(features), bias, draw)

    def patch_tokens(
        self, features: Tensor, positions: Tensor, on_chunk: Callable[[int], None] | None = None
    ) -> Tensor:
        """The output at every patch, [batch, patches, d_model], which ``forward`` never needs."""
        leading = joined(self.cls_token, self.register_tokens).expand(len(features), -1, -1)
        bias = DistanceBias(self.pos_bias.slopes[:, 0], positions, on_chunk=on_chunk)
        tokens = torch.cat([leading, self.input_proj(features)], dim=1)
        dropout = SeededDropout.of(None, [tokens.shape[1]], tokens.device)
        for index, block in enumerate(self.blocks):
            tokens = block(tokens, bias, dropout.at(index))
        return self.norm(tokens[:, leading.shape[1] :])

    def encode_crops(
        self, crops: Crops, masked: Tensor, wanted: Tensor, draw: Draw | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each crop's CLS token [crops, d_model], and the ``wanted`` patches' tokens.

        ``masked`` and ``wanted`` are boolean, [patches]. The mask token replaces the masked.
        """
        assert self.mask_token is not None
        leading, device = joined(self.cls_token, self.register_tokens)[0], masked.device
        lengths = [len(leading) + length for length in crops.lengths]
        patches = torch.where(masked[:, None], self.mask_token[0], self.input_proj(crops.features))
        tokens = torch.cat(
            [part for own in patches.split(crops.lengths) for part in (leading, own)]
        )

        packing = Packing(lengths, device)
        positions = pad_sequence(list(crops.positions.split(crops.lengths)), batch_first=True)
        bias = DistanceBias(self.pos_bias.slopes[:, 0], positions, packing)
        places = torch.cat([torch.arange(length) for length in lengths]).to(device)
        cls_rows, patch_rows = (
            (places == 0).nonzero()[:, 0],
            (places >= len(leading)).nonzero()[:, 0],
        )
        rows = torch.cat([cls_rows, patch_rows[wanted]])

        tokens, dropout = tokens[None], SeededDropout.of(draw, lengths, device)
        for index, block in enumerate(self.blocks):
            tokens = block(
                tokens, bias, dropout.at(index), rows if block is self.blocks[-1] else None
            )
        output = self.norm(tokens[0])
        return output[: len(lengths)], output[len(lengths) :]

    def queries_per_pass(self, patches: int) -> int:
        """What ``on_chunk`` is told in all, over one forward or one backward pass."""
        return (self.config.n_layers - 1) * (1 + self.config.num_registers + patches)
