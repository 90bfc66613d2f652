"""Every network here is made of this transformer block. Its parts have the checkpoints' names."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from napari_moozy.models.attention import DistanceBias, attend
from napari_moozy.models.attention.bias import Packing
from napari_moozy.models.attention.groups import Groups
from napari_moozy.models.layers.dropout import Draw, SeededDropout
from napari_moozy.models.layers.recomputing import not_keeping
from napari_moozy.models.memory import is_out_of_memory
from napari_moozy.models.products import Linear

Result = TypeVar("Result")
Reach = DistanceBias | Groups | None  # how far each token attends
_CPU_ROWS, _GPU_ROWS = 1024, 16384
"""The feed-forward layer takes so many tokens at a time.

In pieces, its wide activations stay small and are reused by the allocator. Whole, a CPU spends a
third of its time on page faults.
"""
_RECOMPUTED_FROM_TOKENS = 20_000
"""From here on, attention is most of the work, and linear layers' outputs most of the memory."""


@dataclass(frozen=True)
class BlockSettings:
    """These are the sizes and the dropout rates of a block."""

    width: int
    heads: int
    feedforward: int
    qk_norm: bool
    layer_scale: float | None  # the initial gain, or None for no LayerScale
    dropout: float
    layer_drop: float
    attention_dropout: float = 0.0  # only where there is no distance bias


class Summary(NamedTuple):
    """A summary is what a network makes of a set of inputs, read from its first token."""

    embedding: Tensor  # [batch, width]
    attention: Tensor  # [batch, inputs]: the last block's, mean over heads
    before_norm: Tensor  # [batch, width]: the last LayerNorm's input


class LayerScale(nn.Module):
    """This gives each channel of a residual branch a learned gain."""

    def __init__(self, width: int, gain: float) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full((width,), gain))

    def forward(self, tokens: Tensor) -> Tensor:
        """Scale tokens [..., width]."""
        return tokens * self.gamma


class Block(nn.Module):
    """A block applies pre-norm attention and a feed-forward layer to [batch, tokens, width]."""

    def __init__(self, settings: BlockSettings) -> None:
        super().__init__()
        width = settings.width
        gain = settings.layer_scale
        head_width = width // settings.heads
        self.settings = settings
        self.recompute = False  # Keep only the input, and compute the rest again for the gradient.
        self.norm1 = nn.LayerNorm(width)
        self.q_proj = Linear(width, width)
        self.k_proj = Linear(width, width)
        self.v_proj = Linear(width, width)
        self.out_proj = Linear(width, width)
        self.q_norm = nn.LayerNorm(head_width) if settings.qk_norm else nn.Identity()
        self.k_norm = nn.LayerNorm(head_width) if settings.qk_norm else nn.Identity()
        self.norm2 = nn.LayerNorm(width)
        self.fc1 = Linear(width, settings.feedforward)
        self.gelu = nn.GELU()
        self.fc2 = Linear(settings.feedforward, width)
        self.ls_attn = nn.Identity() if gain is None else LayerScale(width, gain)
        self.ls_mlp = nn.Identity() if gain is None else LayerScale(width, gain)

    def forward(
        self, tokens: Tensor, bias: Reach, dropout: SeededDropout, rows: Tensor | None = None
    ) -> Tensor:
        """Update the tokens. With ``rows``, only those come out."""
        if self.recompute and torch.is_grad_enabled():
            return checkpoint(self._forward, tokens, bias, dropout, rows, use_reentrant=False)
        return self._forward(tokens, bias, dropout, rows)

    def first_token(self, tokens: Tensor, dropout: SeededDropout) -> tuple[Tensor, Tensor]:
        """Give the first token's output [batch, width] and its attention [batch, tokens].

        That is all a last block has to give, and that token's row has no distance bias.
        """
        dropout = dropout.rows(slice(1))
        attended, weights = self._plain_attention(*self._project(tokens, slice(1)), dropout)
        return self._update(tokens[:, :1], attended, dropout)[:, 0], weights.mean(1)[:, 0]

    def first_tokens(self, tokens: Tensor, packing: Packing, dropout: SeededDropout) -> Tensor:
        """Give the output [sequences, width] of the first token of each packed sequence."""
        query, key, value = self._project(tokens, packing.starts)
        padded = packing.pad(key).to(value.dtype), packing.pad(value)
        queries = query.transpose(0, 2).to(value.dtype)
        attended = scaled_dot_product_attention(queries, *padded, packing.real[:, None, None])
        first, dropout = tokens[:, packing.starts], dropout.rows(packing.starts)
        return self._update(first, attended.transpose(0, 2), dropout)[0]

    def scores_from(self, tokens: Tensor, queries: slice, asker: Tensor) -> Tensor:
        """Give each token's score [tokens, heads] under the query that ``asker`` names for it."""
        query, key, _ = self._project(tokens, queries)
        return (query[0, :, asker] * key[0]).sum(-1).T * key.shape[-1] ** -0.5

    def _forward(
        self, tokens: Tensor, bias: Reach, dropout: SeededDropout, rows: Tensor | None
    ) -> Tensor:
        attended = self._attend(tokens, bias, dropout)
        if rows is not None:
            tokens, attended = tokens.index_select(1, rows), attended.index_select(2, rows)
            dropout = dropout.rows(rows)
        step = _CPU_ROWS if tokens.device.type == "cpu" else _GPU_ROWS
        dropouts = (dropout.rows(slice(at, at + step)) for at in range(0, tokens.shape[1], step))
        pieces = zip(tokens.split(step, 1), attended.split(step, 2), dropouts, strict=True)
        update: Callable[..., Tensor] = self._update
        if tokens.shape[1] >= _RECOMPUTED_FROM_TOKENS and tokens.requires_grad:
            update = partial(checkpoint, self._update, use_reentrant=False)
        return torch.cat([update(*piece) for piece in pieces], 1)

    def _attend(self, tokens: Tensor, bias: Reach, dropout: SeededDropout) -> Tensor:
        query, key, value = self._project(tokens, slice(None))
        if bias is None:
            return self._plain_attention(query, key, value, dropout)[0]
        if isinstance(bias, Groups):
            return bias.attend(query, key, value)
        is_large = tokens.shape[1] >= _RECOMPUTED_FROM_TOKENS and not self.recompute
        if is_large and tokens.is_cpu and not torch.is_autocast_enabled("cpu"):
            with not_keeping((query, key, value), partial(self._project, tokens, slice(None))):
                return attend(query, key, value, bias)
        return attend(query, key, value, bias)

    def _plain_attention(
        self, query: Tensor, key: Tensor, value: Tensor, dropout: SeededDropout
    ) -> tuple[Tensor, Tensor]:
        """Attend with all scores in memory, for few queries: one token's, or a case's slides'."""
        scores = query @ key.mT * query.shape[-1] ** -0.5
        weights = scores.softmax(-1, dtype=torch.promote_types(scores.dtype, torch.float32))
        by_query = weights.transpose(1, 2).flatten(2)
        kept = dropout.at(0).drop_units(by_query, self.settings.attention_dropout)
        return self._split_heads(kept).to(value.dtype) @ value, weights

    def _project(self, tokens: Tensor, queries: slice | Tensor) -> tuple[Tensor, Tensor, Tensor]:
        normed = self.norm1(tokens)
        query = self.q_norm(self._split_heads(self.q_proj(normed[:, queries])))
        key = self.k_norm(self._split_heads(self.k_proj(normed)))
        return query, key, self._split_heads(self.v_proj(normed))

    def _split_heads(self, tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (self.settings.heads, -1)).transpose(1, 2)

    def _update(self, tokens: Tensor, attended: Tensor, dropout: SeededDropout) -> Tensor:
        rate, layer_drop = self.settings.dropout, self.settings.layer_drop
        mixed = self.out_proj(attended.transpose(1, 2).flatten(2))
        tokens = tokens + dropout.at(1).drop_path(self.ls_attn(mixed), layer_drop)
        hidden = dropout.at(2).drop_units(self.gelu(self.fc1(self.norm2(tokens))), rate)
        fed = dropout.at(3).drop_units(self.fc2(hidden), rate)
        return tokens + dropout.at(4).drop_path(self.ls_mlp(fed), layer_drop)


def recomputing_if_needed(work: Callable[[], Result], network: nn.Module) -> Result:
    """Run ``work``; and if memory runs out, again with blocks that keep only their inputs."""
    try:
        return work()
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
    blocks = [part for part in network.modules() if isinstance(part, Block) and not part.recompute]
    try:
        for block in blocks:
            block.recompute = True
        return work()
    finally:
        for block in blocks:
            block.recompute = False


def stack_of_blocks(settings: BlockSettings, count: int) -> nn.ModuleList:
    """Make blocks whose stochastic depth rises from nothing to ``layer_drop`` in the last."""
    rates = (settings.layer_drop * index / max(1, count - 1) for index in range(count))
    return nn.ModuleList(Block(replace(settings, layer_drop=rate)) for rate in rates)


def summarise(
    blocks: nn.ModuleList,
    norm: nn.LayerNorm,
    leading: Tensor,
    inputs: Tensor,
    bias: DistanceBias | None,
    draw: Draw | None,
) -> Summary:
    """Put the ``leading`` tokens [1, n, width] before ``inputs``, and read the first one out."""
    tokens = torch.cat([leading.expand(len(inputs), -1, -1), inputs], dim=1)
    lengths = [tokens.shape[1]] * len(tokens)
    dropout = SeededDropout.of(draw, lengths, tokens.device).in_batch(len(tokens))
    *earlier, last = blocks
    for index, block in enumerate(earlier):
        tokens = block(tokens, bias, dropout.at(index))
    assert isinstance(last, Block)
    first, attention = last.first_token(tokens, dropout.at(len(earlier)))
    return Summary(norm(first), attention[:, -inputs.shape[1] :], first)


def learned_tokens(count: int, width: int) -> nn.Parameter | None:
    """Make a parameter [1, count, width] of zeros, or give None for no tokens."""
    return nn.Parameter(torch.zeros(1, count, width)) if count else None


def joined(*tokens: Tensor | None) -> Tensor:
    """Concatenate those sequences [1, n, width] that are not None."""
    return torch.cat([part for part in tokens if part is not None], dim=1)
