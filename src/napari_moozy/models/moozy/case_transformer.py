"""MOOZY's case transformer: a patient's slide embeddings in, one embedding out."""

from dataclasses import dataclass

from torch import Tensor, nn

from napari_moozy.models.layers.blocks import (
    BlockSettings,
    Summary,
    joined,
    learned_tokens,
    stack_of_blocks,
    summarise,
)
from napari_moozy.models.layers.dropout import Draw


@dataclass(frozen=True)
class CaseTransformerConfig:
    """Named as in the checkpoint. The defaults are the published model's."""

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
    def __init__(self, config: CaseTransformerConfig) -> None:
        super().__init__()
        width = config.d_model
        gain = config.layerscale_init if config.layerscale_init > 0 else None
        settings = BlockSettings(
            width,
            config.num_heads,
            config.dim_feedforward,
            config.qk_norm,
            gain,
            config.dropout,
            config.layer_drop,
            attention_dropout=config.dropout,
        )
        self.config = config
        self.case_token = learned_tokens(1, width)
        self.register_tokens = learned_tokens(config.num_registers, width)
        self.blocks = stack_of_blocks(settings, config.num_layers)
        self.norm = nn.LayerNorm(width)

    def forward(self, slide_embeddings: Tensor, draw: Draw | None = None) -> Summary:
        """``slide_embeddings`` [batch, slides, d_model], in any order."""
        leading = joined(self.case_token, self.register_tokens)
        return summarise(self.blocks, self.norm, leading, slide_embeddings, None, draw)
