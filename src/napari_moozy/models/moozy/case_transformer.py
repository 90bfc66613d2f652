"""MOOZY's case transformer turns a patient's slide embeddings into one embedding."""

from dataclasses import dataclass

from torch import Tensor, nn

from napari_moozy.models.layers import blocks
from napari_moozy.models.layers.dropout import Draw


@dataclass(frozen=True)
class CaseTransformerConfig:
    """These settings have the checkpoint's names. The defaults are the published model's."""

    d_model: int = 768
    num_layers: int = 3
    num_heads: int = 12
    dim_feedforward: int = 3072
    num_registers: int = 0
    qk_norm: bool = False
    layerscale_init: float = 1e-5
    dropout: float = 0.1
    layer_drop: float = 0.0


class CaseTransformer(nn.Module):
    """A learned case token attends to the slides: equation 6 of the MOOZY paper."""

    def __init__(self, config: CaseTransformerConfig) -> None:
        super().__init__()
        width = config.d_model
        gain = config.layerscale_init if config.layerscale_init > 0 else None
        shape = width, config.num_heads, config.dim_feedforward, config.qk_norm, gain
        rates = config.dropout, config.layer_drop
        settings = blocks.BlockSettings(*shape, *rates, attention_dropout=config.dropout)
        self.config = config
        self.case_token = blocks.learned_tokens(1, width)
        self.register_tokens = blocks.learned_tokens(config.num_registers, width)
        self.blocks = blocks.stack_of_blocks(settings, config.num_layers)
        self.norm = nn.LayerNorm(width)

    def forward(self, slide_embeddings: Tensor, draw: Draw | None = None) -> blocks.Summary:
        """Embed cases from ``slide_embeddings`` [batch, slides, d_model], in any order."""
        leading = blocks.joined(self.case_token, self.register_tokens)
        return blocks.summarise(self.blocks, self.norm, leading, slide_embeddings, None, draw)
