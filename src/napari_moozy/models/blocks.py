"""The transformer block that both networks are made of. Names follow the authors' checkpoint."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from napari_moozy.models.attention import DistanceBias, attend

_CPU_ROWS, _GPU_ROWS = 1024, 16384


@dataclass(frozen=True)
class BlockShape:
    width: int
    heads: int
    feedforward: int
    qk_norm: bool
    layer_scale: float | None  # the initial gain, or None for no LayerScale


class Summary(NamedTuple):
    """What a network makes of a set of inputs, read from its first token."""

    embedding: Tensor  # [batch, width]
    attention: Tensor  # [batch, inputs]: the last block's, mean over heads
    before_norm: Tensor  # [batch, width]: the last LayerNorm's input


class LayerScale(nn.Module):
    def __init__(self, width: int, gain: float) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full((width,), gain))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.gamma


class Block(nn.Module):
    """Pre-norm attention and feed-forward, over [batch, tokens, width]."""

    def __init__(self, shape: BlockShape) -> None:
        super().__init__()
        width, gain = shape.width, shape.layer_scale
        self.heads = shape.heads
        self.norm1 = nn.LayerNorm(width)
        self.q_proj = nn.Linear(width, width)
        self.k_proj = nn.Linear(width, width)
        self.v_proj = nn.Linear(width, width)
        self.out_proj = nn.Linear(width, width)
        self.q_norm = nn.LayerNorm(width // shape.heads) if shape.qk_norm else nn.Identity()
        self.k_norm = nn.LayerNorm(width // shape.heads) if shape.qk_norm else nn.Identity()
        self.norm2 = nn.LayerNorm(width)
        self.fc1 = nn.Linear(width, shape.feedforward)
        self.fc2 = nn.Linear(shape.feedforward, width)
        self.ls_attn = nn.Identity() if gain is None else LayerScale(width, gain)
        self.ls_mlp = nn.Identity() if gain is None else LayerScale(width, gain)

    def forward(self, tokens: Tensor, bias: DistanceBias | None = None) -> Tensor:
        attended = self._attend(tokens, bias)
        # In pieces, the feed-forward layer's wide activations stay small and are reused by the
        # allocator; whole, a CPU spends a third of its time on page faults.
        rows = _CPU_ROWS if tokens.device.type == "cpu" else _GPU_ROWS
        pieces = zip(tokens.split(rows, 1), attended.split(rows, 2), strict=True)
        return torch.cat([self._update(*piece) for piece in pieces], 1)

    def first_token(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The first token's output [batch, width] and its attention [batch, tokens].

        That is all a last block has to give, and that token's row has no distance bias.
        """
        query, key, value = self._project(tokens, queries=slice(1))
        scores = query @ key.mT * query.shape[-1] ** -0.5
        weights = scores.softmax(-1, dtype=torch.promote_types(scores.dtype, torch.float32))
        output = self._update(tokens[:, :1], weights.to(value.dtype) @ value)
        return output[:, 0], weights.mean(1)[:, 0]

    def _attend(self, tokens: Tensor, bias: DistanceBias | None) -> Tensor:
        query, key, value = self._project(tokens, queries=slice(None))
        if bias is None:
            return scaled_dot_product_attention(query, key, value)
        return attend(query, key, value, bias)

    def _project(self, tokens: Tensor, queries: slice) -> tuple[Tensor, Tensor, Tensor]:
        normed = self.norm1(tokens)
        query = self.q_norm(self._split_heads(self.q_proj(normed[:, queries])))
        key = self.k_norm(self._split_heads(self.k_proj(normed)))
        return query, key, self._split_heads(self.v_proj(normed))

    def _split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _update(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = tokens + self.ls_attn(self.out_proj(attended.transpose(1, 2).flatten(2)))
        return tokens + self.ls_mlp(self.fc2(gelu(self.fc1(self.norm2(tokens)))))


def summarise(
    blocks: nn.ModuleList,
    norm: nn.LayerNorm,
    leading: list[Tensor | None],
    inputs: Tensor,
    bias: DistanceBias | None = None,
) -> Summary:
    """Put the ``leading`` tokens [1, n, width] before ``inputs``, and read the first one out."""
    learned = [each.expand(len(inputs), -1, -1) for each in leading if each is not None]
    tokens = torch.cat([*learned, inputs], dim=1)
    *earlier, last = blocks
    for block in earlier:
        tokens = block(tokens, bias)
    assert isinstance(last, Block)
    first, attention = last.first_token(tokens)
    return Summary(norm(first), attention[:, -inputs.shape[1] :], first)


def learned_tokens(count: int, width: int) -> nn.Parameter | None:
    return nn.Parameter(torch.zeros(1, count, width)) if count else None
