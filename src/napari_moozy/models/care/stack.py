"""Transformer blocks over groups of patches, each group with a CLS token."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from napari_moozy.models.attention.groups import Groups
from napari_moozy.models.layers.blocks import Block, BlockSettings, stack_of_blocks
from napari_moozy.models.layers.dropout import SeededDropout

# A CPU takes whole groups in bundles of about so many values, whose memory the allocator reuses.
# All at once, a slide of 50,000 patches spends a third of its time on page faults.
_CPU_BUNDLE = 2**20


class Stacked(NamedTuple):
    summaries: Tensor  # [groups, width]
    tokens: Tensor  # [patches, width]
    attention: Tensor | None  # [patches]: of its CLS token in the last block, mean over heads


class GroupStack(nn.Module):
    def __init__(self, settings: BlockSettings, depth: int) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.zeros(1, settings.width))
        self.blocks = stack_of_blocks(settings, depth)
        self.norm = nn.LayerNorm(settings.width)

    def forward(
        self,
        patches: Tensor,
        group: Tensor,
        dropout: SeededDropout,
        on_block: Callable[[], None],
        attention: bool = False,
    ) -> Stacked:
        """``dropout`` is for the patches and then the CLS tokens."""
        count = int(group.max()) + 1
        of_token = torch.cat([group, torch.arange(count, device=group.device)])
        tokens = torch.cat([patches, self.cls_token.expand(count, -1)])
        bundles = _bundles(of_token, tokens.shape[1])
        order = torch.cat(bundles)
        pieces = list(tokens.index_select(0, order)[None].split([len(it) for it in bundles], 1))
        groups = [Groups(of_token[rows] - of_token[rows].min()) for rows in bundles]
        weights = []
        for index, block in enumerate(self.blocks):
            for at, (rows, own) in enumerate(zip(bundles, groups, strict=True)):
                if attention and block is self.blocks[-1]:
                    assert isinstance(block, Block)
                    scores = block.scores_from(pieces[at], slice(-own.count, None), own.of_token)
                    weights.append(own.softmax(scores).mean(1))
                pieces[at] = block(pieces[at], own, dropout.at(index).rows(rows))
            on_block()
        patch_rows, cls_rows = order.argsort().split([len(patches), count])
        tokens = torch.cat([self.norm(piece[0]) for piece in pieces])
        return Stacked(
            tokens.index_select(0, cls_rows),
            tokens.index_select(0, patch_rows),
            torch.cat(weights)[patch_rows] if attention else None,
        )


def _bundles(of_token: Tensor, width: int) -> tuple[Tensor, ...]:
    """The rows of consecutive groups. They ascend, so that a bundle's CLS tokens come last."""
    if of_token.device.type != "cpu":
        return (torch.arange(len(of_token), device=of_token.device),)
    bundle = (of_token.bincount().cumsum(0) * width // _CPU_BUNDLE)[of_token]
    return bundle.argsort(stable=True).split(bundle.unique(return_counts=True)[1].tolist())
