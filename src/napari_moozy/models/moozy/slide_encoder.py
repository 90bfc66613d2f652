"""MOOZY's slide encoder turns patch features and their positions into one embedding."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from napari_moozy.models.attention.bias import DistanceBias, Packing
from napari_moozy.models.layers import blocks
from napari_moozy.models.layers.dropout import NO_DROPOUT, Draw, SeededDropout
from napari_moozy.models.layers.packing import Crops


@dataclass(frozen=True)
class SlideEncoderConfig:
    """These settings have the checkpoint's names. The defaults are the published model's."""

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
    """Give a new model's ALiBi slopes [heads], with the minus sign of the paper's equation 2."""
    power = 2 ** (heads.bit_length() - 1)
    exponents = [8 * i / power for i in range(1, power + 1)]
    exponents += [4 * j / power for j in range(1, 2 * (heads - power), 2)]
    return torch.tensor([-(2**-exponent) for exponent in exponents])


class Slopes(nn.Module):
    """This holds the ALiBi slopes [heads, 1], under the name that the checkpoint has for them."""

    def __init__(self, heads: int, learnable: bool) -> None:
        super().__init__()
        self.slopes = nn.Parameter(alibi_slopes(heads)[:, None], requires_grad=learnable)


class SlideEncoder(nn.Module):
    """A transformer with the ALiBi bias embeds a slide: equations 2 and 5 of the MOOZY paper."""

    def __init__(self, config: SlideEncoderConfig) -> None:
        super().__init__()
        width = config.d_model
        gain = config.layerscale_init if config.layerscale_enabled else None
        shape = width, config.n_heads, config.dim_feedforward, config.qk_norm, gain
        settings = blocks.BlockSettings(*shape, config.dropout, config.layer_drop)
        self.config = config
        self.cls_token = blocks.learned_tokens(1, width)
        self.register_tokens = blocks.learned_tokens(config.num_registers, width)
        self.mask_token = blocks.learned_tokens(1, width)
        self.input_proj = nn.Sequential(nn.Linear(config.feat_dim, width), nn.GELU())
        self.pos_bias = Slopes(config.n_heads, config.learnable_alibi)
        self.blocks = blocks.stack_of_blocks(settings, config.n_layers)
        self.norm = nn.LayerNorm(width)
        for block in self.blocks:
            block.pos_bias = self.pos_bias  # The checkpoint repeats the slopes under every block.

    def forward(
        self,
        features: Tensor,
        positions: Tensor,
        on_chunk: Callable[[int], None] | None = None,
        draw: Draw | None = None,
    ) -> blocks.Summary:
        """Embed slides from their ``features`` [batch, patches, feat_dim].

        ``positions`` [batch, patches, 2] are in patch sides. With a ``draw``, the batch is one
        slide, and dropout is on.
        """
        leading = blocks.joined(self.cls_token, self.register_tokens)
        bias = DistanceBias(self.pos_bias.slopes[:, 0], positions, on_chunk=on_chunk)
        patches = self._embedded(features)
        return blocks.summarise(self.blocks, self.norm, leading, patches, bias, draw)

    def patch_tokens(
        self, features: Tensor, positions: Tensor, on_chunk: Callable[[int], None] | None = None
    ) -> Tensor:
        """Give the output [batch, patches, d_model] at every patch, which ``forward`` skips."""
        leading = blocks.joined(self.cls_token, self.register_tokens).expand(len(features), -1, -1)
        bias = DistanceBias(self.pos_bias.slopes[:, 0], positions, on_chunk=on_chunk)
        tokens = torch.cat([leading, self._embedded(features)], dim=1)
        for block in self.blocks:
            tokens = block(tokens, bias, NO_DROPOUT)
        return self.norm(tokens[:, leading.shape[1] :])

    def encode_crops(
        self, crops: Crops, masked: Tensor, wanted: Tensor, draw: Draw | None = None
    ) -> tuple[Tensor, Tensor]:
        """Give each crop's CLS token [crops, d_model], and the ``wanted`` patches' tokens.

        ``masked`` and ``wanted`` are boolean, [patches]. The mask token replaces the masked.
        """
        assert self.mask_token is not None
        device = masked.device
        patches = torch.where(masked[:, None], self.mask_token[0], self._embedded(crops.features))
        tokens, bias, lengths = self._packed(patches, crops)
        places = torch.cat([torch.arange(length) for length in lengths]).to(device)
        cls_rows = (places == 0).nonzero()[:, 0]
        patch_rows = (places > self.config.num_registers).nonzero()[:, 0]
        rows = torch.cat([cls_rows, patch_rows[wanted]])

        dropout = SeededDropout.of(draw, lengths, device)
        for index, block in enumerate(self.blocks):
            kept = rows if block is self.blocks[-1] else None
            tokens = block(tokens, bias, dropout.at(index), kept)
        output = self.norm(tokens[0])
        return output[: len(lengths)], output[len(lengths) :]

    def encode_packed(self, slides: Crops, draw: Draw | None = None) -> Tensor:
        """Give the embeddings [slides, d_model] that ``forward`` would, in one pass over all."""
        tokens, bias, lengths = self._packed(self._embedded(slides.features), slides)
        dropout = SeededDropout.of(draw, lengths, tokens.device)
        *earlier, last = self.blocks
        for index, block in enumerate(earlier):
            tokens = block(tokens, bias, dropout.at(index))
        assert isinstance(last, blocks.Block)
        assert bias.packing is not None
        return self.norm(last.first_tokens(tokens, bias.packing, dropout.at(len(earlier))))

    def _embedded(self, features: Tensor) -> Tensor:
        """Project in float32. Features far from zero would lose their differences in bfloat16."""
        with torch.autocast(features.device.type, enabled=False):
            return self.input_proj(features)

    def _packed(self, patches: Tensor, crops: Crops) -> tuple[Tensor, DistanceBias, list[int]]:
        """Put the leading tokens before each crop. Give all the tokens, their bias and lengths."""
        leading = blocks.joined(self.cls_token, self.register_tokens)[0]
        lengths = [len(leading) + length for length in crops.lengths]
        parts = [part for crop in patches.split(crops.lengths) for part in (leading, crop)]
        positions = pad_sequence(list(crops.positions.split(crops.lengths)), batch_first=True)
        bias = DistanceBias(self.pos_bias.slopes[:, 0], positions, Packing(lengths, patches.device))
        return torch.cat(parts)[None], bias, lengths

    def queries_per_pass(self, patches: int) -> int:
        """Count what ``on_chunk`` is told in all, over one forward or one backward pass."""
        return (self.config.n_layers - 1) * (1 + self.config.num_registers + patches)
